"""The input table of a Hugging Face model. Only JSON, text and safetensors files are opened."""

import importlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from recurra.text.vectors import subwords
from recurra.text.vectors.entries import LARGEST_VALUE, MAX_SOURCE_WIDTH, Entry, VectorsError

Fetch = Callable[[str], Path | None]
"""Gives the path of one of the model's files, or None if there is no such file."""

# How BERT, Llama, GPT-2, T5, and the static models of sentence-transformers and Model2Vec end the
# table's name.
_TABLES = (
    *(".word_embeddings.weight", ".embed_tokens.weight", ".wte.weight", ".shared.weight"),
    *(".embedding.weight", ".embeddings"),
)


def read(model: str, fetch: Fetch) -> Iterator[Entry]:
    """The model's pieces with their rows, in the order of its vocabulary."""
    try:
        pieces = _pieces(model, fetch)
        table = _table(model, fetch)
    except (AttributeError, LookupError, SafetensorError, TypeError, ValueError) as error:
        raise VectorsError(
            f"{model}: its tokenizer or weights cannot be understood ({error}). "
            "Download or save the model again."
        ) from None
    size = max((piece.number for piece in pieces), default=0) + 1
    if table.ndim != 2 or len(table) < size or not 0 < table.shape[1] <= MAX_SOURCE_WIDTH:
        raise VectorsError(
            f"{model}: expected a table with a row of at most {MAX_SOURCE_WIDTH:,} numbers for "
            f"each of the tokenizer's {size:,} pieces, got the shape {table.shape}. "
            "Keep the tokenizer and the weights of one model together."
        )
    if not -LARGEST_VALUE <= table.min() <= table.max() <= LARGEST_VALUE:
        raise VectorsError(f"{model}: its table holds NaN or infinity. Use another model.")
    for number, text, continues in pieces:
        yield Entry(text, continues, table[number])


def _pieces(model: str, fetch: Fetch) -> list[subwords.Piece]:
    if path := fetch("tokenizer.json"):
        return subwords.from_tokenizer(json.loads(path.read_bytes()))
    if path := fetch("vocab.txt"):
        return subwords.from_word_pieces(path.read_text("utf-8").split("\n"))
    raise VectorsError(
        f"{model}: expected a model with tokenizer.json or vocab.txt, but it has neither. "
        "Save its tokenizer beside it, or name a file of word vectors."
    )


def _table(model: str, fetch: Fetch) -> NDArray[Any]:
    path = fetch("model.safetensors")
    if not path and (index := fetch("model.safetensors.index.json")):
        shards = json.loads(index.read_bytes())["weight_map"]
        path = fetch(Path(shards[_table_name(model, list(shards))]).name)
    if not path:
        raise VectorsError(
            f"{model}: expected weights in model.safetensors. Weights in pytorch_model.bin are "
            "never loaded, since a pickle can run code; save the model as safetensors."
        )
    with safe_open(path, "numpy") as weights:
        name = _table_name(model, weights.keys())
        if weights.get_slice(name).get_dtype() == "BF16":
            _teach_numpy_bfloat16(model)
        return np.asarray(weights.get_tensor(name), np.float32)


def _table_name(model: str, names: list[str]) -> str:
    for ending in _TABLES:
        for name in names:
            if f".{name}".endswith(ending):
                return name
    raise VectorsError(
        f"{model}: expected a text model, but none of its weights is a table of tokens. "
        "Use a model such as sentence-transformers/all-MiniLM-L6-v2."
    )


def _teach_numpy_bfloat16(model: str) -> None:
    try:
        importlib.import_module("ml_dtypes")
    except ImportError:
        raise VectorsError(
            f"{model}: reading bfloat16 needs ml_dtypes. "
            "In Recurra's folder, run: pip install '.[vectors]'"
        ) from None
