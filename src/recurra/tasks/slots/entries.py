"""A list whose names can be read, and the entries that a text stands for."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from recurra.modelfile import ModelFile
from recurra.program import ProgramBuilder
from recurra.tasks.slots import typos

Simplify = Callable[[str], str]
Id = str | int

_LAST = "\U0010ffff"
_MOST_SCANNED = 5000


class Entry(NamedTuple):
    name: str
    id: Id | None


class Entries:
    """Names with their ids, in the order of their `keys`, which are the names' plain forms.

    Everything is found by bisection, so a long list costs no time to index when it is loaded. The
    two other orders are worked out when first needed, unless a file has them.
    """

    def __init__(self, keys: list[str], names: Sequence[str], ids: Sequence[Id]) -> None:
        self._keys, self._names, self._ids = keys, names, ids

    @classmethod
    def of(cls, entries: Iterable[tuple[str, Id]], simplify: Simplify) -> Self:
        """From names with their ids. An empty id is none, and a name may have several."""
        rows = [(typos.plain(simplify(name)), name, own) for name, own in entries]
        rows = sorted((row for row in rows if row[0]), key=lambda row: row[0])
        return cls([row[0] for row in rows], [row[1] for row in rows], [row[2] for row in rows])

    def __len__(self) -> int:
        return len(self._keys)

    def store(self, b: ProgramBuilder, prefix: str) -> None:
        sounds, by_sound = self._sounds
        texts = {"keys": self._keys, "names": self._names, "ids": self._ids, "sounds": sounds}
        for name, lines in texts.items():
            data = "".join(f"{line}\n" for line in lines).encode()
            b.tensor(f"{prefix}.{name}", np.frombuffer(data, np.uint8), np.uint8)
        b.tensor(f"{prefix}.by_ending", self._by_ending, np.int32)
        b.tensor(f"{prefix}.by_sound", by_sound, np.int32)

    @classmethod
    def restore(cls, file: ModelFile, prefix: str) -> Self:
        keys, names, ids, sounds = (
            _Lines(file, f"{prefix}.{name}") for name in ("keys", "names", "ids", "sounds")
        )
        by_ending = file.tensor(f"{prefix}.by_ending", (len(keys),), np.int32)
        by_sound = file.tensor(f"{prefix}.by_sound", (len(sounds),), np.int32)
        places = np.concatenate([by_ending, by_sound])
        if not len(keys) == len(names) == len(ids) or ((places < 0) | (places >= len(keys))).any():
            raise file.invalid(f"the parts of the list {prefix!r} do not fit together")
        entries = cls(keys.all(), names, ids)
        vars(entries).update(_by_ending=by_ending, _sounds=(sounds, by_sound))
        return entries

    def texts(self) -> list[Id]:
        """Every name and every id."""
        return [*self._names, *self._ids]

    def most_alike(self) -> int:
        """The most entries that have one key."""
        return max(Counter(self._keys).values(), default=0)

    def exactly(self, key: str) -> list[Entry]:
        return self._entries(_places(self._keys, key))

    def has(self, key: str) -> bool:
        return bool(_places(self._keys, key))

    def begins(self, key: str) -> bool:
        """Whether a key begins with this one."""
        place = bisect_left(self._keys, key)
        return place < len(self._keys) and self._keys[place].startswith(key)

    def has_id(self, value: str) -> bool:
        return value in self._ids

    def sounding_like(self, key: str) -> list[Entry]:
        """The Chinese names that a key spells in pinyin, or in characters of the same sounds."""
        sounds, order = self._sounds
        if not len(sounds):
            return []
        sound = typos.pinyin_of(key) if typos.has_han(key) else _as_pinyin(key)
        return self._entries(order[_places(sounds, sound)].tolist())

    def may_resemble(self, key: str) -> bool:
        """False only if `sounding_like` and `one_edit_from` find nothing. It needs no library."""
        sounds = self._sounds[0]
        if len(sounds) and (typos.has_han(key) or _places(sounds, _as_pinyin(key))):
            return True
        return len(self) > _MOST_SCANNED or any(typos.is_near(key, own) for own in self._keys)

    def one_edit_from(self, key: str) -> list[Entry]:
        """Those with a character more, less or other, or with two neighbours swapped."""
        from rapidfuzz.distance import OSA
        from rapidfuzz.process import extract

        near = list(dict.fromkeys(self._sharing_an_end(key)))
        keys = [self._keys[place] for place in near]
        found = extract(key, keys, scorer=OSA.distance, score_cutoff=1, limit=None)
        return self._entries(near[number] for _, _, number in found)

    def _sharing_an_end(self, key: str) -> Iterator[int]:
        """An edit spares the start or the end of a key, unless it is a swap of the two between."""
        keys, order = self._keys, self._by_ending

        def backwards(place: int) -> str:
            return keys[place][::-1]

        def ends(cut: int) -> tuple[range, range]:
            start, end = key[:cut], key[cut:][::-1]
            first, stop = (bisect_left(order, each, key=backwards) for each in (end, end + _LAST))
            return range(bisect_left(keys, start), bisect_left(keys, start + _LAST)), range(
                first, stop
            )

        # Many names begin or end alike, so the cut moves towards the part that is rare.
        low, high, tried = 1, len(key) - 1, []
        while low <= high:
            starting, ending = ends(cut := (low + high) // 2)
            tried.append((len(starting) + len(ending), cut, starting, ending))
            if tried[-1][0] < 64:
                break
            low, high = (cut + 1, high) if len(starting) > len(ending) else (low, cut - 1)
        if tried:
            _, cut, starting, ending = min(tried)
            yield from starting
            yield from order[ending.start : ending.stop].tolist()
            yield from _places(keys, key[: cut - 1] + key[cut] + key[cut - 1] + key[cut + 1 :])

    def _entries(self, places: Iterable[int]) -> list[Entry]:
        return [Entry(self._names[n], None if self._ids[n] == "" else self._ids[n]) for n in places]

    @cached_property
    def _by_ending(self) -> NDArray[np.int32]:
        backwards = [key[::-1] for key in self._keys]
        return np.array(sorted(range(len(backwards)), key=backwards.__getitem__), np.int32)

    @cached_property
    def _sounds(self) -> tuple[Sequence[str], NDArray[np.int32]]:
        """The Chinese names' pinyin in order, and the place of each among the keys."""
        rows = [(typos.pinyin_of(k), n) for n, k in enumerate(self._keys) if typos.has_han(k)]
        rows.sort()
        return [sound for sound, _ in rows], np.array([place for _, place in rows], np.int32)


def _as_pinyin(key: str) -> str:
    """Input methods take `v` for `ü`."""
    return key.replace("v", "u")


def _places(ordered: Sequence[str], text: str) -> range:
    first = bisect_left(ordered, text)
    if first == len(ordered) or ordered[first] != text:
        return range(0)
    return range(first, bisect_right(ordered, text, first))


class _Lines(Sequence[str]):
    """The lines of a tensor of UTF-8, each of which is decoded when it is asked for."""

    def __init__(self, file: ModelFile, name: str) -> None:
        tensor = file.tensor(name, (None,), np.uint8)
        self._data = b"\n" + tensor.tobytes()
        self._ends = np.flatnonzero(np.frombuffer(self._data, np.uint8) == ord("\n"))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, place: int) -> str:  # type: ignore[override]
        return self._data[self._ends[place] + 1 : self._ends[place + 1]].decode(errors="replace")

    def __contains__(self, line: object) -> bool:
        return f"\n{line}\n".encode(errors="replace") in self._data

    def all(self) -> list[str]:
        return self._data.decode(errors="replace").split("\n")[1:-1]
