import re

import numpy as np
import pytest

from recurra.modelfile import ModelFile, ModelFileError

MODEL = ModelFile(
    "slots",
    {
        "hidden": 8,
        "rate": 1e999,
        "one_way": True,
        "tags": ["O", "B"],
        "encoder": {"cell": None, "sizes": {"h": [1, 2.5]}},
    },
    {"w": np.ones((2, 3), np.float32), "bad": np.array([np.nan], np.float32), "ids": np.arange(2)},
    source="m.recurra",
)


def refused(reason):
    message = f"m.recurra cannot be used: {reason}. Train the model again."
    return pytest.raises(ModelFileError, match=f"^{re.escape(message)}$")


def test_settings_of_the_right_kind():
    assert MODEL.setting("hidden", int, minimum=8) == MODEL.setting("hidden", float) == 8
    assert MODEL.setting("one_way", bool) is True
    assert MODEL.setting("tags", list[str]) == ["O", "B"]
    assert MODEL.setting("encoder.cell", int | None, minimum=1) is None
    assert MODEL.setting("encoder.sizes", dict[str, list[float]]) == {"h": [1, 2.5]}


@pytest.mark.parametrize(
    ("name", "kind", "reason"),
    [
        ("layers", int, "is missing"),
        ("hidden.size", int, "is missing"),
        ("one_way", int, "should be int, but is True"),
        ("rate", float, "should be float, but is inf"),
        ("hidden", str | None, "should be str | None, but is 8"),
        ("tags", list[int], "should be list[int], but is ['O', 'B']"),
        ("encoder.sizes", dict[str, str], "should be dict[str, str], but is {'h': [1, 2.5]}"),
        ("hidden", int, "should be at least 9, but is 8"),
    ],
)
def test_settings_of_the_wrong_kind(name, kind, reason):
    with refused(f"the setting {name!r} {reason}"):
        MODEL.setting(name, kind, minimum=9)


def test_tensors_that_fit():
    assert MODEL.tensor("w", (2, 3)) is MODEL.tensor("w", (None, 3)) is MODEL.tensors["w"]
    assert MODEL.tensor("ids", (2,), np.int64) is MODEL.tensors["ids"]


@pytest.mark.parametrize(
    ("name", "shape", "reason"),
    [
        ("v", (1,), "is missing"),
        ("w", (None, 4), "should be float32 [any, 4], but is float32 [2, 3]"),
        ("w", (2,), "should be float32 [2], but is float32 [2, 3]"),
        ("ids", (2,), "should be float32 [2], but is int64 [2]"),
        ("bad", (1,), "holds NaN or infinity"),
    ],
)
def test_tensors_that_do_not(name, shape, reason):
    with refused(f"the tensor {name!r} {reason}"):
        MODEL.tensor(name, shape)
