"""The device to train on, and the precision used there."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import nn

from recurra.training.errors import TrainingError


def resolve_device(name: str) -> torch.device:
    """The device that a user's name stands for. Under torchrun, `cuda` is this process's GPU."""
    match = re.fullmatch(r"cpu|(cuda)(?::([0-9]{1,3}))?", str(name).strip().lower())
    if not match:
        raise TrainingError(f"Unknown device {name!r}: expected cpu, cuda or cuda:N.")
    if not match[1]:
        return torch.device("cpu")
    if not torch.backends.cuda.is_built():
        raise TrainingError(
            f"Device {name!r} needs CUDA, but PyTorch {torch.__version__} was built without it. "
            "Install a CUDA build of PyTorch, or use --device cpu."
        )
    if not torch.cuda.is_available():
        raise TrainingError(
            f"Device {name!r} needs a GPU, but PyTorch finds none. "
            "Check the driver and CUDA_VISIBLE_DEVICES, or use --device cpu."
        )
    index, count = int(match[2] or os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    if index >= count:
        raise TrainingError(
            f"This process needs cuda:{index}, but the last GPU here is cuda:{count - 1}. "
            "Name one that exists, and start at most one process for each."
        )
    return torch.device("cuda", index)


@contextmanager
def placed(network: nn.Module, device: torch.device) -> Iterator[None]:
    """Keep the network on `device` within the block, and bring it back to the CPU."""
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        try:
            network.to(device)
            yield
        except torch.OutOfMemoryError as error:
            raise TrainingError(
                f"Training ran out of memory on {device}. Use a smaller network or batch, or a "
                f"device with more free memory. PyTorch said: {str(error).splitlines()[0]}"
            ) from error
        finally:
            network.zero_grad()
            network.cpu()


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """Autocast to bfloat16, which needs no loss scaling, on GPUs that have it in hardware."""
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.autocast("cuda", torch.bfloat16)
    return nullcontext()
