"""A model of format 1 or 2 as one of the current format, with the same answers.

Those formats stored a network's tensors without its program, and its words as text. The programs
here describe the networks of that time, so they must not follow changes to today's.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recurra.modelfile.contents import ModelFile
from recurra.modelfile.hashing import keys_of, sorted_keys, stored_value

Tensors = dict[str, NDArray[Any]]
Json = dict[str, Any]

_SPELLINGS: list[Json] = [
    {"name": "digits {length:6}", "kind": "digits"},
    {"name": "digits {length:6} from {prefix:1}", "kind": "digits"},
    {"name": "character", "kind": "unspaced"},
    {"name": "symbol", "kind": "symbol"},
    {"name": "letters {length:8}", "kind": "letters"},
    *({"name": f"{{prefix:{n}}}-", "kind": "letters", "shortest": n + 1} for n in (2, 3, 4)),
    *({"name": f"-{{suffix:{n}}}", "kind": "letters", "shortest": n + 1} for n in (1, 2, 3, 4)),
]
_WORD, _WITH_NEXT = {"name": "{word}"}, {"name": "{word} {next}"}
_WITH_PREVIOUS, _STEM = {"name": "{previous} {word}"}, {"name": "{prefix:4}-", "shortest": 4}


def migrated(file: ModelFile) -> ModelFile:
    """What `file`, as it was read from one of the old formats, is in the current one."""
    if "vectors.pieces" in file.tensors:
        file = _vectors(file)
    if file.task == "slots":
        file = _slots(file)
    elif file.task == "lm" and "ngram" not in file.settings:
        file = _language_model(file)
    return replace(file, migrated=True)


def _vectors(file: ModelFile) -> ModelFile:
    try:
        pieces = file.tensor("vectors.pieces", (None,), np.uint8).tobytes().decode().split("\n")
    except UnicodeDecodeError:
        raise file.invalid("the pieces of its vectors are not UTF-8") from None
    keys, order = sorted_keys(pieces)
    tensors = {name: each for name, each in file.tensors.items() if name != "vectors.pieces"}
    tensors["vectors.keys"] = keys
    tensors["vectors.rows"] = file.tensor("vectors.rows", (len(keys), None), np.int8)[order]
    tensors["vectors.scales"] = file.tensor("vectors.scales", (len(keys),))[order]
    return replace(file, tensors=tensors)


def _op(op: str, name: str, **fields: Any) -> Json:
    return {"op": op, "name": name, **fields}


def _linear(name: str, x: str, tensors: str, **fields: Any) -> Json:
    return _op("linear", name, x=x, weight=f"{tensors}.weight", bias=f"{tensors}.bias", **fields)


def _recurrent(file: ModelFile, setting: str, x: str, **fields: Any) -> tuple[Json, Json]:
    """The operation, and its cells' graphs."""
    cells = {f"recurrent.{n}": g for n, g in enumerate(file.setting(f"{setting}.layers", list))}
    both = file.setting(f"{setting}.bidirectional", bool)
    return _op("recurrent", "recurrent", x=x, cells=[*cells], bidirectional=both, **fields), cells


def _language_model(file: ModelFile) -> ModelFile:
    recurrent, cells = _recurrent(file, "recurrent", "embedded", initial="initial", final="final")
    try:
        state = sum(int(width) for graph in cells.values() for _, width in graph["states"])
    except (LookupError, OverflowError, TypeError, ValueError):
        raise file.invalid("its cell has no states") from None
    program = [
        _op("input", "ids", kind="id", size=len(file.tensor("bias", (None,)))),
        _op("input", "initial", kind="state", size=state),
        _op("embed", "embedded", ids="ids", table="embedding"),
        recurrent,
    ]
    if "projection" in file.tensors:
        program.append(
            _op("linear", "projected", x="recurrent", weight="projection", transposed=True)
        )
    tied = {"weight": "embedding", "transposed": True, "scale": file.setting("scale", float)}
    program += [
        _op("linear", "logits", x=program[-1]["name"], bias="bias", **tied),
        _op("softmax", "log_probabilities", x="logits", log=True),
    ]
    settings = {"vocabulary": file.setting("vocabulary", dict), "program": program, "cell": cells}
    return replace(file, settings=settings)


