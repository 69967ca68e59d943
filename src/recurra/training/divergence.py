"""Telling a stray bad step from a run that is lost, and naming the cause."""

import torch
from torch import nn

from recurra.training.errors import TrainingError
from recurra.training.options import Options
from recurra.training.state import State

# AdamW moves a weight by about the learning rate each step, so no sound run comes near this.
_LARGEST_WEIGHT = 1e4
# Above this rate the weights are checked after every step, before they can overflow.
SUSPECT_RATE = 1.0
_MOST_SKIPPED_IN_A_ROW = 10
_MOST_SKIPPED_SHARE = 0.1
_STEPS_TO_JUDGE_SHARE = 100


def check_start(network: nn.Module) -> None:
    """Refuse weights that no step could mend, such as pretrained vectors that hold NaN."""
    for name, tensor in network.state_dict(keep_vars=True).items():
        # A fixed tensor may be a mask that holds infinities on purpose.
        if tensor.isnan().any() or (tensor.requires_grad and tensor.isinf().any()):
            raise TrainingError(
                f"The network's {name} holds NaN or infinity before training starts. "
                "If it comes from a file of vectors, mend or replace that file."
            )


def check_weights(network: nn.Module, options: Options, state: State) -> None:
    """Stop if the weights have blown up. Saturating gates can keep the loss finite even then."""
    for name, parameter in network.named_parameters():
        if parameter.requires_grad and parameter.numel():
            size = float(torch.stack(parameter.detach().aminmax()).abs().max())
            if not size <= _LARGEST_WEIGHT:
                raise TrainingError(
                    f"Training diverged: by step {state.step} a weight of {name} had grown to "
                    f"{size:.3g}. The learning rate, {options.learning_rate:g}, is too high; "
                    "lower it."
                )
    # Running statistics change in the forward pass, so skipping a step does not protect them.
    for name, buffer in network.named_buffers():
        if buffer.isnan().any():
            raise TrainingError(
                f"Training diverged: by step {state.step} the statistics in {name} had become "
                "NaN. Look for NaN or infinity in the data, or lower the learning rate."
            )


def check_skipped(options: Options, state: State) -> None:
    """Stop if so many steps were not finite that the model would miss part of its data."""
    judged = state.step >= _STEPS_TO_JUDGE_SHARE or state.progress >= 1
    too_many = judged and state.skipped > _MOST_SKIPPED_SHARE * state.step
    if too_many or state.skipped_in_a_row >= _MOST_SKIPPED_IN_A_ROW:
        raise TrainingError(
            f"Training diverged: the loss or its gradient was NaN or infinite in {state.skipped} "
            f"of {state.step} steps, none of which was applied. Lower the learning rate "
            f"({options.learning_rate:g}), or look for NaN or infinity in the data and vectors."
        )
