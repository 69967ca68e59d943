"""Pretrained word vectors, as a static table that lives in the model file."""

from recurra.text.vectors.building import build
from recurra.text.vectors.sources import VectorsError
from recurra.text.vectors.table import Vectors

__all__ = ["Vectors", "VectorsError", "build"]
