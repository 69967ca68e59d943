"""What a task gives the training loop, and the helpers that keep it exactly resumable."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

Item = TypeVar("Item")

_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Group:
    """Parameters that share optimiser settings. `rate` multiplies the run's learning rate."""

    parameters: Sequence[nn.Parameter]
    rate: float = 1.0
    weight_decay: float = 0.0


def weight_decay_groups(parameters: Iterable[nn.Parameter], weight_decay: float) -> list[Group]:
    """The usual two groups: matrices decay, while biases and the gains of norms do not."""
    listed = list(parameters)
    return [
        Group([p for p in listed if p.ndim > 1], weight_decay=weight_decay),
        Group([p for p in listed if p.ndim <= 1]),
    ]


@dataclass(frozen=True)
class Step:
    """What an objective may know of the step that it computes a loss for.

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


class Objective(Protocol[Item]):
    """A network with its data and its loss.

    An `Item` stands for one example, and is usually its number. A run can be resumed exactly if
    all that changes from step to step is in the network's trainable parameters and persistent
    buffers.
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


class CarriedState(nn.Module):
    """The states of truncated backpropagation: a row for each place in a batch.

    Make it part of the objective's network, and give every batch an item for each row. A process
    then uses only the rows of its share of the batch. The loop collects all rows for a checkpoint,
    so a run resumes exactly, and can go on with another number of processes.
    """

    rows: Tensor

    def __init__(self, places: int, layers: int, widths: Sequence[int]) -> None:
        super().__init__()
        self._widths = list(widths)
        self.register_buffer("rows", torch.zeros(places, layers, sum(widths)))

    def read(self, places: Tensor, keep: Tensor) -> list[Tensor]:
        """Each state as [layers, len(places), width], and zero where `keep` is false."""
        # A state that overflowed costs one skipped step, and must not spoil all that follow.
        rows = self.rows[places].nan_to_num(0, 0, 0) * keep[:, None, None]
        return [state.contiguous() for state in rows.transpose(0, 1).split(self._widths, 2)]

    def write(self, places: Tensor, states: Sequence[Tensor]) -> None:
        """Keep the states for the next step, without their gradients."""
        self.rows[places] = torch.cat(list(states), 2).detach().transpose(0, 1).to(self.rows.dtype)


def reseed(device: torch.device, *key: int | str) -> np.random.Generator:
    """Seed PyTorch's generators for the CPU and `device` from `key`, and make one for NumPy."""
    seed = int.from_bytes(hashlib.blake2b(" ".join(map(str, key)).encode(), digest_size=8).digest())
    # torch.manual_seed would seed every device, and records a stack trace for each absent kind.
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
    return np.random.default_rng(seed)


@contextmanager
def seeded(seed: int, device: torch.device = _CPU) -> Iterator[None]:
    """Draw PyTorch's random numbers from `seed` within the block, as when building a network."""
    with torch.random.fork_rng([device] if device.type == "cuda" else [], device_type="cuda"):
        reseed(device, seed)
        yield


def dropout(values: Tensor, rate: float, rng: np.random.Generator | None) -> Tensor:
    """Drop `rate` of the values, by a training step's `rng`. Without one, drop nothing."""
    if rng is None or not rate:
        return values
    if not values.is_cpu:
        return functional.dropout(values, rate)
    # A random byte for each unit is several times as fast as PyTorch's dropout on a CPU.
    noise = rng.bit_generator.random_raw(-(-values.numel() // 8)).view(np.uint8)
    kept = noise[: values.numel()].reshape(values.shape) >= round(256 * rate)
    return values * torch.from_numpy(kept * np.float32(1 / (1 - rate)))
