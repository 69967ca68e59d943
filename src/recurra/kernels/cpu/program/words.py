"""The code of the operations on words: looking up their features, and judging their scope."""

from collections.abc import Callable
from typing import Any

from recurra.kernels.buffers import ceiling, round_up
from recurra.kernels.cpu.emit import Code, Module
from recurra.kernels.cpu.program.shard import Shard
from recurra.kernels.cpu.program.tensors import Tensor, find
from recurra.kernels.cpu.values import LINE, Condition, Int, Pointer, Vector
from recurra.modelfile.hashing import EMPTY, step
from recurra.program import Gazetteer, Lookup, Scope, Template, WordKind
from recurra.program.operations import FIRST, INNER, LAST, ONLY
from recurra.program.words import NEW_BIGRAM, SAME_FIT, Field

Found = Callable[[Int, Int, Int, Int], None]
"""Writes what to do with a token, its row, and the first token and stop of what matched."""

_SPACE = ord(" ")


class _Words:
    """The words of a shard, and the keys of texts made from them."""

    def __init__(self, shard: Shard, name: str) -> None:
        self._code, slots = shard.code, shard.slots(name)
        self._hash = shard.module.once(_hash_function)
        self._first_token = shard.first_token
        self._bounds = slots.pointer(0).after_integers(shard.first_token)
        self._code_points, self._kinds = slots.pointer(1), slots.pointer(2)

    def kind(self, token: Int) -> Int:
        return self._kinds.unsigned(self._first_token + token, 8)

    def has(self, token: Int, bit: int) -> Condition:
        return (self.kind(token) & bit) > 0

    def length(self, token: Int) -> Int:
        return self._bounds.integer(token + 1) - self._bounds.integer(token)

    def with_words(self, key: Int | int, first: Int, stop: Int) -> Int:
        """The key after the words from `first` up to `stop`, with nothing between them."""
        return self._with_characters(key, self._bounds.integer(first), self._bounds.integer(stop))

    def name(self, template: Template, token: Int, first: Int, stop: Int) -> Int:
        """The key of a token's feature, in the sentence from `first` up to `stop`."""
        key: Any = EMPTY  # The text before the first field is hashed here and now.
        start, end = self._bounds.integer(token), self._bounds.integer(token + 1)
        for part in template.parts:
            match part:
                case Field("word"):
                    key = self._with_characters(key, start, end)
                case Field("previous"):
                    key = self.with_words(key, (token > first).select(token - 1, token), token)
                case Field("next"):
                    key = self.with_words(key, token + 1, (token + 2).at_most(stop))
                case Field("prefix", size):
                    key = self._with_characters(key, start, (start + size).at_most(end))
                case Field("suffix", size):
                    key = self._with_characters(key, end - (end - start).at_most(size), end)
                case Field("length", size):
                    key = step(self._code.integer(key), (end - start).at_most(size) + ord("0"))
                case str():
                    for character in part:
                        key = step(key, ord(character))
        return self._code.integer(key)

    def _with_characters(self, key: Int | int, start: Int, end: Int) -> Int:
        return self._code.call(self._hash, key, self._code_points, start, end)


def _hash_function(module: Module) -> Code:
    """`hash(key, code_points, start, end)`"""
    with module.function("hash", Int, Pointer, Int, Int, result=Int) as code:
        before, code_points, start, end = code.arguments
        key = code.variable(before)
        with code.loop(start, end) as place:
            key.set(step(key.get(), code_points.unsigned(place, 32)))
        code.result = key.get()
    return code


def _contains(shard: Shard, name: str, key: Int) -> Condition:
    return find(shard, name, key) > -1


def emit_ids(shard: Shard, name: str, first: Int, stop: Int, found: Found) -> None:
    """Pass `found` each id that the value `name` has for the sentence from `first` up to `stop`.

    A lookup's ids are never stored: a long text can match its lists very many times.
    """
    code, source = shard.code, shard.program.operation(name)
    if isinstance(source, Lookup):
        _lookup(
            shard, source, first, stop, _once(shard, name, found) if source.per_sentence else found
        )
        return
    slots = shard.slots(name)
    given = slots.pointer(0).after_integers(shard.first_token)
    with code.loop(first, stop) as token:
        if shard.program.values[name].kind == "id":
            found(token, given.integer(token), token, token + 1)
        else:
            with code.loop(given.integer(token), given.integer(token + 1)) as entry:
                found(token, slots.pointer(1).integer(entry), token, token + 1)


