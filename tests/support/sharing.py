"""Slow work that the processes of one test run do once between them.

Nothing outlives the run, so no test can pass on what earlier code made.
"""

import hashlib
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from filelock import FileLock

import recurra
from recurra.kernels.cpu import jit

_FOLDER = "RECURRA_TESTS_SHARED"


@contextmanager
def shared_work():
    """The outermost process makes the folder, and those that it starts inherit it."""
    with tempfile.TemporaryDirectory() as own:
        folder = Path(os.environ.setdefault(_FOLDER, own))
        with _shared_machine_code(folder):
            yield


@contextmanager
def _shared_machine_code(folder):
    """Every module is still generated and verified, but LLVM compiles equal ones only once."""
    optimised, create_engine = jit._optimised, jit.llvm.create_mcjit_compiler

    def named(module, level=2):
        parsed, machine = optimised(module, level)
        options = repr((module.target, level)).encode()
        parsed.name = hashlib.sha256(options + parsed.as_bitcode()).hexdigest()
        return parsed, machine

    def store(parsed, code):
        partial = folder / f"{os.getpid()}.partial"
        partial.write_bytes(code)
        partial.replace(folder / parsed.name)

    def find(parsed):
        return path.read_bytes() if (path := folder / parsed.name).exists() else None

    def caching_engine(parsed, machine):
        engine = create_engine(parsed, machine)
        engine.set_object_cache(store, find)
        return engine

    with (
        patch.object(jit, "_optimised", named),
        patch.object(jit.llvm, "create_mcjit_compiler", caching_engine),
    ):
        yield


def shared_model(name, train):
    """The model that `train()` gave in the first process that asked for this name."""
    path = Path(os.environ[_FOLDER], f"{name}.recurra")
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            train().save(path)
    return recurra.load(path)
