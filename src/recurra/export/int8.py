"""A model of any task in a file of about a quarter of the size."""

from bisect import bisect_left
from dataclasses import replace
from pathlib import Path

import numpy as np

from recurra import api, modelfile
from recurra.export.destination import check_destination
from recurra.export.errors import ExportError
from recurra.modelfile import ModelFile
from recurra.modelfile.atomic import StrPath
from recurra.modelfile.quantisation import Floats, dequantise, is_matrix, quantise
from recurra.tasks.base import Model

_SHRINKAGE = 3
# The largest integer in a row of pretrained vectors, from the finest choice to the coarsest.
_LEVELS = (127, 63, 47, 31, 23, 15, 11, 7, 6, 5, 4.5, 4, 3.5, 3, 2.5)
_ROWS, _SCALES, _PROJECTION = "vectors.rows", "vectors.scales", "projection.weight"


def to_int8(model: Model, path: StrPath) -> None:
    """Write `model` with its matrices rounded to eight bits. `recurra.load` opens the file."""
    if not isinstance(model, Model):
        raise ExportError(
            f"Expected a model from recurra.load or recurra.train, but got {type(model).__name__}."
        )
    if model.file.int8:
        raise ExportError(f"{model.file.source} is in int8 already. Use it as it is.")
    check_destination(path, _is_int8)
    rounded(model).save(path)


def rounded(model: Model) -> Model:
    """The model that loading an int8 export of `model` gives."""
    file = model.file
    if file.int8:
        return model
    tensors = {
        name: dequantise(*quantise(tensor)) if is_matrix(tensor) else tensor
        for name, tensor in file.tensors.items()
    }
    small = replace(file, tensors=tensors, int8=True)
    if _ROWS in tensors:
        small = _with_smaller_vectors(small, modelfile.stored_size(file) // _SHRINKAGE)
    loaded: Model = api.from_file(small)
    return loaded


def _with_smaller_vectors(file: ModelFile, most_bytes: int) -> ModelFile:
    """Pretrained vectors are int8 from the start, and can be most of a file.

    They get the finest steps at which the deflated file has at most `most_bytes`.
    """
    tensors = dict(file.tensors)
    vectors = tensors[_ROWS] * tensors[_SCALES][:, None]  # [pieces, width]
    # A slot model only ever sees them through its projection, which is often narrower.
    if file.task == "slots" and vectors.shape[1] > tensors[_PROJECTION].shape[1]:
        vectors = vectors @ tensors[_PROJECTION]
        identity = np.eye(vectors.shape[1], dtype=np.float32)
        tensors[_PROJECTION] = dequantise(*quantise(identity))

    def at(level: float) -> ModelFile:
        scales = _steps(vectors, level)
        rows = np.rint(vectors / scales[:, None]).astype(np.int8)
        return replace(file, tensors=tensors | {_ROWS: rows, _SCALES: scales})

    def fits(level: float) -> bool:
        return modelfile.stored_size(at(level)) <= most_bytes

    first = bisect_left(_LEVELS, True, key=fits)
    # If nothing is enough, the vectors are not what makes the file large.
    return at(_LEVELS[first if first < len(_LEVELS) else 0])


def _steps(vectors: Floats, level: float) -> Floats:
    """Each row's scale, rounded up to four significant bits so that the scales deflate too."""
    least = np.maximum(np.abs(vectors).max(1) / level, np.finfo(np.float32).tiny)
    fractions, exponents = np.frexp(least)
    steps: Floats = np.ldexp(np.ceil(16 * fractions) / 16, exponents).astype(np.float32)
    return steps


def _is_int8(path: Path) -> bool:
    try:
        return modelfile.read(path).int8
    except modelfile.ModelFileError:
        return False
