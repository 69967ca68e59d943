"""Files as their authors saved them, against counts taken without the readers."""

import json
import re
import zipfile

import pytest

from recurra.tasks.slots.data import convert, read
from support.corpora import CORPORA, needs_corpora

pytestmark = needs_corpora

# What starts each example, and each slot.
MARKS = {
    "conll/de.valid.conll": ("^# id = ", r"\tB-[^\t]*$"),
    "conll/zh.valid.conll": ("^# id = ", r"\tB-"),
    "conll/wnut17train.conll": (r"^\t?\n", r"\tB-"),
    "luis/HomeAutomation.json": ('"text"', '"startPos"'),
    "massive/en-US.jsonl": ('"utt"', " : "),
    "massive/zh-CN.jsonl": ('"utt"', " : "),
    "rasa/demo-rasa.json": ('"text"', '"entity"'),
    "rasa/demo-rasa_zh.json": ('"text"', '"entity"'),
    "snips/flights_dataset.json": (r'"data": \[\s*\{\s*"(text|entity)"', '"slot_name"'),
    "snips/lights_dataset.json": (r'"data": \[\s*\{\s*"(text|entity)"', '"slot_name"'),
    "snips/validate_BookRestaurant.json": ('"data"', '"entity"'),
    **{
        f"tables/transport_{name}.csv": (r"^\w+;transport;", r'\[\w+ : (?=.*";".*";")')
        for name in ("query", "taxi", "ticket")
    },
}


@pytest.mark.parametrize("name", MARKS)
def test_no_example_or_slot_is_lost(name):
    path = CORPORA / "formats" / name
    text = path.read_text(encoding="utf-8")
    examples = read(path).examples
    counts = [len(re.findall(mark, text, re.MULTILINE)) for mark in MARKS[name]]
    assert [len(examples), sum(len(example.slots) for example in examples)] == counts


def test_an_agent_loses_no_phrase_or_slot():
    path = CORPORA / "formats" / "dialogflow" / "BikeShopAgent.zip"
    with zipfile.ZipFile(path) as archive:
        text = b"".join(archive.read(name) for name in archive.namelist() if "_usersays" in name)
    examples = read(path).examples
    assert len(examples) == text.count(b'"isTemplate"')
    assert sum(len(example.slots) for example in examples) == text.count(b'"alias"')


@pytest.mark.parametrize(("locale", "corpus"), [("en-US", "en"), ("zh-CN", "zh")])
def test_massive_equals_its_separate_conversion(locale, corpus):
    def key(text, intent, slots):
        return text, intent, tuple(slots)

    lines = (CORPORA / "slots" / f"massive-{corpus}" / "test.jsonl").read_bytes().splitlines()
    known = {
        key(row["text"], row["intent"], ((s["slot"], s["start"], s["end"]) for s in row["slots"]))
        for row in map(json.loads, lines)
    }
    scored = read(CORPORA / "formats" / "massive" / f"{locale}.jsonl").for_scoring().examples
    assert len(scored) > 50
    assert {
        key(e.text, e.intent, ((s.slot, s.start, s.end) for s in e.slots)) for e in scored
    } <= known


@pytest.mark.parametrize("to", ["jsonl", "rasa", "conll", "csv"])
@pytest.mark.parametrize("name", ["conll/zh.valid.conll", "massive/en-US.jsonl", "rasa/faq-zh.yml"])
def test_conversion_keeps_every_example(load, name, to):
    data = read(CORPORA / "formats" / name)
    assert set(load("converted", convert(data, to).content).examples) == set(data.examples)
