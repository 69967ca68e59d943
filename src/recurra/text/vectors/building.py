"""From a source's name to a compact table."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from recurra.text.vectors import hub, pretrained, word_file
from recurra.text.vectors.entries import Entry, VectorsError
from recurra.text.vectors.selection import select
from recurra.text.vectors.table import Vectors

MAX_WIDTH = 256


def build(source: str | os.PathLike[str], words: Iterable[str]) -> Vectors:
    """Make the table for a model whose training data has the folded `words`.

    `source` is a GloVe, word2vec or fastText text file, the folder of a Hugging Face model, or a
    string with such a model's name, which alone leads to a download. Words outside `words` get
    vectors too.
    """
    name, vocabulary = os.fspath(source), set(words)
    notices: list[str] = []
    chosen = select(_entries(source, notices), vocabulary)
    if not chosen:
        raise _unrelated(name)
    rows = np.array(list(chosen.values()), np.float32)  # [pieces, the source's width]
    if (rows == rows[0]).all():
        raise VectorsError(f"{name}: expected vectors that differ, but all the usable ones agree.")
    table = Vectors.of(list(chosen), _reduced(rows))
    known = sum(bool(table.numbers(word)) for word in vocabulary)
    if vocabulary and not known:
        raise _unrelated(name)
    notices.append(
        f"{name}: {len(table):,} vectors of {table.width} numbers, which cover {known:,} of the "
        f"{len(vocabulary):,} different tokens in the training data."
    )
    table.notices = tuple(notices)
    return table


def _entries(source: str | os.PathLike[str], notices: list[str]) -> Iterator[Entry]:
    path = Path(source)
    try:
        if not os.fspath(source):
            raise VectorsError("Expected a source of vectors, got an empty name.")
        if path.is_dir():
            yield from pretrained.read(os.fspath(source), lambda file: _existing(path / file))
        elif path.exists():
            yield from word_file.read(path, notices)
        elif isinstance(source, str) and hub.is_model_name(source):
            yield from pretrained.read(source, lambda file: hub.download(source, file))
        else:
            raise VectorsError(
                f"There is no file or folder {path}. Give a GloVe, word2vec or fastText text file, "
                "a model's folder, or a Hugging Face name with its owner, such as "
                "sentence-transformers/all-MiniLM-L6-v2."
            )
    except OSError as error:
        raise VectorsError(f"{path}: cannot be read: {error.strerror or error}.") from None


def _existing(path: Path) -> Path | None:
    return path if path.is_file() else None


def _reduced(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """The leading principal components of `rows`, which it overwrites, at a mean square of 1."""
    rows -= rows.mean(axis=0, dtype=np.float64)
    rows /= max(rows.max(), -rows.min())
    _, axes = np.linalg.eigh((rows.T @ rows).astype(np.float64))
    axes = axes[:, ::-1][:, :MAX_WIDTH]
    # An axis's sign is arbitrary, and would otherwise depend on the LAPACK in use.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    reduced: NDArray[np.float32] = rows @ axes.astype(np.float32)
    reduced /= np.sqrt(np.square(reduced).mean(dtype=np.float64))
    return reduced


def _unrelated(name: str) -> VectorsError:
    return VectorsError(
        f"{name}: has a vector for no token of the training data. Choose vectors for the data's "
        "language; for Chinese they must include single characters."
    )
