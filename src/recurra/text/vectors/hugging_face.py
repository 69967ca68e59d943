"""The input table of a Hugging Face model. Only JSON, text and safetensors files are opened."""

import importlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from recurra.text.tokens import is_unspaced
from recurra.text.vectors.sources import LARGEST_VALUE, MAX_SOURCE_WIDTH, Entry, VectorsError

# Byte-level vocabularies write a visible Latin-1 byte as itself, and the others from U+0100 on.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTES = {chr(byte): byte for byte in _VISIBLE} | {
    chr(0x100 + place): byte for place, byte in enumerate(sorted({*range(256)} - {*_VISIBLE}))
}

_NAME = re.compile(r"\w[\w-]*/\w[\w.-]*", re.ASCII)
# `.txt` and `.vec`, but not the `.5` of `v1.5`.
_FILE_ENDING = re.compile(r"\.[A-Za-z][A-Za-z0-9]*$")

Fetch = Callable[[str], Path | None]
"""Gives the path of one of the model's files, or None if there is no such file."""

# How BERT, Llama, GPT-2, T5, the static models of sentence-transformers and Model2Vec, and
# ModernBERT end the table's name.
_TABLES = (
    *(".word_embeddings.weight", ".embed_tokens.weight", ".wte.weight", ".shared.weight"),
    *(".embedding.weight", ".embeddings", ".tok_embeddings.weight"),
)


class Piece(NamedTuple):
    """The text of row `number`, without the mark that says whether it `continues` a word."""

    number: int
    text: str
    continues: bool


def _from_word_pieces(lines: Iterable[str]) -> list[Piece]:
    """The pieces of BERT's vocab.txt."""
    return [_word_piece(number, line, "##") for number, line in enumerate(lines) if line]


def _from_tokenizer(tokenizer: dict[str, Any]) -> list[Piece]:
    """The pieces of a tokenizer.json, in the order of their numbers."""
    model = tokenizer["model"]
    if isinstance(model["vocab"], dict):
        numbered = sorted((number, text) for text, number in model["vocab"].items())
    else:
        numbered = [(number, text) for number, (text, _) in enumerate(model["vocab"])]
    if not all(type(n) is int and n >= 0 and isinstance(text, str) for n, text in numbered):
        raise ValueError("the vocabulary should pair texts with row numbers")
    if model.get("end_of_word_suffix"):
        raise ValueError("pieces that mark the end of a word are not supported")
    if mark := model.get("continuing_subword_prefix"):
        return [_word_piece(number, text, mark) for number, text in numbered]
    if '"ByteLevel"' in json.dumps(tokenizer.get("pre_tokenizer")):
        return [_spaced_piece(number, _from_bytes(text)) for number, text in numbered]
    if any(text.startswith("▁") for _, text in numbered):
        return [_spaced_piece(number, text.replace("▁", " ")) for number, text in numbered]
    return [Piece(number, text, False) for number, text in numbered]


def _word_piece(number: int, text: str, mark: str) -> Piece:
    return Piece(number, text.removeprefix(mark), text.startswith(mark))


def _spaced_piece(number: int, text: str) -> Piece:
    # A Chinese character or a comma has no space before it, and is still a token of its own.
    continues = text[:1].isalnum() and not is_unspaced(text)
    return Piece(number, text.removeprefix(" "), continues)


def _from_bytes(text: str) -> str:
    """Empty for a piece that is only part of a character."""
    try:
        return bytes(_BYTES[character] for character in text).decode()
    except (KeyError, UnicodeDecodeError):
        return ""


def is_model_name(source: str) -> bool:
    """Whether `source` reads as `OWNER/MODEL` and not as a mistyped path, which stays private."""
    return bool(
        _NAME.fullmatch(source)
        and not _FILE_ENDING.search(source)
        and not Path(source).parent.exists()
    )


def download(model: str, file: str) -> Path | None:
    """The cached copy of one of the model's files, or None if the model has no such file."""
    try:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache
    except ImportError:
        raise VectorsError(
            f"Downloading {model} needs huggingface_hub. "
            "In Recurra's folder, run: pip install '.[vectors]'"
        ) from None
    try:
        # The cache comes first, so that a second run is offline and reads the same revision.
        cached = try_to_load_from_cache(model, file)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        return Path(hf_hub_download(model, file))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.GatedRepoError:
        raise VectorsError(
            f"{model} is a gated model. Accept its terms on its page at Hugging Face, and log in "
            "with `hf auth login` or set HF_TOKEN."
        ) from None
    except errors.RepositoryNotFoundError:
        raise VectorsError(
            f"{model} is not a file or folder, nor a public model at Hugging Face. Check the "
            "name. If the model is private, log in with `hf auth login` or set HF_TOKEN."
        ) from None
    except Exception as error:  # The HTTP client's and the Xet client's have no base in common.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise VectorsError(
            f"{model} is not a file or folder, and could not be downloaded from Hugging Face "
            f"({reason}). Check the name and the connection, or give a model's folder."
        ) from None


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


def _pieces(model: str, fetch: Fetch) -> list[Piece]:
    if path := fetch("tokenizer.json"):
        return _from_tokenizer(json.loads(path.read_bytes()))
    if path := fetch("vocab.txt"):
        return _from_word_pieces(path.read_text("utf-8").split("\n"))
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
