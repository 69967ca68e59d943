"""The stand-ins for the methods of `str` and for the normal forms, against Python's own."""

import unicodedata

import pytest

from recurra.export.native.python import unicode
from recurra.export.native.python.code_points import HAN_START, HAN_STOP, every_character
from support.awkward_text import awkward_texts
from support.compiled import run_compiled

PREDICATES = ["isalpha", "isalnum", "isdigit", "isspace", "isupper", "istitle"]
METHODS = [*PREDICATES, "lower", "upper", "casefold"]
FORMS = ["NFC", "NFD", "NFKC", "NFKD"]
TEXTS = [
    *awkward_texts(400),
    *awkward_texts(200, "Σa'\u1100\u1161\u11a8"),
    *every_character()[::997],
]


@pytest.mark.parametrize("name", METHODS)
def test_a_method_gives_what_python_gives(name):
    for text in TEXTS:
        assert getattr(unicode, name)(text) == getattr(text, name)(), ascii(text)


@pytest.mark.parametrize("form", FORMS)
def test_a_normal_form_is_what_python_gives(form):
    for text in TEXTS:
        assert unicode.normalize(form, text) == unicodedata.normalize(form, text), ascii(text)


def everything(text):
    classes = text.isalpha(), text.isalnum(), text.isdigit(), text.isspace()
    cases = text.isupper(), text.istitle(), text.lower(), text.upper(), text.casefold()
    return [*classes, *cases, *(unicodedata.normalize(form, text) for form in FORMS)]


def test_compiled_code_gives_what_python_gives():
    assert run_compiled(everything, [(text,) for text in TEXTS]) == list(map(everything, TEXTS))


def test_spaces_are_those_of_python():
    found = [code_point for code_point in range(0x3100) if unicode.is_space(code_point)]
    assert found == [ord(c) for c in every_character() if c.isspace()]


def test_the_chinese_characters_that_skip_the_tables_never_change():
    block = every_character()[HAN_START:HAN_STOP]
    assert block == block.upper() == block.casefold() == unicodedata.normalize("NFKD", block)
    assert not any(map(unicodedata.combining, block))


@pytest.mark.parametrize("text", ["to boston", "去台北", "déjà vu"])
def test_a_text_that_does_not_change_is_not_copied(text):
    assert unicode.lower(text) is unicode.normalize("NFKC", text) is text
