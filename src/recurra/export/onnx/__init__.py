"""From a model or a layer to a checked ONNX file."""

import json
import sys
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

from onnx import ModelProto, helper

from recurra import modelfile
from recurra.errors import ExportError, ExportWarning
from recurra.export.onnx import check
from recurra.export.onnx.jobs import Job, layer_job, model_job
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.modelfile.atomic import StrPath
from recurra.modelfile.hashing import Keys
from recurra.tasks.base import Model

# Old enough for the runtimes of 2022 on, and new enough for a ScatterElements that multiplies.
OPSET, IR_VERSION = 17, 8

_PRODUCER = "recurra"
# Protocol buffers write their fields in order, and these are the first two.
_SIGNATURE: bytes = ModelProto(ir_version=IR_VERSION, producer_name=_PRODUCER).SerializeToString()


def write(source: Any, path: StrPath, *, lengths: bool, state: bool) -> None:
    """See `recurra.export.to_onnx`."""
    modelfile.check_replaceable(path, is_own=_is_export, kind="an earlier export of this kind")
    job = _job(source, lengths, state)
    model = helper.make_model(
        job.graph.graph(type(source).__name__),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name=_PRODUCER,
        producer_version=version("recurra"),
    )
    if job.metadata:
        text = json.dumps(
            job.metadata, ensure_ascii=False, separators=(",", ":"), default=_hexadecimal
        )
        # UTF-8 has no lone surrogates, but Python's escape for one is also JSON's.
        helper.set_model_props(model, {_PRODUCER: text.encode(errors="backslashreplace").decode()})
    content = model.SerializeToString()
    job.check(check.runner(content))
    with modelfile.replacing(path) as stream:
        stream.write(content)
    for difference in (job.metadata or {}).get("warnings", ()):
        warnings.warn(difference, ExportWarning, stacklevel=3)


def _job(source: Any, lengths: bool, state: bool) -> Job:
    if isinstance(source, Model):
        return model_job(source, state)
    if isinstance(source, NumpyLayer):
        return layer_job(source, lengths, state)
    # Whoever has one of PyTorch's modules has imported it. Nobody else should have to.
    if sys.modules.get("torch"):
        from recurra.export.onnx.modules import module_job

        if job := module_job(source, lengths, state):
            return job
    raise ExportError(
        "Expected a model from recurra.load, a layer of recurra.nn or a NumpyLayer, but "
        f"got {type(source).__module__}.{type(source).__name__}. "
        "recurra.nn.accelerate turns PyTorch's recurrent layers into Recurra's."
    )


def _hexadecimal(keys: Keys) -> list[str]:
    """JSON's numbers cannot hold 64 bits in every language."""
    return [f"{key:016x}" for key in keys.tolist()]


def _is_export(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(_SIGNATURE)) == _SIGNATURE
