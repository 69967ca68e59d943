"""Compiled methods of `str` and normal forms, against Python's own."""

import unicodedata

from recurra.export.native.python.machine import Status
from recurra.export.native.python.unicode_tables import HAN_START, HAN_STOP, every_character
from support.awkward_text import awkward_texts
from support.compiled import run_compiled

FORMS = ["NFC", "NFD", "NFKC", "NFKD"]


def everything(text):
    classes = text.isalpha(), text.isalnum(), text.isdigit(), text.isspace()
    cases = text.isupper(), text.istitle(), text.lower(), text.upper(), text.casefold()
    return [*classes, *cases, *(unicodedata.normalize(form, text) for form in FORMS)]


def test_the_results_are_those_of_python():
    texts = awkward_texts(2000) + awkward_texts(1000, "Σa'\u1100\u1161\u11a8")
    texts += every_character()[::397]
    found = run_compiled(everything, [(text,) for text in texts])
    assert [text for text, own in zip(texts, found, strict=True) if own != everything(text)] == []


def test_the_chinese_characters_that_skip_the_tables_never_change():
    block = every_character()[HAN_START:HAN_STOP]
    assert block == block.upper() == block.casefold() == unicodedata.normalize("NFKD", block)
    assert not any(map(unicodedata.combining, block))


def folded_length(text):
    return len(unicodedata.normalize("NFKC", text).casefold())


def test_a_text_that_outgrows_the_workspace_is_an_error():
    texts = "déjà vu 台北" * 100, "\ufdfa" * 100, "\ufb03" * 100
    found = run_compiled(folded_length, [(text,) for text in texts], workspace_bytes=5000)
    assert found == [1000, Status.WORKSPACE_TOO_SMALL, 300]
