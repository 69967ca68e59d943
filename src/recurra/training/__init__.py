"""The training loop that every task shares. Start reading at `objective` and `loop`."""

from recurra.training.distributed import is_leader, resolve_device
from recurra.training.loop import Result, predicting, remove_stage, train, train_model
from recurra.training.objective import (
    CarriedState,
    Group,
    Objective,
    Step,
    Validation,
    dropout,
    seeded,
    weight_decay_groups,
)
from recurra.training.options import LARGE_WIDTH, CheckpointError, Options, Run, TrainingError
from recurra.training.progress import Epoch

__all__ = [
    "LARGE_WIDTH",
    "CarriedState",
    "CheckpointError",
    "Epoch",
    "Group",
    "Objective",
    "Options",
    "Result",
    "Run",
    "Step",
    "TrainingError",
    "Validation",
    "dropout",
    "is_leader",
    "predicting",
    "remove_stage",
    "resolve_device",
    "seeded",
    "train",
    "train_model",
    "weight_decay_groups",
]
