"""A model of any task in a file of about a quarter of the size, whose program runs in int8."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from recurra import api, modelfile
from recurra.errors import ExportError
from recurra.modelfile.atomic import StrPath
from recurra.modelfile.format import Tensors
from recurra.modelfile.quantisation import dequantise, is_matrix, quantise
from recurra.program import Linear, Program
from recurra.program.storage import PRODUCTS
from recurra.tasks.base import Model

_ROWS, _SCALES = "vectors.rows", "vectors.scales"


def to_int8(model: Model, path: StrPath) -> None:
    """Write `model` with its matrices rounded to eight bits. `recurra.load` opens the file."""
    if not isinstance(model, Model):
        raise ExportError(
            f"Expected a model from recurra.load or recurra.train, but got {type(model).__name__}."
        )
    if model.file.int8 and not model.file.migrated:
        raise ExportError(f"{model.file.source} is in int8 already. Use it as it is.")
    modelfile.check_replaceable(path, is_own=_is_int8, kind="an earlier export of this kind")
    rounded(model).save(path)


def rounded(model: Model) -> Model:
    """The model that loading an int8 export of `model` gives."""
    file = model.file
    settings = file.settings | ({PRODUCTS: "int8"} if model.program else {})
    tensors = file.tensors if file.int8 else _rounded_tensors(model)
    changed = replace(file, settings=settings, tensors=tensors, int8=True, migrated=False)
    loaded: Model = api.from_file(changed)
    return loaded


def _rounded_tensors(model: Model) -> Tensors:
    tensors = {
        name: dequantise(*quantise(tensor)) if is_matrix(tensor) else tensor
        for name, tensor in model.file.tensors.items()
    }
    if projection := _projection(model.program):
        tensors |= _projected_vectors(tensors, projection)
    return tensors


def _projection(program: Program | None) -> str | None:
    """The weight through which alone a program sees its pretrained vectors, if there is one."""
    if program and _ROWS in program.tensors:
        match [each for each in program.operations if "vectors" in program.arguments[each.name]]:
            case [Linear(weight=weight, transposed=False)]:
                return weight
    return None


def _projected_vectors(tensors: Tensors, projection: str) -> Tensors:
    """Pretrained vectors are int8 from the start, but their projection is often narrower."""
    inputs, outputs = tensors[projection].shape
    if inputs <= outputs:
        return {}
    vectors = dequantise(tensors[_ROWS], tensors[_SCALES][:, None]) @ tensors[projection]
    rows, scales = quantise(vectors, (1,))
    identity = dequantise(*quantise(np.eye(outputs, dtype=np.float32)))
    return {_ROWS: rows, _SCALES: scales[:, 0], projection: identity}


def _is_int8(path: Path) -> bool:
    try:
        return modelfile.read(path).int8
    except modelfile.ModelFileError:
        return False