def _once(shard: Shard, name: str, found: Found) -> Found:
    """`found` for rows that are new to this sentence. Each row has a bit."""
    code, floats = shard.code, round_up(ceiling(shard.program.values[name].size, 32), LINE)
    seen = shard.scratch(floats)
    seen.clear(code.integer(floats))

    def if_new(token: Int, row: Int, first: Int, stop: Int) -> None:
        word, bit = seen.integer(row >> 6), code.integer(1) << (row & 63)
        with code.when((word & bit).equals(0)):
            seen.set_integer(row >> 6, word + bit)
            found(token, row, first, stop)

    return if_new


def _lookup(shard: Shard, lookup: Lookup, first: Int, stop: Int, found: Found) -> None:
    code, words = shard.code, _Words(shard, lookup.words)
    first_rows = lookup.first_rows(shard.program)
    with code.loop(first, stop) as token:
        kind, length = words.kind(token), words.length(token)
        for table, first_row in zip(lookup.tables, first_rows, strict=False):
            for template in table.templates:
                bit = template.kind_bit
                with code.when((kind & bit).equals(bit) & (length > template.shortest - 1)):
                    # An unknown name's -1 leads to the row before the first key's.
                    place = find(shard, table.keys, words.name(template, token, first, stop))
                    with code.when(place > -1 - table.unknown):
                        found(token, place + (first_row + table.unknown), token, token + 1)
    _matches(shard, lookup, first, stop, found)


def _matches(shard: Shard, lookup: Lookup, first: Int, stop: Int, found: Found) -> None:
    """The rows from a lookup's gazetteer and from its extra ids."""
    *_, first_listed, first_extra, _ = lookup.first_rows(shard.program)

    def after(rows: int) -> Found:
        return lambda token, row, *match: found(token, row + rows, *match)

    if lookup.gazetteer:
        words = _Words(shard, lookup.words)
        _gazetteer(shard, lookup.gazetteer, words, first, stop, after(first_listed))
    if lookup.extra:
        emit_ids(shard, lookup.extra, first, stop, after(first_extra))


def _gazetteer(
    shard: Shard, gazetteer: Gazetteer, words: _Words, first: Int, stop: Int, found: Found
) -> None:
    """Tries every run of words, since keys of entries' beginnings would give the entries away."""
    code, lists = shard.code, Tensor(shard, gazetteer.lists)
    with code.loop(first, stop) as start:
        before = code.variable(code.integer(EMPTY))
        with code.loop(start, (start + gazetteer.longest).at_most(stop)) as last:
            key = words.with_words(before.get(), last, last + 1)
            before.set(step(key, _SPACE))
            entry = code.variable(find(shard, gazetteer.keys, key))
            with code.while_(lambda: entry.get() > -1):
                first_row = lists.integer(lists.address, entry.get()) * 4
                with code.loop(start, last + 1) as token:
                    opening = token.equals(last).select(code.integer(ONLY), FIRST)
                    later = token.equals(last).select(code.integer(LAST), INNER)
                    place = token.equals(start).select(opening, later)
                    found(token, first_row + place, start, last + 1)
                entry.set(find(shard, gazetteer.keys, key, entry.get()))


def emit_lookup(shard: Shard, lookup: Lookup) -> None:
    """Count the ids, and list those that fit the caller's array. Training wants them so."""
    code, slots = shard.code, shard.slots(lookup.name)

    def note(token: Int, row: Int, first: Int, stop: Int) -> None:
        number = slots.integer(2)  # One thread lists all.
        slots.set_integer(2, number + 1)
        with code.when(number < slots.integer(1)):
            entry = slots.pointer(0).after_integers(number * 4)
            before = shard.first_token
            for column, value in enumerate((before + token, row, before + first, before + stop)):
                entry.set_integer(column, value)

    with shard.each_sentence() as (_, first, stop):
        emit_ids(shard, lookup.name, first, stop, note)


