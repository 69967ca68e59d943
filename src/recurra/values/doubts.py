"""Whether the words beside an expression leave its value in doubt."""

from recurra.values.amounts import Amount
from recurra.values.dates import Interval, When
from recurra.values.grammar import Edge
from recurra.values.runs import MEASURES, TIMES, Run, clause_around, cue, fits, is_open, overlaps

_DAY_WORDS = frozenset({"Day", "Weekday", "Month", "Holiday"})
_LOOSE_START, _LOOSE_END, _DENIAL = cue("LOOSE_START"), cue("LOOSE_END"), cue("DENIAL")


def is_loose(words: str, slot: tuple[int, int], start: int, end: int) -> bool:
    """Whether the expression outgrew the slot by a part of another word: `[下周]三亚`."""
    if start < slot[0] and _LOOSE_START.match(words, start):
        return True
    return slot[1] < end and bool(_LOOSE_END.match(words, end))


def is_denied(words: str, start: int, end: int) -> bool:
    """Whether its clause may turn a bound round: `I can't leave before nine`."""
    return bool(_DENIAL.search(clause_around(words, start, end)[0]))


def says_more(run: Run, slot: range, kind: str) -> bool:
    """Whether a date's own words have a time, or a time's a day, which its value would lose."""
    inside = (e for e in run.edges if slot.start <= e.start and e.end <= slot.stop)
    whens = [edge.meaning for edge in inside if edge.category == "When"]
    if kind == "time":
        return any(when.has_days and not when.day for when in whens) or any(w.month for w in whens)
    return kind == "date" and any(when.clock and when.has_days for when in whens)


def is_vague(run: Run, best: Edge, slot: range, kind: str) -> bool:
    """Whether the slot is in a `Vague` expression that the best one does not explain."""
    for edge in run.edges:
        if edge.category != "Vague" or not overlaps(slot, edge):
            continue
        is_inside = best.start <= edge.start and edge.end <= best.end
        # `Not before nine` is a bound, though `not` makes other expressions vague.
        if is_inside and (edge[:2] != best[:2] or is_open(best.meaning)):
            continue
        if isinstance(meaning := edge.meaning, When | Interval):
            own = "When" if isinstance(meaning, When) else "Interval"
            if fits(kind, own, meaning) or (kind == "time" and meaning.has_days):
                return True
        elif fits(kind, "Number", meaning):
            return True
    return False


def _changers(run: Run, edge: Edge, kind: str, side: int) -> set[str]:
    """The categories of words that could change the edge's value from this side, -1 or 1."""
    meaning, own = edge.meaning, run.categories[edge.end - 1 if side > 0 else edge.start]
    found = {"Negation"} if side < 0 else set()
    if own & {"Int", "Number", "Counter", "Currency", "Part", "Scale"} and kind != "date":
        found |= {"Int", "Number", "Unreadable", "Scale"}
    if not isinstance(meaning, When | Interval):
        found |= {"Unit"} if kind == "duration" else set()
        return found | ({"Minus", "Divider"} if side < 0 else {"Part", "Fraction"})
    when = meaning if isinstance(meaning, When) else meaning.ends[-1 if side > 0 else 0]
    found |= {"Unit"} if side < 0 else set()
    if kind != "date" and when.clock:
        found |= {"Period", "Zone", "Minute"}
    if kind != "time" and when.has_days:
        found |= _DAY_WORDS | {"Ordinal"}
        if side < 0 and (when.recurs or when.is_long):
            found |= {"Step", "Steps", "Pointer"}
        if side > 0 and when.floats:
            found |= {"Relation", "Unreadable"}
        if when.is_long or when.holiday:
            found |= {"Portion", "Int"} if when.is_long else {"Portion"}
    return found


def is_changed(run: Run, edge: Edge, kind: str, claimed: set[int]) -> bool:
    """Whether a word beside the edge belongs with it, but in a way that no rule understands."""
    glue = "Glue" if edge.category in TIMES else "Dash"
    for side in (-1, 1):
        changers = _changers(run, edge, kind, side)
        token = next_to = edge.end if side > 0 else edge.start - 1
        while 0 <= token < len(run.lexemes) and token not in claimed:
            if run.categories[token] & changers:
                if not _stands_apart(run, edge, token, token != next_to):
                    return True
                break
            if glue not in run.categories[token]:
                break
            token += side
    return False


def _stands_apart(run: Run, edge: Edge, token: int, is_parted: bool) -> bool:
    """Whether the token is in a whole expression of its own: `3 nights` before `Friday`."""
    is_when = edge.category in TIMES
    for other in run.edges:
        if other.start <= token < other.end and not overlaps(range(*other[:2]), edge):
            if other.category in MEASURES:
                # After a bare number, `2 people` may be the rest of it.
                if is_when or (edge.category != "Number" and other.category == "Count"):
                    return True
                if isinstance(other.meaning, Amount) != isinstance(edge.meaning, Amount):
                    return True
            elif other.category in TIMES and (not is_when or is_parted):
                return True
    return False
