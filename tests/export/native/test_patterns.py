"""The stand-ins for regular expressions, against `re` and `regex`."""

import random
import re

import pytest
import regex

from recurra.errors import ExportError
from recurra.export.native.python.machine import Status
from recurra.export.native.python.patterns import translated
from recurra.tasks.slots import features, negation, tokenizer, typos
from recurra.text import tokens
from support.awkward_text import awkward_texts
from support.compiled import as_json, run_compiled

REAL = {
    f"{module.__name__.rpartition('.')[2]}.{name}": value
    for module in (tokens, tokenizer, features, typos)
    for name, value in vars(module).items()
    if isinstance(value, re.Pattern | regex.Pattern)
} | {
    "token": tokens.compiled(f"({tokens.TOKEN_PATTERN})"),
    "token with marks": tokens.compiled(tokenizer.Tokenizer(["0:0"]).pattern),
    "refusal": negation._compiled(negation._REFUSAL),
    "clause end": negation._compiled(negation._CLAUSE_END),
    **{name: negation._compiled(source) for name, source in negation._PATTERNS.items()},
}
SENTENCES = [
    "Please don’t ever really cancel it, I won't pay. No cancellation needed",
    "why do not go; I'm not flying, don't trains run? we would not like to stay",
    "to Denver, not to Boston but to New York. Oh, no wait, I meant the ",
    "anywhere but Rome nor to Paris instead of from ",
    "为什么不要去，我不想再帮我订票，不是去上海，说错了，应该是去北京",
    "ann.o'neil+1@mail-1.example.org 4111, 1111 1111,1111 (-3.5% 12:30 一三八 0013-8000",
    "bcdfg aaaa abcabcabc a" + "\u0301" * 40,
]


def described(match, groups, repeated):
    """All that a match tells of its groups."""
    return match and [
        (match[group], match.span(group), repeated and match.spans(group)) for group in groups
    ]


def results(pattern, text, pos, endpos, groups, repeated):
    matches = [
        pattern.search(text, pos, endpos),
        pattern.match(text, pos),
        pattern.fullmatch(text, pos, endpos),
        *pattern.finditer(text),
    ]
    replacement = "<\\1>" if 1 in groups else "_"
    whole = pattern.split(text), pattern.sub(replacement, text)
    return [described(match, groups, repeated) for match in matches], whole


def cases(pattern, texts):
    """The arguments of `results` after the pattern."""
    rng, groups = random.Random(0), [*range(pattern.groups + 1), *pattern.groupindex]
    for text in texts:
        pos, endpos = sorted(rng.choices(range(len(text) + 2), k=2))
        yield text, pos, endpos, groups, isinstance(pattern, regex.Pattern)


def differences(trials):
    """The cases in which compiled code and the library disagree, for patterns with their texts."""
    own = [(pattern, *case) for pattern, texts in trials for case in cases(pattern, texts)]
    found = run_compiled(results, [(translated(pattern), *case) for pattern, *case in own])
    return [case for case, each in zip(own, found, strict=True) if each != as_json(results(*case))]


def texts_for(pattern, count, seed=0):
    """Awkward texts with the pattern's own words in them."""
    words = sorted(set(re.findall(r"[a-z]+|[^\0-~]", pattern.pattern)))
    spaced = [f"{word} " for word in words if word.isascii()]
    return SENTENCES + awkward_texts(count, [*words, *spaced, *"12 ,"], seed)


def random_source(rng, depth=2):
    """A pattern over a small alphabet, in which no repeated part can be empty."""

    def part():
        atom = rng.choice(["a", "b", "[ab]", ".", r"\w", "[^a]", " "])
        inner = random_source(rng, depth - 1) if depth else "b"
        repeat = rng.choice(["*", "+", "?", "{2}", "{1,2}", "{2,}"]) + rng.choice(
            ["", "", "?", "+"]
        )
        return rng.choice(
            [
                *(atom, atom, atom + repeat, f"(?:{atom}(?:{inner})){repeat}"),
                *(f"({inner})", f"(?:{inner})?", f"(?>{inner})", rng.choice(["^", "$", r"\b"])),
                f"(?{rng.choice(['=', '!', '<=', '<!'])}{inner})",
            ]
        )

    options = ["".join(part() for _ in range(rng.randint(1, 2))) for _ in range(rng.randint(1, 2))]
    return "|".join(options)


def test_the_results_are_those_of_the_libraries():
    rng = random.Random(0)
    trials = [(pattern, texts_for(pattern, 60)) for pattern in REAL.values()]
    joining = "क\u094d\u200d👩🇺\u0600\u1100\u1161\u11a8가각\r\n\u0301"
    trials.append((regex.compile(r"\X"), awkward_texts(400, joining)))
    for _ in range(60):
        texts = ["".join(rng.choices("aab \n", k=rng.randint(0, 6))) for _ in range(5)]
        trials.append((regex.compile(random_source(rng)), texts))
    assert differences(trials) == []


def matched_length(text):
    return re.compile("(?:ab?)+$").match(text).end()


def test_a_long_text_takes_only_the_workspace():
    found = run_compiled(matched_length, [("a" * 20_000,), ("a" * 50_000,)], workspace_bytes=10**6)
    assert found == [20_000, Status.WORKSPACE_TOO_SMALL]


def test_a_possessive_repeat_of_re_is_refused():
    # `re` also forbids going back from one round into the round before it.
    with pytest.raises(ExportError, match="a possessive repeat"):
        translated(re.compile("(?:aa?){2}+"))


@pytest.mark.parametrize(
    ("source", "flags", "cause"),
    [
        (r"a\B", 0, r"`\B` at 1"),
        ("a{e<=1}", 0, "`{` at 1"),
        ("[[:alpha:]]", 0, "`[` at 0"),
        ("(?i:a)", 0, "`(` at 0"),
        (r"(a)\1", regex.IGNORECASE, r"`\1` at 3"),
        (r"\1(a)", 0, "a back-reference before the end of its group"),
        (r"(a)(?<=\1)", 0, "a back-reference in a look-behind"),
        ("(?<x>a(?<x>b))", 0, "a group `x` within another of that name"),
        ("(?:a?)*", 0, "a repeat of what may be empty"),
        ("a{0,65535}", 0, "too many repeats"),
        ("^a", regex.MULTILINE, "a flag other than"),
    ],
)
def test_what_cannot_be_repeated_is_refused(source, flags, cause):
    with pytest.raises(ExportError, match=re.escape(f"cannot be exported, since it has {cause}")):
        translated(regex.compile(source, flags))
