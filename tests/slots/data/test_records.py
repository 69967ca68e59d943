import json
import re

import numpy as np
import pytest

from recurra.tasks.slots.data import DataError, Example, Span, from_dicts


def slot(name, start, end, **more):
    return {"slot": name, "start": start, "end": end, **more}


def line(text="to Oslo", *slots, **more):
    return json.dumps({"text": text, "slots": slots, **more}) + "\n"


def test_every_field_is_read(load):
    city = slot("city", 5, 8, text="NYC", value="New York", role="to", group=1)
    data = load("a.jsonl", "\n" + line("🚕 to NYC", city, intent="go"))
    assert data.examples == (
        Example("🚕 to NYC", "go", (Span("city", 5, 8, "New York", "to", "1"),)),
    )
    assert data.examples[0].source == "a.jsonl:2"
    assert data.notices == ()


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [("add 250g flour", (4, 7), (7, 8)), ("CCTV74月15号", (0, 5), (5, 10))],
)
def test_boundaries_inside_a_word_keep_their_offsets(load, text, first, second):
    (example,) = load("a.jsonl", line(text, slot("b", *second), slot("a", *first))).examples
    assert example.slots == (Span("a", *first), Span("b", *second))


def test_white_space_is_trimmed_from_spans_and_counted(load):
    data = load("a.jsonl", line("to Oslo now", slot("city", 2, 8), slot("time", 7, 11)))
    assert data.examples[0].slots == (Span("city", 3, 7), Span("time", 8, 11))
    assert data.notices == ("a.jsonl:1: trimmed white space from a slot: ' Oslo ' (and 1 more).",)


def test_predictions_are_examples(load):
    common = {"confidence": 0.9, "ranking": [], "in_scope": True, "tokens": []}
    city = slot("city", 0, 4, text="Oslo", value="Oslo", confidence=0.8)
    date = slot("date", 5, 10, text="today", value="2027-01-01", confidence=0.0)
    data = load("a.jsonl", line("Oslo today", city, date, intent="go", **common) + line(""))
    assert data.examples == (
        Example("Oslo today", "go", (Span("city", 0, 4), Span("date", 5, 10))),
    )
    assert data.notices == (
        "a.jsonl:1: a predicted value is not learnt as a synonym: 'date'.",
        "a.jsonl:2: skipped an example with no text.",
    )


def test_what_other_tools_write_is_understood(load):
    content = '\ufeff{"Text": "a\tb\u2028", "INTENT": 3, "id": 1, "slots": [%s]}\n'
    data = load("a.jsonl", "\n" + content % json.dumps(slot("x", 0.0, 1.0)))
    assert data.examples == (Example("a\tb\u2028", "3", (Span("x", 0, 1),)),)
    assert data.notices == ("a.jsonl:2: ignored unknown keys: 'id'.",)


def test_likely_slips_are_noticed_and_kept(load):
    content = [
        line("hi", intent="greet"),
        line("hi", intent="greet"),
        line("hi", intent="Greet"),
        line("hi", slot("name", 0, 2), intent="greet"),
        line("bye"),
    ]
    data = load("a.jsonl", "".join(content))
    assert len(data.examples) == 5
    assert data.notices == (
        "a.jsonl:2: the same example appears twice: 'hi' is also at a.jsonl:1.",
        "a.jsonl:3: the same sentence stands under two intents: 'hi' is also at a.jsonl:1.",
        "a.jsonl:4: the same sentence is labelled with different slots: 'hi' is also at a.jsonl:1.",
        "a.jsonl:3: two intents are spelt almost alike, and are kept apart: 'greet' and 'Greet'.",
        "a.jsonl:5: no intent, though other examples have one.",
    )


