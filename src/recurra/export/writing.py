"""From a model or a layer to a checked ONNX file."""

import json
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from onnx import ModelProto, helper

from recurra import modelfile
from recurra.export import checking
from recurra.export.building import Builder
from recurra.export.crf import Moves, crf_graph
from recurra.export.destination import check_destination
from recurra.export.errors import ExportError, only_slots
from recurra.export.recurrent import layer_graph
from recurra.export.slot_tables import slot_tables
from recurra.export.slots import slot_graph
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.modelfile.atomic import StrPath
from recurra.tasks.shared.model import Model
from recurra.tasks.slots.model import SlotModel

# Old enough for the runtimes of 2022 on, and new enough for a ScatterElements that multiplies.
OPSET, IR_VERSION = 17, 8

_PRODUCER = "recurra"
# Protocol buffers write their fields in order, and these are the first two.
_SIGNATURE: bytes = ModelProto(ir_version=IR_VERSION, producer_name=_PRODUCER).SerializeToString()
_MOST_WEIGHT_BYTES = 2_000_000_000


class _Job(NamedTuple):
    graph: Builder
    check: Callable[[checking.Runner], None]
    tables: dict[str, Any] | None = None


def write(source: Any, path: StrPath, *, lengths: bool, state: bool) -> None:
    """See `recurra.export.to_onnx`."""
    check_destination(path, _is_export)
    job = _job(source, lengths, state)
    model = helper.make_model(
        job.graph.graph(type(source).__name__),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name=_PRODUCER,
        producer_version=version("recurra"),
    )
    if job.tables:
        text = json.dumps(job.tables, ensure_ascii=False, separators=(",", ":"))
        # UTF-8 has no lone surrogates, but Python's escape for one is also JSON's.
        helper.set_model_props(model, {_PRODUCER: text.encode(errors="backslashreplace").decode()})
    content = model.SerializeToString()
    job.check(checking.runner(content))
    with modelfile.replacing(path) as stream:
        stream.write(content)


def _job(source: Any, lengths: bool, state: bool) -> _Job:
    if isinstance(source, SlotModel):
        _refuse_state(state, "A slot model")
        _check_size(source.file.tensors)
        check = partial(checking.check_slots, model=source)
        return _Job(slot_graph(source), check, slot_tables(source))
    if isinstance(source, Model):
        raise only_slots(source.file)
    # Whoever has one of PyTorch's modules has imported it. Nobody else should have to.
    if "torch" in sys.modules:
        from recurra.nn.crf import CRF
        from recurra.nn.stack import Stack

        if isinstance(source, CRF):
            _refuse_state(state, "A CRF")
            moves = Moves(*source.moves())
            return _Job(crf_graph(moves), partial(checking.check_crf, moves=moves))
        if isinstance(source, Stack):
            source = source.numpy()
    if not isinstance(source, NumpyLayer):
        raise ExportError(
            "Expected a slot model from recurra.load, a layer of recurra.nn or a NumpyLayer, but "
            f"got {type(source).__module__}.{type(source).__name__}. "
            "recurra.nn.accelerate turns PyTorch's recurrent layers into Recurra's."
        )
    _check_size(source.export()[1])
    return _Job(
        layer_graph(source, lengths, state),
        partial(checking.check_layer, layer=source, with_lengths=lengths, with_state=state),
    )


def _refuse_state(state: bool, subject: str) -> None:
    if state:
        raise ExportError(f"{subject} takes no initial state. Leave out state=True.")


def _check_size(weights: dict[str, Any]) -> None:
    if (size := sum(weight.nbytes for weight in weights.values())) > _MOST_WEIGHT_BYTES:
        raise ExportError(
            f"One ONNX file holds at most 2 GB, but the weights are {size / 1e9:.1f} GB. "
            "Use a smaller model."
        )


def _is_export(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(_SIGNATURE)) == _SIGNATURE
