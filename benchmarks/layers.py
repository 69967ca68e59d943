"""Recurra's layers beside PyTorch, ONNX Runtime, OpenVINO and JAX, as whole public calls.

    python benchmarks/layers.py [--threads 1 2] [--only REGEX] [--chart FILE.png]
    python benchmarks/layers.py --device cuda

Run it on an idle machine, with the `bench` extra installed. It prints Markdown tables.
"""

import argparse
import os
import re
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import fma_peak
import layers_peers as peers
import numpy as np
import torch
from torch.nn.utils.rnn import pack_padded_sequence

import recurra.nn

# Length, batch and hidden size. The input is as wide as the hidden state.
SHAPES = [(16, 1, 128), (16, 32, 128), (100, 16, 64), (64, 32, 256), (35, 20, 650)]
ROUNDS, SECONDS_A_ROUND, PAUSE = 5, 0.08, 0.05


def ragged_lengths(length, batch):
    """Evenly from the full length down to a third of it."""
    return np.linspace(length, length / 3, batch).round().astype(int).tolist()


def training(layer, x, d_output, lengths=None):
    """Forward and backward, to the gradients of the input and of all weights."""
    wanted = list(layer.parameters())
    if lengths:
        x = pack_padded_sequence(x.detach(), lengths)
        d_output = pack_padded_sequence(d_output, lengths).data
    wanted.append(x.data.requires_grad_() if lengths else x)

    def run():
        output = layer(x)[0].data if lengths else layer(x)[0]
        torch.autograd.grad(output, wanted, d_output)
        return output

    return run


def twins(name, input_size, hidden):
    ours, stock = (getattr(nn, name)(input_size, hidden) for nn in (recurra.nn, torch.nn))
    ours.load_state_dict(stock.state_dict())
    return ours, stock


def drop_in_training(name, x, d_output, lengths):
    ours, stock = twins(name, x.shape[2], d_output.shape[2])
    return ours, training(ours, x, d_output, lengths), training(stock, x, d_output, lengths)


def autocast_training(name, x, d_output, lengths):
    ours, *runs = drop_in_training(name, x, d_output, lengths)
    return ours, *map(torch.autocast("cpu", torch.bfloat16), runs)


def layer_of(cell, size):
    if cell in ("LSTM", "GRU"):
        return getattr(recurra.nn, cell)(size, size)
    return recurra.nn.Recurrent(cell, size, size)


def cell_training(cell, peer, x, d_output, _lengths):
    ours = layer_of(cell, x.shape[2])
    return ours, training(ours, x, d_output), peer(ours, x, d_output)


def drop_in_inference(name, x, d_output, lengths):
    ours, stock = twins(name, x.shape[2], d_output.shape[2])
    x = pack_padded_sequence(x.detach(), lengths) if lengths else x.detach()
    infer = torch.inference_mode()(lambda layer: layer(x)[0].data)
    return ours, partial(infer, ours), partial(infer, stock)


def numpy_inference(cell, dtype, rivals, x, _d_output, lengths):
    ours, x = layer_of(cell, x.shape[2]), x.detach().numpy()
    layer, feed = ours.numpy(dtype), {"x": x, "lengths": np.int32(lengths)} if lengths else {"x": x}
    return ours, lambda: layer(x, lengths=lengths)[0], *(rival(ours, feed) for rival in rivals)


def one_sequence(cell, x, _d_output, _lengths):
    return numpy_inference(cell, "float32", [peers.onnx_runtime], x[:, :1].clone(), None, None)


def one_step(cell, x, _d_output, _lengths):
    """The rival is given a state and returns the next, as a stream on it would have to."""
    ours, x = layer_of(cell, x.shape[2]), x.detach().numpy()[:1, :1].copy()
    states = {name: np.zeros_like(x) for name, _ in ours.layouts[0].graph.states}
    return (
        ours,
        partial(ours.numpy().stream().step, x[0, 0]),
        peers.onnx_runtime(ours, {"x": x} | states),
    )


def contests():
    """Each row's work and rival, and what makes our layer, our call and those of the rivals."""
    for form in ("padded", "ragged"):
        for name in ("LSTM", "GRU"):
            yield f"{name} training, {form}", f"`nn.{name}`", partial(drop_in_training, name)
    for name in ("LSTM", "GRU"):
        yield (
            f"{name} training, autocast",
            f"`nn.{name}`, autocast",
            partial(autocast_training, name),
        )
    for cell in ("peephole", "mlstm", "jordan"):
        yield f"{cell} training", "PyTorch loop", partial(cell_training, cell, peers.pytorch_loop)
    for cell in ("LSTM", "GRU", "peephole"):
        yield f"{cell} training", "JAX scan", partial(cell_training, cell, peers.jax_scan)
    for form in ("padded", "ragged"):
        for name in ("LSTM", "GRU"):
            yield f"{name} inference, {form}", f"`nn.{name}`", partial(drop_in_inference, name)
            make = partial(numpy_inference, name, "float32", [peers.onnx_runtime])
            yield f"{name} from NumPy, {form}", "ONNX Runtime", make
    for name in ("LSTM", "GRU"):
        yield f"{name} from NumPy, one sequence", "ONNX Runtime", partial(one_sequence, name)
        yield f"{name} stream, one step", "ONNX Runtime", partial(one_step, name)
    int8, bfloat16 = (
        partial(peers.onnx_runtime, int8=True),
        partial(peers.openvino, precision="bf16"),
    )
    yield (
        "LSTM in bfloat16",
        "OpenVINO, bfloat16",
        partial(numpy_inference, "LSTM", "bfloat16", [bfloat16]),
    )
    yield "LSTM in int8", "ONNX Runtime, int8", partial(numpy_inference, "LSTM", "int8", [int8])
    for cell in ("GRU", "peephole", "mlstm"):
        rivals = [
            peers.onnx_runtime,
            int8,
            lambda ours, feed: peers.jax_scan(ours, torch.tensor(feed["x"])),
        ]
        if cell != "peephole":  # OpenVINO would ignore the peepholes
            rivals += [bfloat16, partial(peers.openvino, precision="f32")]
        yield f"{cell} in int8", "The fastest peer", partial(numpy_inference, cell, "int8", rivals)