MISTAKES = {
    "offsets 2 to 6 hold ' Osl'. It stands at 3 to 7": line(
        "to Oslo", slot("c", 2, 6, text="Oslo")
    ),
    "runs from 3 to 8, but expected 0 <= start < end <= 7": line("to Oslo", slot("c", 3, 8)),
    "runs from -4 to 7": line("to Oslo", slot("c", -4, 7)),
    "runs from 3 to 3": line("to Oslo", slot("c", 3, 3)),
    "slot 'a' ('to Os', 0 to 5) overlaps slot 'b' ('Oslo', 3 to 7)": line(
        "to Oslo", slot("a", 0, 5), slot("b", 3, 7)
    ),
    "covers only white space": line("to Oslo", slot("c", 2, 3)),
    "a slot has an empty name": line("to Oslo", slot(" ", 3, 7)),
    "to be a whole number, but got True": line("to Oslo", slot("c", True, 7)),
    "to be a whole number, but got 2.5": line("to Oslo", slot("c", 2.5, 7)),
    "to be a whole number, but got nan": line("to Oslo", slot("c", float("nan"), 7)),
    "to be a whole number, but got a huge number": line("to Oslo", slot("c", 0, 10**400)),
    "expected a slot to be an object in braces, but got a list": line("a", slot("c", 0, 1), [3]),
    'expected "slots" in an example to be a list': '{"text": "a", "slots": "a"}',
    "it has no such key, only 'utt'": '{"utt": "a"}',
    "'entities' seems to hold slots": '{"text": "a", "entities": [1]}',
    "The key 'text' appears twice": '{"text": "a", "text": "b"}',
    "one key in two spellings": '{"text": "a", "Text": "b"}',
    "'\\ud83d' is half of a character": line("cut \ud83d"),
    "control character, but got '\\x1b[2J'": line(intent="\x1b[2J"),
    "at most 200 characters": line(intent="x" * 201),
    "not valid JSON. Expecting ',' delimiter at the line end": '{"text": "a"',
    "',' follows the JSON value": '{"text": "a"},',
    "expected an object, but got a list. Write one whole object": '[{"text": "a"}]',
    "Nested too deeply": "[" * 1_000_000,
    "A number has thousands of digits": "1" * 100_000,
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_names_its_file_and_line(load, message):
    with pytest.raises(DataError, match=rf"^a\.jsonl:2: .*{re.escape(message)}"):
        load("a.jsonl", line() + MISTAKES[message])


def test_python_values_pass_the_same_checks():
    expected = Example("to Oslo", "go", (Span("city", 3, 7),))
    record = {"text": "to Oslo", "intent": "go", "slots": [slot("city", np.int64(3), 7)]}
    untrimmed = Example("to Oslo", "go", (Span("city", 2, 7),))
    assert from_dicts([record, untrimmed]).examples == (expected, expected)
    with pytest.raises(DataError, match=r"^example 2: slot 'city' runs from 3 to 9"):
        from_dicts([record, Example("to Oslo", "go", (Span("city", 3, 9),))])


def massive(*partitions):
    rows = ({"partition": name, "utt": name, "annot_utt": name} for name in partitions)
    return "\n".join(map(json.dumps, rows))


def texts(data):
    return [example.text for example in data.examples]


def test_spans_are_aligned_to_the_raw_text(load):
    row = {"id": "1", "partition": "train", "scenario": "alarm", "intent": "alarm_set"}
    row |= {"utt": "这周五点叫我", "annot_utt": "[date : 这周] [time : 五点] 叫我"}
    data = load("zh-CN.jsonl", json.dumps(row))
    spans = (Span("date", 0, 2), Span("time", 2, 4))
    assert data.examples == (Example("这周五点叫我", "alarm_set", spans, partition="train"),)
    assert data.notices == ()


def test_a_row_that_was_never_annotated_is_an_error(load):
    with pytest.raises(DataError, match=r'^a.jsonl:1: "annot_utt" is empty'):
        load("a.jsonl", '{"utt": "hi", "annot_utt": ""}')


def test_each_use_sees_its_own_rows(load):
    data = load("a.jsonl", massive("test", "train", "dev") + '\n{"text": "unmarked", "slots": []}')
    assert texts(data.for_training()) == ["train", "unmarked"]
    assert texts(data.for_validation()) == ["dev", "unmarked"]
    assert texts(data.for_scoring()) == ["test", "unmarked"]
    assert data.for_scoring().notices == ("Left out of scoring: 2 rows marked dev or train.",)
    assert data.for_training().for_training() == data.for_training()


def test_scoring_says_when_there_are_no_test_rows(load):
    scored = load("a.jsonl", massive("train", "dev")).for_scoring()
    assert texts(scored) == ["dev"]
    assert scored.notices[0] == "There are no test rows, so scoring uses the dev rows."


def test_test_rows_are_never_trained_or_validated_on(load):
    data = load("a.jsonl", massive("test"))
    for use in (data.for_training, data.for_validation):
        with pytest.raises(DataError, match=r"^a.jsonl:1: expected .* but all are marked test"):
            use()


@pytest.mark.parametrize("intent", ["go", " go ", "", None, 3, "a\tb", '["go"]'])
@pytest.mark.parametrize(
    "city", [("city", 3, 7), (" city", 2, 7), ("", 3, 7), ("city", 3, 9), ("city", True, 7.0)]
)
def test_the_usual_record_is_read_as_any_other(intent, city):
    def outcome(text_key):
        try:
            return from_dicts([{text_key: "to Oslo", "intent": intent, "slots": [slot(*city)]}])
        except DataError as error:
            return str(error)

    assert outcome("text") == outcome("Text")
