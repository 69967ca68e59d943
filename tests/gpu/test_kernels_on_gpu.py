"""The generated kernels on a real GPU, against the reference."""

import numpy as np
import pytest
import torch

from support.gpus import ON_GPU

pytest.importorskip("triton")

from recurra.cells import find
from recurra.nn.backends import gpu
from support import cells
from support.comparison import check_backend

pytestmark = ON_GPU


def lengths(size):
    return [7, 0, *np.random.default_rng(size).integers(1, 7, size - 2).tolist()]


@pytest.mark.parametrize("hidden", [24, 150])
@pytest.mark.parametrize("name", cells.NAMES)
def test_every_cell(name, hidden):
    check_backend(gpu, cells.graphs(13, hidden)[name], lengths(5), device="cuda")


@pytest.mark.parametrize(
    ("name", "hidden", "size", "directions"),
    [
        ("gru", 1, 3, 2),
        ("peephole", 64, 300, 2),
        ("mlstm", 128, 40, 1),
        ("peephole", 256, 200, 1),
        ("mlstm", 512, 20, 2),
        ("peephole", 512, 300, 1),
        ("gru", 650, 70, 2),
        ("gru", 128, 5, 1),
        ("sru", 700, 70, 2),
        ("gru-original", 300, 17, 1),
        ("mlstm", 512, 600, 1),
        ("lstm", 2200, 3, 2),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_every_size(name, hidden, size, directions, dtype):
    graph = find(name).trace(32, hidden)
    check_backend(gpu, graph, lengths(size), directions=directions, device="cuda", dtype=dtype)


def test_wide_heads():
    # In float32 alone: from a random normaliser, rounding the operands already costs 5%.
    check_backend(gpu, find("slstm").trace(32, 512), lengths(20), directions=1, device="cuda")


@pytest.mark.parametrize("hidden", [20, 200])
def test_layer_norm_in_bfloat16(hidden):
    graph = cells.graphs(32, hidden)["normalised_lstm"]
    check_backend(gpu, graph, [3, 2], device="cuda", dtype=torch.bfloat16)


@pytest.mark.parametrize("seed", range(12))
def test_random_wiring(seed):
    graph = cells.random_cell(seed).trace(9, (7, 300)[seed % 2])
    check_backend(gpu, graph, lengths(4), device="cuda")
