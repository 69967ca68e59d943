import signal

import pytest
import torch

from recurra.training import train
from support.toy_run import launch
from support.toy_task import ToyTask
from support.toy_team import BATCHES, OPTIONS, gradients


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    process = launch("toy_team", folder, processes=2)
    assert process.returncode == 0, process.stderr
    return process, [torch.load(folder / f"{rank}.pt") for rank in range(2)], folder


@pytest.mark.parametrize("name", BATCHES)
def test_gradients_equal_one_processs_on_the_joined_batch(team, name):
    task, batch = ToyTask(noise=0.0), BATCHES[name]
    task.summed_loss(task.words[batch], task.labels[batch]).backward()
    for found in team[1]:
        torch.testing.assert_close(found[name], gradients(task.network), rtol=0, atol=1e-6)


def test_a_whole_run_equals_one_processs(team):
    task = ToyTask(examples=49, noise=0.0)
    losses = [epoch.loss for epoch in train(task, OPTIONS).history]
    first, second = team[1]
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
    torch.testing.assert_close(first["weights"], task.network.state_dict(), rtol=0, atol=1e-5)
    assert first["losses"] == second["losses"] == pytest.approx(losses, rel=1e-5)


def test_one_process_reports_writes_and_keeps_the_clock(team):
    process, found, _ = team
    assert [each["leads"] for each in found] == [True, False]
    assert process.stdout == "saved by 0\n"
    assert process.stderr.count("epoch 1/3") == process.stderr.count("Resuming") == 1
    assert "Warning" not in process.stderr
    assert [each["timed steps"] for each in found] == [6, 6]


def test_the_leaders_error_ends_every_process(team):
    assert all("there is no folder" in found["leader's error"] for found in team[1])


def test_processes_with_different_data_are_refused(team):
    assert all("were started differently" in found["other data"] for found in team[1])
    assert "(data differs)" in team[1][1]["other data"]


def test_a_signal_to_one_process_stops_all_and_loses_no_step(team):
    process, _, folder = team
    assert "21% of the way" in process.stderr  # 9 of 42 steps.
    assert (folder / "resumed").read_bytes() == (folder / "unbroken").read_bytes()


def test_a_lost_worker_is_explained(team):
    assert team[1][0]["lost"].startswith("Lost contact with another training process (")


def test_resuming_after_a_killed_worker_ends_with_the_same_file(team, tmp_path):
    output = tmp_path / "model"
    kill = "--kill", int(signal.SIGKILL), 33, 1
    resumed = launch("toy_run", output, "--resume", *kill, processes=2, restarts=1)
    assert resumed.returncode == 0, resumed.stderr
    assert "71% of the way" in resumed.stderr  # 30 of 42 steps.
    assert output.read_bytes() == (team[2] / "unbroken").read_bytes()
    assert list(tmp_path.iterdir()) == [output]