def race(*runs, seconds=SECONDS_A_ROUND, pause=PAUSE):
    """Each function's median seconds a call, over rounds in which they alternate."""
    times = [[] for _ in runs]
    for _ in range(ROUNDS):
        for run, found in zip(runs, times, strict=True):
            time.sleep(pause)  # the last runner's idle threads spin for a while
            run()
            stamps = [time.perf_counter()]
            while stamps[-1] - stamps[0] < seconds:
                run()
                stamps.append(time.perf_counter())
            found.append(statistics.median(np.diff(stamps)))
    return [statistics.median(found) for found in times]


def as_array(output):
    return (
        output.detach().float().numpy() if isinstance(output, torch.Tensor) else np.asarray(output)
    )


def measure(threads, only):
    """The FMA peak, and for each contest the speed-up and share of the peak at each shape."""
    if hasattr(os, "sched_setaffinity"):  # JAX has no other way to limit its threads
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    peak, rows = fma_peak.gigaflops(threads), {}
    for work, rival, make in contests():
        if not re.search(only, f"{work} {rival}"):
            continue
        print(f"{threads} thread(s): {work}, {rival}", file=sys.stderr)
        for length, batch, hidden in SHAPES:
            lengths = ragged_lengths(length, batch) if "ragged" in work else None
            x, d_output = torch.randn(2, length, batch, hidden)
            layer, *runs = make(x.clone().requires_grad_(), d_output, lengths)
            output, *others = (as_array(run()).ravel() for run in runs)
            narrow = re.search("int8|bfloat16|autocast", work)
            for other in others:
                np.testing.assert_allclose(output, other, atol=0.05 if narrow else 1e-4)
            ours, *theirs = race(*runs)
            print(*(f"{seconds * 1e6:8.1f}" for seconds in (ours, *theirs)), "µs", file=sys.stderr)
            tokens = sum(lengths) if lengths else len(output) // hidden
            products = sum(p.numel() for p in layer.parameters() if p.dim() == 2) * tokens
            gigaflops = 2 * products * (3 if "training" in work else 1) / ours / 1e9
            rows.setdefault((work, rival), []).append((min(theirs) / ours, gigaflops / peak))
    return peak, rows


def print_table(threads, peak, rows):
    print(f"\n{threads} thread(s), FMA peak {peak:.0f} GFLOP/s:\n")
    shapes = " | ".join(", ".join(map(str, shape)) for shape in SHAPES)
    print(f"| Work | Against | {shapes} | Geometric mean |\n|---|---|{'--:|' * (len(SHAPES) + 1)}")
    for (work, rival), results in rows.items():
        cells = " | ".join(f"{ratio:.2f}× ({share:.0%})" for ratio, share in results)
        mean = statistics.geometric_mean(ratio for ratio, _ in results)
        print(f"| {work} | {rival} | {cells} | **{mean:.2f}×** |")


def draw_chart(path, threads, rows):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(9, 1.8 + 0.3 * len(rows)), layout="constrained")
    ratios = np.array([[ratio for ratio, _ in results] for results in rows.values()])
    places = np.arange(len(rows))
    means = np.exp(np.log(ratios).mean(axis=1))
    axes.barh(places, means - 1, left=1, height=0.7, color="#d5dde5", label="geometric mean")
    for column, (shape, marker) in enumerate(zip(SHAPES, "os^Dv", strict=True)):
        axes.scatter(ratios[:, column], places, s=24, marker=marker, label=str(shape), zorder=2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    ticks = [
        t for t in (0.5, 1, 1.5, 2, 3, 5, 10, 20) if 0.7 * ratios.min() < t < 1.3 * ratios.max()
    ]
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.minorticks_off()
    axes.set_yticks(places, [f"{work} vs {rival}".replace("`", "") for work, rival in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel(f"Recurra's speed-up on {threads} thread(s); left of the line it loses")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(title="length, batch, hidden", loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--only", default="", help="run the rows that match")
    parser.add_argument("--chart", help="draw the last table in this file")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    if options.device == "cuda":
        import layers_gpu

        layers_gpu.main()
        return
    for threads in options.threads:
        # A process of its own, because thread pools keep the size that they started with.
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            peak, rows = fresh.submit(measure, threads, options.only).result()
        print_table(threads, peak, rows)
    if options.chart:
        draw_chart(options.chart, threads, rows)


if __name__ == "__main__":
    main()
