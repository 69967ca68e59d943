"""What the training loop promises holds for each real task, not only for a toy."""

import math

import pytest
import torch

import recurra
from recurra.tasks import TASKS
from support.every_task import train, train_twice, write_data
from support.toy_run import launch

pytestmark = pytest.mark.parametrize("task", TASKS)


def assert_resumed_exactly(task, folder):
    resumed, unbroken = (folder / f"{task}.{name}" for name in ("resumed", "unbroken"))
    assert resumed.read_bytes() == unbroken.read_bytes()
    assert not list(folder.glob("*.checkpoint*"))


def assert_scores(model, data):
    scores = recurra.evaluate(model, data, progress=True).to_json().values()
    numbers = [score for score in scores if isinstance(score, float)]
    assert numbers
    assert all(map(math.isfinite, numbers))


def test_a_resumed_run_ends_with_the_file_of_an_unbroken_one(task, tmp_path, capsys):
    train_twice(task, tmp_path)
    assert "Resuming from" in capsys.readouterr().err
    assert_resumed_exactly(task, tmp_path)


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    process = launch("every_task", folder, processes=2)
    assert process.returncode == 0, process.stderr
    return folder, process.stderr


def test_two_processes_train_and_resume_exactly(task, team):
    folder, messages = team
    assert messages.count(f"Resuming from {folder / task}.") == 1
    assert_resumed_exactly(task, folder)


def test_training_survives_mixed_precision(task, tmp_path, monkeypatch):
    """The casts that a GPU's autocast makes, on the CPU."""
    monkeypatch.setattr(
        "recurra.training.loop.mixed_precision", lambda *_: torch.autocast("cpu", torch.bfloat16)
    )
    data = write_data(task, tmp_path)
    assert_scores(train(task, data), data)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_model_trained_on_a_gpu_predicts_on_the_cpu(task, tmp_path):
    data = write_data(task, tmp_path)
    train(task, data, tmp_path / "model.recurra", valid=data, device="cuda")
    assert_scores(recurra.load(tmp_path / "model.recurra"), data)
