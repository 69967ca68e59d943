"""Writing data in another format, and reading it back to learn what that loses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from recurra.tasks.slots.data import writers
from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.conll import read_conll
from recurra.tasks.slots.data.example import DataError, Dataset, Example
from recurra.tasks.slots.data.formats import Reader, read_delimited, read_yaml
from recurra.tasks.slots.data.markup import survives, to_markup
from recurra.tasks.slots.data.messages import quote
from recurra.tasks.slots.data.records import read_json_lines
from recurra.text.files import decode

Format = Literal["jsonl", "rasa", "conll", "csv"]

_FORMATS: dict[str, tuple[Callable[[Dataset], str], Reader]] = {
    "jsonl": (writers.write_json_lines, read_json_lines),
    "rasa": (writers.write_rasa, read_yaml),
    "conll": (writers.write_conll, read_conll),
    "csv": (writers.write_csv, read_delimited),
}


@dataclass(frozen=True)
class Conversion:
    """A file's bytes, and a notice for each thing that will not read back the same."""

    content: bytes
    losses: tuple[str, ...]


def convert(data: Dataset, to: Format = "jsonl") -> Conversion:
    if to not in _FORMATS:
        raise DataError(f"Expected one of the formats {', '.join(_FORMATS)}, but got {quote(to)}.")
    if to == "rasa":
        order = {intent: n for n, intent in enumerate({e.intent: 0 for e in data.examples})}
        data = replace(data, examples=tuple(sorted(data.examples, key=lambda e: order[e.intent])))
    write, read = _FORMATS[to]
    content = write(data).encode()
    back = Collector()
    try:
        read(decode(content, "output", encoding="utf-8"), back)
        if len(back.examples) != len(data.examples):
            raise DataError(f"{len(data.examples):,} examples became {len(back.examples):,}.")
    except DataError as error:
        raise DataError(f"The data would not read back as {to}, so use jsonl. {error}") from None
    changes = Collector()
    for before, after in zip(data.examples, back.examples, strict=True):
        _compare(before, after, to, changes)
    return Conversion(content, (*changes.finish().notices, *_left_out(data, back.finish(), to)))


def _compare(before: Example, after: Example, to: Format, changes: Collector) -> None:
    source = before.source or "an example"
    if before.intent != after.intent:
        what = f"the intent is written as {quote(after.intent)}"
        changes.note(source, what, f"it was {quote(before.intent)}")
    if replace(before, intent=after.intent) != after:
        old, new = to_markup(before), to_markup(after)
        what = "white space" if old.split() == new.split() else "the text or a label"
        changes.note(source, f"{what} changes in {to}", f"{quote(old)} becomes {quote(new)}")
    if to == "rasa" and not survives(before, to_markup(before)):
        what = "text that looks like markup is escaped, which Recurra understands and Rasa does not"
        changes.note(source, what, quote(before.text))
    if before.confidence is not None:
        kept = "its lowest confidence, but " if after.confidence is not None else ""
        changes.note(source, f"a prediction keeps its labels, and {kept}no other score")


def _left_out(data: Dataset, back: Dataset, to: Format) -> Iterator[str]:
    lost = {
        "synonyms": [
            text
            for table in (data.synonyms, *data.entity_synonyms.values())
            for text, value in table.items()
            if back.synonyms.get(text) != value
        ],
        "lookup lists": [
            slot
            for slot, values in writers.lookups_by_slot(data).items()
            if back.lookups.get(slot) != values
        ],
        "regexes": [name for name in data.regexes if back.regexes.get(name) != data.regexes[name]],
    }
    advice = "" if to == "rasa" else " Use --to rasa to keep them."
    for what, names in lost.items():
        if names:
            yield f"Not written: the {what} {_listed(names)}.{advice}"
    if data.entity_synonyms and to == "rasa":
        entities = _listed(list(data.entity_synonyms))
        yield f"The synonyms of the entities {entities} now serve every slot."
    if data.entities:
        yield f"Not written: the entities of the slots {_listed(list(data.entities))}."
    if data.kinds:
        options = " ".join(f"--kind {slot}={kind}" for slot, kind in data.kinds.items())
        yield f"Not written: the slots' kinds. Train with {options}."


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return ", ".join(map(quote, names[:5])) + more
