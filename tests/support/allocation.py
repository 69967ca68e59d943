"""How much memory a call takes."""

import ctypes
import mmap
import tracemalloc

import numpy as np

from recurra.kernels.cpu import memory


def peak_bytes(call):
    """The lesser peak of two calls, since Python may enlarge a table of its own during one."""
    peaks = []
    for _ in range(2):
        tracemalloc.start()
        try:
            call()
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return min(peaks)


GUARD = np.float32(-12345)


class Fenced:
    """Arrays between guard values, which end where a page that may not be touched begins."""

    def __init__(self):
        self.guards = []

    def array(self, shape, fill, spare=0):
        size = int(np.prod(shape)) + spare
        pages = 4 * size // mmap.PAGESIZE + 2
        block = np.frombuffer(mmap.mmap(-1, (pages + 1) * mmap.PAGESIZE), np.float32)
        usable = block[: pages * mmap.PAGESIZE // 4]
        end = ctypes.c_void_p(usable.ctypes.data + usable.nbytes)
        assert ctypes.CDLL(None).mprotect(end, mmap.PAGESIZE, 0) == 0
        usable[:] = GUARD
        first, stop = len(usable) - size, len(usable) - spare
        self.guards += [usable[:first], usable[stop:]]
        array = usable[first:stop].reshape(shape)
        array[...] = fill
        return array

    def allocate(self, floats):
        array = self.array((floats,), np.nan, spare=memory.LINE)
        return array, array.ctypes.data

    def are_intact(self):
        return all((guard == GUARD).all() for guard in self.guards)
