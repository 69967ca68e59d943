"""From a source's name to a compact table."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Set
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recurra.text.tokens import fold, tokenize
from recurra.text.vectors import hugging_face, sources
from recurra.text.vectors.sources import Entry, VectorsError
from recurra.text.vectors.table import CONTINUATION, MAX_WORD, Vectors

MAX_PIECES = 60_000
"""About 15 MB at the full width. Only single characters may go past it."""

MAX_WIDTH = 256


def _select(entries: Iterable[Entry], words: Set[str]) -> dict[str, NDArray[Any]]:
    """Fold the entries, and keep those that a token in the scripts of `words` could use.

    Sources list frequent entries first, so the first of `Paris` and `paris` serves for both, and
    the last entries are the ones to lose. Only the scripts of `words` count, so the result does not
    tell which words they were.
    """
    scripts = {None, "LATIN"} | {_script(word) for word in words}
    chosen: dict[str, NDArray[Any]] = {}
    stand_ins: set[str] = set()
    for entry in entries:
        if not _fits_a_token(entry):
            continue
        folded = fold(entry.text)
        piece = CONTINUATION + folded if entry.continues else folded
        if folded.isalpha() and not entry.text.isalpha():
            continue  # `™` folds to `tm`, but says nothing about the words that start that way.
        # `ß` folds to `ss`, and serves only until `ss` itself comes.
        stands_in = folded != entry.text.lower()
        if piece in chosen:
            if piece in stand_ins and not stands_in:
                stand_ins.remove(piece)
                chosen[piece] = entry.row
        elif _script(folded) in scripts and (len(chosen) < MAX_PIECES or len(folded) == 1):
            chosen[piece] = entry.row
            if stands_in:
                stand_ins.add(piece)
    return chosen


def _fits_a_token(entry: Entry) -> bool:
    """False for `new york`, `[CLS]` and `北京`, which are several tokens."""
    if not 0 < len(entry.text) <= MAX_WORD:
        return False
    texts = ("a" + entry.text, "0" + entry.text) if entry.continues else (entry.text,)
    return any(
        [(token.start, token.end) for token in tokenize(text)] == [(0, len(text))] for text in texts
    )


def _script(word: str) -> str | None:
    """`LATIN`, `CJK`, `CYRILLIC` and so on, or None for digits and signs."""
    return unicodedata.name(word[0], "").partition(" ")[0] if word[:1].isalpha() else None


def build(
    source: str | os.PathLike[str],
    words: Iterable[str],
    *,
    transform: Callable[[NDArray[np.float32]], NDArray[np.float32]] | None = None,
    width: int = MAX_WIDTH,
) -> Vectors:
    """Make the table for a model whose training data has the folded `words`.

    `source` is a GloVe, word2vec or fastText text file, the folder of a Hugging Face model, or a
    string with such a model's name, which alone leads to a download. Words outside `words` get
    vectors too. `transform` may replace the rows that were chosen, before they are cut to `width`.
    """
    name, vocabulary = os.fspath(source), set(words)
    notices: list[str] = []
    chosen = _select(_entries(source, notices), vocabulary)
    if not chosen:
        raise _unrelated(name)
    rows = np.array(list(chosen.values()), np.float32)  # [pieces, the source's width]
    if (rows == rows[0]).all():
        raise VectorsError(f"{name}: expected vectors that differ, but all the usable ones agree.")
    table = Vectors.of(list(chosen), _reduced(transform(rows) if transform else rows, width))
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
            yield from hugging_face.read(os.fspath(source), lambda file: _existing(path / file))
        elif path.exists():
            yield from sources.read_text_file(path, notices)
        elif isinstance(source, str) and hugging_face.is_model_name(source):
            yield from hugging_face.read(source, lambda file: hugging_face.download(source, file))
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


def _reduced(rows: NDArray[np.float32], width: int) -> NDArray[np.float32]:
    """The leading principal components of `rows`, which it overwrites, at a mean square of 1."""
    rows -= rows.mean(axis=0, dtype=np.float64)
    rows /= max(rows.max(), -rows.min())
    _, axes = np.linalg.eigh((rows.T @ rows).astype(np.float64))
    axes = axes[:, ::-1][:, :width]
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
