"""Streams, as C libraries and as WebAssembly, against PyTorch."""

import copy
import ctypes
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import prune

import recurra.nn as rn
from recurra import graph as g
from recurra.export import ExportError, to_native
from recurra.export.native.job import Output
from recurra.export.native.stream import Status, stream_job
from recurra.export.native.stream.chain import FRAMES
from recurra.export.native.stream.tracing import of_module
from recurra.program.interpreter import interpret
from support.allocation import Fenced


class Module(nn.Module):
    """One whose forward is `function(self, x)`, around a GRU from 3 to 5 features."""

    def __init__(self, function, batch_first=False, **parts):
        super().__init__()
        self.function, self.hidden = function, None
        self.rnn, self.out = nn.GRU(3, 5, batch_first=batch_first), nn.Linear(5, 3)
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x, state):
        return self.function(self, x)


class Item(nn.Module):
    def __init__(self, index):
        super().__init__()
        self.index = index

    def forward(self, x):
        return x[self.index]


def amp(m, x):
    y, m.hidden = m.rnn(x, m.hidden)
    y = m.out(y)
    y += x[:, :, 0:1]
    return y, m.hidden


def tutorial(m, x):
    y, _ = m.rnn((x - m.mean) / 2, torch.zeros(1, x.size(0), 5))
    return F.log_softmax(m.out(y.contiguous().view(-1, 5)), dim=1)


def turned(m, x):
    return m.out(m.rnn(x.permute(1, 0, 2))[0]).transpose(0, 1)[..., 1]


def gated(m, x):
    gate, _, rest = (m.rnn(hx=None, input=x)[0] @ m.out.weight.T).chunk(3, -1)
    return torch.cat([(1 - gate.sigmoid()) * x, 2 / (rest.abs() + 1), -x.clamp(min=0.2)], dim=-1)


def interpreted(source, signal):
    chain = of_module(source)
    return interpret(chain.program(), {FRAMES: signal.numpy()}, [chain.output])[chain.output]


def assert_close(found, expected, tolerance=2e-5):
    expected = np.asarray(expected).reshape(np.shape(found))
    np.testing.assert_allclose(found, expected, atol=tolerance * np.nanmax(np.abs(expected)))


@pytest.fixture(autouse=True)
def _seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize(
    ("function", "batch_first"), [(amp, False), (tutorial, True), (turned, False), (gated, True)]
)
def test_a_modules_forward_becomes_a_program(function, batch_first):
    module = Module(function, batch_first, mean=torch.tensor([0.5, 2e4, -1]))
    with torch.enable_grad():
        prune.l1_unstructured(module.out, "weight", 0.3)
    x = torch.randn(30, 3) + module.mean * (function is tutorial)
    found = interpreted(module, x)
    assert module.hidden is None
    assert module.training
    expected = module(x[None] if batch_first or function is turned else x[:, None], None)
    assert_close(found, expected[0] if function is amp else expected)


def test_a_list_is_its_modules_in_turn():
    norm = nn.LayerNorm(5)
    norm.weight.normal_(), norm.bias.normal_()
    rnn, linear, x = rn.GRU(3, 5, batch_first=True), nn.Linear(5, 3), torch.randn(9, 3)
    for activation in (
        *(nn.ReLU(inplace=True), nn.Tanh(), nn.Sigmoid(), nn.Softmax(-1), nn.LogSoftmax(2), norm),
        *(nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.LeakyReLU(0.2), nn.PReLU(), nn.ELU(0.7)),
        *(nn.Softplus(3, 1), nn.Hardtanh(-0.1, 0.3), nn.ReLU6(), nn.Identity()),
    ):
        source = [nn.Sequential(rnn, nn.Dropout(), activation), linear, rnn.numpy()]
        expected = rnn(linear(activation(rnn(x[None])[0])))[0]
        assert_close(interpreted(source, x), expected)


def test_a_sequential_may_take_a_layers_results_apart_itself():
    source = nn.Sequential(nn.GRU(3, 5), Item(0), nn.Linear(5, 2))
    x = torch.randn(9, 3)
    assert_close(interpreted(source, x), source(x))


