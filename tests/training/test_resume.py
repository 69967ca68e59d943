import errno
import io
import os
import resource
import signal
from dataclasses import replace

import pytest
from torch import nn

from recurra.errors import RecurraError
from recurra.training import CheckpointError, Group, Options, Run, TrainingError, seeded, train
from support.toy_objective import ToyObjective, assert_same_weights
from support.toy_run import launch

OPTIONS = Options(epochs=6, learning_rate=0.05, average=0.2, clip=0.5)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "model.recurra"


@pytest.fixture
def checkpoint(output):
    return output.with_name("model.recurra.checkpoint")


@pytest.fixture(scope="module")
def unbroken():
    objective = ToyObjective()
    return train(objective, OPTIONS), objective.network


def interrupt(run, at, objective=None):
    """Press Ctrl-C during step `at`."""
    objective = objective or ToyObjective()
    objective.before_step = lambda step: step.number == at and signal.raise_signal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(objective, OPTIONS, run, save=pytest.fail)


def assert_resumes(output, unbroken, first_step):
    steps = []
    objective = ToyObjective(before_step=lambda step: steps.append(step.number))
    assert train(objective, OPTIONS, Run(output=output, resume=True)) == unbroken[0]
    assert_same_weights(objective.network, unbroken[1])
    assert steps == list(range(first_step, 42))


@pytest.mark.parametrize("at", [0, 6, 7, 17, 40, 41])
def test_ctrl_c_loses_no_step_and_resuming_ends_as_an_unbroken_run(at, output, unbroken, capsys):
    interrupt(Run(output=output, progress=True), at)
    assert "Run the same command with --resume" in capsys.readouterr().err
    assert_resumes(output, unbroken, at + 1)
    assert not list(output.parent.iterdir())


def test_a_run_can_be_interrupted_again_and_again(output, unbroken):
    for at in (3, 4, 20, 33):
        interrupt(Run(output=output, resume=True), at)
    assert_resumes(output, unbroken, 34)


def test_best_weights_and_running_statistics_from_before_the_break_survive_it(output):
    def build():
        objective = ToyObjective(examples=48)
        with seeded(1):
            objective.network.hidden = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16))
        validate = objective.validate
        objective.validate = lambda: (
            (found := validate()) and replace(found, quality=-found.quality)
        )
        objective.groups = lambda: [Group(list(objective.network.parameters()))]
        return objective

    whole, resumed = build(), build()
    result = train(whole, OPTIONS)
    interrupt(Run(output=output), 20, build())
    assert train(resumed, OPTIONS, Run(output=output, resume=True)) == result
    assert result.epoch == 1
    assert_same_weights(resumed.network, whole.network)


@pytest.mark.parametrize(("presses", "saved"), [(2, True), (3, False)])
def test_only_a_third_ctrl_c_does_not_wait(presses, saved, output, checkpoint):
    def press(step):
        for _ in range(presses):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(ToyObjective(before_step=press), OPTIONS, Run(output=output))
    assert checkpoint.exists() == saved


def test_a_terminated_and_then_killed_process_ends_with_the_same_file(output, tmp_path):
    assert launch("toy_run", tmp_path / "unbroken").returncode == 0
    terminated = launch("toy_run", output, "--kill", int(signal.SIGTERM), 8, 0)
    assert terminated.returncode == -signal.SIGTERM
    killed = launch("toy_run", output, "--resume", "--kill", int(signal.SIGKILL), 33, 0)
    assert killed.returncode == -signal.SIGKILL
    assert "21% of the way" in killed.stderr  # 9 of 42 steps: all that were done.
    assert "69% of the way" in launch("toy_run", output, "--resume").stderr  # 29: the last saved.
    assert output.read_bytes() == (tmp_path / "unbroken").read_bytes()


def test_a_short_run_is_saved_at_each_fifth(output, checkpoint):
    files = {}

    def look(step):
        if checkpoint.exists():
            files.setdefault(checkpoint.read_bytes(), step.number)

    train(ToyObjective(examples=64, before_step=look), Options(epochs=64), Run(output=output))
    assert list(files.values()) == [103, 206, 309, 412]


def test_the_checkpoint_stays_until_the_model_is_written(output, unbroken):
    def fail():
        raise RecurraError("the disk is full")

    with pytest.raises(RecurraError, match="the disk is full"):
        train(ToyObjective(), OPTIONS, Run(output=output, checkpoint_steps=10), save=fail)
    assert_resumes(output, unbroken, 40)


