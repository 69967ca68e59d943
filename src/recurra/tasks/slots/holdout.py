"""Set examples aside for validation and cross-validation."""

from collections import Counter
from collections.abc import Iterable, Sequence

from recurra.tasks.holdout import shuffled_groups
from recurra.tasks.slots.data import DataError, Example
from recurra.text.tokens import fold

FEWEST_TO_SPLIT = 5_000
_SHARE = 0.05
_MOST_HELD_OUT = 500
_FEWEST_KEPT = 20


def hold_out(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """The examples to train on and those to validate on, of which small data has none.

    Copies of a sentence stay together, and a rare intent or slot loses no example.
    """
    groups = shuffled_groups(examples, _sentence)
    wanted = min(_SHARE * len(groups), _MOST_HELD_OUT) if len(groups) >= FEWEST_TO_SPLIT else 0
    remaining = _classes(examples)
    held: list[Example] = []
    for group in groups:
        if len(held) >= wanted:
            break
        taken = _classes(group)
        if all(remaining[name] - count >= _FEWEST_KEPT for name, count in taken.items()):
            remaining.subtract(taken)
            held += group
    gone = set(held)
    return [example for example in examples if example not in gone], held


def folds(examples: Sequence[Example], count: int) -> list[list[Example]]:
    """Deal the examples into folds, each intent evenly, with a sentence's copies in one fold."""
    groups = sorted(shuffled_groups(examples, _sentence), key=lambda group: group[0].intent or "")
    if not 2 <= count <= len(groups):
        raise DataError(
            f"Expected from 2 folds to one for each distinct sentence ({len(groups):,}), "
            f"but got {count}."
        )
    return [[e for group in groups[fold::count] for e in group] for fold in range(count)]


def _sentence(example: Example) -> str:
    """What the copies of a sentence have in common."""
    return "".join(filter(str.isalnum, fold(example.text))) or example.text


def _classes(examples: Iterable[Example]) -> Counter[object]:
    classes: Counter[object] = Counter()
    for example in examples:
        classes.update([example.intent, *((s.slot, s.role, s.group) for s in example.slots)])
    return classes
