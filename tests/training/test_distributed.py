import signal

import pytest
import torch

from recurra.training import train
from support.toy_distributed import BATCHES, OPTIONS, gradients
from support.toy_objective import ToyObjective
from support.toy_run import launch


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    process = launch("toy_distributed", folder, processes=2)
    assert process.returncode == 0, process.stderr
    return process, [torch.load(folder / f"{rank}.pt") for rank in range(2)], folder


@pytest.mark.parametrize("name", BATCHES)
def test_gradients_equal_one_processs_on_the_joined_batch(processes, name):
    objective, batch = ToyObjective(noise=0.0), BATCHES[name]
    objective.summed_loss(objective.words[batch], objective.labels[batch]).backward()
    for found in processes[1]:
        torch.testing.assert_close(found[name], gradients(objective.network), rtol=0, atol=1e-6)


def test_a_whole_run_equals_one_processs(processes):
    objective = ToyObjective(examples=49, noise=0.0)
    losses = [epoch.loss for epoch in train(objective, OPTIONS).history]
    first, second = processes[1]
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
    torch.testing.assert_close(first["weights"], objective.network.state_dict(), rtol=0, atol=1e-5)
    assert first["losses"] == second["losses"] == pytest.approx(losses, rel=1e-5)


def test_one_process_reports_writes_and_keeps_the_clock(processes):
    process, found, _ = processes
    assert [each["leads"] for each in found] == [True, False]
    assert process.stdout == "saved by 0\n"
    assert process.stderr.count("epoch 1/3") == process.stderr.count("Resuming") == 1
    assert "Warning" not in process.stderr
    assert [each["timed steps"] for each in found] == [6, 6]


def test_the_leaders_error_ends_every_process(processes):
    assert all("there is no folder" in found["leader's error"] for found in processes[1])


def test_processes_with_different_data_are_refused(processes):
    assert all("were started differently" in found["other data"] for found in processes[1])
    assert "(data differs)" in processes[1][1]["other data"]


def test_a_signal_to_one_process_stops_all_and_loses_no_step(processes):
    process, _, folder = processes
    assert "21% of the way" in process.stderr  # 9 of 42 steps.
    assert (folder / "resumed").read_bytes() == (folder / "unbroken").read_bytes()


def test_a_lost_worker_is_explained(processes):
    assert processes[1][0]["lost"].startswith("Lost contact with another training process (")


def test_resuming_after_a_killed_worker_ends_with_the_same_file(processes, tmp_path):
    output = tmp_path / "model"
    kill = "--kill", int(signal.SIGKILL), 33, 1
    resumed = launch("toy_run", output, "--resume", *kill, processes=2, restarts=1)
    assert resumed.returncode == 0, resumed.stderr
    assert "71% of the way" in resumed.stderr  # 30 of 42 steps.
    assert output.read_bytes() == (processes[2] / "unbroken").read_bytes()
    assert list(tmp_path.iterdir()) == [output]
