"""Negation and corrections in English and Chinese, for data that has no examples of them.

`don't cancel` has every word that speaks for `cancel`, so it is a *refusal*, and out of scope. In
`to Denver, not to Boston`, a *correction* takes a value back, and the model reads the sentence
again without it. Training notes where its examples use the same words otherwise, and those win.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np
import regex

from recurra.modelfile import ModelFile
from recurra.modelfile.hashing import Keys, KeySet, sorted_keys
from recurra.program import ProgramBuilder

if TYPE_CHECKING:
    from recurra.tasks.slots.data import Example

# A text without one of these words needs no closer look.
CUE_WORDS = frozenset(
    {"not", "no", "never", "don", "dont", "won", "wont", "didn", "didnt", "shouldn", "mustn"}
    | {"wouldn", "wouldnt", "shouldnt", "mustnt", "hold", "correction"}
    | {"instead", "rather", "sorry", "mean", "meant", "actually", "make", "oops", "scratch"}
    | {"except", "other", "any", "anywhere", "anything", "anytime"}
    | {*"不别勿甭没无错改换说除等算"}
)

_STOP = r"[,.;:!?，。；：！？、…—]"
# Nouns that name an action, so that `no refund` declines one.
_ACTION = r"\p{L}+(?:ation|ing|fund)s?\b"
_REFUSAL = rf"""
    (?<!\b(?:why|or|that|which|who|what|(?:if|when|unless)(?:\ \w+)?)\ )
    \b(?:
        (?:do|should|must|would\ rather|d\ rather|better|let['’]?s|to|please|decided|prefer)\ not
        # Of a thing, as in `my card won't scan`, these complain.
        | (?<=^|(?:{_STOP}|\b(?:i|we|you))\ ?)(?:(?:will|would)\ not|(?:won|wouldn)['’]?t)
        | (?:am|['’]m|are|['’]re)\ not(?=\ \p{{L}}+ing\b(?<!going|trying|looking|asking))
        | no(?=\ {_ACTION}(?:\ please|\ needed)?(?:{_STOP}|$))
        # Before a noun, as in `don't trains run today`, these ask.
        | (?:don|shouldn|mustn)['’]?t(?!\ (?:the|any|my|your|\p{{L}}+[^su\W]s)\b)
        | never | no\ (?:need|reason)(?:\ for)?
        | (?<=\byou\ )not\ to | not\ interested\ in | hold\ off(?:\ on)?(?=\ {_ACTION})
        | (?:not\ (?:going|trying|looking|asking|ready)|no\ longer\ (?:want|need|wish)
           | (?:didn['’]?t|did\ not)\ (?:ask|mean|want|say))(?:\ you)?\ to
    )
    (?:\ (?:(?:want|need|wish|have|plan|like|try)(?:\ you)?\ to|wanna|to|ever|really|actually|just
          |please|go\ and|be|think\ (?:i|we)(?:\ (?:should|will)|['’]ll|(?=\ (?:want|need)))
          |(?:want|need)\ an?y?(?=\ {_ACTION})))*+
    # These state something or ask for more, as in `don't know` and `don't forget`.
    \ (?!(?:know|mind|care|understand|think|ha(?:ve|s|d)|remember|recall|forget|worry|see|g[eo]t
          |(?:se|gett|find)e?ing|like|believe|seem|work|recogni[sz]e|been|heard|you|i|we|they)\b)
    (?<verb>\p{{L}}+)
    | (?<!(?:为什么|为啥|怎么|如果|要是)\p{{Han}}{{0,2}})
    (?:
        (?<![要用想需])不(?:需要|打算|可以|[要用想必准许再])
        | (?<![区识级特分告性类个离差])别(?![人名墅]|处(?!理)) | [勿甭] | 无[需须]
        | 没有?(?:让你|叫你|说要|打算|想|要) | (?<![是要])不是(?:让你|叫你|[要想])
        # A bare 不 negates adjectives too, so it must open a clause. It also begins many words.
        | (?<=^|{_STOP}|[我们先时就还])不
          (?![要用想需打必准许再是对知晓好行清明懂能会管然如同舒少人见住巧久但仅止论一怎]
             |确定|记得|方便|介意|满意)
    )
    (?:再|先|[帮给替]我)*+
    (?![太了的错客忘过超限够在到谢急]|着急|担心|[多少早晚高低]于)
    (?<verb>\p{{Han}})
""".replace(r"\ ?", r"\s{0,3}").replace("\\ ", r"\s{1,3}")
_CLAUSE_END = rf"{_STOP}|\b(?:but|instead|so|because)\b|[但而]|所以|因为|$"
# An example that declines with one of these speaks for the others.
_SAME_VERB = {"need": "want", "wish": "want"}

# The word that leads to a value. Exports pass these patterns on, so they are not verbose.
_CARRIER = r"(?:\b(?:to|from|on|in|at|for|into|via|by|with) )?(?:the )?|[去到从在飞]"
_REJECTION = (
    rf"(?:(?:^|{_STOP}|[-–(（]|\b(?:and|but|no)\b|而)\s*(?<cue>not +|不是)"
    r"|\b(?<cue>don['’]?t|do not) (?:want|need) to (?:go|fly|travel|leave|depart|arrive) "
    r"|(?<cue>\b(?:instead of|rather than|other than|except(?: for)?) |除了)"
    r"|\bany(?:where|thing|time| \w+) (?<cue>but )|(?<![是要岂又也还并这那可])(?<cue>不是)"
    r"|(?<![去到从在飞能要是])(?<cue>不要|不想|不|别)(?=[去到从在飞]))"
    rf"(?<carrier>{_CARRIER})"
)
"""Before a value that is not meant."""
_REPAIR = (
    rf"(?:^|{_STOP})\s*(?:(?:oh|um|uh|哦|啊)[\s,，]*)?"
    r"(?<cue>no(?=\W* (?:wait|sorry|i mean|make|to|from|on|in|at|for)\b|[,.!])"
    r"|sorry|actually|oops|i meant?|make (?:that|it)|or rather|scratch that|correction"
    r"|不对|不是?(?=[,，])|[说搞打写弄]?错了|等等|等一?下|算了|我是说|(?<=[,，。])[改换]成?)"
    r"(?:[\s,.!，。！]|no\b|wait|sorry|actually|i meant?|make (?:that|it)|it's|应该|还?是){0,20}"
    rf"(?<carrier>{_CARRIER})"
)
"""Before a value that replaces an earlier one."""
_NAME = r"\w{1,24}(?: \w{1,24})?"
_PATTERNS = {
    "rejection": f"{_REJECTION}$",
    "also_rejected": rf"^(?<cue> n?or |或者?|[和、])(?<carrier>{_CARRIER})$",
    "repair": f"{_REPAIR}$",
    "after_rejected": rf"(?:出发|走)?了?(?:[\s)）]|{_STOP})*(?:but\b\s*|而?是|改)?",
    "before_replaced": f"(?:{_CARRIER})$",
    # The model may take `Monday, not Tuesday` for one value.
    "within_value": rf"(?={_STOP}|\s(?:instead|rather|except)|不是)\s?"
    rf"(?:{_REJECTION}|{_REPAIR})[去到从在飞]?",
    # A cue can hide an unknown name from the model. These leave no doubt that a value stands there.
    "untagged": rf"(?:(?:\b(?:i meant?|make that|or rather)[, ]+|我是说)(?:{_CARRIER})"
    rf"|\bnot (?:to|from|on|in|at) (?<value>{_NAME}) but (?:{_CARRIER}))"
    rf"(?<value>{_NAME})(?={_STOP}|$)",
}
_LONGEST_CUE = 40
# 不去上海了 alone names the trip that is off, so these need another value to replace it.
_WEAK_CUES = ("不", "不要", "不想", "别", "don't", "don’t", "dont", "do not")

# An intent with this share of refusals among its examples, such as `deny`, means refusing.
_NEGATIVE_SHARE = 0.3


@cache
def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.IGNORECASE | (regex.VERBOSE if "\n" in pattern else 0))


class Labelled(Protocol):
    @property
    def slot(self) -> str: ...
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


Stretch = tuple[int, int]


class Correction(NamedTuple):
    """Without the `stretches`, the text should still have a slot `replaced`, if that is given."""

    cue: str
    stretches: list[Stretch]
    replaced: str | None


class Negation:
    """What a model's examples showed of negation. Texts are in simplified characters.

    Args:
        verbs: The keys of the verbs that examples decline, as in `I don't want it`, each with
            a line that has the example's intent.
        intents: Those whose examples are mostly refusals.
        cues: The cues of corrections that examples use with both values labelled.
    """

    def __init__(self, verbs: Keys, intents: Sequence[str], cues: Sequence[str]) -> None:
        self._verbs, self._intents, self._cues = KeySet(verbs), list(intents), list(cues)

    @classmethod
    def learn(cls, examples: "Sequence[tuple[str, Example]]") -> Self:
        verbs: set[str] = set()
        cues: set[str] = set()
        refusing: Counter[str | None] = Counter()
        for text, example in examples:
            own = {f"{verb}\n{example.intent}" for verb, _ in _refusals(text, example.slots)}
            verbs |= own
            refusing[example.intent] += bool(own)
            names = Counter(span.slot for span in example.slots)
            found = _corrections(text, example.slots)
            cues |= {cue for cue, _, replaced in found if not replaced or names[replaced] > 1}
        counts = Counter(example.intent for _, example in examples)
        intents = [i for i, n in counts.items() if i and refusing[i] >= _NEGATIVE_SHARE * n]
        return cls(sorted_keys(verbs)[0], sorted(intents), sorted(cues))

    def store(self, b: ProgramBuilder) -> dict[str, Any]:
        """Keep the keys as a tensor, and give the setting `negation`."""
        b.tensor("negation.verbs", self._verbs.keys, np.uint64)
        return {"intents": self._intents, "cues": self._cues}

    @classmethod
    def restore(cls, file: ModelFile) -> Self | None:
        if file.setting("negation", dict | None) is None:
            return None
        lists = (file.setting(f"negation.{name}", list[str]) for name in ("intents", "cues"))
        return cls(file.keys("negation.verbs"), *lists)

    def export_metadata(self) -> dict[str, Any]:
        return _PATTERNS | {"weak_cues": _WEAK_CUES, "ignored_cues": self._cues}

    def refusals(self, text: str, slots: Sequence[Labelled], intent: str) -> list[Stretch]:
        """The clauses that decline something in a way that training never saw."""
        if intent in self._intents:
            return []
        found = _refusals(text, slots)
        return [clause for verb, clause in found if f"{verb}\n{intent}" not in self._verbs]

    def corrections(self, text: str, slots: Sequence[Labelled]) -> Iterator[list[Correction]]:
        """The ways to read them: a bare new value replaces the last, or else one of its slot."""
        first, second = (
            [found for found in _corrections(text, slots, by_slot) if found.cue not in self._cues]
            for by_slot in (False, True)
        )
        if first:
            yield first
        if second != first:
            yield second


def blanked(text: str, stretches: Sequence[Stretch]) -> str:
    """The text with spaces over the stretches, so that offsets stay as they are."""
    characters = list(text)
    for start, end in stretches:
        characters[start:end] = " " * (end - start)
    return "".join(characters)


def _refusals(text: str, slots: Sequence[Labelled]) -> Iterator[tuple[str, Stretch]]:
    """Each declined verb with its clause. One within a slot, as in a song's title, is none."""
    outside, done = blanked(text, [(slot.start, slot.end) for slot in slots]), 0
    for match in _compiled(_REFUSAL).finditer(text):
        start = match.start()
        if start >= done and outside[start] == text[start]:
            end = _compiled(_CLAUSE_END).search(text, match.end())
            done = end.start() if end else len(text)
            verb = match["verb"].lower()
            yield _SAME_VERB.get(verb, verb), (start, done)


class _Value(NamedTuple):
    slot: str | None
    start: int
    end: int


def _values(text: str, slots: Sequence[Labelled]) -> list[_Value]:
    """The slots, cut at any cue that they take in, and the values that the model overlooked."""
    values: list[_Value] = []
    for slot in slots:
        start, end = slot.start, slot.end
        cut = _compiled(_PATTERNS["within_value"]).search(text, start + 1, end + _LONGEST_CUE)
        parts = [(start, cut.start()), (cut.end(), end)] if cut and cut.start() < end else []
        values += [_Value(slot.slot, a, b) for a, b in parts or [(start, end)] if a < b]
    free = blanked(text, [(value.start, value.end) for value in values])
    for match in _compiled(_PATTERNS["untagged"]).finditer(text):
        values += [_Value(None, a, b) for a, b in match.spans("value") if free[a:b] == text[a:b]]
    return sorted(values, key=lambda value: value.start)


def _corrections(
    text: str, labelled: Sequence[Labelled], by_slot: bool = False
) -> Iterator[Correction]:
    slots = _values(text, labelled)
    starts = [0, *(slot.end for slot in slots)]
    latest: dict[str | None, int] = {}
    rejecting = ""
    for number, slot in enumerate(slots):
        before = starts[number]
        gap = text[before : slot.start]
        if not (rejecting and (found := _compiled(_PATTERNS["also_rejected"]).search(gap))):
            found = _compiled(_PATTERNS["rejection"]).search(gap)
            rejecting = _cue(found) if found else ""
        if found:
            cue, carrier = before + found.start("cue"), before + found.start("carrier")
            after = _compiled(_PATTERNS["after_rejected"]).match(text, slot.end)
            end = after.end() if after else slot.end
            # In `not to Boston, Denver`, the second value needs the first one's `to`.
            shared = number + 1 < len(slots) and slots[number + 1].start == end
            stretches = [(cue, carrier), (slot.start if shared else carrier, end)]
            yield Correction(rejecting, stretches, slot.slot if rejecting in _WEAK_CUES else None)
        elif number and (found := _compiled(_PATTERNS["repair"]).search(gap)):
            old = latest.get(slot.slot, number - 1) if found["carrier"] or by_slot else number - 1
            start = slots[old].start
            if found["carrier"] and (
                own := _compiled(_PATTERNS["before_replaced"]).search(text[starts[old] : start])
            ):
                start = starts[old] + own.start()
            cue_stretch = before + found.start(), before + found.start("carrier")
            yield Correction(_cue(found), [(start, slots[old].end), cue_stretch], slots[old].slot)
        latest[slot.slot] = number


def _cue(match: regex.Match[str]) -> str:
    return match["cue"].strip().lower()
