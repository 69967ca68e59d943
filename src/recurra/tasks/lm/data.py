"""A text of any size as token ids in temporary files, and its batches for truncated BPTT."""

import os
import reprlib
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from recurra.errors import DataError
from recurra.tasks.base import Notify, Source
from recurra.tasks.lm.vocabulary import (
    DEFAULT_SIZE,
    END,
    LINE_END,
    UNKNOWN,
    Ids,
    Tokenizer,
    Unit,
    Vocabulary,
    lacks_spaces,
)
from recurra.text.files import read_blocks, visible_files

_BLOCK = 2**18
_SAMPLES, _SAMPLE = 64, 4096
_MOST_COUNTED = 500_000
_HELD_OUT_SHARE, _MOST_HELD_OUT, _FEWEST_HELD_OUT, _HELD_OUT_PIECES = 0.04, 50_000, 200, 10


@dataclass(frozen=True)
class Corpus:
    """A vocabulary, and the text it was counted from as `ids` [tokens], which ends in `END`.

    `ids` is a read-only map of a file, in the narrowest unsigned type: widen slices before sums.
    """

    vocabulary: Vocabulary
    ids: Ids

    def describe(self) -> str:
        """Its size, for people."""
        kind = "words" if self.vocabulary.tokenizer.unit == "word" else "characters"
        unknown = frequencies(self.ids, len(self.vocabulary), 0)[UNKNOWN]
        return (
            f"Text: {len(self.ids):,} {kind} with line ends, {unknown:.2%} of them unknown. "
            f"Vocabulary: {len(self.vocabulary):,}."
        )


def text_blocks(source: Source, notify: Notify) -> Iterator[str]:
    """Files as one text, in blocks. A string that holds a line end is a text, not a path."""
    for item in source.items:
        if isinstance(item, str) and LINE_END in item:
            yield from string_blocks(item)
        elif isinstance(item, str | os.PathLike):
            for path in _files(Path(item)):
                yield from _ended(_file_blocks(path, source.encoding, notify))
        else:
            raise DataError(f"Expected a file's path or a text, but got {reprlib.repr(item)}.")


def string_blocks(text: str) -> Iterator[str]:
    """A string as the blocks that a file of it would give."""
    text = with_plain_line_ends(text)
    return _ended(text[start : start + _BLOCK] for start in range(0, len(text), _BLOCK))


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", LINE_END).replace("\r", LINE_END)


def _files(path: Path) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112, which raises nothing for a name that is too long
        return [path]
    files = visible_files(path)
    if texts := [each for each in files if each.suffix.lower() == ".txt" and each.is_file()]:
        return texts
    raise DataError(f"{path}: expected .txt files in this folder, but there are none.")


def _file_blocks(path: Path, encoding: str | None, notify: Notify) -> Iterator[str]:
    for block in read_blocks(path, encoding=encoding, notify=notify):
        if "\0" in block:
            raise DataError(
                f"{path}: expected plain text, but it holds zero bytes. "
                "Unpack it or save it as text, or name its encoding with --encoding."
            )
        yield block


def _ended(blocks: Iterable[str]) -> Iterator[str]:
    last = LINE_END
    for last in blocks:
        yield last
    if not last.endswith(LINE_END):
        yield LINE_END


def read_corpus(
    blocks: Iterable[str],
    unit: Unit | None = None,
    size: int = DEFAULT_SIZE,
    notify: Notify = lambda _: None,
) -> Corpus:
    """Choose the tokenizer, count a vocabulary of at most `size` tokens, and encode the text."""
    # The text is needed three times, and a pipe gives it once.
    with (
        _needing_disk(),
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="surrogatepass", newline="") as copy,
    ):

        def again(size: int = _BLOCK) -> Iterator[str]:
            copy.seek(0)
            return iter(partial(copy.read, size), "")

        stride = sum(map(copy.write, blocks)) // (_SAMPLES * _SAMPLE) + 1
        sample = "".join(islice(again(_SAMPLE), 0, None, stride))
        tokenizer = Tokenizer.choose(sample, unit)
        counts = _count(tokenizer.tokenize_blocks(again()))
        vocabulary = Vocabulary.from_counts(tokenizer, counts, size)
        _check_unit(vocabulary, sample, unit, notify)
        return Corpus(vocabulary, encode(again(), vocabulary))


def encode(blocks: Iterable[str], vocabulary: Vocabulary) -> Ids:
    """The ids of a text's tokens."""
    pieces = map(vocabulary.numbers, vocabulary.tokenizer.tokenize_blocks(blocks))
    return _stored(pieces, np.min_scalar_type(len(vocabulary) - 1))


