"""Exported streams beside ONNX Runtime, a block at a time on one thread.

    python benchmarks/stream_speed.py [--web FOLDER] [--block 64] [--int8] [lstm:1:32 gru:8:64 ...]

A network is a cell, its inputs and its units, with a linear layer to one output. ONNX Runtime runs
its own LSTM or GRU operator with the state fed back, through IO binding. Both it and the libraries
are called from Python. FOLDER is one in which `npm install onnxruntime-web` has run: Node then
times the .wasm beside that. Rounds are interleaved, and the median counts. Only Recurra's
side takes --int8.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it would report to Microsoft

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

from recurra.export import to_native

ROUNDS, CALLS = 15, 200
# Each layer, its states, and where ONNX's gates stand among PyTorch's.
CELLS = {"lstm": (torch.nn.LSTM, "hc", [0, 3, 1, 2]), "gru": (torch.nn.GRU, "h", [1, 0, 2])}

WEB = """
import * as ort from "onnxruntime-web";
import { readFileSync } from "node:fs";
const given = JSON.parse(readFileSync(0));
const { loader, onnx, x, shape, states, units, rounds, calls, margin } = given;
ort.env.wasm.numThreads = 1;
const session = await ort.InferenceSession.create(readFileSync(onnx));
const stream = (await (await import(loader)).default()).stream();
const [input, output] = [new Float32Array(x), new Float32Array(shape[0])];
const feeds = { x: new ort.Tensor(input, shape) };
for (const name of states) feeds[name] = new ort.Tensor(new Float32Array(units), [1, 1, units]);
const [ours, theirs] = [[], []];
for (let round = -5; round < rounds; round++) {
  let results;
  const started = performance.now();
  for (let call = 0; call < calls; call++) stream.process(input, output);
  const between = performance.now();
  for (let call = 0; call < calls; call++) {
    results = await session.run(feeds);
    for (const name of states) feeds[name] = results[`next_${name}`];
  }
  if (round < 0) continue; // while the engine is still compiling
  theirs.push((performance.now() - between) / 1000);
  ours.push((between - started) / 1000);
  if (!output.every((y, n) => Math.abs(y - results.y.data[n]) < margin)) throw Error("they differ");
}
console.log(JSON.stringify([ours, theirs]));
"""


def onnx_model(cell, layer, linear, block):
    """The fewest nodes that do the work."""
    (_, states, order), units = CELLS[cell], layer.hidden_size
    w, r, *biases = (torch.cat([p.chunk(len(order))[n] for n in order]) for p in layer.parameters())
    weights = {"w": w[None], "r": r[None], "b": torch.cat(biases)[None]}
    weights |= {"weight": linear.weight.T, "bias": linear.bias}
    finals = [f"next_{name}" for name in states]
    options = {"hidden_size": units} | ({"linear_before_reset": 1} if cell == "gru" else {})
    nodes = [
        helper.make_node(cell.upper(), [*"xwrb", "", *states], ["all", *finals], **options),
        helper.make_node("MatMul", ["all", "weight"], ["product"]),
        helper.make_node("Add", ["product", "bias"], ["y"]),
    ]

    def floats(first, shape, names):
        shapes = {first: shape} | dict.fromkeys(names, (1, 1, units))
        return [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()]

    graph = helper.make_graph(
        nodes,
        cell,
        floats("x", [block, 1, layer.input_size], states),
        floats("y", [block, 1, 1, 1], finals),
        [numpy_helper.from_array(values.numpy(), name) for name, values in weights.items()],
    )
    versions = {"ir_version": 8, "opset_imports": [helper.make_opsetid("", 17)]}
    return helper.make_model(graph, **versions).SerializeToString()


def onnx_calls(model, states, units, x):
    """Two bindings take turns, each writing the state that the other reads."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    value, y = onnxruntime.OrtValue.ortvalue_from_numpy, np.zeros((len(x), 1, 1, 1), np.float32)
    sides = [{name: value(np.zeros((1, 1, units), np.float32)) for name in states} for _ in "ab"]
    calls = []
    for before, after in (sides, sides[::-1]):
        binding = session.io_binding()
        for name, given in {"x": value(x), **before}.items():
            binding.bind_ortvalue_input(name, given)
        for name, room in {"y": value(y), **{f"next_{n}": s for n, s in after.items()}}.items():
            binding.bind_ortvalue_output(name, room)
        calls.append(partial(session.run_with_iobinding, binding))
    return calls * (CALLS // 2), y, sides


def library_calls(source, path, x, **options):
    prefix = to_native(source, path, **options).prefix
    library = ctypes.CDLL(path)
    state = np.zeros(library[f"{prefix}_state_size"](), np.float32)
    workspace = np.zeros(library[f"{prefix}_workspace_bytes"](), np.uint8)
    y = np.zeros(len(x), np.float32)
    arguments = state, len(state), x, y, len(x), workspace, len(workspace)
    given = [ctypes.c_size_t(a if isinstance(a, int) else a.ctypes.data) for a in arguments]
    return [partial(library[f"{prefix}_process"], *given)] * CALLS, y, arguments


def microseconds(network, block, folder, web, int8):
    margin = 1e-2 if int8 else 1e-5
    cell, *sizes = network.split(":")
    (kind, states, _), (inputs, units) = CELLS[cell], map(int, sizes)
    source = [kind(inputs, units), torch.nn.Linear(units, 1)]
    x, model = torch.randn(block, 1, inputs).numpy(), onnx_model(cell, *source, block)
    jobs = {
        "ONNX Runtime": onnx_calls(model, states, units, x),
        "default": library_calls(source, folder / "libdefault.so", x, int8=int8),
        "native": library_calls(source, folder / "libnative.so", x, int8=int8, target="native"),
    }
    seconds = {name: [] for name in jobs}
    for _ in range(ROUNDS):
        for name, (calls, y, _) in jobs.items():
            started = time.perf_counter()
            for call in calls:
                call()
            seconds[name].append(time.perf_counter() - started)
            np.testing.assert_allclose(y.ravel(), jobs["ONNX Runtime"][1].ravel(), atol=margin)
    if web:
        _, loader, *_ = to_native(source, folder / "stream.wasm", int8=int8).files
        (folder / "model.onnx").write_bytes(model)
        given = {"loader": loader.as_uri(), "onnx": str(folder / "model.onnx"), "states": states}
        given |= {"x": x.ravel().tolist(), "shape": x.shape, "units": units}
        text = json.dumps(given | {"rounds": ROUNDS, "calls": CALLS, "margin": margin})
        command = ["node", "--input-type=module", "--eval", WEB]
        printed = subprocess.check_output(command, input=text, cwd=web, text=True)
        seconds[".wasm"], seconds["ONNX Runtime Web"] = json.loads(printed)
    return {name: 1e6 * statistics.median(own) / CALLS for name, own in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("networks", nargs="*", default=["lstm:1:32", "lstm:8:32", "lstm:32:32"])
    parser.add_argument("--block", type=int, default=64)
    parser.add_argument("--web", metavar="FOLDER")
    parser.add_argument("--int8", action="store_true")
    options = parser.parse_args()
    torch.manual_seed(0)
    print("microseconds a block, and how many times as fast as the peer")
    for network in options.networks:
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            times = microseconds(network, options.block, Path(folder), options.web, options.int8)
        cells = []
        for name, own in times.items():
            peer = times["ONNX Runtime Web" if name == ".wasm" else "ONNX Runtime"]
            cells.append(f"{name} {own:.1f}" + ("" if "ONNX" in name else f" ({peer / own:.2f})"))
        print(f"{network:12}", ", ".join(cells))


if __name__ == "__main__":
    main()
