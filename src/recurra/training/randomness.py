"""Random numbers that follow from a seed, and leave the caller's generators as they were."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_CPU = torch.device("cpu")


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
