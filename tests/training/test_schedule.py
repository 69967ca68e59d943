import math
import sys
import time

import pytest

from recurra.training import Options, Run, TrainingError, train
from recurra.training.optimizer import learning_rate
from support.toy_objective import ToyObjective


class TimedObjective(ToyObjective):
    """Spends made-up time: a second a step, and `validation_seconds` a validation."""

    now = 0.0
    validation_seconds = 5.0
    stop_at = None

    def loss(self, batch, step):
        if step.number == self.stop_at:
            raise KeyboardInterrupt
        self.now += 1
        self.progress = step.progress
        return super().loss(batch, step)

    def validate(self):
        self.now += self.validation_seconds
        return super().validate()


@pytest.fixture
def timed(monkeypatch):
    objective = TimedObjective()
    monkeypatch.setattr(time, "monotonic", lambda: objective.now)
    return objective


@pytest.mark.parametrize(
    ("decay", "rates"),
    [
        ("linear", [0, 1, 2, 1.55, 1.1, 0.2]),
        ("cosine", [0, 1, 2, 1.1 + 0.9 * math.cos(math.pi / 4), 1.1, 0.2]),
    ],
)
def test_the_rate_warms_up_and_decays(decay, rates):
    options = Options(epochs=1, learning_rate=2, warmup=0.2, decay=decay, final_rate=0.1)
    found = [learning_rate(options, progress) for progress in (0, 0.1, 0.2, 0.4, 0.6, 1)]
    assert found == pytest.approx(rates)


def test_steps_divide_the_schedule_evenly():
    steps = []
    train(ToyObjective(examples=16, before_step=steps.append), Options(epochs=2))
    assert [(s.number, s.progress) for s in steps] == list(enumerate([1 / 8, 3 / 8, 5 / 8, 7 / 8]))


def test_without_minutes_the_clock_is_never_read(monkeypatch, tmp_path):
    objective, run = ToyObjective(), Run(output=tmp_path / "model", checkpoint_steps=5)

    def for_libraries_only():  # The lock on the output reads it.
        assert not sys._getframe(1).f_globals["__name__"].startswith("recurra")
        return 0.0

    with monkeypatch.context() as patch:
        for name in ("monotonic", "perf_counter", "time"):
            patch.setattr(time, name, for_libraries_only)
        assert train(objective, Options(epochs=2), run).steps == 14


@pytest.mark.parametrize("epochs", [None, 1000])
@pytest.mark.parametrize("seconds", range(60, 72))
def test_the_whole_schedule_and_the_last_validation_fit_the_minutes(timed, seconds, epochs):
    result = train(timed, Options(minutes=seconds / 60, epochs=epochs))
    assert seconds - timed.validation_seconds <= timed.now <= seconds + 1
    assert timed.progress > 0.75
    assert result.history[-1].validation


@pytest.mark.parametrize(("preparation", "end"), [(20, 60), (100, 130)])
def test_preparation_counts_against_the_minutes_up_to_half(timed, preparation, end):
    timed.validation_seconds, timed.now = 0, preparation
    train(timed, Options(minutes=1), Run(started=0))
    assert timed.now == end


def test_epochs_end_a_run_that_has_time_to_spare(timed):
    assert train(timed, Options(minutes=60, epochs=2)).steps == 14


def test_a_run_shorter_than_an_epoch_says_so(timed, capsys):
    train(timed, Options(minutes=13 / 60), Run(progress=True))
    assert "The time ran out after 3 of 7 batches" in capsys.readouterr().err


def test_a_resumed_run_gets_only_the_time_that_was_left(timed, tmp_path):
    timed.validation_seconds, timed.stop_at = 0, 45
    options, output = Options(minutes=1), tmp_path / "model"
    with pytest.raises(KeyboardInterrupt):
        train(timed, options, Run(output=output, checkpoint_steps=20))
    timed.now, timed.stop_at = 1000, None
    assert train(timed, options, Run(output=output, resume=True)).steps == 60
    assert timed.now == 1020


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epochs": None}, "Training needs a length"),
        ({"epochs": 0}, "epochs must be a whole number from 1, but is 0"),
        ({"epochs": 1.5}, "epochs must be a whole number"),
        ({"minutes": math.nan}, "minutes must be a number above 0, but is nan"),
        ({"minutes": math.inf}, "minutes must be"),
        ({"seed": -1}, "seed must be a whole number from 0, but is -1"),
        ({"learning_rate": 0}, "learning_rate must be"),
        ({"warmup": 1}, "warmup must be"),
        ({"decay": "step"}, "decay must be 'linear' or 'cosine', but is 'step'"),
    ],
)
def test_senseless_options_are_refused(settings, message):
    with pytest.raises(TrainingError, match=message):
        Options(**{"epochs": 1, **settings})
