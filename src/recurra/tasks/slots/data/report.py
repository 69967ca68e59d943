"""What labelled data holds, and everything that is wrong with it."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Unpack

import regex

from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.dataset import DataError, Example, ReadOptions, StrPath
from recurra.tasks.slots.data.formats import collect
from recurra.tasks.slots.data.markup import to_markup
from recurra.text.files import quote
from recurra.text.tokens import UNSPACED, TextTooLongError, fold, split

RARE = 5  # A class with fewer different sentences is rare.
_SHOWN = 20  # of each list other than the errors

# Between words of Chinese and the like, a space may be typed or not.
_SPACE_BESIDE_UNSPACED = regex.compile(f" (?={UNSPACED})|(?<={UNSPACED}) ")


@dataclass(frozen=True)
class Occurrence:
    """One of a sentence's places, and its labels there. The slots are shown as markup."""

    source: str
    intent: str | None
    markup: str


@dataclass(frozen=True)
class Overlap:
    """How many sentences two files, or two partitions, share, with the first one's places."""

    files: tuple[str, str]
    sentences: int
    first: tuple[str, str]


@dataclass(frozen=True)
class DataReport:
    """Counts are of the examples without errors, most frequent first.

    Sentences that differ in letter case, width or spacing alone count as the same.

    Attributes:
        files: Examples in each file, or in each partition of it.
        values: Different texts in each slot.
        conflicts: The places of each sentence that is labelled in more than one way.
        duplicates: The places of each other sentence that appears more than once.
    """

    examples: int
    files: dict[str, int]
    intents: dict[str, int]
    slots: dict[str, int]
    values: dict[str, int]
    lookups: dict[str, int]
    regexes: dict[str, int]
    synonyms: int
    kinds: dict[str, str]
    errors: list[str]
    conflicts: list[list[Occurrence]]
    duplicates: list[list[Occurrence]]
    rare_intents: dict[str, int]
    rare_slots: dict[str, int]
    overlaps: list[Overlap]
    notices: list[str]


def check(paths: StrPath | Iterable[StrPath], **options: Unpack[ReadOptions]) -> DataReport:
    """Read as `read` does, but go on after each mistake."""
    collector = Collector(options, thorough=True)
    data = collect(paths, collector)
    by_sentence: dict[str, list[Example]] = {}
    values: dict[str, set[str]] = {}
    notices = list(data.without_bare_texts("training").notices)
    for example in data.examples:
        by_sentence.setdefault(_plain(example.text), []).append(example)
        for span in example.slots:
            values.setdefault(span.slot, set()).add(_plain(example.text[span.start : span.end]))
        with collector.recovering():
            notices += _cut_words(example)
    same = list(by_sentence.values())
    alike = (own for group in same if len(group) > 1 for own in _by_question(group))
    repeated = [(group, _disagree(group)) for group in alike if len(group) > 1]
    return DataReport(
        examples=len(data.examples),
        files=dict(Counter(map(_file, data.examples))),
        intents=_counts(example.intent for example in data.examples),
        slots=_counts(span.slot for example in data.examples for span in example.slots),
        values={slot: len(texts) for slot, texts in values.items()},
        lookups={name: len(entries) for name, entries in data.lookups.items()},
        regexes={name: len(patterns) for name, patterns in data.regexes.items()},
        synonyms=sum(map(len, (data.synonyms, *data.entity_synonyms.values()))),
        kinds=dict(data.kinds),
        errors=collector.errors,
        conflicts=[_occurrences(group) for group, disagree in repeated if disagree],
        duplicates=[_occurrences(group) for group, disagree in repeated if not disagree],
        rare_intents=_rare({example.intent for example in group} for group in same),
        rare_slots=_rare({s.slot for example in group for s in example.slots} for group in same),
        overlaps=_overlaps(same),
        notices=notices,
    )


def _plain(text: str) -> str:
    """The text without the differences of letter case, width and spacing."""
    if text.isascii():
        return " ".join(fold(text).split())
    return _SPACE_BESIDE_UNSPACED.sub("", " ".join(map(fold, text.split())))


def _file(example: Example) -> str:
    name = re.sub(r"(:\d+){1,2}\Z", "", example.source)
    return f"{name} ({example.partition})" if example.partition else name


def _counts(names: Iterable[str | None]) -> dict[str, int]:
    return dict(Counter(filter(None, names)).most_common())


def _rare(sentences: Iterable[Iterable[str | None]]) -> dict[str, int]:
    counts = _counts(name for names in sentences for name in sorted(filter(None, names)))
    return {name: count for name, count in counts.items() if count < RARE}


