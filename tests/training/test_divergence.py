import math

import pytest
import torch

from recurra.training import Options, Run, TrainingError, train
from support.toy_objective import ToyObjective, assert_same_weights


def spoiled(steps, spoil):
    objective = ToyObjective()
    loss = objective.loss

    def spoiled_loss(batch, step):
        value, count = loss(batch, step)
        return spoil(value, count) if step.number in steps else (value, count)

    objective.loss = spoiled_loss
    return objective


@pytest.mark.parametrize("rate", [1e6, 1e30])
@pytest.mark.parametrize("epochs", [1, 100])
@pytest.mark.parametrize("weight_decay", [0.0, 0.01])
def test_a_wild_learning_rate_is_named_and_nothing_is_saved(rate, epochs, weight_decay, tmp_path):
    objective, output = ToyObjective(weight_decay=weight_decay), tmp_path / "model"
    run = Run(output=output, checkpoint_steps=1)
    with pytest.raises(TrainingError, match=r"diverged.* learning rate, 1e\+\d\d, is too high"):
        train(objective, Options(epochs=epochs, learning_rate=rate), run, save=output.touch)
    assert not list(tmp_path.iterdir())
    assert all(parameter.isfinite().all() for parameter in objective.network.parameters())


@pytest.mark.parametrize(
    "spoil",
    [
        lambda loss, count: (loss * math.nan, count),
        lambda loss, count: (loss + math.inf, count),
        lambda loss, count: ((loss - loss.detach()).sqrt(), count),
    ],
    ids=["both", "only the loss", "only the gradient"],
)
def test_a_stray_bad_step_is_as_if_its_batch_were_empty(spoil, capsys):
    objective, reference = spoiled({9}, spoil), spoiled({9}, lambda loss, count: (0 * loss, 0))
    train(objective, Options(epochs=3), Run(progress=True))
    train(reference, Options(epochs=3))
    assert_same_weights(objective.network, reference.network)
    assert "Skipped 1 of 21 steps as not finite." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("steps", "epochs", "counted"),
    [(range(20, 999), 50, "10 of 30"), (range(0, 999, 4), 50, "25 of 100"), ({1, 2}, 1, "2 of 7")],
)
def test_many_bad_steps_end_the_run(steps, epochs, counted):
    objective = spoiled(steps, lambda loss, count: (loss * math.nan, count))
    with pytest.raises(TrainingError, match=f"NaN or infinite in {counted} steps"):
        train(objective, Options(epochs=epochs))


def test_vectors_that_hold_nan_are_named_before_training():
    objective = ToyObjective(before_step=pytest.fail)
    objective.network.frozen.weight[5, 2] = math.nan
    with pytest.raises(TrainingError, match=r"frozen\.weight holds NaN .* file of vectors"):
        train(objective, Options(epochs=1))


def test_spoiled_running_statistics_are_never_saved(tmp_path):
    objective = ToyObjective(before_step=lambda step: objective.network.mean.fill_(math.nan))
    objective.network.register_buffer("mean", torch.zeros(3))
    with pytest.raises(TrainingError, match="statistics in mean had become NaN"):
        train(objective, Options(epochs=1), Run(output=tmp_path / "model", checkpoint_steps=1))
    assert not list(tmp_path.iterdir())