def changed_view(m, x):
    x[..., :2].relu_()
    return m.rnn(x)[0]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (lambda: nn.GRU(3, 5, bidirectional=True), "bidirectional layer needs the whole"),
        (lambda: rn.GRU(3, 5, bidirectional=True).numpy(), "bidirectional layer needs the whole"),
        (lambda: rn.Recursive("tree_lstm", 3, 5), "Recursive runs over trees"),
        (lambda: Module(amp, own=nn.MultiheadAttention(4, 1)), "own attends to a whole"),
        (lambda: [nn.Conv1d(3, 3, 2), nn.GRU(3, 5)], "Conv1d .*is a convolution"),
        (lambda: nn.GRUCell(3, 5), "from_cell"),
        (lambda: [nn.Linear(3, 5)], "no recurrent layer"),
        (lambda: Module(lambda m, x: x + 1), "does not depend on any recurrent layer"),
        (lambda: [nn.GRU(3, 5), "relu"], "holds a str"),
        (lambda: [nn.GRU(3, 5), nn.Linear(4, 1)], r"on the shape \[13, 1, 3\] it raises"),
        (lambda: [nn.GRU(3, 5), nn.Softmax(0)], "another axis"),
        (lambda: [nn.GRU(3, 5), nn.Mish()], "calls mish"),
        (lambda: [nn.GRU(3, 5, batch_first=True), Item(np.s_[:, 0])], "picks or reorders steps"),
        (lambda: Module(lambda m, x: m.out(m.rnn(x)[0][-1])), "picks the last step"),
        (lambda: Module(lambda m, x: m.rnn(x)[0][..., ::2]), "only adjacent features"),
        (lambda: Module(lambda m, x: m.out(m.rnn(x)[1])), "last state"),
        (lambda: Module(lambda m, x: m.rnn(x - x.mean(0))[0]), "calls mean"),
        (lambda: Module(lambda m, x: m.rnn(x if x.max() > 9 else -x)[0]), "calls __bool__"),
        (lambda: Module(lambda m, x: F.dropout(m.rnn(x)[0])), "training=self.training"),
        (lambda: Module(lambda m, x: m.rnn(x)[0].to(torch.half).float()), "float32"),
        (lambda: Module(lambda m, x: m.rnn(x)[0].add(1, alpha=2)), "add with options"),
        (lambda: Module(lambda m, x: m.rnn(x + torch.rand(x.shape))[0]), "from step to step"),
        (lambda: Module(amp, hidden=torch.ones(1, 1, 5)), "clear it first"),
        (lambda: Module(lambda m, x: m.rnn(x / len(x))[0]), "depend on the length"),
        (lambda: Module(changed_view), "in place"),
        (lambda: Module(lambda m, x: m.rnn(x)[0] * np.nan), "NaN|finite"),
        (lambda: Module(lambda m, x: (y := m.rnn(x)[0] * 2, y[..., 2:].clamp_(max=5))), "a view"),
        (lambda: Module(lambda m, x: (y := m.rnn(x)[0] * 2, y.data.clamp_(max=5))), "a view"),
        (lambda: Module(lambda m, x: m.rnn(x)[0] * (1 + (len(x) > 99))), "depend on the length"),
    ],
)
def test_what_cannot_stream_is_refused(source, cause):
    with pytest.raises(ExportError, match=cause):
        stream_job(source(), Output(Path("amp.wasm")), int8=False)


@g.cell(sizes={"knobs": 2})
def conditioned(w, x, knobs, h):
    return h + g.sigmoid(w.z(knobs, h)) * (g.tanh(w.n(x, h)) - h)


def deep():
    """A source with several layers, states and inputs, and its output by PyTorch in float64."""
    parts = [rn.Recurrent(conditioned, 3, 7, 2), nn.LSTM(7, 19), nn.Linear(19, 2), nn.Tanh()]
    first, second, linear, _ = (copy.deepcopy(part).double() for part in parts)

    def truth(signal):
        x = torch.from_numpy(signal).double()[:, None]
        return linear(second(first((x[..., :3], x[..., 3:]))[0])[0]).tanh()[:, 0].numpy(force=True)

    return parts, truth


def signal_of(frames, width=5):
    return np.random.default_rng(frames).standard_normal((frames, width), np.float32)


class Library:
    def __init__(self, path):
        self.library, self.fenced = ctypes.CDLL(path), Fenced()
        self.state_size, self.workspace_bytes = self("state_size"), self("workspace_bytes")

    def __call__(self, name, *arguments):
        given = [a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments]
        return self.library[f"amp_{name}"](*map(ctypes.c_size_t, given))

    def run(self, signal, cuts, in_place=False):
        state = self.fenced.array(self.state_size, np.nan)
        workspace = self.fenced.array(self.workspace_bytes // 4 + 1, np.nan).view(np.uint8)[1:]
        assert self("reset", state, len(state)) == Status.OK
        outputs = []
        for start, stop in pairwise(cuts):
            x = self.fenced.array(signal[start:stop].shape, signal[start:stop])
            y = x if in_place else self.fenced.array((len(x), self("output_size")), np.nan)
            room = workspace, self.workspace_bytes
            assert self("process", state, len(state), x, y, len(x), *room) == Status.OK
            outputs += y.ravel()[: len(x) * self("output_size")].tolist()
        assert self.fenced.are_intact()
        return outputs


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    pytest.importorskip("ziglang")
    torch.manual_seed(0)
    path, (source, truth) = tmp_path_factory.mktemp("stream") / "libamp.so", deep()
    assert to_native(source, path).unchecked is None
    return path, truth


def test_a_library_repeats_pytorch_however_the_signal_is_cut(exported):
    (path, truth), signal = exported, signal_of(300)
    signal[290, 4] = np.nan
    library = Library(path)
    whole = library.run(signal, [0, 300])
    assert_close(whole, truth(signal))
    assert np.isnan(whole).sum() == 2 * 10
    cuts = [[0, 0, 1, 2, 66, 66, 131, 300], range(0, 301, 60), [0, 300]]
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda own: library.run(signal, own, len(own) < 8), cuts * 2):
            np.testing.assert_array_equal(found, whole)