def _by_question(group: list[Example]) -> Iterable[list[Example]]:
    """The same words may rightly mean something else in answer to another question."""
    groups: dict[frozenset[str], list[Example]] = {}
    for example in group:
        groups.setdefault(frozenset(example.asked), []).append(example)
    return groups.values()


def _disagree(group: list[Example]) -> bool:
    intents = {example.intent for example in group if example.intent}
    # The words are the same, so where the spaces stand among the brackets says nothing.
    markups = {_plain(to_markup(e)).replace(" ", "") for e in group if e.labelled}
    return len(intents) > 1 or len(markups) > 1


def _occurrences(group: list[Example]) -> list[Occurrence]:
    return [Occurrence(example.source, example.intent, to_markup(example)) for example in group]


def _overlaps(same: list[list[Example]]) -> list[Overlap]:
    shared: Counter[tuple[str, str]] = Counter()
    first: dict[tuple[str, str], tuple[str, str]] = {}
    for group in same:
        places = {_file(example): example.source for example in reversed(group)}
        for one, other in combinations(sorted(places), 2):
            shared[one, other] += 1
            first.setdefault((one, other), (places[one], places[other]))
    return [Overlap(files, count, first[files]) for files, count in shared.most_common()]


def _cut_words(example: Example) -> list[str]:
    """A notice for each slot that the model, which tags whole tokens, cannot give exactly."""
    try:
        tokens = split(example.text)
    except TextTooLongError as error:
        raise DataError(f"{example.source}: {error}") from None

    def is_inside(offset: int) -> bool:
        before = bisect_left(tokens.starts, offset)
        return before > 0 and offset < tokens.ends[before - 1]

    return [
        f"{example.source}: slot {quote(span.slot)} starts or ends inside a word or number: "
        f"{quote(example.text[span.start : span.end])} in {quote(example.text)}."
        for span in example.slots
        if is_inside(span.start) or is_inside(span.end)
    ]


def format_report(report: DataReport) -> Iterator[str]:
    """The report as lines for people."""
    slots = {
        f"{slot}  ({_count(report.values[slot], 'value')})": count
        for slot, count in report.slots.items()
    }
    tables = {
        "Examples": report.files,
        "Intents": report.intents,
        "Slots": slots,
        "Lookup lists": report.lookups,
        "Regexes": report.regexes,
        "Rare intents, by different sentences": report.rare_intents,
        "Rare slots, by different sentences": report.rare_slots,
    }
    for title, counts in tables.items():
        rows = [f"{count:>7,}  {name}" for name, count in counts.items()]
        yield from (title, *rows, "") if rows else ()
    overlaps = [
        f"{' and '.join(overlap.files)} share {_count(overlap.sentences, 'sentence')}, first at "
        + " and ".join(overlap.first)
        for overlap in report.overlaps
    ]
    yield from _section("Duplicates", [[_duplicate(group)] for group in report.duplicates])
    yield from _section("Overlap", [[line] for line in overlaps])
    yield from _section("Conflicting labels", list(map(_conflict, report.conflicts)))
    yield from _section("Notices", [[notice] for notice in report.notices])
    yield from _section("Errors", [[error] for error in report.errors], len(report.errors))
    totals = {
        "example": report.examples,
        "intent": len(report.intents),
        "slot": len(report.slots),
        "conflict": len(report.conflicts),
        "error": len(report.errors),
    }
    yield ", ".join(_count(number, noun) for noun, number in totals.items()) + "."


def _section(title: str, entries: list[list[str]], shown: int = _SHOWN) -> Iterator[str]:
    if entries:
        yield f"{title} ({len(entries):,})"
        yield from (f"  {line}" for entry in entries[:shown] for line in entry)
        if len(entries) > shown:
            yield f"  and {len(entries) - shown:,} more, which --json lists"
        yield ""


def _duplicate(group: list[Occurrence]) -> str:
    more = f" and {len(group) - 3:,} more" if len(group) > 3 else ""
    return f"{group[0].markup}: {', '.join(place.source for place in group[:3])}{more}"


def _conflict(group: list[Occurrence]) -> list[str]:
    """The first place of each labelling."""
    places: dict[str, str] = {}
    for place in group:
        places.setdefault(f"{place.intent or 'no intent'}: {place.markup}", place.source)
    return [f"{'  ' if n else ''}{at}: {labels}" for n, (labels, at) in enumerate(places.items())]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
