import re

import pytest

from recurra.tasks.slots.data import DataError, Example, Span


def columns(tokens, tags, gap="\t"):
    return "".join(f"{a}{gap}{b}\n" for a, b in zip(tokens.split(), tags.split(), strict=True))


@pytest.mark.parametrize("gap", ["\t", " ", "   "])
@pytest.mark.parametrize(
    "tags",
    [
        *("I-c I-c B-c", "B-c I-c B-c", "B-c E-c S-c", "B-c L-c U-c", "I-c E-c I-c"),
        *("c-B c-I c-B", "B_c I_c B_c"),
    ],
)
def test_every_scheme_parts_neighbouring_slots(load, tags, gap):
    (example,) = load("a.txt", columns("New York Oslo", tags, gap)).examples
    assert example == Example("New York Oslo", None, (Span("c", 0, 8), Span("c", 9, 13)))


def test_chinese_characters_are_joined_without_spaces(load):
    (example,) = load("a.bmes", columns("哈 尔 滨", "B-c M-c E-c", " ")).examples
    assert example == Example("哈尔滨", None, (Span("c", 0, 3),))


@pytest.mark.parametrize("gap", ["\t", " "])
def test_comments_are_told_from_tokens_that_start_with_a_hash(load, gap):
    content = f"# id = 4\n# made in May\n#garden{gap}B-tag\n#{gap}O\n\n#\n#{gap}O\n1{gap}B-n\n"
    assert load("a.conll", content).examples == (
        Example("#garden #", None, (Span("tag", 0, 7),)),
        Example("# 1", None, (Span("n", 2, 3),)),
    )


def test_a_token_may_hold_a_space_or_be_one(load):
    content = "to\tO\n \tO\nSan Remo\tB-city\n \tI-city\n\t\n \tB-city\nOslo\tI-city\n"
    assert load("a.conll", content).examples == (
        Example("to San Remo", None, (Span("city", 3, 11),)),
        Example("Oslo", None, (Span("city", 0, 4),)),
    )
    (example,) = load("a.conll", "去 O\nL B-c\n  I-c\nA I-c\n").examples
    assert example == Example("去L A", None, (Span("c", 1, 4),))


def test_spans_are_aligned_to_the_raw_text(load):
    rows = "1\tin\tgo\tO\n2\tSt\tgo\tB-city\n3\t.\tgo\tI-city\n4\tGallen\tgo\tI-city\n5\t?\tgo\tO\n"
    data = load("a.conll", f"# text-en = x\n# text = In  St.Gallen?\n# intent = visit\n{rows}")
    assert data.examples == (Example("In  St.Gallen?", "visit", (Span("city", 4, 13),)),)
    data = load("a.conll", f"#\xa0text:\xa0elsewhere\n{rows}")
    assert data.examples == (Example("in St . Gallen ?", "go", (Span("city", 3, 14),)),)
    assert data.notices[0].startswith("a.conll:2: the raw text has other words")


@pytest.mark.parametrize(
    ("content", "intent"),
    [
        ("-DOCSTART- -X- -X- O\n\nto TO B-PP O\nOslo NNP B-NP B-city\n", None),
        ("O\tto\nB-city\tOslo\n", None),
        ("to\tO\nOslo\tcity\n", None),
        ("1\tto\tO\t_\n2\tOslo\tB-city\t_\n", None),
        ("to O\nOslo B-city\ngo\n", "go"),
    ],
    ids=["conll-2003", "tag-first", "bare", "numbered", "intent-line"],
)
def test_layouts(load, content, intent):
    assert load("a.conll", content).examples == (Example("to Oslo", intent, (Span("city", 3, 7),)),)


def test_one_of_several_tag_columns_can_be_chosen(load):
    content = "1\tFC\tB-org\tO\n2\tBern\tI-org\tB-city\n"
    assert "several columns hold tags" in load("a.conll", content).notices[0]
    assert load("a.conll", content, slot_columns=["3"]).examples[0].slots == (Span("org", 0, 7),)


MISTAKES = {
    "1: expected a token and a tag such": "o DET\n" + "gato NOUN\n" * 9,
    "3: expected 2 columns, as on most lines, but got 3": "a O\nb O\nSan Remo B-city\n",
    "3: expected 2 columns, as on most lines, but got 1": "a\tO\nb\tO\nc\nd\tO\n",
    "2: expected a tag such as O, B-city or I-city for 'b', but got 'X-c'": "a B-c\nb X-c\n",
    "2: expected a tag such as O, B-city or I-city for 'b', but got 'B'": "a O\nb B\n",
    "1: expected a token and a tag": "just\nwords\n\nhere\n",
    "2: the tags mark 0 slots, but `# details`": "# details = [{}]\na O\n",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_names_its_file_and_line(load, message):
    with pytest.raises(DataError, match=f"^a.conll:{re.escape(message)}"):
        load("a.conll", MISTAKES[message])
