"""How many floating-point operations a second this machine can do at most."""

import time

import numpy as np

from recurra.kernels.cpu import threads
from recurra.kernels.cpu.emit import Module
from recurra.kernels.cpu.jit import Library
from recurra.kernels.cpu.target import host
from recurra.kernels.cpu.values import Pointer

ROUNDS, PIECES = 500_000, 32


def gigaflops(thread_count: int) -> float:
    """The best of twenty runs of independent FMAs on registers alone."""
    target = host()
    chains = target.registers - 4
    module = Module(target)
    with module.function("spin", Pointer) as code:
        (table,) = code.arguments
        numbers = table.pointer(1)
        factor = numbers.load(target.lanes)
        with code.tickets(table, 0, PIECES):
            sums = [code.variable((numbers + n).load(target.lanes)) for n in range(chains)]
            with code.loop(0, ROUNDS):
                for total in sums:
                    total.set(factor.fma(factor, total.get()))
            for n, total in enumerate(sums):
                (numbers + (n + 4) * target.lanes).store(total.get())
    spin = Library(module).function("spin")
    numbers = np.full(64 * target.lanes, 0.5, np.float32)
    best = float("inf")
    for _ in range(20):
        table = np.array([0, numbers.ctypes.data])
        started = time.perf_counter()
        threads.run(spin, table.ctypes.data, thread_count)
        best = min(best, time.perf_counter() - started)
    return 2 * target.lanes * chains * ROUNDS * PIECES / best / 1e9