@pytest.mark.parametrize("failing", ["write", "fsync"])
def test_a_full_disk_loses_nothing_that_was_saved(
    failing, output, checkpoint, unbroken, monkeypatch, capsys
):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    interrupt(Run(output=output), 10)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with monkeypatch.context() as patch:
        if failing == "write":
            resource.setrlimit(resource.RLIMIT_FSIZE, (checkpoint.stat().st_size // 2, limits[1]))
        else:
            patch.setattr(os, "fsync", full)
        try:
            interrupt(Run(output=output, resume=True, progress=True, checkpoint_steps=5), 30)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    errors = capsys.readouterr().err
    assert "No checkpoint was saved; any earlier one is intact. Cannot write" in errors
    assert "Stopped, and saved" not in errors
    assert list(output.parent.iterdir()) == [checkpoint]
    assert_resumes(output, unbroken, 11)


@pytest.mark.parametrize(
    ("objective", "options", "message"),
    [
        ({"data_seed": 1}, {}, r"\(data differs\)"),
        ({"batch_size": 4}, {"seed": 2}, "seed is 0 there and 2 here; batch size is 8 there"),
        ({}, {"minutes": 2.5}, "minutes is not set there and 2.5 here"),
    ],
)
def test_other_data_or_settings_are_refused_by_name(objective, options, message, output, unbroken):
    interrupt(Run(output=output), 10)
    with pytest.raises(CheckpointError, match=message):
        train(
            ToyObjective(**objective), replace(OPTIONS, **options), Run(output=output, resume=True)
        )
    assert_resumes(output, unbroken, 11)


def test_a_fresh_run_sets_earlier_checkpoints_aside(output, checkpoint, unbroken, capsys):
    interrupt(Run(output=output), 30)
    interrupt(Run(output=output), 3)
    train(ToyObjective(), OPTIONS, Run(output=output, progress=True))
    assert f"unfinished run is now {checkpoint}.2" in capsys.readouterr().err
    output.with_name(f"{checkpoint.name}.1").rename(checkpoint)
    assert_resumes(output, unbroken, 31)


def test_resuming_with_no_checkpoint_starts_from_the_beginning(output, capsys):
    assert (
        train(ToyObjective(), OPTIONS, Run(output=output, resume=True, progress=True)).steps == 42
    )
    assert "so training starts from the beginning" in capsys.readouterr().err
    with pytest.raises(TrainingError, match="Resuming needs the output path"):
        Run(resume=True)


@pytest.mark.parametrize("damage", ["empty", "cut short", "other file", "one weight"])
def test_a_damaged_checkpoint_is_refused(damage, output, checkpoint):
    objective = ToyObjective()
    interrupt(Run(output=output), 10, objective)
    data = checkpoint.read_bytes()
    bias = objective.network.out.bias.detach().numpy().tobytes()
    damaged = {
        "empty": b"",
        "cut short": data[: len(data) // 2],
        "other file": b"notes",
        "one weight": data.replace(bias, bytes(4) + bias[4:]),
    }
    checkpoint.write_bytes(damaged[damage])
    with pytest.raises(CheckpointError, match=r"model\.recurra\.checkpoint is damaged"):
        train(ToyObjective(), OPTIONS, Run(output=output, resume=True))


def test_an_unwritable_output_is_reported_before_the_first_step(tmp_path):
    with pytest.raises(RecurraError, match="there is no folder"):
        train(
            ToyObjective(before_step=pytest.fail),
            OPTIONS,
            Run(output=tmp_path / "absent" / "model"),
        )


def test_a_second_run_for_one_output_is_refused_and_takes_nothing(output, checkpoint, unbroken):
    link = output.with_name("link")
    link.symlink_to(output)

    def start_others():
        for name, resume in ((output, False), (output, True), (link, False)):
            with pytest.raises(CheckpointError, match="Another run is training"):
                train(ToyObjective(), OPTIONS, Run(output=name, resume=resume))
        assert list(output.parent.glob("*.checkpoint*")) == [checkpoint]

    objective = ToyObjective(before_step=lambda step: step.number == 15 and start_others())
    run = Run(output=output, checkpoint_steps=10)
    assert train(objective, OPTIONS, run, save=start_others) == unbroken[0]
    assert list(output.parent.iterdir()) == [link]


def test_progress_on_a_full_disk_does_not_stop_a_run(monkeypatch, unbroken):
    with io.TextIOWrapper(io.FileIO("/dev/full", "w"), write_through=True) as full:
        monkeypatch.setattr("sys.stderr", full)
        assert train(ToyObjective(), OPTIONS, Run(progress=True)) == unbroken[0]
