"""The graph of each module of `recurra.nn`, with the check that it must pass. Needs PyTorch."""

import copy
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch

from recurra.export import checking
from recurra.export.attention import attentive_graph
from recurra.export.checking import Arrays, Draw
from recurra.export.crf import Moves, crf_graph
from recurra.export.jobs import Job, check_size, layer_job, refuse_state
from recurra.export.trees import tree_graph
from recurra.graph.stacks import as_tuple, bare
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.kernels.cpu.memory import Floats
from recurra.nn import CRF, Attentive, Recursive
from recurra.nn.stack import Stack

M = TypeVar("M", bound=torch.nn.Module)


def module_job(module: object, lengths: bool, state: bool) -> Job | None:
    """None for anything that is not one of Recurra's modules."""
    if isinstance(module, Stack):
        return layer_job(module.numpy(), lengths, state)
    if isinstance(module, CRF):
        refuse_state(state, module)
        moves = Moves(*_as_exported(module).moves())
        return Job(crf_graph(moves), partial(checking.check_crf, moves=moves))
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
    return Job(graph, partial(checking.check_cases, case=case))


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
    given, expected = map(dict, checking.layer_case(layer, with_lengths, with_state, draw, lengths))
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
