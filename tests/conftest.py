import gc
import os
from contextlib import ExitStack

import torch
from hypothesis import settings

from support.browser import chromium, tab  # noqa: F401
from support.sharing import shared_work

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# One thread keeps the suite quick on a busy machine. Tests of threading ask for more.
torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Files of a few slow tests. Left to the end, one would keep a worker busy while the others idle.
_FIRST = ("test_packaging.py", "test_every_task.py", "test_distributed.py", "test_dropins.py")


def pytest_configure(config):
    stack = ExitStack()
    stack.enter_context(shared_work())
    config.add_cleanup(stack.close)
    config.option.loadscopereorder = False  # xdist would order the files by their number of tests.


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in _FIRST)


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk all of PyTorch, Keras and the rest.


def pytest_runtest_setup():
    # Generating code makes millions of objects. A command that an earlier test ran resets this.
    gc.set_threshold(50_000)
