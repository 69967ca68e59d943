"""The slots that a bot has just asked for, and the ways in which people answer it."""

from collections.abc import Iterable, Sequence
from itertools import chain

from recurra.errors import UnknownSlotError
from recurra.program import WordKind
from recurra.program.operations import places_in_span
from recurra.tasks.slots.features import DISCOURSE_MARKERS, HESITATIONS, word_kind
from recurra.tasks.slots.labels import Label
from recurra.tasks.slots.negation import Labelled
from recurra.text.files import quote
from recurra.text.tokens import Tokens

Asked = str | Iterable[str] | None
"""The name of a slot, or several, as `str(Label)` writes them."""

Words = tuple[str, ...]
Marks = Sequence[tuple[int, ...]]

LONGEST_ANSWER = 6  # tokens
_IN_LONG_TEXT, MARKS_A_LABEL = 4, 5


def _phrases(english: str, chinese: str) -> dict[bool, list[Words]]:
    """By whether they are unspaced, and cut into tokens."""
    return {
        False: [tuple(each.replace("'", " ' ").split()) for each in english.split("|")],
        True: [tuple(each) for each in chinese.split()],
    }


OPENINGS = _phrases(
    "it's|it is|that's|that would be|it'll be|it will be|it should be|make it|make that|let's say"
    "|let's do|let's go with|say|just|only|maybe|probably|perhaps|ideally|preferably|hopefully"
    "|i think|i guess|i said|i'd say|i'd like|i want|i need|i'd prefer|we'd like|how about"
    "|what about|try|put|yes|yeah|yep|ok|okay|sure|oh|right|alright|well|sorry|actually|definitely",
    "是 就 那就 就是 应该是 大概是 可能是 我想 我要 要 选 我选 还是 最好是 最好 好 好的 对 嗯 哦 "
    "那 我说 就选 就要 先 当然是",
)
"""What may come before the value in a short answer."""
CLOSINGS = _phrases(
    "please|please|pls|plz|thanks|thank you|thx|cheers|i think|i guess|then|maybe|probably|ideally"
    "|is fine|is good|is best|works|works for me|will do|would be great|would be good|would be fine"
    "|sounds good|if possible|if you can|for sure|of course|actually|only|it is",
    "吧 吧 啊 呀 啦 的 呢 哈 哦 就行 就好 就可以 可以 可以吗 行吗 好了 谢谢 好吗 都行 "
    "就行了 比较好",
)
NON_ANSWERS = _phrases(
    "yes|yeah|yep|no|nope|ok|okay|sure|fine|what|why|huh|pardon|sorry|help|wait|hold on|hang on"
    "|one moment|one second|just a minute|let me think|let me check|i don't know|dunno|no idea"
    "|not sure|i'm not sure|not yet|never mind|forget it|whatever|anything|any|none|nothing|skip"
    "|stop|it doesn't matter|i don't care|you choose|hello|hi|thanks|thank you|bye|goodbye|um|hmm"
    "|what do you mean|say that again|i haven't decided|maybe|good question|lol",
    "是 是的 对 好 好的 行 可以 嗯 不 不是 不对 不要 没有 什么 为什么 啥 等等 等一下 稍等 我想想 "
    "让我看看 不知道 我不知道 不清楚 不确定 还没定 还没想好 算了 随便 都行 都可以 无所谓 你说呢 "
    "你好 谢谢 再见 什么意思 再说一遍 哈哈",
)
"""Replies that give no value."""
REPLIES = [[*own[False], *own[True]] for own in (OPENINGS, CLOSINGS, NON_ANSWERS)]
"""Each is a list in the model's gazetteer, since the examples may have none of their words."""

_AROUND_VALUES = {
    *chain(*REPLIES[0], *REPLIES[1], *HESITATIONS, *DISCOURSE_MARKERS),
    *("the", "a", "on", "at", "in", "for", "to", "from", "no", *"去到从在"),
}


class Questions:
    """The numbers of the labels that a name stands for.

    A slot's bare name stands for all its roles and groups, unless it is a label itself.
    """

    def __init__(self, labels: Sequence[Label]) -> None:
        self.numbers: dict[str, list[int]] = {}
        for number, label in enumerate(labels):
            self.numbers.setdefault(label.slot, []).append(number)
        self.numbers |= {str(label): [number] for number, label in enumerate(labels)}

    def known(self, names: Iterable[str]) -> tuple[int, ...]:
        """For data, in which a bot may have asked for a slot that no example marks."""
        return tuple(sorted({n for name in names for n in self.numbers.get(name, ())}))

    def checked(self, asked: Asked) -> tuple[int, ...]:
        """For a caller, whose misspelt name must not pass for no question."""
        return () if asked is None else self.known(self.names(asked))

    def names(self, asked: Asked) -> list[str]:
        """One name or several as a list, each of which is known."""
        if asked is None:
            return []
        names = (
            list(asked) if isinstance(asked, Iterable) and not isinstance(asked, str) else [asked]
        )
        for name in names:
            if not isinstance(name, str) or name not in self.numbers:
                own = sorted(self.numbers)
                raise UnknownSlotError(
                    f"Expected one of the model's slots, but got {quote(name)}. It has "
                    + (", ".join(own[:30]) or "none")
                    + (f" and {len(own) - 30:,} more." if len(own) > 30 else ".")
                )
        return names


def with_question(marks: Marks, asked: Sequence[int], first_mark: int) -> Marks:
    """Each token's marks, with one more for each label that was asked for.

    In a short text the mark also tells the token's place, as that of a listed value does. So the
    question can speak directly for a value that is the whole text.
    """
    if not asked:
        return marks
    if (length := len(marks)) > LONGEST_ANSWER:
        places = [_IN_LONG_TEXT] * length
    else:
        places = places_in_span(length)
    firsts = [first_mark + MARKS_A_LABEL * label for label in asked]
    return [(*own, *(n + place for n in firsts)) for own, place in zip(marks, places, strict=True)]


def is_short_answer(tokens: Tokens, slots: Sequence[Labelled]) -> bool:
    """Whether a text has values, and besides them only the likes of `make it` and `please`."""
    return bool(slots) and all(
        word in _AROUND_VALUES
        or word_kind(word) & WordKind.PUNCTUATION
        or any(slot.start <= start < slot.end for slot in slots)
        for word, start in zip(tokens.words, tokens.starts, strict=True)
    )


def is_gibberish(tokens: Tokens) -> bool:
    """Whether a text is nothing but punctuation and mashed keys, which answer no question."""
    return all(word_kind(word) & (WordKind.PUNCTUATION | WordKind.MASHED) for word in tokens.words)
