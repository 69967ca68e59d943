"""The slot network as a student, which learns all of its teacher's probabilities for intents."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from recurra.tasks.slots.network import Batch, SlotNetwork


@dataclass(frozen=True)
class SoftBatch(Batch):
    targets: Tensor  # [sentences, intents]


def with_targets(batch: Batch, chances: NDArray[np.float32], numbers: Sequence[int]) -> SoftBatch:
    """Sentences whose `numbers` are beyond the teacher's `chances` are the user's own."""
    known = (batch.intents >= 0).numpy(force=True)
    targets = np.zeros((len(numbers), chances.shape[1]), np.float32)
    targets[known, batch.intents.numpy(force=True)[known]] = 1
    rows = np.array(numbers)
    taught = rows < len(chances)
    targets[taught] = chances[rows[taught]]
    return SoftBatch(**vars(batch), targets=torch.from_numpy(targets).to(batch.intents.device))


class StudentNetwork(SlotNetwork):
    intent_weight = 2.0  # It has learnt more than the SVM, which gets only the likeliest intents.

    def _intent_loss(self, intents: Tensor, batch: Batch) -> Tensor | float:
        if not (self.intents and isinstance(batch, SoftBatch)):
            return super()._intent_loss(intents, batch)
        return functional.cross_entropy(intents, batch.targets, reduction="sum")
