"""Dropout that is cheap on a CPU."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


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
