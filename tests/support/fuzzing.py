"""Random calls of an exported library, with every buffer against a page that may not be touched.

    PYTHONPATH=tests python -m support.fuzzing libbot.so MODEL ROUNDS [SEED]

The header must lie beside the library. It prints how often each status came. It is a program of
its own, because what it looks for would end the process.
"""

import ctypes
import json
import mmap
import random
import re
import sys
from collections import Counter
from itertools import chain
from pathlib import Path

import recurra
from recurra.export.native.model import differences, entry_points
from recurra.export.native.python.machine import Status
from recurra.tasks.slots.data import read
from support.runtimes import AWKWARD
from support.slot_models import BOOKING

# Overlong forms, surrogates, past U+10FFFF, stray and missing continuation bytes.
MALFORMED = "c080 c1bf e08080 e09fbf f0808080 f08fbfbf eda080 edbfbf f4908080 f5808080 f888808080"
MALFORMED = [bytes.fromhex(each) for each in f"{MALFORMED} ff fe 80 bf c2 e4b8 f09f98".split()]
_MARGIN = 64
_MPROTECT = ctypes.CDLL(None).mprotect
_MPROTECT.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class Guarded:
    """Memory between two pages that may not be touched."""

    def __init__(self, most, rng):
        self._rng, self._size = rng, (most // mmap.PAGESIZE + 2) * mmap.PAGESIZE
        self._map = mmap.mmap(-1, self._size + 2 * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
        self._first = ctypes.addressof(ctypes.c_char.from_buffer(self._map)) + mmap.PAGESIZE
        for page in (self._first - mmap.PAGESIZE, self._first + self._size):
            assert _MPROTECT(page, mmap.PAGESIZE, 0) == 0
        self._margins = []

    def place(self, size, content=None):
        """A buffer at either page, or a few bytes from it. It is dirty, unless it has content."""
        gap = self._rng.choice([0, 0, 0, self._rng.randrange(_MARGIN)])
        address = self._first + self._rng.choice([gap, self._size - size - gap])
        start, stop = max(address - _MARGIN, self._first), address + size
        if self._rng.random() < 0.7:  # Otherwise it keeps what the last call left.
            ctypes.memset(address, self._rng.choice([0, 0x7F, 0x80, 0xFF]), min(size, 2**22))
        kept = [(start, address - start), (stop, min(_MARGIN, self._first + self._size - stop))]
        if content is not None:
            ctypes.memmove(address, content, size)
            kept.append((address, size))
        for where, length in kept[:2]:
            ctypes.memmove(where, self._rng.randbytes(length), length)
        self._margins = [(where, ctypes.string_at(where, length)) for where, length in kept]
        return address

    def is_intact(self):
        return all(ctypes.string_at(at, len(own)) == own for at, own in self._margins)


class Fuzzer:
    def __init__(self, library, model, seed):
        self.rng, self.standalone = random.Random(seed), model.standalone()
        self.limit = model.max_characters
        self.workspace_size, self.predict = entry_points(ctypes.CDLL(library.resolve()), "bot")
        header = library.with_name("bot.h").read_text()
        self.bounds = {
            name: (int(fixed), int(each))
            for name, fixed, each in re.findall(r"BOT_(\w+)_SIZE\S* \((\d+) \+ (\d+)", header)
        }
        self.sentences = [text for text, _ in self.standalone.samples if len(text) < 200]
        self.sentences += [each.text for each in read(sorted(BOOKING.glob("*.yml"))).examples[::9]]
        self.words = sorted({word for text in self.sentences + AWKWARD for word in text.split(" ")})
        most = 4 * self.limit
        sizes = 2 * most, self.workspace_size(most), self.bound("JSON", 2 * most), 2**16, 2**16, 8
        self.buffers = [Guarded(size, self.rng) for size in sizes]

    def bound(self, name, text_bytes):
        fixed, each = self.bounds[name]
        return fixed + each * text_bytes

    def character(self):
        top = self.rng.choice([0x80, 0x80, 0x400, 0x3400, 0x10000, 0x20000, 0x110000])
        point = self.rng.randrange(top)
        return "\ufdfa" if 0xD800 <= point < 0xE000 else chr(point)  # NFKC makes 18 of it.

    def text(self):
        rng, draw = self.rng, self.rng.random()
        if draw < 0.05:
            return rng.randbytes(rng.randrange(12))
        if draw < 0.1:  # One thing over and over needs the most memory for its length.
            part = rng.choice([rng.choice(self.words), self.character()]) + rng.choice(["", " "])
            length = self.limit + rng.randrange(-1, 2) if draw < 0.052 else rng.randrange(400)
            return (part[:length] * (length // max(len(part), 1) + 1))[:length].encode()
        parts = rng.choice(self.sentences).split(" ") if draw < 0.6 else []
        for _ in range(rng.choice([0, 1, 2, 4, 30])):
            new = rng.choice(self.words) if rng.random() < 0.6 else self.character()
            parts.insert(rng.randint(0, len(parts)), new)
        text = "".join(part + rng.choice(["", " ", " ", " "]) for part in parts).encode()
        cut = rng.randint(0, len(text))
        spoilt = [text[:cut], text[cut:], text[:cut] + rng.choice(MALFORMED) + text[cut:]]
        return rng.choice([*spoilt, *[text] * 9])

    def asked(self):
        rng, known = self.rng, [name.encode() for name in self.standalone.askable]
        names = rng.choices(known, k=rng.choice([0] * 10 + [1] * 6 + [2, 5, 500])) if known else []
        if rng.random() < 0.03:
            name = rng.choice([*known, b"x"])
            names.append(rng.choice([b"", name[:-1], name + b"x", b"\xff", b"x" * 5000]))
        return names

    def too_little(self, enough):
        sizes = [0, 1, enough - 1, self.rng.randrange(enough), self.rng.randrange(min(enough, 300))]
        return self.rng.choice(sizes)

    def call(self, text, asked, workspace_bytes, capacity, null=None):
        """The status, the length that was reported, and the answer."""
        texts, workspaces, outputs, names, lists, lengths = self.buffers
        unique = sorted(set(asked))
        joined = b"".join(name + b"\0" for name in unique)
        address, addresses = names.place(len(joined), joined), {}
        for name in unique:
            addresses[name], address = address, address + len(name) + 1
        pointers = bytes((ctypes.c_void_p * len(asked))(*map(addresses.get, asked)))
        arguments = [
            *(texts.place(len(text), text), len(text)),
            *(lists.place(len(pointers), pointers), len(asked)),
            *(workspaces.place(workspace_bytes), workspace_bytes),
            *(outputs.place(capacity), capacity),
            lengths.place(8),
        ]
        output, length = arguments[6], ctypes.c_size_t.from_address(arguments[8])
        if null is not None:
            arguments[null] = None
        status = Status(self.predict(*arguments))
        assert all(buffer.is_intact() for buffer in self.buffers), "it wrote outside a buffer"
        if status:
            return status, length.value, None
        assert length.value < capacity
        written = ctypes.string_at(output, length.value + 1)
        assert written.index(0) == length.value
        return status, length.value, json.loads(written[:-1].decode())

    def refusals(self, text, asked):
        """The statuses that would be right, none of which is OK."""
        found = set()
        if len(text.decode(errors="replace")) > self.limit:
            found.add(Status.TEXT_TOO_LONG)
        if any(each.decode(errors="ignore").encode() != each for each in (text, *asked)):
            found.add(Status.INVALID_UTF8)
        if {name.decode(errors="replace") for name in asked} - set(self.standalone.askable):
            found.add(Status.UNKNOWN_SLOT)
        return found

    def round(self, text, asked):
        """One call with enough room, and one with something lacking. Gives their statuses."""
        enough, capacity = self.workspace_size(len(text)), self.bound("JSON", len(text))
        assert enough <= self.bound("WORKSPACE", len(text))
        status, length, answer = self.call(text, asked, enough, capacity)
        if refusals := self.refusals(text, asked):
            assert status in refusals, status
            return [status]
        assert status == Status.OK, status
        expected = self.standalone.answer(text.decode(), [name.decode() for name in asked])
        assert not (wrong := list(differences(expected, answer))), wrong
        match self.rng.randrange(4):
            case 0:
                again = self.call(text, asked, enough, length + 1)
                assert again == (status, length, answer), again
            case 1:
                again = self.call(text, asked, enough, self.too_little(length + 1))
                assert again[:2] == (Status.OUTPUT_TOO_SMALL, length), again
            case 2:  # The size is for the worst text, so less may do for this one.
                again = self.call(text, asked, self.too_little(enough), capacity)
                assert again[0] == Status.WORKSPACE_TOO_SMALL or again[2] == answer, again
            case _:
                needed = [0] * bool(text) + [2] * bool(asked) + [4, 6]
                again = self.call(text, asked, enough, capacity, self.rng.choice(needed))
                assert again[0] == Status.INVALID_ARGUMENT, again
        return [status, again[0]]


def main(library, model, rounds, seed="0"):
    fuzzer, counts = Fuzzer(Path(library), recurra.load(model), int(seed)), Counter()
    edges = [(b"a" * (fuzzer.limit + more), []) for more in (0, 1, 4 * fuzzer.limit)]
    drawn = ((fuzzer.text(), fuzzer.asked()) for _ in range(int(rounds)))
    for text, asked in chain(edges, drawn):
        # Said beforehand, since a crash leaves no chance to.
        print(len(text), text[:300], len(asked), str(asked[-1:])[:50], file=sys.stderr, flush=True)
        counts.update(status.name for status in fuzzer.round(text, asked))
    print(json.dumps(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
