"""Threads of the kernels' own, which take up a call within a microsecond while calls keep coming.

A caller offers some seats, and runs the function itself. It then withdraws the seats that are
still free, so it never waits for a thread that is asleep or has no core.
"""

import ctypes
import os
import sys
import threading
import time
from array import array
from collections.abc import Callable
from contextlib import suppress

from recurra.kernels.cpu.emit import Module
from recurra.kernels.cpu.jit import Library
from recurra.kernels.cpu.target import host
from recurra.kernels.cpu.values import Condition, Int, Pointer

# The threads share a table of int64.
_SEATS, _FUNCTION, _ARGUMENT, _TAKEN, _DONE = range(5)
# A thread waits this many rounds, about 0.5 ms, before it sleeps.
_SPINS = 30_000

_core = ctypes.PyDLL(None).sched_getcpu if sys.platform == "linux" else lambda: -1


def _leave(core: int) -> None:
    """In a virtual machine, Linux often wakes a thread on its waker's core though others idle."""
    with suppress(OSError):
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, allowed - {core})
        os.sched_setaffinity(0, allowed)


def _generate() -> Module:
    module = Module(host())
    with module.function("serve", Pointer) as code:
        (shared,) = code.arguments

        def has_seat() -> Condition:
            code.wait(lambda: shared.published(_SEATS) > 0, _SPINS)
            taken: Condition = shared.update(_SEATS, "sub", 1) > 0
            return taken

        with code.while_(has_seat):
            code.call_address(shared.integer(_FUNCTION), shared.pointer(_ARGUMENT))
            shared.update(_DONE, "add", 1)
    with module.function("lead", Pointer, Int) as code:
        shared, seats = code.arguments
        shared.set_integer(_DONE, 0)
        shared.publish(_SEATS, seats)
        code.call_address(shared.integer(_FUNCTION), shared.pointer(_ARGUMENT))
        taken = seats - shared.update(_SEATS, "xchg", 0).at_least(0)
        shared.set_integer(_TAKEN, taken)
        code.wait(lambda: shared.published(_DONE).equals(taken), _SPINS)
    return module


class Pool:
    def __init__(self) -> None:
        self._serve, self._lead = map(Library(_generate()).function, ("serve", "lead"))
        self._shared = array("q", bytes(64))
        self._address = self._shared.buffer_info()[0]
        self._in_use, self._callers_core = threading.Lock(), -1
        self._bells: list[threading.Lock] = []  # a thread sleeps while its own is locked

    def run(self, function: Callable[[int], None], argument: int, threads: int) -> None:
        """A caller that finds the pool in use runs alone, since the cores are then busy."""
        if not self._in_use.acquire(blocking=False):
            function(argument)
            return
        shared = self._shared
        try:
            self._callers_core = _core()
            self._wake(threads - 1)
            shared[_FUNCTION], shared[_ARGUMENT] = function.address, argument  # type: ignore[attr-defined]
            self._lead(self._address, threads - 1)
            self._wait()
        finally:  # the caller frees the buffers next, so not even Ctrl-C may cut the wait short
            self._wait()
            self._in_use.release()

    def _wake(self, count: int) -> None:
        while len(self._bells) < count:
            bell = threading.Lock()
            try:
                threading.Thread(None, self._work, "recurra", [bell], daemon=True).start()
            except RuntimeError:  # the system has no more, or Python is ending
                break
            self._bells.append(bell)
        for bell in self._bells[:count]:
            if bell.locked():
                bell.release()

    def _work(self, bell: threading.Lock) -> None:
        while bell.acquire():
            if _core() == self._callers_core >= 0:
                _leave(self._callers_core)
            self._serve(self._address)

    def _wait(self) -> None:
        while self._shared[_DONE] < self._shared[_TAKEN]:
            time.sleep(2e-5)
