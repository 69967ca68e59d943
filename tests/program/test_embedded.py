"""A program inside a library or a WebAssembly module gives what it gives in this process."""

import ctypes
import shutil
import subprocess
import sys
from functools import cache
from itertools import chain

import numpy as np
import pytest
import torch

from recurra import graph as g
from recurra.export.int8 import rounded
from recurra.export.native.linking import link
from recurra.export.native.targets import resolve
from recurra.kernels.cpu.emit import Module
from recurra.kernels.cpu.program import CompiledProgram
from recurra.kernels.cpu.program.embedded import embed
from recurra.kernels.cpu.program.shard import SLOTS
from recurra.kernels.cpu.values import Pointer
from recurra.modelfile.hashing import code_points
from recurra.modelfile.quantisation import dequantise, quantise
from recurra.nn import Recurrent
from recurra.program import Embed, Input, Linear, Program, ProgramBuilder, Words
from recurra.tasks.networks import emit_recurrent
from support.emulation import Arena
from support.exports import rich_model

pytest.importorskip("ziglang")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="runs Linux programs")

TEXTS = ["", "oslo", "订2张从北京到哈尔滨的票", "qzx 7 🎉", "fly to New York City on may 3rd " * 6]
NODE = """
const fs = require("fs"), [file, arena, table] = process.argv.slice(1);
const own = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync(file))).exports;
const bytes = fs.readFileSync(arena), start = (own.__heap_base.value + 63) & -64;
own.memory.grow(1 + (bytes.length >> 16));
const memory = new Uint8Array(own.memory.buffer, start, bytes.length);
memory.set(bytes);
own.run(start + Number(table));
fs.writeFileSync(arena, memory, { flag: "r+" });
"""


class Trial:
    """Calls of an embedded program, each with a workspace of exactly the size that it asks for."""

    def __init__(self, folder, suffix, target, program, inputs, outputs, calls):
        self.folder, self.suffix, self.module = folder, suffix, Module(resolve(suffix, target))
        entry = embed(self.module, program, inputs, outputs)
        # The table has a count, then for each call its tokens and the distances to its arrays.
        columns = 2 + SLOTS * (len(inputs) + len(outputs))
        with self.module.function("calls", Pointer) as code:
            (table,) = code.arguments
            with code.loop(0, table.integer(0)) as number:
                row = table.after_integers(1 + number * columns)
                workspace, *slots = (table.after_bytes(row.integer(n)) for n in range(1, columns))
                row.set_integer(
                    0, code.call(entry.code, row.integer(0), workspace, code.array(slots))
                )
        self.linked = link(self.module, {"run": code}, suffix, f"libtrial{suffix}")

        self.arena, self.pairs, self.written = Arena(folder / "arena"), [], []
        self.table = self.arena.put(np.full(1 + len(calls) * columns, len(calls)))
        self.rows = self.table[1:].reshape(len(calls), columns)
        function = CompiledProgram(program).function(inputs, outputs)
        for row, (lengths, *given) in zip(self.rows, calls, strict=True):
            expected = function(lengths, *given)
            found = [self.arena.put(np.full_like(each, np.nan)) for each in expected]
            size = entry.fixed_bytes + entry.bytes_per_token * max(lengths[0], 1)
            workspace = self.arena.put(np.full(size, 255, np.uint8))
            values = [[*map(self.arena.put, arrays_of(each))] for each in given]
            slots = (own + own[:1] * (SLOTS - len(own)) for own in values + [[a] for a in found])
            distances = (a.ctypes.data - self.arena.address for a in chain([workspace], *slots))
            row[:] = *lengths, *distances
            self.pairs += zip(found, expected, strict=True)
            self.written += [workspace, *found]

    def run(self, cpu=None):
        """Gives each result with the one that is expected."""
        file = self.folder / f"libtrial{self.suffix}"
        file.write_bytes(self.linked)
        before = np.fromfile(self.arena.path, np.uint8)
        if cpu:
            self.arena.emulate(self.module, [("run", self.table)], cpu, self.linked)
        elif self.suffix == ".so":
            ctypes.CDLL(str(file)).run(ctypes.c_void_p(self.arena.address))
            assert np.float32(1e-20) * np.float32(1e-20) > 0  # Denormals count again.
        elif shutil.which("node"):
            subprocess.run(["node", "-e", NODE, file, self.arena.path, "0"], check=True)
        else:
            pytest.skip("needs node")
        changed = before != np.fromfile(self.arena.path, np.uint8)
        for array in (self.table, *self.written):
            changed[array.ctypes.data - self.arena.address :][: array.nbytes] = False
        assert not changed.any()
        assert not self.rows[:, 0].any()
        return self.pairs


