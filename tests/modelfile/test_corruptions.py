"""Whatever a file holds, it gives a clear error or a model whose answers are proper JSON.

A crash ends the test run, a warning is an error, and memory is limited.
"""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import recurra
from recurra.modelfile import FORMAT, read
from support.corruptions import corrupted, little_memory
from support.task_models import KINDS, model_and_use


def is_refused(data, path, use):
    path.write_bytes(data)
    try:
        with little_memory():
            answers = use(recurra.load(path))
    except recurra.RecurraError as error:
        message = str(error)
    else:
        json.dumps([answer.to_json() for answer in answers], allow_nan=False)
        return False
    assert len(message) < 1000
    assert "allocate" not in message
    return True


@pytest.mark.parametrize("name", KINDS)
def test_seeded_corruptions(name, tmp_path):
    model, use = model_and_use(name, tmp_path)
    assert_survives(model.file, FORMAT, use, 200 if name == "slots" else 30, tmp_path)


@pytest.mark.parametrize("name", ["slots-full", "slots-vectors", "lm-projected"])
def test_seeded_corruptions_of_a_format_that_is_migrated(name, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("recurra.modelfile.format.migrated", lambda file: file)
        file = read(Path(__file__).parents[1] / "released" / "models" / f"{name}.format-1.recurra")
    assert_survives(file, 1, lambda model: model.predict(["to oslo at 5", ""]), 80, tmp_path)


def assert_survives(file, version, use, count, tmp_path):
    refused = 0
    for seed in range(count):
        data, damage = corrupted(replace(file, int8=seed % 3 == 0), seed, version)
        try:
            refused += is_refused(data, tmp_path / "m.recurra", use)
        except Exception as error:
            error.add_note(f"Seed {seed} damaged the {damage}")
            raise
    # Both outcomes occur, so the damage neither misses nor stops at the checksum.
    assert count / 2 < refused < count
