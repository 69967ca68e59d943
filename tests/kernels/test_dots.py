"""Each instruction set's form of a product, against the same sums in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from recurra.export.native.targets import resolve
from recurra.graph import cell
from recurra.graph.layouts import Layout
from recurra.kernels import batches
from recurra.kernels.cpu import jit, kernel
from recurra.kernels.cpu import table as field
from recurra.kernels.cpu.dots import DOTS, dot_for
from recurra.kernels.cpu.memory import Memory
from recurra.kernels.cpu.packing import packed_panels
from recurra.kernels.cpu.target import NEON, Target, arm_dot_products, host
from recurra.kernels.plan import plan_inference
from recurra.modelfile.quantisation import quantise
from support.emulation import Arena

X86 = Target("x86_64-unknown-linux-gnu", "x86-64", "", lanes=4, registers=16)
AVX2 = replace(X86, features="+avx2,+fma").with_lanes(8)
AVX512 = replace(X86, features="+avx512bw,+avx512vl").with_lanes(16)


def form(base, dtype, extension=""):
    features = ",".join(filter(None, [base.features, extension]))
    return replace(base, dtype=dtype, features=features)


# An instruction that must be in the code, the processor, and qemu's name for one that runs it.
FORMS = [
    ("fmla", NEON, "cortex-a53"),
    ("vdpbf16ps", form(AVX512, "bfloat16", "+avx512bf16"), None),
    ("bfdot", form(NEON, "bfloat16", "+bf16"), "max"),
    ("mulps", form(X86, "bfloat16"), "qemu64"),
    ("vpdpbusd", form(AVX512, "int8", "+avx512vnni"), None),
    ("{vex}", form(AVX2, "int8", "+avxvnni"), None),
    ("vpmaddubsw", form(AVX2, "int8"), "max"),
    ("sdot", form(NEON, "int8", "+dotprod"), "cortex-a76"),
    ("pmaddwd", form(X86, "int8"), "qemu64"),
]


@cell(state="y")
def linear(w, x, y):
    return w.y(x, bias=False)


def in_int8(x, matrix):
    integers, scales = quantise(matrix, (1,))
    own = np.abs(x).max(1, keepdims=True) * np.float32(1 / 127)
    sums = np.rint(x * (1 / own)).astype(np.int64) @ integers.T.astype(np.int64)
    return sums.astype(np.float32) * scales.T * own


def in_bfloat16(x, matrix):
    x, matrix = (torch.tensor(each).bfloat16().float().numpy() for each in (x, matrix))
    sums = np.zeros((len(x), len(matrix)), np.float32)
    for k in sorted(range(x.shape[1]), key=lambda k: k ^ 1):
        sums += x[:, k, None] * matrix[:, k]
    return sums


def test_an_arm_host_is_asked_for_its_dot_products(tmp_path):
    assert arm_dot_products(NEON.triple, tmp_path / "cpuinfo") == []
    (tmp_path / "cpuinfo").write_text("processor\t: 0\nFeatures\t: fp asimd asimddp svebf16\n")
    assert arm_dot_products(NEON.triple, tmp_path / "cpuinfo") == ["+dotprod"]


def test_every_form_is_listed():
    # WebAssembly's run in tests/program/test_embedded.py.
    in_node = [replace(resolve(".wasm"), dtype=dtype) for dtype in ("float32", "int8")]
    assert set(map(dot_for, [*(target for _, target, _ in FORMS), *in_node])) == set(DOTS)


@pytest.mark.parametrize(("instruction", "target", "emulated"), FORMS, ids=[f[0] for f in FORMS])
def test_a_whole_kernel_in_each_form(instruction, target, emulated, tmp_path):
    rng, rows, depth, columns = np.random.default_rng(0), 11, 71, 21
    x, matrix = (rng.normal(size=(n, depth)).astype(np.float32) for n in (rows, columns))
    x[0], x[1], matrix[0], matrix[1] = 1, -1, 1, -1  # where 16-bit sums would saturate
    graph = linear.trace(depth, columns)
    plan, kept = plan_inference(graph), target.dtype == "int8"
    module, memory = kernel.generate(plan, target, kept=kept), Memory(target, plan)
    assert instruction in jit.assembly(module)

    arena, packing = Arena(tmp_path / "memory"), batches.pack(batches.end_to_end(rows, None), 1)
    output = arena.put(np.zeros((rows, columns), np.float32))
    packed = np.zeros(memory.weights(plan.forward).size, np.float32)
    arrays = {
        field.SCRATCH: np.zeros(memory.scratch(plan.forward).size, np.float32),
        field.WEIGHTS: packed_panels(target, [matrix], 1) if kept else packed,
        field.PLACES: field.places(Layout.of(graph)),
        **dict(enumerate(list(vars(packing).values())[1:], field.FIRST_SEQUENCE)),
        **dict(enumerate([x, output[0], output, matrix], field.BUFFERS)),
    }
    table = np.zeros(field.BUFFERS + 4, np.int64)
    table[[field.PARTS, field.DIRECTIONS, field.SIZE, field.SHARDS]] = 1
    table[[field.PACKED, field.TOKENS]] = field.ALL, rows
    for number, values in arrays.items():
        table[number] = (output if values is output else arena.put(values)).ctypes.data
    calls = [(name, arena.put(table)) for name in ("pack", "sweep")[kept:]]
    if target.is_x86 == host().is_x86 and target.extensions <= host().extensions:
        arena.run_here(module, calls)
    elif emulated:
        arena.emulate(module, calls, emulated)
    else:
        pytest.skip("compiled, but neither this processor nor qemu can run it")

    expected = {"int8": in_int8, "bfloat16": in_bfloat16}.get(target.dtype, np.inner)(x, matrix)
    # NumPy's float32 sums have another order, and Arm's bfloat16 ones another rounding.
    error = 1e-5 if instruction in ("fmla", "bfdot") else 0
    np.testing.assert_allclose(output, expected, rtol=0, atol=error)
