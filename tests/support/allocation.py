"""How much memory a call takes."""

import tracemalloc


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
