import re
from pathlib import Path

import pytest

from recurra.tasks.slots.data import DataError, Example, Span, read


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
def test_mistakes_name_the_files_and_the_line(load_folder, files, message):
    with pytest.raises(DataError, match=re.escape(message)):
        load_folder(*files)