def emit_scope(shard: Shard, scope: Scope) -> None:
    code, program = shard.code, shard.program
    lookup = scope.lookup(program)
    words, output = _Words(shard, lookup.words), shard.floats(scope.name)
    with shard.each_sentence() as (sentence, first, stop):
        novelty, has_spans = _novelty(shard, scope, words, first, stop)
        margin = code.variable(code.vector(0, 1))
        if scope.margins:
            size = program.values[scope.margins].size
            margins = shard.floats(scope.margins) + sentence * size
            with code.loop(0, size) as number:
                own = (margins + number).load(1)
                margin.set(number.equals(0).select(own, own.at_least(margin.get())))
        fit = margin.get() * scope.margin_weight - novelty
        if scope.evidence:
            evidence = (shard.floats(scope.evidence) + sentence).load(1)
            fit += (evidence * evidence > 0).select(evidence + scope.prior, 0)
        share = code.variable(_share_below(shard, scope.fits, fit))
        unseen = has_spans | (novelty > 0).scalar()
        with code.when(_is_strange(shard, scope, words, first, stop) & unseen):
            matched = code.variable(code.integer(0))
            _matches(shard, lookup, first, stop, lambda *_: matched.set(code.integer(1)))
            share.set((matched.get() > 0).select(share.get(), scope.strange_share))
        (output + sentence).store(share.get())


def _novelty(
    shard: Shard, scope: Scope, words: _Words, first: Int, stop: Int
) -> tuple[Vector, Condition]:
    """The novelty of a sentence's frame, and whether it has any span."""
    code, spans = shard.code, shard.floats(scope.spans)
    total, bigrams = code.variable(code.vector(0, 1)), code.variable(code.integer(0))
    before, resume = code.variable(code.integer(EMPTY)), code.variable(first)
    has_spans = code.variable(code.integer(0))
    # The item at `stop` is the empty word that ends the frame.
    with code.loop(first, stop + 1) as token, code.when(token.equals(resume.get())):
        label, length = code.variable(code.integer(0)), code.variable(code.integer(0))
        with code.when(token < stop):
            label.set((spans + token * 3).load(1).to_integer())
            length.set((spans + token * 3 + 1).load(1).to_integer())
        in_span = length.get() > 0

        def with_item(key: Int) -> Int:
            word = words.with_words(key, token, (token + 1).at_most(stop))
            key = step(key, ord("<"))
            for digits in range(len(str(shard.program.values[scope.spans].size)), 0, -1):
                power = 10 ** (digits - 1)
                longer = step(key, label.get() // power % 10 + ord("0"))
                key = (label.get() < power).select(key, longer) if digits > 1 else longer
            item: Int = in_span.select(step(key, ord(">")), word)
            return item

        unigram = with_item(code.integer(EMPTY))
        with code.when(~_contains(shard, scope.bigrams, with_item(step(before.get(), _SPACE)))):
            known = _contains(shard, scope.unigrams, unigram)
            total.set(total.get() + known.select(code.vector(NEW_BIGRAM, 1), 1))
        before.set(unigram)
        bigrams.set(bigrams.get() + 1)
        has_spans.set(has_spans.get() + length.get())
        resume.set(token + in_span.select(length.get(), 1))
    return total.get() / bigrams.get().to_float().sqrt(), has_spans.get() > 0


def _share_below(shard: Shard, name: str, fit: Vector) -> Vector:
    code, count, fits = shard.code, len(shard.program.tensors[name]), shard.tensor(name)
    below = code.variable(code.vector(0, code.target.lanes))
    for column, lanes in code.chunks(count, code.target.lanes):
        own = ((fit + SAME_FIT).spread(lanes) >= (fits + column).load(lanes)).select(
            code.vector(1, lanes), 0
        )
        below.set(below.get() + own.widened(code.target.lanes, 0))
    return (below.get().sum() + 1) / (count + 1)


def _is_strange(shard: Shard, scope: Scope, words: _Words, first: Int, stop: Int) -> Condition:
    code = shard.code
    known, halves, punctuation = (code.variable(code.integer(0)) for _ in range(3))
    with code.loop(first, stop) as token, code.when(known.get().equals(0)):
        with code.when(words.has(token, WordKind.STARTS_ALPHANUMERIC)):
            key = words.with_words(code.integer(EMPTY), token, token + 1)
            known.set(_contains(shard, scope.vocabulary, key).select(code.integer(1), 0))
        own = words.has(token, WordKind.UNSPACED).select(code.integer(1), 2)
        halves.set(halves.get() + words.has(token, WordKind.STARTS_ALPHABETIC).select(own, 0))
        if scope.knows_mashing:
            halves.set(halves.get() + words.has(token, WordKind.MASHED).select(code.integer(2), 0))
        mark = words.has(token, WordKind.PUNCTUATION).select(code.integer(1), 0)
        punctuation.set(punctuation.get() + mark)
    return known.get().equals(0) & ((halves.get() > 3) | punctuation.get().equals(stop - first))