def _slots(file: ModelFile) -> ModelFile:
    tensors = {n: each for n, each in file.tensors.items() if not n.startswith("bag.")}
    has_intents = bool(file.setting("intents", list))
    program = _features(file, tensors)
    cells: Json = {}
    x = embedded = program[-1]["name"]
    for number in range(min(file.setting("encoder.dense_layers", int, minimum=0), len(tensors))):
        program.append(_linear(f"dense.{number}", x, f"dense.{number}", relu=True))
        x = f"dense.{number}"
    if file.setting("encoder.recurrent", dict | None) is not None:
        recurrent, cells = _recurrent(file, "encoder.recurrent", x)
        program.append(recurrent)
    program.append(_op("concat", "states", x=program[-1]["name"], y=embedded))
    program.append(_linear("token_scores" if has_intents else "scores", "states", "tags"))
    if has_intents:
        program += _intents(file, tensors)
    else:
        for name in ("intents.weight", "intents.bias", "intent_tags"):
            tensors.pop(name, None)

    tensors["slots.calibration"] = _floats(
        file.setting(f"calibration.slot_{name}", float) for name in ("scale", "shift")
    )
    moves = {name: f"crf.{name}" for name in ("transitions", "start", "end")}
    program.append(_op("crf", "slots", x="scores", calibration="slots.calibration", **moves))
    if file.setting("whole_sentence", bool):
        program[-1]["marginals"] = "marginals"
    else:
        program.append(_op("softmax", "marginals", x="scores"))
    program.append(_scope(file, tensors, "margins" if has_intents else None))

    tensors["tokenizer.simplified"] = np.zeros((0, 2), np.int32)
    tensors["tokenizer.forms"] = np.zeros(0, np.uint64)
    regexes = file.setting("features.regexes", dict[str, list[str]])
    settings = {name: file.settings.get(name) for name in ("intents", "labels", "kinds")} | {
        "tokenizer": {
            "number_marks": [*file.setting("features.number_marks", list), "0%", "0％", "0‰"],
            "masks_private": False,
        },
        "regexes": {name: [f"(?i){each}" for each in own] for name, own in regexes.items()},
        "scope_threshold": file.setting("scope.threshold", float),
        "negation": None,
        "synonyms": _synonyms(file, tensors),
        "program": program,
        "cell": cells,
    }
    return replace(file, settings=settings, tensors=tensors)


def _features(file: ModelFile, tensors: Tensors) -> list[Json]:
    """The operations up to the tokens' embeddings."""
    orders = []
    for name in ("words", "spellings", "pairs"):
        tensors[f"{name}.keys"], order = sorted_keys(file.setting(f"features.{name}", list[str]))
        orders.append(order)
    words, spellings, pairs = orders
    lists = file.setting("features.lists", dict[str, list[str]]).values()
    marks = 2 * len(file.setting("features.regexes", dict))

    # A pair's two rows stood side by side.
    sizes = [1, len(words), len(spellings), 2 * len(pairs), 4 * len(lists) + marks]
    word, spelling, pair, listed, end = accumulate(sizes)
    parts = [word + words, spelling + spellings, pair + 2 * pairs, pair + 2 * pairs + 1]
    rows = np.concatenate([[0], *parts, np.arange(listed, end)])
    tensors["table"] = file.tensor("table", (end, None))[rows]

    tables = [
        {"keys": "words.keys", "templates": [_WORD], "unknown": True},
        {"keys": "spellings.keys", "templates": _SPELLINGS},
    ]
    if len(pairs):
        tables += [{"keys": "pairs.keys", "templates": [t]} for t in (_WITH_NEXT, _WITH_PREVIOUS)]
    lookup = _op("lookup", "features", words="words", tables=tables)
    program = [_op("input", "words", kind="words")]
    if lists:
        lookup["gazetteer"] = _gazetteer([list(dict.fromkeys(own)) for own in lists], tensors)
    if marks:
        lookup["extra"] = "marks"
        program.append(_op("input", "marks", kind="ids", size=marks))
    program += [lookup, _op("embed", "embedded", ids="features", table="table")]
    if "vectors.keys" in tensors:
        table = {"table": "vectors.rows", "scales": "vectors.scales", "dtype": "int8"}
        program += [
            _op("input", "pieces", kind="ids", size=len(tensors["vectors.keys"])),
            _op("embed", "vectors", ids="pieces", norm="mean", **table),
            _op("linear", "projected", x="vectors", weight="projection.weight"),
            _op("add", "embedded_with_vectors", x="embedded", y="projected"),
        ]
    return program