def arrays_of(value):
    if isinstance(value, np.ndarray):
        return [value]
    if isinstance(value, Words):
        characters = np.frombuffer(code_points("".join(value.words)), np.uint32)
        bounds = np.cumsum([0, *map(len, value.words)])
        return [bounds, characters, np.array(value.kinds, np.uint8)]
    return [np.cumsum([0, *map(len, value)]), np.fromiter(chain(*value), np.int64)]


@pytest.mark.parametrize(
    ("suffix", "target", "cpu", "int8"),
    [
        (".so", "native", None, False),
        (".wasm", None, None, True),
        (".a", "aarch64-linux", "cortex-a53", True),
    ],
)
def test_a_slot_model(suffix, target, cpu, int8, tmp_path):
    model = rounded(rich_model()) if int8 else rich_model()
    calls = [model.arguments([model.read(text)]) for text in TEXTS]
    outputs = ["slots", "marginals", "intents", "familiarity"]
    trial = Trial(tmp_path, suffix, target, model.program, model.inputs, outputs, calls)
    for found, expected in trial.run(cpu):
        np.testing.assert_allclose(found, expected, atol=1e-5)


@g.cell()
def normalised(w, x, h):
    mixed = w.h(x, h)
    return g.tanh(mixed - g.mean(mixed))


@cache
def int8_program():
    """A table with a scale for each row, a cell with a sum, and a scale for each column."""
    torch.manual_seed(0)
    rng, b = np.random.default_rng(0), ProgramBuilder()

    def matrix(name, *shape):
        return b.tensor(name, dequantise(*quantise(rng.normal(size=shape).astype(np.float32))))

    x = b(Embed("embedded", b(Input("ids", "id", 3000)), matrix("table", 3000, 70)))
    x = emit_recurrent(b, b(Linear("x", x, matrix("w", 70, 21))), Recurrent(normalised, 21, 37))
    b(Linear("scores", x, matrix("v", 37, 41)))
    return Program(b.file("lm", {"products": "int8"}))


@pytest.mark.parametrize(
    ("suffix", "target", "cpus"),
    [
        (".wasm", None, [None]),
        (".so", None, [None]),
        (".a", "x86_64-linux", ["qemu64", "SandyBridge", "Haswell"]),
    ],
)
def test_int8_has_the_same_bits_everywhere_and_takes_a_byte_a_weight(
    suffix, target, cpus, tmp_path
):
    program, calls = int8_program(), [([50], np.arange(0, 3000, 60))]
    trial = Trial(tmp_path, suffix, target, program, ["ids"], ["recurrent", "scores"], calls)
    assert len(trial.linked) < 1.5 * sum(tensor.size for tensor in program.tensors.values())
    for cpu in cpus:
        states, scores = trial.run(cpu)
        np.testing.assert_array_equal(*states)
        np.testing.assert_allclose(*scores, atol=1e-5)
        states[0][:] = scores[0][:] = np.nan
        trial.rows[:, 0] = 50


def test_parts_of_one_program_share_code_and_constants():
    module, program = Module(resolve(".wasm")), int8_program()
    embed(module, program, ["ids"], ["scores"])
    before = len(module.ir.globals)
    embed(module, program, ["recurrent"], ["scores"])
    assert len(module.ir.globals) == before + 2  # the entry, and its offsets
