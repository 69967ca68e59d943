"""The graph of each thing that exports without PyTorch, with the check that it must pass."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from recurra.errors import ExportError
from recurra.export.onnx import check as checking
from recurra.export.onnx.builder import Builder
from recurra.export.onnx.program import lookup_metadata, program_graph
from recurra.export.onnx.recurrent import layer_graph
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.tasks.base import Model

# It changes when a caller that follows the documented steps would have to change.
_METADATA_VERSION = 2
_MOST_BYTES = 2_000_000_000


class Job(NamedTuple):
    """An export's graph, a check that raises an `ExportError`, and any metadata."""

    graph: Builder
    check: Callable[[checking.Runner], None]
    metadata: dict[str, Any] | None = None


def model_job(model: Model, state: bool) -> Job:
    program, outputs = model.program, model.exported
    if program is None:
        raise ExportError(
            f"{model.file.source} has no network that exports to ONNX. Run it with recurra.load or "
            "`recurra predict`, or make it smaller with -o SMALL.recurra --int8."
        )
    refuse_state(state and "final" not in outputs, model)
    check_size(program.tensors)
    metadata = {"version": _METADATA_VERSION, **model.export_metadata()}
    if differences := model.export_warnings():
        metadata["warnings"] = differences
    check = partial(checking.check_program, program=program, outputs=outputs, state=state)
    graph = program_graph(program, outputs, state)
    return Job(graph, check, metadata | lookup_metadata(program, outputs))


def layer_job(layer: NumpyLayer, lengths: bool, state: bool) -> Job:
    check_size(layer.export()[1])
    layer = layer if layer.dtype == "float32" else layer.astype("float32")  # as the graph computes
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
