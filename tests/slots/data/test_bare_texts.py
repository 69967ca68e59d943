"""Rows that nobody has labelled teach nothing."""

import json

import pytest

import recurra
from recurra.api import DataWarning
from recurra.tasks.slots.data import DataError, check, convert, from_dicts, read
from support.slot_models import example, found, train, travel

BARE = {"text": "fly to lima"}
NO_SLOTS = {"text": "nice day", "slots": []}
MARKED = example("fly to [oslo](to)")
FULL = example("fly to [bern](to)", "book")


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(contents):
        for name, content in contents.items():
            (tmp_path / name).write_text(content)
        return list(contents)

    return write


@pytest.mark.parametrize(
    ("contents", "place"),
    [
        ({"a.jsonl": lines(FULL, NO_SLOTS, BARE)}, "a.jsonl:3"),
        ({"a.jsonl": lines(FULL, BARE | {"intent": "", "slots": None})}, "a.jsonl:2"),
        ({"a.csv": "text,intent,to\nfly to bern,book,bern\nfly to lima,,\n"}, "a.csv:3"),
        ({"a.jsonl": lines(FULL), "b.csv": "text\nfly to lima\n"}, "b.csv:2"),
        ({"a.jsonl": lines(MARKED), "b.jsonl": lines(BARE)}, "b.jsonl:1"),
        ({"a.jsonl": lines(BARE), "b.conll": "to O\noslo B-to\n\nhi O\n"}, "a.jsonl:1"),
        ({"a.jsonl": lines(MARKED, NO_SLOTS, BARE)}, "a.jsonl:3"),
        ({"a.json": lines({"rasa_nlu_data": {"common_examples": [FULL, BARE]}})}, "a.json:1"),
    ],
)
def test_a_bare_text_is_left_out_with_one_notice(files, contents, place):
    data = read(files(contents))
    for purpose in ("training", "validation", "scoring"):
        chosen = getattr(data, f"for_{purpose}")()
        assert chosen.examples == tuple(e for e in data.examples if e.text != BARE["text"])
        (notice,) = chosen.notices[len(data.notices) :]
        assert notice.startswith(
            f"Left out of {purpose}: 1 row with no intent and no slots, first at {place}"
        )
    assert any(notice.startswith("Left out") for notice in check(list(contents)).notices)


@pytest.mark.parametrize(
    "contents",
    [
        {"a.jsonl": lines(FULL, NO_SLOTS)},
        {"a.jsonl": lines(MARKED, {"text": "nice day"})},
        {"a.csv": "text\nfly to [oslo](to)\nnice day\n"},
        {"a.conll": "# intent = book\nto O\noslo B-to\n\nnice O\nday O\n"},
    ],
)
def test_a_row_that_says_it_has_no_slots_is_kept(files, contents):
    assert read(files(contents)).for_training().examples[-1].text == "nice day"


@pytest.mark.parametrize("to", ["jsonl", "rasa", "conll", "csv"])
def test_a_bare_text_stays_bare_in_every_format(files, to):
    conversion = convert(from_dicts(from_dicts([FULL, BARE]).examples), to)
    back = read(files({"out.yml" if to == "rasa" else f"out.{to}": conversion.content.decode()}))
    assert ([e.labelled for e in back.examples], conversion.losses) == ([True, False], ())


def test_bare_texts_never_choose_the_epoch():
    assert from_dicts([FULL, BARE | {"partition": "dev"}]).rows("dev") == ()
    with pytest.raises(DataError, match="example 1: expected intents or slots to validate on"):
        from_dicts([BARE]).for_validation()


def test_a_model_finds_its_slots_though_most_rows_are_bare():
    data = travel() + [{"text": record["text"]} for record in travel()] * 3
    with pytest.warns(DataWarning, match="Left out of training: 96 rows .* first at example 33"):
        model = train(data)
    assert found(model.predict("fly to lima")) == [("to", "lima")]
    with pytest.warns(DataWarning, match="Left out of scoring: 96 rows"):
        assert recurra.evaluate(model, data).sentences == 32
