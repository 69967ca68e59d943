import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recurra.tasks.translate.subwords import END, UNKNOWN, SubwordTokenizer, as_source

TEXTS = [
    "你好，世界！他说：“（好）”……１２３",
    "订2张iPhone 15的票。",
    "Ça va\u00a0? ½ ﬁn  ™ e\u0301 🎉",
    "<unk> and </s> are text here",
]


@pytest.mark.parametrize("merges", [None, 0, 10_000])
def test_text_comes_back_as_it_was_written(merges):
    units = SubwordTokenizer.learn(TEXTS, merges)
    for text in TEXTS:
        *numbers, end = units.encode(text)
        assert end == END
        assert not {UNKNOWN, END} & set(numbers)
        assert units.decode(numbers) == text


@settings(max_examples=25)
@given(st.lists(st.text(min_size=1).filter(as_source), min_size=1, max_size=3))
def test_any_corpus_however_small_is_covered(texts):
    units = SubwordTokenizer.learn(texts)
    for text in texts:
        numbers = units.encode(text)[:-1]
        assert UNKNOWN not in numbers
        assert as_source(units.decode(numbers)) == as_source(text)


def test_no_chinese_unit_brings_a_space():
    units = SubwordTokenizer.learn(["我们很好。", "我们不好。"] * 9, 50)
    assert [piece for piece in units.pieces(range(len(units))) if " " in piece] == [" "]


def test_learning_is_repeatable_and_silent(capfd):
    assert (
        SubwordTokenizer.learn(TEXTS).array().tobytes()
        == SubwordTokenizer.learn(TEXTS).array().tobytes()
    )
    assert capfd.readouterr() == ("", "")


def test_a_character_outside_the_sample_is_still_a_unit(monkeypatch):
    monkeypatch.setattr("recurra.tasks.translate.subwords._SAMPLE", 20)
    assert UNKNOWN not in SubwordTokenizer.learn(["ab ab"] * 20 + ["ab 猫"]).encode("猫")


def test_an_unseen_character_is_read_as_a_form_that_was_seen():
    units = SubwordTokenizer.learn(["it's a cafe, no?"])
    assert units.encode("It’s A café，ＮＯ？") == units.encode("it's a cafe,no?")
    assert units.encode("a 猫")[-2] == UNKNOWN
    pieces = units.split("a 猫")
    assert len(pieces) == len(units.encode("a 猫"))
    assert "".join(pieces) == " a 猫</s>"


def test_a_source_ignores_spacing_and_composition():
    assert as_source(" cafe\u0301\t\u00a0noir\n") == "café noir"
