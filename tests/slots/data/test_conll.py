import re
from pathlib import Path

import pytest

from recurra.tasks.slots.data import DataError, Example, Span, read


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
        ("Word Tag\n\nto O\nOslo B-city\n", None),
        ("to O _\nOslo B-city _\n", None),
        ("to O\nOslo B-city\ngo\n", "go"),
    ],
    ids=["conll-2003", "tag-first", "bare", "numbered", "header", "trailing", "intent-line"],
)
def test_layouts(load, content, intent):
    assert load("a.conll", content).examples == (Example("to Oslo", intent, (Span("city", 3, 7),)),)


def test_positions_after_characters_are_dropped(load):
    digits = " ".join(f"{n % 10}{n}" for n in range(12))
    content = (
        columns("在0 广0 州1 10 01 号0", "O B-c I-c O O O") + "\n" + columns(digits, "O " * 12)
    )
    assert load("a.conll", content).examples == (
        Example("在广州10号", None, (Span("c", 1, 3),)),
        Example("012345678901"),
    )
    assert load("a.conll", columns("10 20 30", "O O O")).examples == (Example("10 20 30"),)


@pytest.mark.parametrize("gap", ["\t", " "])
@pytest.mark.parametrize("space", [" ", "<space>", "[SPACE]", "▁"])
def test_a_file_of_characters_is_joined_in_any_script(load, space, gap):
    def rows(text, tag):
        return "".join(f"{space if c == ' ' else c}{gap}{tag}\n" for c in text)

    content = rows("in ", "O") + rows("Le Mans", "I-c") + "\n" + rows("ok", "O")
    assert load("a.conll", content).examples == (
        Example("in Le Mans", None, (Span("c", 3, 10),)),
        Example("ok"),
    )


@pytest.mark.parametrize("name", ["a.conll", "a.txt"])
@pytest.mark.parametrize("middle", ["", "-X- _ ", "NN I-NP "])
def test_a_hash_may_come_first_and_a_name_may_hold_spaces(load, name, middle):
    rows = ["# {}O", "7 {}B-Room no", "for {}O", "Al {}B-A b c", "Bo {}I-A b c", "or {}O", "me {}O"]
    content = "# from the log\n" + "\n".join(row.format(middle) for row in [*rows, "now {}O"])
    spans = (Span("Room no", 2, 3), Span("A b c", 8, 13))
    assert load(name, content).examples == (Example("# 7 for Al Bo or me now", None, spans),)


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


@pytest.mark.parametrize("letters", ["I I B", "B I B", "B E S", "B L U", "I E E", "b i b"], ids=str)
def test_every_scheme_gives_the_same_two_slots(load_folder, letters):
    tags = " ".join(f"{letter}-city" for letter in letters.split())
    (example,) = load_folder("New York Oslo", tags, "go").examples
    assert example == Example("New York Oslo", "go", (Span("city", 0, 8), Span("city", 9, 13)))
    assert example.source == f"{Path('f/seq.in')}:1"


def test_a_slot_ends_where_its_name_changes_or_a_gap_comes(load_folder):
    (example,) = load_folder("a b c d", "B-home-city I_to_x O I_to_x").examples
    assert example.slots == (Span("home-city", 0, 1), Span("to_x", 2, 3), Span("to_x", 6, 7))


@pytest.mark.parametrize(
    ("tokens", "tags", "text", "covered"),
    [
        ("哈 尔 滨", "B-x M-x E-x", "哈尔滨", "哈尔滨"),
        ("订 1 1 月 的", "O B-x I-x I-x O", "订11月的", "11月"),
        ("订 2 张 iPhone 15 的 票 。", "O O O B-x I-x O O O", "订2张iPhone 15的票。", "iPhone 15"),
        ("서울 에 가다", "B-x O O", "서울 에 가다", "서울"),
        ("a b c", "O B-x O", "a b c", "b"),
        ("  to  San\tRemo  ", "O B-x  I-x ", "to San Remo", "San Remo"),
        ("to San\xa0Remo", "O B-x", "to San\xa0Remo", "San\xa0Remo"),
        ("to\xa0San\xa0Remo", "O B-x I-x", "to San Remo", "San Remo"),
        ("去 \u3000 北 京", "O O B-x I-x", "去\u3000北京", "北京"),
        ("# #garden", "O B-x", "# #garden", "#garden"),
    ],
)
def test_tokens_are_joined_as_their_script_is_written(load_folder, tokens, tags, text, covered):
    (example,) = load_folder(tokens, tags).examples
    (span,) = example.slots
    assert (example.text, example.text[span.start : span.end]) == (text, covered)


def test_labels_are_optional(load_folder):
    data = load_folder("hi", "O")
    assert data.examples == (Example("hi"),)
    assert data.notices == ("f: no file named label, so the examples have no intents.",)


@pytest.mark.parametrize(
    "files", [("a\n\nb\n", "O\n\nO", "x\n\ny\n\n\n"), ("\na\n \nb", "O\nO\n", "x \r\ny\r\n")]
)
def test_blank_lines_shift_nothing(load_folder, files):
    assert load_folder(*files).examples == (Example("a", "x"), Example("b", "y"))


def test_a_blank_label_is_no_intent(load_folder):
    assert [e.intent for e in load_folder("a\nb", "O\nO", "\ny").examples] == [None, "y"]


def test_naming_the_parts_reads_the_folder_once(load_folder):
    expected = load_folder("a", "O", "x")
    Path("f/label").rename("f/Label.txt")
    assert read(Path("f").iterdir()) == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (("a\nb c", "O\nO"), "f/seq.in:2 has 2 tokens, but f/seq.out:2 has 1 tags"),
        (("a\nb", "O\nO", "x"), "f/seq.in has 2, f/seq.out has 2, f/label has 1"),
        (("\nb", "\nO", "x\ny"), "f/seq.in:1 is empty, but f/label:1 holds the intent 'x'"),
        (("a\nb", "O\ncity"), "f/seq.out:2: expected a tag such as O, B-city or I-city for 'b'"),
        (("a", "B-"), "but got 'B-'"),
        (("a", None), "f: expected seq.in and seq.out, but seq.out is missing"),
    ],
)
def test_a_mistake_in_a_folder_names_the_files_and_the_line(load_folder, files, message):
    with pytest.raises(DataError, match=re.escape(message)):
        load_folder(*files)
