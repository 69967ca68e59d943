"""Running one generated function on several threads.

Every thread calls the function with the same argument, and draws work from a counter until
none is left (`Code.tickets`). So the result never depends on how many threads really come.
"""

import ctypes
import math
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recurra.kernels.cpu.pool import Pool

# A further thread must find this many multiplications to do, 20 to 60 µs, to be worth waking.
_WORK_FOR_A_THREAD = 3_000_000

_forked = False


def _note_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def available() -> int:
    """PyTorch's thread count where it is loaded, else `OMP_NUM_THREADS` or the usable CPUs."""
    if _forked:  # libgomp's workers are gone, and it would wait for them for ever
        return 1
    if torch := sys.modules.get("torch"):
        return int(torch.get_num_threads())
    # Further numbers in the list are for nested teams.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(_cpus(), (asked.isdecimal() and int(asked)) or quota() or _cpus())


def _cpus() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cpus or 1


@cache
def quota(root: Path = Path("/")) -> int | None:
    """The CPUs' worth of time that this process's control groups allow, if it has more CPUs.

    Python has no call for this, and importing loky for it would slow every start.
    """
    limits = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            mount, files = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # Any group above may hold the limit, and a container sees its own as the topmost.
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            limit = " ".join(_read(root / mount / folder / file) for file in files).split()
            if len(limit) == 2 and limit[0].isdecimal():  # else `max` or -1
                limits.append(math.ceil(int(limit[0]) / int(limit[1])))
    return min((limit for limit in limits if limit < _cpus()), default=None)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def worth_waking(multiplications: int) -> int:
    """How many threads should share this much work."""
    worth = multiplications // _WORK_FOR_A_THREAD
    return min(available(), worth) if worth > 1 else 1


@cache
def _openmp(library: str) -> Callable[..., None] | None:
    """`GOMP_parallel` of the OpenMP run time that `library` is linked to."""
    parallel = getattr(ctypes.CDLL(library), "GOMP_parallel", None)
    if parallel is not None:
        parallel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
        parallel.restype = None
    return parallel


def run(
    function: Callable[[int], None], argument: int, threads: int, *, optional: bool = False
) -> None:
    """Call `function(argument)` on up to `threads` threads, and wait for them all.

    PyTorch's workers spin after each operation, so other threads would find no free core. But
    OpenMP waits for every one, which on a busy machine takes milliseconds. So a call for which the
    further threads are `optional`, as a team's are, always goes to the kernels' own pool.
    """
    if threads <= 1 or _forked:
        function(argument)
        return
    torch = None if optional else sys.modules.get("torch._C")
    parallel = torch and _openmp(torch.__file__)
    if parallel:
        parallel(function, argument, threads, 0)
    else:
        _pool().run(function, argument, threads)


@cache
def _pool() -> "Pool":
    from recurra.kernels.cpu.pool import Pool  # LLVM is slow to import, and the command starts here

    return Pool()
