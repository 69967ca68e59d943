"""A cell's graph in plain PyTorch operations, for whatever the kernels do not cover."""

import operator
from collections.abc import Mapping

import torch
from torch import Tensor

from recurra.graph.interpreter import Operations, evaluate
from recurra.kernels.batches import pack
from recurra.nn.calls import Call, Operands


def torch_operations(like: Tensor) -> Operations:
    """What a graph's operations mean for tensors of the dtype and device of `like`."""
    return {
        "constant": lambda number: torch.full((), number, dtype=like.dtype, device=like.device),
        **{name: getattr(operator, name) for name in ("neg", "add", "sub", "mul")},
        **{name: getattr(torch, name) for name in ("abs", "sqrt", "exp", "log", "div")},
        **{name: getattr(torch, name) for name in ("sigmoid", "tanh", "relu")},
        "softplus": lambda a: -torch.nn.functional.logsigmoid(-a),
        "greater": lambda a, b: (a > b).to(like.dtype),
        "at_least": lambda a, b: (a >= b).to(like.dtype),
        "where": lambda condition, a, b: torch.where(condition != 0, a, b),
        "sum": lambda a, width: a.sum(-1, keepdim=True).expand(*a.shape[:-1], width),
        "mean": lambda a, width: a.mean(-1, keepdim=True).expand(*a.shape[:-1], width),
        "matmul": torch.nn.functional.linear,
    }


def run(call: Call, operands: Operands) -> list[Tensor]:
    """The results of a `Backend`, in any dtype, on any device, and differentiable to any order."""
    graph, batch = call.layout.graph, call.batch
    like = operands.inputs[0]
    shape = (*like.shape[:-1], call.directions * graph.output_width)
    if batch.tokens == 0:
        # Zeros that autograd can follow, so that a loss of an empty batch has a gradient.
        nothing = sum(tensor[:0].sum() for tensor in operands.flat())
        return [like.new_zeros(shape) + nothing, *(state.clone() for state in operands.states)]
    packing = pack(batch, 1)
    order = torch.as_tensor(packing.sequences, device=like.device)
    running = (packing.first_token[1:] - packing.first_token[:-1]).tolist()
    directions = []
    for side, weights in enumerate(call.layout.weights(operands.parameters, call.directions)):
        rows = torch.as_tensor(packing.rows[side], device=like.device)
        in_order = Operands(
            [x.flatten(0, -2)[rows] for x in operands.inputs],
            [state[side, order] for state in operands.states],
            [mask[side, order] for mask in operands.masks],
            (),
        )
        tokens, *finals = _sweep(call, in_order, weights, running)
        output = tokens.new_zeros(batch.rows, graph.output_width).index_put((rows,), tokens)
        directions.append([output, *(final[order.argsort()] for final in finals)])
    outputs, *states = zip(*directions, strict=True)
    return [torch.cat(outputs, dim=1).view(shape), *map(torch.stack, states)]


def _sweep(
    call: Call, operands: Operands, weights: Mapping[str, Tensor], running: list[int]
) -> list[Tensor]:
    """One direction, on tokens ordered by step and sequences ordered by length."""
    graph, operations = call.layout.graph, torch_operations(operands.inputs[0])
    names = [name for name, _ in graph.inputs + graph.states + graph.masks]
    states, outputs = operands.states, []
    finished: list[list[Tensor]] = []
    steps = zip(*(x.split(running) for x in operands.inputs), strict=True)
    for count, inputs in zip(running, steps, strict=True):
        if count < len(states[0]):
            finished.append([state[count:] for state in states])
            states = [state[:count] for state in states]
        leaves = [*inputs, *states, *(mask[:count] for mask in operands.masks)]
        values = evaluate(graph.nodes, dict(zip(names, leaves, strict=True)), weights, operations)
        states = [values[result].expand(count, -1) for result in graph.results]
        outputs.append(states[0])
    finals = zip(states, *reversed(finished), strict=True)
    return [torch.cat(outputs), *map(torch.cat, finals)]
