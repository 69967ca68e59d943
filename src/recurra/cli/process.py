"""Settings of the whole process, which a command may choose and a library may not."""

import ctypes
import gc
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def limit_spinning() -> None:
    """Shorten OpenMP's wait, which on a busy machine makes a step tens of times slower.

    It must come before PyTorch is imported, and leaves a user's own choice alone.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's buffers to the system, only to fault them in again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def collect_rarely() -> None:
    """Answers are many small objects without cycles, which the collector would walk in vain."""
    gc.set_threshold(100_000)
