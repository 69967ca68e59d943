"""Text of any size as token numbers, kept in temporary files rather than in memory."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from recurra.errors import RecurraError
from recurra.tasks.lm.units import LINE_END, Unit, Units, lacks_spaces
from recurra.tasks.lm.vocabulary import DEFAULT_SIZE, END, Ids, Vocabulary
from recurra.text.files import read_blocks

_BLOCK = 2**18
_SAMPLES, _SAMPLE = 64, 4096
_MOST_COUNTED = 500_000
_HELD_OUT_SHARE, _MOST_HELD_OUT, _FEWEST_HELD_OUT, _HELD_OUT_PIECES = 0.04, 50_000, 200, 10


class CorpusError(RecurraError):
    """A text that no language model can be trained or scored on."""


@dataclass(frozen=True)
class Corpus:
    """A vocabulary, and the text it was counted from as `ids` [tokens], which ends in `END`.

    `ids` is a read-only map of a file, in the narrowest unsigned type: widen slices before sums.
    """

    vocabulary: Vocabulary
    ids: Ids


def text_blocks(
    items: Iterable[Path | str], encoding: str | None, notify: Callable[[str], None]
) -> Iterator[str]:
    """Files, and texts given as strings, as one text in blocks. Each ends in a line end."""
    for item in items:
        last = LINE_END
        if isinstance(item, str):
            text = item.replace("\r\n", LINE_END).replace("\r", LINE_END)
            blocks: Iterable[str] = (text[i : i + _BLOCK] for i in range(0, len(text), _BLOCK))
        else:
            blocks = read_blocks(item, encoding=encoding, notify=notify)
        for last in blocks:
            yield last
        if not last.endswith(LINE_END):
            yield LINE_END


def read_corpus(
    blocks: Iterable[str],
    unit: Unit | None = None,
    size: int = DEFAULT_SIZE,
    notify: Callable[[str], None] = lambda _: None,
) -> Corpus:
    """Choose the units, count a vocabulary of at most `size` tokens, and number the text."""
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
        units = Units.choose(sample, unit)
        vocabulary = Vocabulary.from_counts(units, _count(units.cut_blocks(again())), size)
        _check_units(vocabulary, sample, unit, notify)
        return Corpus(vocabulary, encode(again(), vocabulary))


def encode(blocks: Iterable[str], vocabulary: Vocabulary) -> Ids:
    """The numbers of a text's tokens."""
    pieces = map(vocabulary.numbers, vocabulary.units.cut_blocks(blocks))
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


def _check_units(
    vocabulary: Vocabulary, sample: str, unit: Unit | None, notify: Callable[[str], None]
) -> None:
    if len(vocabulary) == 2 or sample.isspace():
        found = "no word in it occurs twice. Try --unit char" if sample.strip() else "it is empty"
        raise CorpusError(f"Expected text to learn from, but {found}.")
    if unit is None and vocabulary.units.unit == "char":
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
        raise CorpusError(
            f"The text could not be copied to {tempfile.gettempdir()}: {error.strerror}. "
            "Free some space there, or set TMPDIR to another folder."
        ) from None
