"""Triton's interpreter, made to run a cooperative launch's programs side by side."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
from triton.runtime import interpreter

_PATIENCE = 60  # seconds; a wrong count of arrivals should fail a test, not hang it


def install(monkeypatch):
    """The interpreter takes programs one by one, so the first would wait for its group forever."""
    builder, local = interpreter.interpreter_builder, threading.local()
    launch, atomic = interpreter.GridExecutor.__call__, builder.create_atomic_rmw
    place = property(lambda _: local.place, lambda _, place: setattr(local, "place", place))
    monkeypatch.setattr(
        builder, "__class__", type("Builder", (type(builder),), {"grid_idx": place})
    )

    def yielding(*args):
        assert time.monotonic() < local.deadline, "the group never met"
        time.sleep(1e-3)
        return atomic(*args)

    def spread(block, scalar):
        # The interpreter's own turns a comparison's result into the type of what was compared.
        return interpreter.TensorHandle(
            np.full(block.shape, scalar.data.item(0), scalar.data.dtype), scalar.dtype.scalar
        )

    def launch_groups(executor, *args, launch_cooperative_grid=False, **options):
        kernel, grid = executor.fn, executor.grid

        def member(place, arguments):
            local.place, local.deadline = place, time.monotonic() + _PATIENCE
            with np.errstate(all="ignore"):
                kernel(**arguments)

        def group(**arguments):
            for rest in product(*map(range, grid[1:])):
                with ThreadPoolExecutor(grid[0]) as pool:
                    for done in [
                        pool.submit(member, (m, *rest), arguments) for m in range(grid[0])
                    ]:
                        done.result()

        if launch_cooperative_grid:
            executor.fn, executor.grid = _Disguised(kernel, group), (1,)
        local.deadline = time.monotonic() + _PATIENCE
        # Columns and rows that only pad a tile may well overflow.
        with np.errstate(all="ignore"):
            return launch(executor, *args, **options)

    monkeypatch.setitem(vars(builder), "create_atomic_rmw", yielding)
    monkeypatch.setitem(vars(builder), "create_splat", spread)
    monkeypatch.setattr(interpreter.GridExecutor, "__call__", launch_groups)


class _Disguised:
    """Looks like `function` to `inspect`, and calls `replacement`."""

    def __init__(self, function, replacement):
        self._function, self._replacement = function, replacement

    def __getattr__(self, name):
        return getattr(self._function, name)

    def __call__(self, **arguments):
        return self._replacement(**arguments)