def test_wrong_arguments_give_a_status_and_change_nothing(exported):
    library = Library(exported[0])
    size, room = library.state_size, library.workspace_bytes
    state, x, y = np.ones(size, "f"), np.ones(50, "f"), np.ones(20, "f")
    right = [state, size, x, y, 10, np.zeros(room, np.uint8), room]
    for place, wrong, status in [
        *((place, 0, Status.INVALID_ARGUMENT) for place in (0, 2, 3, 5)),
        (4, -1, Status.INVALID_ARGUMENT),
        (4, 2**62, Status.INVALID_ARGUMENT),
        (1, size - 1, Status.STATE_TOO_SMALL),
        (6, room - 1, Status.WORKSPACE_TOO_SMALL),
        (3, x[30:], Status.OVERLAP),
    ]:
        assert library("process", *right[:place], wrong, *right[place + 1 :]) == status
    assert library("process", state, -1, 0, 0, 0, right[5], -1) == Status.OK
    assert library("reset", 0, size) == Status.INVALID_ARGUMENT
    assert library("reset", state, size - 1) == Status.STATE_TOO_SMALL
    assert (np.concatenate([state, x, y]) == 1).all()


C_PROGRAM = """
#include <stdio.h>
#include "amp.h"
static float state[AMP_STATE_SIZE], x[AMP_INPUT_SIZE], y[AMP_OUTPUT_SIZE];
static unsigned char workspace[AMP_WORKSPACE_BYTES];
int main(void) {
    if (amp_reset(state, AMP_STATE_SIZE) != AMP_OK) return 1;
    while (fread(x, sizeof x, 1, stdin)) {
        if (amp_process(state, AMP_STATE_SIZE, x, y, 1, workspace, sizeof workspace)) return 2;
        fwrite(y, sizeof y, 1, stdout);
    }
    return amp_workspace_bytes() != AMP_WORKSPACE_BYTES;
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs cc on PATH")
def test_a_c_program_uses_the_header(exported):
    (path, truth), signal = exported, signal_of(9)
    (path.parent / "main.c").write_text(C_PROGRAM)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-Wl,-rpath,{path.parent}"]
    subprocess.run(["cc", *strict, "main.c", path, "-o", "main"], cwd=path.parent, check=True)
    found = subprocess.check_output([path.parent / "main"], input=signal.tobytes())
    assert_close(np.frombuffer(found, np.float32), truth(signal))


NODE_PROGRAM = """
import assert from "node:assert";
import { readFileSync } from "node:fs";
const [bytes, signal] = [readFileSync("amp.wasm"), new Float32Array(JSON.parse(readFileSync(0)))];
// An AudioWorklet has none of these.
for (const name of ["URL", "fetch", "TextDecoder", "TextEncoder"]) delete globalThis[name];
const model = await (await import("./amp.mjs")).default(new WebAssembly.Module(bytes));
const [first, second, size] = [model.stream(), model.stream(), model.inputSize];
const whole = first.process(signal), parts = [];
first.reset();
for (const [start, stop] of [[0, 0], [0, 1], [1, 129], [129, 300]]) {
  const block = signal.slice(start * size, stop * size);
  const saved = second.state.slice();
  second.process(block);
  second.state.set(saved);
  parts.push(...second.process(block, block.subarray(0, (stop - start) * model.outputSize)));
}
assert.deepStrictEqual(parts, [...whole]);
assert.throws(() => first.process([1]), /should be a Float32Array/);
assert.throws(() => first.process(signal.subarray(1)), /but a frame has/);
assert.throws(() => first.process(signal, new Float32Array(1)), /but has 1/);
assert.throws(() => first.process(signal, signal.subarray(1, 1 + whole.length)), /overlaps/);
assert.deepStrictEqual(first.process(signal), whole);
console.log(JSON.stringify(parts));
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs node on PATH")
@pytest.mark.parametrize("int8", [False, True])
def test_webassembly_repeats_pytorch(int8, tmp_path):
    pytest.importorskip("ziglang")
    layer, signal = rn.GRU(40, 32), signal_of(300, 40)
    written = to_native(layer.numpy() if int8 else layer, tmp_path / "amp.wasm", int8=int8)
    assert written.unchecked is None
    (tmp_path / "main.mjs").write_text(NODE_PROGRAM)
    given = json.dumps(signal.ravel().tolist())
    found = subprocess.check_output(["node", "main.mjs"], input=given, cwd=tmp_path, text=True)
    expected = nn.GRU.forward(layer, torch.from_numpy(signal))[0].numpy().ravel()
    error = np.abs(json.loads(found) - expected).max()
    assert 1e-4 < error < 0.03 if int8 else error < 1e-5
    assert (written.files[0].stat().st_size < 4 * 96 * 72) == int8
