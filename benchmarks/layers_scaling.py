"""Short calls, long sequences, memory and compile time of the CPU layers, on Linux.

python benchmarks/layers_scaling.py
"""

import ctypes
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import torch
from layers import SHAPES, drop_in_inference, drop_in_training, race, training, twins

import recurra.nn
from recurra.cells import BUILT_IN, find
from recurra.cli.train import keep_freed_memory
from recurra.graph.stacks import bare

MY_CELLS = Path(__file__).parents[1] / "examples" / "my_cells.py"
_M_MMAP_THRESHOLD = -3


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---|" + "--:|" * (len(cells) - 1))


def short_calls():
    """Inference is from a given state. Each entry is over 1 and 4 steps of batches of 1 and 16."""
    widths = (16, 128, 512, 1024)
    heading("Speed-up, mean (least)", *(f"{width:,} units" for width in widths))
    for name, trains in product(("RNN", "GRU", "LSTM"), (False, True)):
        cells = []
        for width in widths:
            layers, ratios = twins(name, width, width), []
            for steps, batch in product((1, 4), (1, 16)):
                x, h = torch.randn(steps, batch, width), torch.randn(1, batch, width)
                if trains:
                    runs = [training(layer, x.clone().requires_grad_(), x) for layer in layers]
                else:
                    runs = [partial(layer, x, (h, h) if name == "LSTM" else h) for layer in layers]
                with torch.set_grad_enabled(trains):
                    ours, theirs = race(*runs, seconds=0.01, pause=0)
                assert layers[0].last_path == "cpu kernels"
                ratios.append(theirs / ours)
            cells.append(f"{statistics.geometric_mean(ratios):.1f}× ({min(ratios):.2f})")
        row(f"{name} {'training' if trains else 'inference'}", *cells)


def forecaster():
    heading("Length 1,000, batch 64, hidden 32", "Training", "Inference")
    for name in ("LSTM", "GRU"):
        for features in (1, 8):
            x, d_output = torch.randn(1000, 64, features), torch.randn(1000, 64, 32)
            ratios = []
            for make in (drop_in_training, drop_in_inference):
                ours, theirs = race(*make(name, x.requires_grad_(), d_output, None)[1:])
                ratios.append(f"{theirs / ours:.2f}×")
            row(f"{name}, {features} input(s)", *ratios)


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_memory(ours, name, length, batch, hidden):
    """How far two training steps raise the resident memory of a process that is warmed up."""
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**16)  # so that freed memory leaves the count
    layer = getattr(recurra.nn if ours else torch.nn, name)(hidden, hidden)
    small, large = (
        training(layer, torch.randn(*shape, requires_grad=True), torch.randn(*shape))
        for shape in ((2, 2, hidden), (length, batch, hidden))
    )
    with ThreadPoolExecutor(1) as other:  # compiles, but leaves this thread no buffers to reuse
        other.submit(small).result()
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = megabytes("VmRSS")
    large()
    large()
    return megabytes("VmHWM") - before


def memory():
    heading("Peak MB of a training step", "LSTM", "`nn.LSTM`", "GRU", "`nn.GRU`")
    for shape in [*SHAPES[3:], (100, 16, 64), (1000, 16, 64), (10_000, 16, 64)]:
        found = []
        for name in ("LSTM", "GRU"):
            for ours in (True, False):
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    found.append(f"{fresh.submit(peak_memory, ours, name, *shape).result():.0f}")
        row(", ".join(map(str, shape)), *found)


def long_sequences():
    """Only the last step has a gradient, so it vanishes through the denormals on its way back."""
    lengths = (100, 1000, 10_000)
    heading("µs a step, batch 16, hidden 64", *(f"{length:,} steps" for length in lengths))
    for name in ("RNN", "LSTM", "GRU"):
        layer, runs = getattr(recurra.nn, name)(64, 64), []
        for length in lengths:
            d_output = torch.zeros(length, 16, 64)
            d_output[-1] = 1
            runs.append(training(layer, torch.randn(length, 16, 64, requires_grad=True), d_output))
        row(name, *(f"{t / n * 1e6:.1f}" for t, n in zip(race(*runs), lengths, strict=True)))


def compile_times():
    heading("Seconds to compile, 100 inputs, hidden 650", "Inference", "Training")
    own = [find(f"{MY_CELLS}:{name}") for name in ("mgu", "normalised_lstm", "mogrifier")]
    for cell in [*BUILT_IN.values(), *own]:
        layer, seconds = recurra.nn.Recurrent(cell, 100, 650, sizes={"heads": 5}), []
        widths = [width for _, width in layer.layouts[0].graph.inputs]
        for gradients in (False, True):
            started = time.perf_counter()
            with torch.set_grad_enabled(gradients):
                layer(bare([torch.zeros(1, 1, width, requires_grad=True) for width in widths]))
            seconds.append(f"{time.perf_counter() - started:.2f}")
        row(cell.name, *seconds)


if __name__ == "__main__":
    torch.set_num_threads(2)
    keep_freed_memory()  # or large gradients would time the system's page faults, on both sides
    for part in (compile_times, short_calls, forecaster, long_sequences, memory):
        part()
