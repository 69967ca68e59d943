import json
from dataclasses import replace

import numpy as np
import pytest

import recurra
from recurra.export import ExportError, to_int8
from recurra.export.int8 import rounded
from recurra.modelfile import ModelFileError
from recurra.tasks.slots.model import SlotModel
from recurra.text.vectors import Vectors
from support.exports import write_vectors
from support.slot_models import booking_model, found, train, travel, travel_model
from support.task_models import KINDS, model_and_use

TEXTS = [record["text"] for record in travel()]


def shrunk(model, folder):
    """The int8 model as it loads, and how many times smaller its file is."""
    paths = folder / "full.recurra", folder / "small.recurra"
    model.save(paths[0])
    to_int8(model, paths[1])
    return recurra.load(paths[1]), paths[0].stat().st_size / paths[1].stat().st_size


def test_a_small_model_shrinks_threefold_and_answers_alike(tmp_path):
    (tmp_path / "booking").mkdir()
    assert shrunk(booking_model(), tmp_path / "booking")[1] > 3
    small, _ = shrunk(travel_model(), tmp_path)
    for ours, theirs in zip(small.predict(TEXTS), travel_model().predict(TEXTS), strict=True):
        assert (ours.intent, found(ours)) == (theirs.intent, found(theirs))
        assert ours.confidence == pytest.approx(theirs.confidence, abs=0.005)
    assert small.predict(TEXTS) == rounded(travel_model()).predict(TEXTS)
    small.save(tmp_path / "again.recurra")
    assert (tmp_path / "again.recurra").read_bytes() == (tmp_path / "small.recurra").read_bytes()


@pytest.mark.parametrize(("width", "shrinkage"), [(50, 1.3), (256, 2.5)])
def test_vectors_keep_their_eight_bits(width, shrinkage, tmp_path):
    rng = np.random.default_rng(0)
    words = list(dict.fromkeys(map("".join, rng.choice(list("abcdefghijkl"), (6000, 7)))))
    file = train(travel(), epochs=1, vectors=write_vectors(tmp_path / "vectors.txt", 8)).file
    tensors = Vectors.of(words, rng.standard_normal((len(words), width), np.float32)).tensors()
    tensors["projection.weight"] = rng.standard_normal((width, 96), np.float32)
    program = [
        o | {"size": len(words)} if o["name"] == "pieces" else o for o in file.settings["program"]
    ]
    settings = file.settings | {"program": program}
    model = SlotModel(replace(file, settings=settings, tensors=file.tensors | tensors))
    small, ratio = shrunk(model, tmp_path)
    assert ratio >= shrinkage
    exact, coarse = (
        each.vectors.lookup(words) @ each.file.tensors["projection.weight"]
        for each in (model, small)
    )
    assert np.linalg.norm(coarse - exact) < 0.015 * np.linalg.norm(exact)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_gives_the_same_answers(kind, tmp_path):
    def parsed(model, number):
        return json.loads(json.dumps([a.to_json() for a in use(model)]), parse_float=number)

    model, use = model_and_use(kind, tmp_path)
    small, ratio = shrunk(model, tmp_path)
    assert ratio > 1.5
    close = parsed(model, lambda text: pytest.approx(float(text), abs=0.02))
    assert parsed(small, float) == close


@pytest.mark.parametrize("changed", ["float32", "int4"])
def test_a_program_multiplies_in_int8_only_if_its_file_says_so(changed):
    small = rounded(travel_model())
    file = replace(small.file, settings=small.file.settings | {"products": changed})
    if changed == "int4":
        with pytest.raises(ModelFileError, match="'products' should be 'float32' or 'int8'"):
            SlotModel(file)
    else:
        ours, widened = ([p.confidence for p in m.predict(TEXTS)] for m in (small, SlotModel(file)))
        assert ours != widened
        assert ours == pytest.approx(widened, abs=0.005)


def test_a_path_is_not_a_model(tmp_path):
    with pytest.raises(ExportError, match=r"Expected a model from recurra\.load .* but got str"):
        to_int8("m.recurra", tmp_path / "small.recurra")
