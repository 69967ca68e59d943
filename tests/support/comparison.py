"""One comparison of values and gradients, for every back end and every cell."""

import numpy as np
import torch

from recurra.graph.interpreter import interpret
from recurra.graph.layouts import Layout
from recurra.kernels import batches
from recurra.nn.backends import eager
from recurra.nn.backends.base import Call, Operands

# The largest error allowed, relative to the largest number in the expected array.
TOLERANCE = {torch.float64: 1e-12, torch.float32: 1e-5, torch.bfloat16: 4e-2}


def assert_close(actual, expected, dtype=torch.float32, name="", floor=0.0):
    actual, expected = (torch.as_tensor(t).detach().double().cpu() for t in (actual, expected))
    assert actual.shape == expected.shape, name
    if expected.numel():
        error, scale = (actual - expected).abs().max(), expected.abs().max().clamp(min=floor)
        assert error <= TOLERANCE[dtype] * scale, f"{name}: off by {error:.2g} of {scale:.2g}"


def random_operands(call, seed=0):
    """Float64 operands that float32 holds exactly, with NaN in the rows of no sequence."""
    generator = torch.Generator().manual_seed(seed)
    graph, batch, directions = call.layout.graph, call.batch, call.directions

    def uniform(*shape, bound=1.0):
        return ((torch.rand(*shape, generator=generator) * 2 - 1) * bound).double()

    inputs = [uniform(batch.rows, width) for _, width in graph.inputs]
    unused = np.setdiff1d(np.arange(batch.rows), batches.pack(batch, 1).rows[0])
    for x in inputs:
        x[unused] = torch.nan
    shapes = list(call.layout.shapes.values()) * directions
    return Operands(
        inputs,
        [uniform(directions, batch.size, width) for _, width in graph.states],
        [(uniform(directions, batch.size, width) > -0.5) * 1.25 for _, width in graph.masks],
        [uniform(*shape, bound=shape[1] ** -0.5 if shape[1:] else 1) for shape in shapes],
    )


def results_and_gradients(run, call, operands, dtype, device="cpu"):
    """What `run` gives, then the gradient of every operand but the masks for random seeds."""
    operands = Operands(*([t.detach().to(device, dtype) for t in group] for group in operands))
    leaves = [
        t.requires_grad_() for t in (*operands.inputs, *operands.states, *operands.parameters)
    ]
    results = run(call, operands)
    generator = torch.Generator().manual_seed(1)
    loss = sum((r * torch.randn(r.shape, generator=generator).to(r)).sum() for r in results)
    return [*results, *torch.autograd.grad(loss, leaves, materialize_grads=True)]


def interpreted(call, operands):
    """The results by the NumPy interpreter, one sequence and direction at a time."""
    graph, batch, directions = call.layout.graph, call.batch, call.directions
    output = np.zeros((batch.rows, directions, graph.output_width))
    finals = [np.zeros(state.shape) for state in operands.states]
    parameters = [parameter.numpy() for parameter in operands.parameters]
    for side, weights in enumerate(call.layout.weights(parameters, directions)):
        for b, length in enumerate(batch.lengths):
            rows = (batch.starts[b] + batch.offsets[:length])[:: -1 if side else 1]
            values = [x.numpy()[rows] for x in operands.inputs]
            values += [t.numpy()[side, b] for t in (*operands.states, *operands.masks)]
            names = [name for name, _ in graph.inputs + graph.states + graph.masks]
            output[rows, side], last = interpret(
                graph, weights, dict(zip(names, values, strict=True))
            )
            for final, state in zip(finals, last, strict=True):
                final[side, b] = state
    return [output.reshape(batch.rows, directions * graph.output_width), *finals]


def check_backend(backend, graph, lengths, *, directions=2, device="cpu", dtype=torch.float32):
    """Hold a back end to the NumPy interpreter, and to PyTorch's autograd in float64."""
    batch = batches.padded(max(lengths), len(lengths), lengths, batch_first=False)
    call = Call(Layout.of(graph), directions, batch)
    operands = random_operands(call)
    expected = results_and_gradients(eager.run, call, operands, torch.float64)
    results = expected[: 1 + len(graph.states)]
    for ours, truth in zip(results, interpreted(call, operands), strict=True):
        assert_close(ours, truth, torch.float64, "PyTorch against the interpreter")

    states = [name for name, _ in graph.states]
    leaves = [*dict(graph.inputs), *states, *list(graph.weights) * directions]
    names = ["output", *states, *(f"d_{name}" for name in leaves)]
    actual = results_and_gradients(backend.run, call, operands, dtype, device)
    lowered = Operands(*([t.to(device, dtype) for t in group] for group in operands))
    inferred = backend.run(call, lowered)
    for found, wanted in ((actual, expected), (inferred, results)):
        assert len(found) == len(wanted), f"expected {len(wanted)} results, got {len(found)}"
        for name, ours, truth in zip(names[: len(wanted)], found, wanted, strict=True):
            # Operands are of size 1, so a far smaller result is a sum that has cancelled.
            assert_close(ours, truth, dtype, name, floor=0.1)
