import torch
from hypothesis import settings

from support.browser import chromium, tab  # noqa: F401

# One thread keeps the suite quick on a busy machine. Tests of threading ask for more.
torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
