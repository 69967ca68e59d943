"""The graph of each module of `recurra.nn`, with the check that it must pass. Needs PyTorch."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch

from recurra.export.onnx import check
from recurra.export.onnx.builder import INT64, Builder
from recurra.export.onnx.check import Arrays, Draw
from recurra.export.onnx.crf import Moves, crf_graph
from recurra.export.onnx.jobs import Job, check_size, layer_job, refuse_state
from recurra.export.onnx.recurrent import LayerCall, real_steps
from recurra.export.onnx.recursive import tree_graph
from recurra.graph.stacks import as_tuple, bare
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.kernels.cpu.memory import Floats
from recurra.nn import CRF, Attentive, Recursive
from recurra.nn.accelerate import engine_of
from recurra.nn.stack import Stack


def attentive_graph(
    layer: NumpyLayer, weights: Mapping[str, Floats], with_lengths: bool, with_state: bool
) -> Builder:
    """The recurrent `layer`, and the `query` and `combine` maps that `weights` has."""
    g, size = Builder(), len(weights["query.bias"])
    call = LayerCall(g, layer, with_lengths, with_state)

    def linear(name: str, x: str) -> str:
        product = g("MatMul", x, g.weight(weights[f"{name}.weight"].T))
        return g("Add", product, g.weight(weights[f"{name}.bias"]))

    def swapped(value: str) -> str:
        return g("Transpose", value, perm=[1, 0, 2])

    memory = call.turned(g.input([*call.axes("rows"), size], name="memory"))
    if with_lengths:
        sizes = g.input(["batch"], INT64, "memory_lengths")
    else:
        sizes = g("Expand", g.size(memory, 0), g.size(memory, 1))
    held = real_steps(g, memory, sizes)
    memory = swapped(g("Where", held, memory, 0.0))  # [batch, rows, size]
    held = g("Transpose", held, perm=[1, 2, 0])

    queries = g("Mul", swapped(linear("query", call.output)), float(size**-0.5))
    scores = g("MatMul", queries, g("Transpose", memory, perm=[0, 2, 1]))  # [batch, time, rows]
    lowest = float(np.finfo(np.float32).min)
    shares = g("Where", held, g("Softmax", g("Where", held, scores, lowest)), 0.0)
    both = g("Concat", call.output, swapped(g("MatMul", shares, memory)), axis=2)

    asked = real_steps(g, call.output, call.lengths)
    output = g("Where", asked, g("Tanh", linear("combine", both)), 0.0)
    call.give("output", output, len(weights["combine.bias"]))
    call.give_states()
    call.give("weights", g("Where", asked, swapped(shares), 0.0), "rows")
    return g


M = TypeVar("M", bound=torch.nn.Module)


def module_job(module: object, lengths: bool, state: bool) -> Job | None:
    """None for anything that is not one of Recurra's modules."""
    module = engine_of(module) or module
    if isinstance(module, Stack):
        return layer_job(module.numpy(), lengths, state)
    if isinstance(module, CRF):
        refuse_state(state, module)
        moves = Moves(*_as_exported(module).moves())
        return Job(crf_graph(moves), partial(check.check_crf, moves=moves))
    if isinstance(module, Attentive):
        layer = module.recurrent.numpy()
        graph = attentive_graph(layer, _weights(module), lengths, state)
        case = partial(_attentive_case, _as_exported(module), layer, lengths, state)
    elif isinstance(module, Recursive):
        refuse_state(state, module)
        graph = tree_graph(module.graphs, _weights(module))
        case = partial(_tree_case, _as_exported(module))
    else:
        return None
    return Job(graph, partial(check.check_cases, case=case))


def _as_exported(module: M) -> M:
    return copy.deepcopy(module).to("cpu", torch.float32).eval().requires_grad_(False)


def _weights(module: torch.nn.Module) -> dict[str, Floats]:
    weights = {name: each.float().numpy(force=True) for name, each in module.named_parameters()}
    check_size(weights)
    return weights


def _attentive_case(
    module: Attentive,
    layer: NumpyLayer,
    with_lengths: bool,
    with_state: bool,
    draw: Draw,
    lengths: list[int],
) -> tuple[Arrays, Arrays]:
    given, expected = map(dict, check.layer_case(layer, with_lengths, with_state, draw, lengths))
    tensors = {name: torch.from_numpy(array) for name, array in given.items()}
    x = list(tensors.values())[: len(layer.graphs[0].inputs)]
    initial = [tensor for name, tensor in tensors.items() if name.startswith("initial_")]
    leading = (len(lengths), 4) if layer.batch_first else (4, len(lengths))
    given["memory"] = draw((*leading, module.memory_size), np.float32)
    if with_lengths:
        given["memory_lengths"] = (4 - np.arange(len(lengths), dtype=np.int64)) % 5
    output, _, weights = module(
        bare(x),
        torch.from_numpy(given["memory"]),
        bare(initial) if initial else None,
        lengths=given.get("lengths"),
        memory_lengths=given.get("memory_lengths"),
    )
    return given, expected | {"output": output.numpy(), "weights": weights.numpy()}


def _tree_case(module: Recursive, draw: Draw, sizes: list[int]) -> tuple[Arrays, Arrays]:
    parents: list[int] = []
    for size in filter(None, sizes):
        root, picks = len(parents), np.random.default_rng(len(parents)).random(size - 1)
        # Squares favour early nodes, so that some get many children.
        parents += [-1, *(root + int(pick**2 * n) for n, pick in enumerate(picks, 1))]
    given: dict[str, Any] = {
        "x": draw((len(parents), module.input_size), np.float32),
        "parents": np.array(parents, np.int64),
    }
    output, last = module(torch.from_numpy(given["x"]), parents)
    states = module.graphs[0].states
    finals = zip(states, as_tuple("states", last, states), strict=True)
    return given, {"output": output.numpy()} | {f"final_{n}": s.numpy() for (n, _), s in finals}
