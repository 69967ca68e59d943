import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from recurra.text.tokens import MAX_CHARACTERS, TOKEN_PATTERN, TextTooLongError, fold, tokenize


def pieces(text):
    return [text[token.start : token.end] for token in tokenize(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("add 250g flour", ["add", "250", "g", "flour"]),
        ("🎉", ["🎉"]),
        ("👩‍👩‍👧🇳🇴👍🏽", ["👩‍👩‍👧", "🇳🇴", "👍🏽"]),
        ("21️⃣", ["2", "1️⃣"]),
        ("订2张iPhone 15发布会", ["订", "2", "张", "iPhone", "15", "发", "布", "会"]),
        ("서울에서", ["서", "울", "에", "서"]),
        ("cafe\u0301 दिल्ली", ["cafe\u0301", "दिल्ली"]),
        ("to -4, o'clock", ["to", "-", "4", ",", "o", "'", "clock"]),
        ("\ufeffa\u00a0b\u200bc\x00\u3000", ["a", "b", "c"]),
        (" \t\r\n", []),
    ],
)
def test_tokens_are_cut_finely(text, expected):
    assert pieces(text) == expected


@pytest.mark.parametrize(
    ("text", "token"),
    [
        ("🚕 to Bern", ("bern", 5, 9)),
        ("İzmir'den Bursa'ya", ("bursa", 10, 15)),
        ("Straße nach Ulm", ("ulm", 12, 15)),
    ],
)
def test_folding_moves_no_offset(text, token):
    assert token in tokenize(text)


@pytest.mark.parametrize(
    "forms",
    [
        ("Straße", "STRASSE"),
        ("İzmir", "izmir", "IZMIR", "ızmır"),
        ("１５", "15"),
        ("Café", "cafe\u0301"),
        ("’", "'"),
    ],
)
def test_case_width_and_composition_fold_away(forms):
    assert len(set(map(fold, forms))) == 1


@given(st.text(st.characters(), max_size=40))
def test_tokens_are_ordered_and_cover_every_letter_and_digit(text):
    done = 0
    for word, start, end in tokenize(text):
        assert done <= start < end
        assert word
        assert " " not in word
        assert not any(map(str.isalnum, text[done:start]))
        done = end
    assert not any(map(str.isalnum, text[done:]))


def test_the_limit_is_stated():
    assert len(tokenize("x" * MAX_CHARACTERS)) == 1
    with pytest.raises(TextTooLongError, match="at most 20,000 characters"):
        tokenize("x" * (MAX_CHARACTERS + 1))


def test_ascii_is_cut_as_the_stored_pattern_cuts_it():
    pattern = regex.compile(TOKEN_PATTERN, regex.V1)
    pairs = "".join(chr(a) + chr(b) for a in range(128) for b in range(128))
    for text in (pairs[:16_384], pairs[16_384:]):
        assert tokenize(text) == [(m[0].lower(), *m.span()) for m in pattern.finditer(text)]


@given(st.text("🇹🇼🇳a \u0301\u200d\u0600\u093e", max_size=12))
def test_flags_are_cut_as_the_pattern_says(text):
    assert pieces(text) == regex.findall(TOKEN_PATTERN, text, regex.V1)


def test_a_pile_of_marks_is_folded_from_its_first_thirty():
    assert fold("a" + "\u0301\u0323" * 5000) == fold("a" + "\u0301\u0323" * 15)
