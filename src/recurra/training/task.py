"""What a task gives the training loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Item = TypeVar("Item")


@dataclass(frozen=True)
class Group:
    """Parameters that share optimiser settings. `rate` multiplies the run's learning rate."""

    parameters: Sequence[nn.Parameter]
    rate: float = 1.0
    weight_decay: float = 0.0


@dataclass(frozen=True)
class Step:
    """What a task may know of the step that it computes a loss for.

    `number` counts from 0 over the whole run and `progress` runs from 0 to 1. `rng` is for
    augmentation: like PyTorch's generator, it follows from the seed, the step and the process.
    """

    number: int
    progress: float
    device: torch.device
    rng: np.random.Generator


@dataclass(frozen=True)
class Validation:
    """The weights of highest `quality` are kept. `scores` are shown to the user, by name."""

    quality: float
    scores: Mapping[str, float]


class Task(Protocol[Item]):
    """A network with its data. An `Item` stands for one example, and is usually its number.

    A run can be resumed exactly if all that changes from step to step is in the network's
    trainable parameters and persistent buffers.
    """

    @property
    def network(self) -> nn.Module:
        """The module to train. Embeddings made with `sparse=True` are updated row by row."""

    def batches(self, seed: int, epoch: int) -> Sequence[Sequence[Item]]:
        """The batches of an epoch, counted from 0: a pure function of the arguments."""

    def loss(self, batch: Sequence[Item], step: Step) -> tuple[Tensor, float]:
        """The loss summed over a batch, and the count (of sentences, say) that makes it a mean.

        With several processes `batch` is a slice of one that `batches` gave. It is never empty.
        """

    def validate(self) -> Validation | None:
        """Score the network as it stands, or return None if there is no validation data."""

    def groups(self) -> Sequence[Group]:
        """Every trainable parameter, once."""

    def identity(self) -> Mapping[str, object]:
        """The data and settings, as JSON values by name. A run resumes only if all are equal."""
