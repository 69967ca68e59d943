"""The graph of each thing that exports without PyTorch, with the check that it must pass."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from recurra.export.errors import ExportError
from recurra.export.onnx import check as checking
from recurra.export.onnx.builder import Builder
from recurra.export.onnx.program import slot_graph
from recurra.export.onnx.recurrent import layer_graph
from recurra.export.slot_tables import slot_tables
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.tasks.slots.model import SlotModel

_MOST_BYTES = 2_000_000_000


class Job(NamedTuple):
    """An export's graph, a check that raises an `ExportError`, and any metadata."""

    graph: Builder
    check: Callable[[checking.Runner], None]
    tables: dict[str, Any] | None = None


def slot_job(model: SlotModel, state: bool) -> Job:
    refuse_state(state, model)
    check_size(model.file.tensors)
    return Job(slot_graph(model), partial(checking.check_slots, model=model), slot_tables(model))


def layer_job(layer: NumpyLayer, lengths: bool, state: bool) -> Job:
    check_size(layer.export()[1])
    case = partial(checking.layer_case, layer, lengths, state)
    return Job(layer_graph(layer, lengths, state), partial(checking.check_cases, case=case))


def refuse_state(state: bool, source: object) -> None:
    if state:
        raise ExportError(
            f"A {type(source).__name__} takes no initial state. Leave out state=True."
        )


def check_size(weights: Mapping[str, Any]) -> None:
    if (size := sum(weight.nbytes for weight in weights.values())) > _MOST_BYTES:
        raise ExportError(
            f"One ONNX file holds at most 2 GB, but the weights are {size / 1e9:.1f} GB. "
            "Use a smaller model."
        )
