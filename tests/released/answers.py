"""How a stored case is put to a model, and how the two answers are compared.

A case is a line of JSON with a `call`, its `input` and `options`, and the released `answer`.
"""

import json
from pathlib import Path

FOLDER = Path(__file__).parent
MODELS, INPUTS = FOLDER / "models", FOLDER / "inputs"
TOLERANCE = 1e-4


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def ask(model, case):
    """The model's answer, as JSON data."""
    given, options = case["input"], case["options"]
    match case["call"]:
        case "predict":
            answer = model.predict(given, **options).to_json()
        case "predict_file":
            answer = model.predict((INPUTS / given).read_bytes(), **options).to_json()
        case "predict_at_threshold":
            answer = model.with_scope_threshold(options["share"]).predict(given).to_json()
        case "evaluate":
            answer = model.evaluate(given).perplexity
        case "generate":
            answer = "".join(model.generate(given, **options))
    return json.loads(json.dumps(answer))


_ADDED_SINCE = {"resolved", "unit"}


def differences(actual, expected, tolerance=TOLERANCE, place="answer"):
    """A line for each place at which two answers differ. Only floats have a tolerance."""
    if type(actual) is not type(expected):
        yield f"{place} is {actual!r}, but was {expected!r}"
    elif isinstance(expected, dict) and not (actual.keys() ^ expected.keys()) - _ADDED_SINCE:
        for key in expected:
            yield from differences(actual[key], expected[key], tolerance, f"{place}.{key}")
    elif isinstance(expected, list) and len(actual) == len(expected):
        for number, pair in enumerate(zip(actual, expected, strict=True)):
            yield from differences(*pair, tolerance, f"{place}[{number}]")
    elif not (
        abs(actual - expected) <= tolerance if isinstance(expected, float) else actual == expected
    ):
        yield f"{place} is {actual!r}, but was {expected!r}"