def hold_out(ids: Ids) -> tuple[Ids, Ids | None]:
    """Training and validation text, or all of it and None if there is too little to spare.

    The validation text is whole lines from evenly spaced places, so that it stands for all of a
    sorted file, and no part of that file goes untaught.
    """
    wanted = min(int(len(ids) * _HELD_OUT_SHARE), _MOST_HELD_OUT)
    if wanted < _FEWEST_HELD_OUT:
        return ids, None
    length, cuts = wanted // _HELD_OUT_PIECES, [0]
    for piece in range(_HELD_OUT_PIECES):
        start = _line_start(ids, len(ids) * (2 * piece + 1) // (2 * _HELD_OUT_PIECES), 4 * length)
        cuts += [start, _line_start(ids, start + length, 4 * length)]
    parts = np.split(ids, cuts[1:])
    kept = (part[i : i + _BLOCK] for part in parts[::2] for i in range(0, len(part), _BLOCK))
    return _stored(kept, ids.dtype), np.concatenate(parts[1::2])


def frequencies(ids: Ids, size: int, smoothing: float) -> NDArray[np.float64]:
    """The share of the text that each token has, with `smoothing` added to every count."""
    counts = np.full(size, float(smoothing))
    for start in range(0, len(ids), _BLOCK):
        counts += np.bincount(ids[start : start + _BLOCK], minlength=size)
    counts /= counts.sum()
    return counts


def _line_start(ids: Ids, position: int, reach: int) -> int:
    """Where the next line starts, or `position` if that is not within reach."""
    ends = np.flatnonzero(ids[position - 1 : position + reach] == END)
    return position + int(ends[0]) if len(ends) else position


def _count(pieces: Iterable[list[str]]) -> Counter[str]:
    """Count tokens, forgetting the rarest whenever there are too many kinds to hold."""
    counts: Counter[str] = Counter()
    for tokens in pieces:
        counts.update(tokens)
        if len(counts) > 2 * _MOST_COUNTED:
            counts = Counter(dict(counts.most_common(_MOST_COUNTED)))
    return counts


def _check_unit(vocabulary: Vocabulary, sample: str, unit: Unit | None, notify: Notify) -> None:
    if len(vocabulary) == 2 or sample.isspace():
        found = "no word in it occurs twice. Try --unit char" if sample.strip() else "it is empty"
        raise DataError(f"Expected text to learn from, but {found}.")
    if unit is None and vocabulary.tokenizer.unit == "char":
        notify("The text has few spaces between words, so it is modelled by characters.")
    elif unit == "word" and lacks_spaces(sample):
        notify(
            "The text has few spaces, so whole phrases count as words. "
            "--unit char will probably give a better model."
        )


def _stored(pieces: Iterable[Ids], dtype: np.dtype[np.integer]) -> Ids:
    with _needing_disk(), tempfile.TemporaryFile() as file:
        for piece in pieces:
            file.write(piece.astype(dtype).tobytes())
        file.flush()
        # The map keeps the nameless file alive, and nothing is left behind by a killed run.
        return np.asarray(np.memmap(file, dtype, "r")) if file.tell() else np.empty(0, dtype)


@contextmanager
def _needing_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"The text could not be copied to {tempfile.gettempdir()}: {error.strerror}. "
            "Free some space there, or set TMPDIR to another folder."
        ) from None


class Window(NamedTuple):
    """The next piece of stream number `stream`: it begins at `start`, and may be its `first`."""

    stream: int
    start: int
    first: bool


class Streams(Sequence[list[Window]]):
    """One pass over a text of `tokens`, as batches of a window from each stream.

    The text is a ring, on which the streams begin evenly spaced from `offset`. So every token is
    a target, all windows are full, and another offset cuts the windows at other places.
    """

    def __init__(self, tokens: int, count: int, window: int, offset: int = 0) -> None:
        self._starts = [offset + stream * tokens // count for stream in range(count)]
        self._steps = range(0, -(-tokens // count), window)

    def __len__(self) -> int:
        return len(self._steps)

    @overload
    def __getitem__(self, number: int) -> list[Window]: ...

    @overload
    def __getitem__(self, number: slice) -> list[list[Window]]: ...

    def __getitem__(self, number: int | slice) -> list[Window] | list[list[Window]]:
        if isinstance(number, slice):
            return [self[each] for each in range(len(self))[number]]
        passed = self._steps[number]
        return [Window(n, start + passed, not passed) for n, start in enumerate(self._starts)]


def gather(ids: Ids, batch: Sequence[Window], window: int) -> NDArray[np.int64]:
    """The tokens [window + 1, len(batch)]. Each row holds the targets of the row before it."""
    positions = np.add.outer(np.arange(-1, window), [each.start for each in batch])
    return np.asarray(ids[positions % len(ids)], np.int64)
