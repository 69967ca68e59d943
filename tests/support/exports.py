"""Opening exports, and a small slot model with every kind of feature."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from recurra.modelfile.hashing import key_of
from recurra.tasks.slots.data import from_dicts
from support.slot_models import CITIES, example, train, travel


def checked_session(path):
    """ONNX Runtime on one thread, for a file that passes ONNX's own strict check."""
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def rich_data():
    """English and Chinese, a lookup list, regexes, and a known mark within a number."""
    more = [
        example("fly to [台北](to) at [12:30](time)!", "book"),
        example("从[北京](from)到[上海](to)", "book"),
        example("从[上海](from)到[台北](to)", "book"),
        example("[北京](place)的天气", "weather"),
        example("cancel [ab-123](code)", "cancel"),
        example("cancel [ann@example.org](code) or [555-0134 22](code)", "cancel"),
        example("[NO](to)", "book"),
        example("no", "cancel"),
        example("cancel [xy-9](code) now", "cancel"),
    ]
    return replace(
        from_dicts(travel() + more),
        lookups={"to": ["rio de janeiro", "new york city", "哈尔滨", "C#", ".NET"]},
        regexes={"code": [r"[a-z]{2}-\d+", r"\d{3}"], "maybe": [r"o*"]},
    )


def write_vectors(path, width):
    """Random vectors for the cities' words and a few others."""
    rng = np.random.default_rng(0)
    words = [*sorted({*" ".join(CITIES).split()}), "fly", "to", "cafe", "in", "北", "京"]
    lines = (" ".join([word, *map("{:.3f}".format, rng.normal(size=width))]) for word in words)
    path.write_text("\n".join(lines), "utf-8")
    return str(path)


@cache
def rich_model():
    """The model of `rich_data`, with vectors that can also spell a word from several pieces."""
    with tempfile.TemporaryDirectory() as folder:
        model = train(rich_data(), hidden=16, epochs=8, vectors=write_vectors(Path(folder, "v"), 8))
    tensors = model.vectors.tensors()
    keys = tensors["vectors.keys"].copy()
    keys[keys == key_of("in")] = key_of("##s")
    order = keys.argsort()
    tensors = {name: each[order] for name, each in (tensors | {"vectors.keys": keys}).items()}
    return type(model)(replace(model.file, tensors=model.file.tensors | tensors))
