"""Recurra's layers on a GPU beside cuDNN and a PyTorch loop, forward and backward.

    python benchmarks/layers.py --device cuda

Times are of whole public calls, from an idle GPU to an idle GPU. It prints Markdown tables of how
many times as fast as its rival each layer is.
"""

import os
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

import layers_peers as peers
import numpy as np
import torch
from torch.nn.utils.rnn import pack_padded_sequence

import recurra.nn

HIDDEN = (64, 128, 256, 512)  # the input is as wide
BATCHES = ((16, 32), (16, 512), (64, 128), (256, 32), (256, 512))  # size and length
# Of both sides, except that by default PyTorch allows TF32 to cuDNN alone.
PRECISIONS = ("float32", "tf32", "bfloat16", "default")
CELLS, STOCK = ("peephole", "mlstm"), ("LSTM", "GRU")
ROUNDS, SECONDS_A_ROUND = 3, 0.02


def use(precision):
    """Set PyTorch's flags, and give the keywords that make a tensor or a layer."""
    # PyTorch cannot flatten bfloat16 weights for cuDNN, and says so on every call.
    warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    torch.backends.cudnn.allow_tf32 = precision != "float32"
    return {"device": "cuda", "dtype": torch.bfloat16 if precision == "bfloat16" else torch.float32}


def training(layer, x, d_output, *, packed=False):
    """Forward and backward, to the gradients of the input and of all weights."""
    if packed:
        lengths = np.linspace(len(x), len(x) / 3, x.shape[1]).round().astype(int).tolist()
        x, d_output = (pack_padded_sequence(t.detach(), lengths) for t in (x, d_output))
        d_output = d_output.data
    wanted = [x.data.requires_grad_() if packed else x, *layer.parameters()]

    def run():
        output = layer(x)[0].data if packed else layer(x)[0]
        torch.autograd.grad(output, wanted, d_output)
        return output

    return run


def race(runs):
    """Each function's median seconds a call, over rounds in which they alternate."""
    times = {name: [] for name in runs}
    for _, (name, run) in product(range(ROUNDS), runs.items()):
        torch.cuda.synchronize()
        stamps = [time.perf_counter()]
        while stamps[-1] - stamps[0] < SECONDS_A_ROUND:
            run()
            torch.cuda.synchronize()
            stamps.append(time.perf_counter())
        times[name].append(statistics.median(np.diff(stamps)))
    return {name: statistics.median(found) for name, found in times.items()}


def pairs(name, precision, hidden, size, length):
    """Our call and its rival's, which have the same weights, by the name of their column."""
    made = use(precision)
    x, d_output = torch.randn(2, length, size, hidden, **made)
    x = x.clone().requires_grad_()
    if name in CELLS:
        layer = recurra.nn.Recurrent(name, hidden, hidden, **made)
        return {name: (training(layer, x, d_output), peers.pytorch_loop(layer, x, d_output))}
    ours, stock = (getattr(nn, name)(hidden, hidden, **made) for nn in (recurra.nn, torch.nn))
    ours.load_state_dict(stock.state_dict())
    return {
        label: tuple(training(layer, x, d_output, packed=packed) for layer in (ours, stock))
        for label, packed in ((name, False), (f"{name} packed", True))
    }


def compile_kernels(name, precision, hidden):
    """Fill Triton's cache on disk."""
    for size in {size for size, _ in BATCHES}:
        for ours, _ in pairs(name, precision, hidden, size, 32).values():
            ours()


def measure(precision, *shape):
    runs = {}
    for name in CELLS + STOCK:
        for label, (ours, rival) in pairs(name, precision, *shape).items():
            tolerance = {"float32": 1e-4, "bfloat16": 1e-1}.get(precision, 1e-2)
            torch.testing.assert_close(ours(), rival(), rtol=0, atol=tolerance)
            runs |= {(label, "ours"): ours, (label, "rival"): rival}
    return race(runs)


def print_table(precision):
    stock = [f"{name}{form}" for name in STOCK for form in ("", " packed")]
    header = ["Hidden, batch, length", "cuDNN LSTM, ms"]
    header += [f"{cell} to {rival}" for cell in CELLS for rival in ("cuDNN LSTM", "a loop")]
    header += [f"{name} to `torch.nn`" for name in stock]
    print(f"\n{precision}:\n\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    ratios = []
    for hidden, batch in product(HIDDEN, BATCHES):
        seconds = measure(precision, hidden, *batch)
        cudnn = seconds["LSTM", "rival"]
        rivals = [(cell, rival) for cell in CELLS for rival in (cudnn, seconds[cell, "rival"])]
        rivals += [(name, seconds[name, "rival"]) for name in stock]
        ratios.append([rival / seconds[name, "ours"] for name, rival in rivals])
        print_row(", ".join(map(str, (hidden, *batch))), [cudnn * 1e3, *ratios[-1]])
    print_row("Geometric mean |", np.exp(np.log(ratios).mean(0)))
    print_row("Least |", np.min(ratios, 0))
    print_row("Most |", np.max(ratios, 0))


def print_row(label, numbers):
    print(f"| {label} | {' | '.join(f'{number:.2f}' for number in numbers)} |", flush=True)


def main():
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a CUDA GPU, and PyTorch finds none.")
    import triton

    versions = f"PyTorch {torch.__version__}, Triton {triton.__version__}"
    print(f"{torch.cuda.get_device_name()}, {versions}, cuDNN {torch.backends.cudnn.version()}")
    jobs = zip(*product(CELLS + STOCK, PRECISIONS, HIDDEN[::-1]), strict=True)
    with ProcessPoolExecutor(min(os.cpu_count(), 12), get_context("spawn")) as pool:
        list(pool.map(compile_kernels, *jobs))
    torch.manual_seed(0)
    for precision in PRECISIONS:
        print_table(precision)


if __name__ == "__main__":
    main()
