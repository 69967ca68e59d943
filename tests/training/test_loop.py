import copy
import math
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from recurra.training import Epoch, Options, Run, TrainingError, Validation, train
from recurra.training.optimizer import WeightCopies
from recurra.training.progress import State
from support.toy_objective import ToyObjective, assert_same_weights

OPTIONS = Options(epochs=5, learning_rate=0.03)


def trained(options=OPTIONS, **settings):
    objective = ToyObjective(**settings)
    train(objective, options)
    return objective.network


def test_it_learns_and_is_silent(capfd):
    objective = ToyObjective()
    result = train(objective, replace(OPTIONS, epochs=15))
    assert result.validation.scores["validation loss"] < 0.1 < result.history[0].loss
    assert result.steps == 15 * 7
    assert not objective.network.training
    assert all(parameter.grad is None for parameter in objective.network.parameters())
    assert capfd.readouterr() == ("", "")


def test_the_seed_alone_decides_the_weights():
    first = trained()
    torch.rand(7)
    assert_same_weights(trained(), first)
    assert_same_weights(trained(replace(OPTIONS, seed=np.int64(0))), first)
    assert not torch.equal(trained(replace(OPTIONS, seed=1)).out.weight, first.out.weight)


def test_every_step_draws_new_random_numbers():
    draws = []
    trained(before_step=lambda step: draws.extend([step.rng.random(), torch.rand(1).item()]))
    assert len(set(draws)) == len(draws) == 70


def test_the_callers_generators_and_signal_handlers_are_left_alone():
    def snapshot():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return generators, random.getstate(), signal.getsignal(signal.SIGINT)

    before = snapshot()
    trained()
    assert snapshot() == before


def test_it_trains_in_another_thread_and_under_no_grad():
    with ThreadPoolExecutor(1) as pool:
        threaded = pool.submit(trained).result()
    with torch.no_grad():
        assert_same_weights(trained(), threaded)


@pytest.mark.parametrize("average", [0.0, 0.3])
@pytest.mark.parametrize(
    ("qualities", "kept"),
    [([1, 3, 2, 2, 0], 2), ([1, 3, 3, 2, 0], 3), ([math.nan, 1, math.nan, 0, 0], 2), (None, 5)],
)
def test_the_best_weights_are_kept_or_else_the_last(qualities, kept, average):
    objective, seen = ToyObjective(), []

    def validate():
        seen.append(copy.deepcopy(objective.network))
        return Validation(qualities[len(seen) - 1], {}) if qualities else None

    objective.validate = validate
    assert train(objective, replace(OPTIONS, average=average)).epoch == kept
    assert_same_weights(objective.network, seen[kept - 1])


def test_validation_can_be_thinned_but_never_misses_the_end():
    history = train(ToyObjective(), replace(OPTIONS, validate_every=2)).history
    assert [epoch.number for epoch in history if epoch.validation] == [2, 4, 5]


def test_the_average_is_kept_but_never_trained_on():
    plain, averaged = ToyObjective(validated=False), ToyObjective(validated=False)
    history = train(plain, OPTIONS).history
    assert train(averaged, replace(OPTIONS, average=0.3)).history == history
    assert not torch.equal(plain.network.out.weight, averaged.network.out.weight)


@pytest.mark.parametrize(("steps", "tolerance"), [(20, 1e-6), (2000, 0.01)])
def test_the_average_is_exponential_in_progress(steps, tolerance):
    network = nn.Linear(1, 1, bias=False)
    weights = WeightCopies(network, horizon=0.2)
    progress = np.arange(1, steps + 1) / steps
    for value in progress:
        nn.init.constant_(network.weight, value)
        weights.update_average(value, force=value == 1)
    with weights.averaged():
        expected = np.average(progress, weights=np.exp(progress / 0.2))
        assert network.weight.item() == pytest.approx(expected, abs=tolerance)
    assert network.weight.item() == 1


def test_the_history_of_a_very_long_run_is_bounded():
    state = State()
    for number in range(1, 20_001):
        state.progress = number / 20_000
        state.end_epoch(Epoch(number, 0.0, None))
    assert len(state.history) == 1001
    assert state.history[-1].number == 20_000


def test_no_batches_is_an_error():
    with pytest.raises(TrainingError, match="nothing to train on"):
        trained(examples=0)


def test_progress_is_a_few_plain_lines_when_not_on_a_terminal(capsys):
    objective = ToyObjective(examples=8)
    objective.validate = lambda: Validation(1.0, {"[bold]F1 :car:": 95.125})
    train(objective, replace(OPTIONS, epochs=200), Run(progress=True))
    output, errors = capsys.readouterr()
    lines = errors.splitlines()
    assert output == ""
    assert len(lines) <= 27
    assert all(line.isprintable() for line in lines)
    assert lines[0].startswith("epoch   1/200  loss ")
    assert lines[-2].startswith("epoch 200/200  loss ")
    assert lines[-1] == "Kept epoch 200:  [bold]F1 :car: 95.12"


def test_a_terminal_gets_a_bar_and_its_cursor_back(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TTY_INTERACTIVE", "1")
    monkeypatch.setenv("TERM", "xterm")
    train(ToyObjective(), OPTIONS, Run(progress=True))
    errors = capsys.readouterr().err
    assert "100%" in errors
    assert errors.rindex("\x1b[?25h") > errors.rindex("\x1b[?25l")
