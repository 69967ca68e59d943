"""What every format is read into, raw text with character spans, and the options of reading."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypedDict, get_args

from recurra.errors import DataError as DataError
from recurra.values import Kind

Format = Literal["jsonl", "rasa", "conll", "csv"]
Partition = Literal["train", "dev", "test"]
StrPath = str | os.PathLike[str]
Rule = Literal["regex", "list", "kind"]
RULES: tuple[Rule, ...] = get_args(Rule)


@dataclass(frozen=True, slots=True)
class Span:
    """A slot that covers `text[start:end]`, counted in code points.

    `value` is the canonical form, where the covered text is a synonym of it in this slot.
    """

    slot: str
    start: int
    end: int
    value: str | None = None
    role: str | None = None
    group: str | None = None


@dataclass(frozen=True, slots=True)
class Example:
    """A labelled sentence. `source` is its `file:line`, and takes no part in comparisons.

    From a reader, the text is not blank, and the slots are in order, do not overlap, are not
    empty, and neither start nor end with white space. `partition` is set only where the file
    itself sets rows apart, as MASSIVE's do. `confidence` is set only in a model's prediction, to
    the lowest of its intent's and slots', and takes no part in comparisons either.
    `labelled` is false for a bare text, whose slots are not known to be none. `asked` names the
    slots that the bot had just asked for.
    """

    text: str
    intent: str | None = None
    slots: tuple[Span, ...] = ()
    source: str = field(default="", compare=False)
    partition: Partition | None = None
    confidence: float | None = field(default=None, compare=False)
    labelled: bool = field(default=True, compare=False)
    asked: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dataset:
    """Examples in the order read, what is known beside them, and what the user should be told.

    An entity is a sort of value, such as `city`, which several slots may share. A synonym that
    belongs to one slot is the `value` of a span, and comes before those of its entity, which come
    before those of every slot.

    Attributes:
        synonyms: Case-folded text to its canonical form, in every slot.
        entities: Slot to entity. A slot that is not here is its own entity.
        entity_synonyms: Entity to case-folded text to its canonical form.
        lookups: Entity to its known values, as typed and with their synonyms.
        ids: Entity to those of its known values that have an id, each with all that it has.
        closed: The slots whose values must be on their entity's list.
        matched: Slot to what finds it with no examples, of the rules that it has.
        regexes: Name to patterns that the `regex` library compiles. The name may be an entity's,
            an intent's or neither.
        kinds: Slot to what its text should be resolved to.
        fallback: The `threshold` and `ambiguity_threshold` of a Rasa project's FallbackClassifier.
        encoding: The one that the user named, which holds for unlabelled text too.
    """

    examples: tuple[Example, ...]
    synonyms: Mapping[str, str] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    entities: Mapping[str, str] = field(default_factory=dict)
    entity_synonyms: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    lookups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    regexes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    fallback: Mapping[str, float] = field(default_factory=dict)
    encoding: str | None = field(default=None, compare=False)
    ids: Mapping[str, Mapping[str, tuple[str, ...]]] = field(default_factory=dict)
    closed: frozenset[str] = frozenset()
    matched: Mapping[str, tuple[Rule, ...]] = field(default_factory=dict)

    def entity_of(self, slot: str) -> str:
        return self.entities.get(slot, slot)

    def slot_names(self) -> set[str]:
        """The slots that examples mark, and those that need none."""
        return {span.slot for e in self.examples for span in e.slots} | self.matched.keys()

    def entries(self, entity: str) -> Iterator[tuple[str, str]]:
        """Each listed name with each of its ids, or else with an empty one."""
        ids = self.ids.get(entity, {})
        return ((name, own) for name in self.lookups.get(entity, ()) for own in ids.get(name, [""]))

    def rows(self, partition: Partition) -> tuple[Example, ...]:
        """The labelled examples that their file puts in this partition."""
        return tuple(e for e in self.examples if e.partition == partition and e.labelled)

    def for_training(self) -> "Dataset":
        """The data less its dev and test rows. Like the next two, it leaves out bare texts."""
        return self._select("training", "train").without_bare_texts("training")

    def for_validation(self) -> "Dataset":
        """The dev rows, or the train rows if there are none. Never the test rows."""
        chosen = self._select("validation", "dev", "train").without_bare_texts("validation")
        if chosen.examples and not chosen.examples[0].labelled:
            raise DataError(
                f"{chosen.examples[0].source}: expected intents or slots to validate on, but no "
                "row has any. Label the rows, or train without --valid."
            )
        return chosen

    def for_scoring(self) -> "Dataset":
        """The test rows, or else the dev rows, or else the train rows."""
        return self._select("scoring", "test", "dev", "train").without_bare_texts("scoring")

    def without_bare_texts(self, purpose: str) -> "Dataset":
        """The labelled rows, if there are any. The others would pass for having no slots."""
        bare = [example for example in self.examples if not example.labelled]
        if len(bare) in (0, len(self.examples)):
            return self
        rows = "1 row" if len(bare) == 1 else f"{len(bare):,} rows"
        notice = (
            f"Left out of {purpose}: {rows} with no intent and no slots, first at {bare[0].source}."
        )
        kept = tuple(example for example in self.examples if example.labelled)
        return replace(self, examples=kept, notices=(*self.notices, notice))

    def _select(self, purpose: str, *preferred: Partition) -> "Dataset":
        """Keep the first of these partitions that is there, and the rows that are in none."""
        marked = [example for example in self.examples if example.partition]
        if not marked:
            return self
        present = {example.partition for example in marked}
        chosen = next((name for name in preferred if name in present), preferred[0])
        kept = tuple(example for example in self.examples if example.partition in (None, chosen))
        if not kept:
            raise DataError(
                f"{marked[0].source}: expected {' or '.join(preferred)} rows for {purpose}, but "
                f"all are marked {' or '.join(sorted(map(str, present)))}. Give other data, or "
                "remove the rows' partition."
            )
        notices = []
        if chosen != preferred[0]:
            notices.append(
                f"There are no {preferred[0]} rows, so {purpose} uses the {chosen} rows."
            )
        if left_out := len(self.examples) - len(kept):
            others = " or ".join(sorted(map(str, present - {chosen})))
            notices.append(f"Left out of {purpose}: {left_out:,} rows marked {others}.")
        return replace(self, examples=kept, notices=(*self.notices, *notices))


class ReadOptions(TypedDict, total=False):
    """Each is needed only where the file itself does not tell.

    Attributes:
        encoding: Of every text file.
        sheet: A workbook's sheet, by name or by number from 1.
        text_column: A table's column of sentences, by header or by number from 1.
        intent_column: Its column of intents.
        slot_columns: All its columns that hold one slot each; in CoNLL, the tags' column.
        lookups: Slot to a file, or files, of its known values, or to `{name: id}`.
        closed: The slots whose values must be on their lists.
        match: The slots that their regex, list or kind finds, with no examples.
    """

    encoding: str | None
    sheet: str | None
    text_column: str | None
    intent_column: str | None
    slot_columns: Sequence[str] | None
    lookups: Mapping[str, StrPath | Sequence[StrPath] | Mapping[str, str]] | None
    closed: Sequence[str] | None
    match: Sequence[str] | None
