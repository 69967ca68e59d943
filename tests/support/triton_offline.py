"""Compile all that a layer would launch, for a GPU that need not be there.

    python -m support.triton_offline CAPABILITY CELL:HIDDEN:BATCH:DTYPE...

It prints each kernel's name and bytes of shared memory. It is a program of its own because a
process that interprets Triton cannot compile it.
"""

import sys
from functools import partial

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from recurra.graph.layouts import Layout
from recurra.kernels import batches
from recurra.kernels.gpu.tiling import Gpu
from recurra.nn.backends import gpu
from recurra.nn.backends.base import Call, Operands
from support import cells

# An A100, an RTX 3090 and an H100.
GPUS = {80: Gpu(108, 166_912), 86: Gpu(82, 101_376), 90: Gpu(132, 232_448)}


def main(capability, *cases):
    def compile_instead(kernel, *arguments, grid, warmup, **options):
        signature = dict(zip(kernel.arg_names, map(mangle_type, arguments), strict=True))
        pointers = [i for i, argument in enumerate(arguments) if torch.is_tensor(argument)]
        aligned = {(i,): [["tt.divisibility", 16]] for i in pointers}
        target = GPUTarget("cuda", int(capability), 32)
        compiled = triton.compile(ASTSource(kernel, signature, {}, aligned), target, options)
        assert compiled.asm["cubin"]
        print(case, kernel.__name__, compiled.metadata.shared, flush=True)

    JITFunction.run = compile_instead
    torch.mm = lambda a, b, out=None: a.new_empty(len(a), b.shape[1])  # no result is read
    gpu.properties = lambda _: GPUS[int(capability)]
    for case in cases:
        name, hidden, size, dtype = case.split(":")
        graph = cells.graphs(8, int(hidden))[name]
        batch = batches.padded(1, int(size), None, batch_first=False)
        call = Call(Layout.of(graph), 1, batch, dtype=dtype)
        shapes = Operands(
            [(int(size), width) for _, width in graph.inputs],
            *([(1, int(size), width) for _, width in each] for each in (graph.states, graph.masks)),
            call.layout.shapes.values(),
        )
        empty = partial(torch.empty, dtype=getattr(torch, dtype))
        operands = Operands(*([empty(shape) for shape in group] for group in shapes))
        results, saved = gpu.forward(call, operands, True)
        gpu.backward(call, operands, True, saved, results)


if __name__ == "__main__":
    main(*sys.argv[1:])
