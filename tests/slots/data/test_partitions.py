"""MASSIVE, whose files hold the rows for training, validation and testing together."""

import json

import pytest

from recurra.tasks.slots.data import DataError, Example, Span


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
    data = load("a.jsonl", massive("test", "train", "dev") + '\n{"text": "unmarked"}')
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
