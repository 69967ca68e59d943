import copy
import json
from dataclasses import replace

import numpy as np
import pytest

import recurra
from recurra import modelfile
from recurra.kernels.cpu.jit import Library
from recurra.modelfile import ModelFileError
from recurra.tasks.slots.model import SlotModel
from recurra.tasks.slots.regexes import PatternError, Patterns
from recurra.text.tokens import split
from support.slot_models import travel_model

TEXTS = ["fly to new york on may 3rd", "", "?"]


def altered(path, value):
    """The travel model's file with one setting changed."""
    file = travel_model().file
    settings = parent = copy.deepcopy(file.settings)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return replace(file, settings=settings)


def leaves(value, path=()):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*path, key)
        if isinstance(child, dict) or key == "program":
            yield from leaves(child, (*path, key))


def test_a_saved_model_predicts_as_before(tmp_path):
    travel_model().save(tmp_path / "m.recurra")
    assert recurra.load(tmp_path / "m.recurra").predict(TEXTS) == travel_model().predict(TEXTS)


def test_damaged_newer_and_foreign_files_give_three_errors(tmp_path):
    path = tmp_path / "m.recurra"
    travel_model().save(path)
    whole = path.read_bytes()
    for contents, message in [
        (whole[:-100], "cut short"),
        (whole.replace(b'\\"format\\":3', b'\\"format\\":9'), "has model format 9"),
        (b"text,intent\nhello there,greet\n", "not a Recurra model"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(ModelFileError, match=message):
            recurra.load(path)
    modelfile.write(path, replace(travel_model().file, task="checkpoint"))
    with pytest.raises(ModelFileError, match="is for 'checkpoint'"):
        recurra.load(path)


def test_every_tensor_is_checked():
    file = travel_model().file
    for name, tensor in file.tensors.items():
        wrong = [tensor[None], tensor.astype(np.float64), tensor + 1e30]
        if len(tensor) and not name.startswith("scope."):  # Those may have any length.
            wrong += [tensor[1:], tensor[..., 1:]]
        for tensors in [{**file.tensors, name: each} for each in wrong]:
            with pytest.raises(ModelFileError):
                SlotModel(replace(file, tensors=tensors))
        with pytest.raises(ModelFileError, match=name.removeprefix("recurrent.")):
            SlotModel(replace(file, tensors={k: v for k, v in file.tensors.items() if k != name}))


def test_any_wrong_setting_gives_a_plain_error_or_a_working_model(monkeypatch):
    # Over a hundred programs are compiled, and each runs only once.
    monkeypatch.setattr("recurra.kernels.cpu.program.Library", lambda code, level: Library(code, 0))
    refused = 0
    values = [None, True, -1, 10**12, 10**400, 1e300, "", "x", [], [""], [{}], [1], {}, {"a": [""]}]
    for path in leaves(travel_model().file.settings):
        for value in values:
            try:
                model = SlotModel(altered(path, value))
            except ModelFileError:
                refused += 1
            else:
                json.dumps(
                    [p.to_json() for p in model.predict(TEXTS, tokens=True)], allow_nan=False
                )
    assert refused > 300


@pytest.mark.parametrize(
    "pattern",
    ["(", "a{999999999}", "((a{999}){999}){999}", "(" * 40 + "a" + ")+" * 40, "(" * 5000],
    ids=range(5),
)
def test_a_malformed_or_huge_regex_is_refused(pattern):
    with pytest.raises(ModelFileError, match="The regex 'code' cannot be used"):
        SlotModel(altered(("regexes",), {"code": [pattern]}))


def test_a_runaway_regex_is_stopped(monkeypatch):
    monkeypatch.setattr("recurra.tasks.slots.regexes._SECONDS", 0.02)
    text = "a" * 60 + "!"
    with pytest.raises(PatternError, match="'code' was still matching"):
        Patterns({"code": ["(a|aa)+$"]}).marks(text, text, split(text))
