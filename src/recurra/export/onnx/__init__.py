"""From a model or a layer to a checked ONNX file."""

import json
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

from onnx import ModelProto, helper

from recurra import modelfile
from recurra.export.destination import check_destination
from recurra.export.errors import ExportError, only_slots
from recurra.export.onnx import check
from recurra.export.onnx.jobs import Job, layer_job, slot_job
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.modelfile.atomic import StrPath
from recurra.tasks.base import Model
from recurra.tasks.slots.model import SlotModel

# Old enough for the runtimes of 2022 on, and new enough for a ScatterElements that multiplies.
OPSET, IR_VERSION = 17, 8

_PRODUCER = "recurra"
# Protocol buffers write their fields in order, and these are the first two.
_SIGNATURE: bytes = ModelProto(ir_version=IR_VERSION, producer_name=_PRODUCER).SerializeToString()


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
    job.check(check.runner(content))
    with modelfile.replacing(path) as stream:
        stream.write(content)


def _job(source: Any, lengths: bool, state: bool) -> Job:
    if isinstance(source, SlotModel):
        return slot_job(source, state)
    if isinstance(source, Model):
        raise only_slots(source.file)
    if isinstance(source, NumpyLayer):
        return layer_job(source, lengths, state)
    # Whoever has one of PyTorch's modules has imported it. Nobody else should have to.
    if sys.modules.get("torch"):
        from recurra.export.onnx.modules import module_job

        if job := module_job(source, lengths, state):
            return job
    raise ExportError(
        "Expected a slot model from recurra.load, a layer of recurra.nn or a NumpyLayer, but "
        f"got {type(source).__module__}.{type(source).__name__}. "
        "recurra.nn.accelerate turns PyTorch's recurrent layers into Recurra's."
    )


def _is_export(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(_SIGNATURE)) == _SIGNATURE
