"""Keeping a worker's memory near what it uses. Only glibc needs to be told."""

import ctypes
import gc
import sys

_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Let each thread use what another has freed, so that their peaks do not add up."""
    _call("mallopt", _M_ARENA_MAX, 1)


def give_back() -> None:
    """Return a replaced model's memory to the system."""
    gc.collect()  # A model has cycles, so its weights would wait for a full collection.
    _call("malloc_trim", ctypes.c_size_t(0))


def _call(name: str, *arguments: object) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