def _gazetteer(lists: Sequence[Sequence[str]], tensors: Tensors) -> Json:
    entries = list(chain.from_iterable(lists))
    tensors["gazetteer.keys"], order = sorted_keys(entries)
    numbers = np.arange(len(lists), dtype=np.int32).repeat(list(map(len, lists)))
    tensors["gazetteer.lists"] = numbers[order]
    longest = 1 + max((entry.count(" ") for entry in entries), default=0)
    names = {"keys": "gazetteer.keys", "lists": "gazetteer.lists"}
    return {**names, "count": len(lists), "longest": longest}


def _intents(file: ModelFile, tensors: Tensors) -> list[Json]:
    """The operations from the states to the intents, and to their share in the tags' scores."""
    tensors["terms.keys"], order = sorted_keys(file.setting("terms", list[str]))
    tensors["svm.idf"] = file.tensor("bag.rarity", (len(order),))[order]
    tensors["svm.weight"] = file.tensor("bag.weight", (len(order), None))[order]
    tensors["svm.bias"] = file.tensor("bag.bias", (None,))
    tensors["intents.calibration"] = _floats([file.setting("calibration.intent_scale", float)])
    table = {"keys": "terms.keys", "templates": [_WORD, _WITH_PREVIOUS, _WITH_NEXT, _STEM]}
    svm = {"table": "svm.weight", "scales": "svm.idf", "bias": "svm.bias"}
    return [
        _op("lookup", "terms", words="words", tables=[table], per_sentence=True),
        _op("embed", "margins", ids="terms", norm="l2", **svm),
        _op("pool", "pooled", x="states"),
        _linear("pooled_scores", "pooled", "intents"),
        _op("add", "intent_scores", x="pooled_scores", y="margins"),
        _op("softmax", "intents", x="intent_scores", scale="intents.calibration"),
        _op("softmax", "intent_weights", x="intent_scores"),
        _op("linear", "intent_share", x="intent_weights", weight="intent_tags"),
        _op("add", "scores", x="token_scores", y="intent_share"),
    ]


def _scope(file: ModelFile, tensors: Tensors, margins: str | None) -> Json:
    bigrams = file.setting("scope.steps", list[str])
    tensors["scope.bigrams"] = np.sort(keys_of(bigrams))
    tensors["scope.unigrams"] = np.sort(keys_of([*{each.partition(" ")[2] for each in bigrams}]))
    tensors["scope.fits"] = _floats(file.setting("scope.fits", list[float]))
    return _op(
        "scope",
        "familiarity",
        features="features",
        spans="slots",
        margins=margins,
        vocabulary="words.keys",
        **{name: f"scope.{name}" for name in ("bigrams", "unigrams", "fits")},
        strange_share=file.setting("scope.strange_share", float),
    )


def _synonyms(file: ModelFile, tensors: Tensors) -> list[str | list[int]]:
    found = [(text, "", v) for text, v in file.setting("synonyms.shared", dict[str, str]).items()]
    for slot, own in file.setting("synonyms.by_slot", dict[str, dict[str, str]]).items():
        found += [(text, f"\n{slot}", value) for text, value in own.items()]
    tensors["synonyms.keys"], order = sorted_keys(text + slot for text, slot, _ in found)
    values = [stored_value(value, text) for text, _, value in found]
    return [values[number] for number in order]


def _floats(numbers: Iterable[float]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):  # Loading refuses what is not finite.
        return np.array(list(numbers), np.float64).astype(np.float32)
