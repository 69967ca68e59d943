"""Generate the guide's two cloze corpora: a cue, chatter of any length, and the cue's answer.

    python examples/guide/corpora.py canteen canteen.txt

The chatter is drawn without regard to the cue, so nothing else gives the answer away.
"""

import argparse
import itertools
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

Tokens = tuple[str, ...]


@dataclass(frozen=True)
class Cloze:
    """The tokens before the blank, and those that fill it."""

    before: Tokens
    answer: Tokens


class Grammar:
    """Lines of the form: chatter, cue, `after_cue`, chatter, `before_blank`, answer, `ending`.

    The gap is the number of tokens between the cue and the answer. In a pattern of `chatter`,
    `/` separates the parts of a clause and `|` the choices for a part.
    """

    def __init__(
        self,
        separator: str,
        cues: dict[str, str],
        after_cue: str,
        before_blank: str,
        ending: str,
        chatter: Sequence[str],
    ) -> None:
        cut = (lambda text: tuple(text.split())) if separator else tuple
        self.separator, self.ending = separator, cut(ending)
        self.cues, self.answers = list(map(cut, cues)), list(map(cut, cues.values()))
        self._after_cue, self._before_blank = cut(after_cue), cut(before_blank)
        self.least_gap = len(self._after_cue + self._before_blank)
        patterns = ([part.split("|") for part in pattern.split("/")] for pattern in chatter)
        self._clauses = [
            cut(separator.join(parts)) for own in patterns for parts in itertools.product(*own)
        ]

    def line(self, cloze: Cloze) -> Tokens:
        return cloze.before + cloze.answer + self.ending

    def mixed(self, count: int, longest_gap: int, seed: int) -> list[Cloze]:
        """Sentences to learn from. Gaps are log-uniform: as many from 10 to 20 as from 20 to 40."""
        random = Random(seed)
        ratio = longest_gap / self.least_gap
        gaps = (round(self.least_gap * ratio ** random.random()) for _ in range(count))
        return [self._draw(random, gap, random.randrange(len(self.cues))) for gap in gaps]

    def unseen(self, count: int, gap: int, seed: int, seen: Container[Cloze]) -> list[Cloze]:
        """Distinct sentences of one gap that are not among `seen`, with each cue equally often."""
        random, found = Random(f"{seed} {gap}"), {}
        while len(found) < count:
            cloze = self._draw(random, gap, len(found) % len(self.cues))
            if cloze not in seen:
                found[cloze] = None
        return list(found)

    def _draw(self, random: Random, gap: int, cue: int) -> Cloze:
        # Chatter comes first too, so that the cue's place varies and short sentences differ.
        opening = self._chat(random, random.choice([0, 0, 6, 8, 10, 12, 14]))
        between = self._after_cue + self._chat(random, gap - self.least_gap) + self._before_blank
        return Cloze(opening + self.cues[cue] + between, self.answers[cue])

    def _chat(self, random: Random, length: int) -> Tokens:
        """Whole clauses of `length` tokens in all, or none for a length of one."""
        tokens: Tokens = ()
        while (left := length - len(tokens)) > 1:
            clause = random.choice(self._clauses)
            if len(clause) == left or len(clause) < left - 1:
                tokens += clause
        return tokens


GRAMMARS = {
    "canteen": Grammar(
        separator="",
        cues={"我饿": "吃饭", "我渴": "喝水", "我饭卡丢": "补办", "我饭卡没钱": "充值"},
        after_cue="了，",
        before_blank="我要去食堂",
        ending="。",
        chatter=[
            "唉|嗯|对了|不过|其实|说起来/，",
            "今天|外面|这里/很|不|有点/冷|热|吵/，",
            "老师|同学|室友|我/在|还在|不在/看书|写字|开会|等人/，",
            "上午|下午|明天/有|没有/数学|英语|体育/课，",
        ],
    ),
    "france": Grammar(
        separator=" ",
        cues={
            "I grew up in France": "French",
            "I grew up in Spain": "Spanish",
            "I grew up in Italy": "Italian",
            "I grew up in Japan": "Japanese",
        },
        after_cue=".",
        before_blank="I speak fluent",
        ending=".",
        chatter=[
            "Well|Anyway|Of course|These days/,",
            "The house|The town|Our school/was|seemed/small|quiet|very old/.",
            "My mother|My brother|I/liked|wanted|had/a dog|a garden|books/.",
            "We|They/walked|drove/to|up to/the river|the market|the hills/.",
        ],
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", choices=GRAMMARS)
    parser.add_argument("output", type=Path)
    parser.add_argument("--lines", type=int, default=2000)
    parser.add_argument("--longest-gap", type=int, default=30)
    arguments = parser.parse_args()
    grammar = GRAMMARS[arguments.corpus]
    clozes = grammar.mixed(arguments.lines, arguments.longest_gap, seed=0)
    lines = (grammar.separator.join(grammar.line(cloze)) + "\n" for cloze in clozes)
    arguments.output.write_text("".join(lines), "utf-8")
