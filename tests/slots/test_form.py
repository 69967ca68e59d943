"""A form over several turns, and the example assistant that is built on it."""

import json
import runpy

import pytest

import recurra
from support.slot_models import ROOT

NOW = "2027-03-15T09:30"  # a Monday
REQUIRED = ["origin", "destination", "departure_date"]
EXAMPLE = runpy.run_path(str(ROOT / "examples" / "assistant.py"))


@pytest.fixture(scope="module")
def model():
    return EXAMPLE["build"]("en")


def told(model, *turns, **settings):
    form = recurra.Form(model, required=REQUIRED, **settings)
    for turn in turns:
        form.tell(turn, now=NOW)
    return form


def test_the_first_missing_slot_counts_as_asked(model):
    form = told(model, "hello", "I want to go to Taipei")
    assert (form.intent, form.values) == ("book", {"destination": "Taipei"})
    assert form.missing == ["origin", "departure_date"]
    form.tell("Denver")
    form.tell("tomorrow", now=NOW)
    assert [form.values[name] for name in REQUIRED] == ["Denver", "Taipei", "2027-03-16"]
    assert not form.missing


def test_an_answer_keeps_the_intent(model):
    form = told(model, "how much is a ticket to Paris?")
    answer = form.tell("Boston")
    assert answer.in_scope
    assert answer.intent == form.intent == "ask_price"


@pytest.mark.parametrize(
    "correction",
    [
        *("no, to Denver", "no, Denver", "sorry, I meant Denver"),
        *("Denver instead", "Denver, not Boston", "not Boston, Denver"),
    ],
)
def test_a_correction_replaces_the_value(model, correction):
    assert told(model, "a ticket to Boston", correction).values == {"destination": "Denver"}


@pytest.mark.parametrize(
    "turn",
    ["not Oslo", "Oslo is wrong", "anywhere except Oslo", "I don't want to fly to Oslo"],
)
def test_a_disowned_value_fills_no_slot(model, turn):
    assert told(model, "a ticket to Oslo", turn).values == {}


def test_an_excluded_value_is_no_answer(model):
    assert told(model, "a ticket to Oslo", "any city but Rome").values == {"destination": "Oslo"}


def test_a_yes_keeps_the_offer_whatever_follows(model):
    assert told(model, "a ticket to Bostn", "yes, no worries").values == {"destination": "Boston"}


def test_the_assistant_asks_again_for_what_cannot_be(model):
    assistant = EXAMPLE["Assistant"](model, "en")
    assert "Where from?" in assistant.reply("from Oslo to Oslo tomorrow", NOW)
    assistant.reply("Rome", NOW)
    assert "How many" in assistant.reply("0", NOW)
    assert "Shall I book" in assistant.reply("2", NOW)
    for remark in ("hmm", "that is a lot", "phone my sister"):
        assistant.reply(remark, NOW)
    assert (assistant.bookings, assistant.form.missing) == ([], [])


def test_a_correction_goes_to_the_slot_whose_value_it_disowns(model):
    form = told(model, "to Boston", "Paris", "tomorrow", "Denver, not Boston")
    assert [form.values[name] for name in REQUIRED] == ["Paris", "Denver", "2027-03-16"]
    answer = told(model, "to Boston", "Denver, not Paris")
    assert answer.values == {"destination": "Boston", "origin": "Denver"}


@pytest.mark.parametrize("remark", ["correct", "looks good", "perfect", "don't book it"])
def test_a_remark_leaves_a_full_form_as_it_is(model, remark):
    request = "from Paris to Boston tomorrow"
    assert told(model, request, remark).values == told(model, request).values


@pytest.mark.parametrize("reply", ["ok no", "right?", "ok, wait"])
def test_a_yes_that_is_taken_back_confirms_nothing(model, reply):
    assert not told(model, "I want to leave from Bostn", reply).values


@pytest.mark.parametrize("reply", ["that's not right", "is that right?", "ok wait"])
def test_the_assistant_books_only_on_a_plain_yes(model, reply):
    assistant = EXAMPLE["Assistant"](model, "en")
    assert "Shall I book" in assistant.reply("two tickets from Paris to Boston tomorrow", NOW)
    assistant.reply(reply, NOW)
    assert not assistant.bookings


def test_what_is_out_of_scope_changes_nothing(model):
    form = told(model, "a ticket to Boston")
    before = form.to_json()
    for text in ("what's the weather in Chicago tomorrow", "asdfgh", ""):
        assert not form.tell(text).in_scope
    assert form.to_json() == before


def test_an_unresolved_value_fills_nothing_and_takes_the_earlier_one_back(model):
    form = told(model, "from Paris to Boston", "no, I'm going to Zanthorp")
    assert (form.values, form.unclear) == ({"origin": "Paris"}, {"destination": "Zanthorp"})


def test_a_range_fills_only_a_slot_that_allows_it(model):
    text = "from Paris to Boston next week"
    assert told(model, text).missing == ["departure_date"]
    allowed = told(model, text, ranges=["departure_date"])
    assert allowed.values["departure_date"] == "2027-03-22/2027-03-28"


@pytest.mark.parametrize(
    ("reply", "origin"), [("yes", "Boston"), ("no", None), ("no, Austin", "Austin")]
)
def test_an_inexact_match_waits_for_confirmation(model, reply, origin):
    form = told(model, "I want to leave from Bostn")
    assert (form.offered, form.missing) == ({"origin": "Boston"}, REQUIRED)
    assert form.tell(reply).in_scope
    assert (form.values.get("origin"), form.offered) == (origin, {})
    with pytest.raises(recurra.RecurraError, match="No value is offered"):
        form.confirm()


def test_a_saved_form_goes_on_where_it_stopped(model):
    form = told(model, "from Bostn to Paris for under 200 euros", ranges="price")
    again = recurra.Form.from_json(model, json.loads(json.dumps(form.to_json())))
    assert vars(again) == vars(form)
    again.confirm()
    assert again.values == {"origin": "Boston", "destination": "Paris", "price": "../200"}
    assert (again.units, form.offered) == ({"price": "EUR"}, {"origin": "Boston"})
    with pytest.raises(recurra.RecurraError, match="its 'values' is missing or wrong"):
        recurra.Form.from_json(model, form.to_json() | {"values": []})
    with pytest.raises(recurra.RecurraError, match="but got 'orign'"):
        recurra.Form(model, required=["orign"])


def test_the_assistant_books_the_readmes_conversation(model):
    shown = (ROOT / "README.md").read_text("utf-8").split("```text\n> ")[1].split("\n```")[0]
    assistant = EXAMPLE["Assistant"](model, "en")
    for turn in shown.split("\n> "):
        said, reply = turn.split("\n")
        assert assistant.reply(said, NOW) == reply
    (booking,) = assistant.bookings
    assert (booking["origin"], booking["passengers"]) == ("Boston", 2)
