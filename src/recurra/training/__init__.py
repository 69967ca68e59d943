"""The training loop that every task shares. Start reading at `task` and `loop`."""

from recurra.training.carried import Carried
from recurra.training.devices import resolve_device
from recurra.training.errors import CheckpointError, TrainingError
from recurra.training.loop import Result, train
from recurra.training.options import Options, Run
from recurra.training.randomness import seeded
from recurra.training.state import Epoch
from recurra.training.task import Group, Step, Task, Validation
from recurra.training.team import is_leader

__all__ = [
    "Carried",
    "CheckpointError",
    "Epoch",
    "Group",
    "Options",
    "Result",
    "Run",
    "Step",
    "Task",
    "TrainingError",
    "Validation",
    "is_leader",
    "resolve_device",
    "seeded",
    "train",
]
