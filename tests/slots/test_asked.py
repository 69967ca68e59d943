"""Short answers to a question about a slot."""

import json

import pytest

import recurra
from recurra.cli import main
from recurra.export.int8 import rounded
from recurra.tasks.slots import data
from support.pages import content
from support.slot_models import ROOT, booking_model, example, found, train, travel_model

CITIES = {
    "en": "Denver|Taipei|new york|Portland|Lyon|Albuquerque|San Diego|Nashville|Krakow|Tel Aviv",
    "zh": "北京|台北|乌鲁木齐|東京|无锡|宁波|洛阳|温哥华|珠海|西宁",
}
DATES = {"en": "tomorrow|next Monday|November 2nd|12/3", "zh": "明天|下周一|十一月二号|3月5日"}


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("frame", ["{}", "polite"])
def test_a_bare_value_fills_the_slot_that_was_asked_for(language, frame):
    frame = frame.replace("polite", {"en": "maybe {}, please", "zh": "那就{}吧"}[language])
    slots = {
        "origin": CITIES,
        "destination": CITIES,
        "departure_date": DATES,
        "arrival_date": DATES,
    }
    right = []
    for slot, values in slots.items():
        for value in values[language].split("|"):
            answer = booking_model(language).predict(frame.format(value), asked=[slot])
            right.append(answer.in_scope and found(answer) == [(slot, value)])
    assert sum(right) >= 0.9 * len(right)


@pytest.mark.parametrize(
    ("language", "text", "slots"),
    [
        ("en", "no, from Boston", [("origin", "Boston")]),
        ("en", "tomorrow", [("departure_date", "tomorrow")]),
        ("en", "Paris to London", [("origin", "Paris"), ("destination", "London")]),
        ("en", "not Boston, Denver", [("destination", "Denver")]),
        ("en", "I don't know", []),
        ("zh", "不对，从北京出发", [("origin", "北京")]),
        ("zh", "还没想好", []),
    ],
)
def test_a_question_is_only_a_hint(language, text, slots):
    assert found(booking_model(language).predict(text, asked="destination")) == slots


def test_a_question_does_not_bring_everything_into_scope():
    texts = ["asdfgh", "???", "", "tell me a joke about cats"]
    assert not any(each.in_scope for each in booking_model().predict(texts, asked="origin"))


def test_an_unknown_slot_is_refused():
    with pytest.raises(recurra.RecurraError, match=r"but got 'town'. It has arrival, depart"):
        travel_model().predict([], asked=["to", "town"])


def test_int8_and_the_commands_take_a_question(tmp_path, capsys):
    path = tmp_path / "small.recurra"
    rounded(booking_model()).save(path)
    for slot in ("origin", "destination"):
        with pytest.raises(SystemExit):
            main(["predict", str(path), "Denver", "--json", "--asked", slot])
        assert json.loads(capsys.readouterr().out)["slots"][0]["slot"] == slot
        page = content(booking_model(), "Denver", asked=[slot])
        assert page["spans"][0]["name"] == page["places"][0][0]["name"] == slot


@pytest.mark.parametrize("version", ["format-1", "format-2-int8"])
def test_a_model_that_never_learnt_of_questions_favours_the_asked_slot(version):
    model = recurra.load(ROOT / f"tests/released/models/slots-full.{version}.recurra")
    for role in ("from", "to"):
        _, answer = model.predict(["", "Oslo"], asked=f"city:{role}", tokens=True)
        assert [(slot.text, slot.role) for slot in answer.slots] == [("Oslo", role)]
    assert model.predict("fly to Bern", asked="city:from").slots[0].role == "to"


def test_the_data_teaches_what_a_question_changes():
    """Only the question tells the slots apart, and made-up answers have no such sentence."""
    records = [
        example(f"that makes [{number}]({slot}) all in all then") | {"asked": [slot]}
        for slot in ("adults", "nights")
        for number in range(1, 13)
    ]
    assert recurra.evaluate(train(records), records).slot_f1 == 100


RECORDS = [
    example("[3](adults)", "book") | {"asked": ["adults", "nights", "adults"]},
    example("[3](nights)", "book") | {"asked": "nights"},
    example("hello", "greet") | {"asked": []},
]


@pytest.mark.parametrize("to", ["jsonl", "rasa", "conll"])
def test_conversion_keeps_the_question(to, tmp_path):
    conversion = data.convert(data.from_dicts(RECORDS), to)
    path = tmp_path / f"data.{to.replace('rasa', 'yml')}"
    path.write_bytes(conversion.content)
    assert [e.asked for e in data.read(path).examples] == [("adults", "nights"), ("nights",), ()]
    report = data.check(path)
    assert [*conversion.losses, *report.conflicts, *report.duplicates, *report.notices] == []


def test_a_lost_or_misspelt_question_gets_a_notice():
    (loss,) = data.convert(data.from_dicts(RECORDS), "csv").losses
    assert "csv loses the slots that were asked for" in loss
    (notice,) = data.from_dicts([RECORDS[0] | {"asked": ["adult"]}]).notices
    assert notice == "example 1: no example marks a slot that was asked: 'adult'."
    with pytest.raises(recurra.RecurraError, match=r"example 1: .*asked.* a list"):
        data.from_dicts([RECORDS[0] | {"asked": True}])


def test_a_rasa_block_may_have_a_question(tmp_path):
    (path := tmp_path / "nlu.yml").write_text(
        "nlu:\n- intent: book\n  metadata: {recurra: {asked: to}}\n  examples: |\n    - [Ulm](to)\n"
    )
    assert data.read(path).examples[0].asked == ("to",)
