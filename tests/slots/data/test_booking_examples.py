from pathlib import Path

import pytest

from recurra.tasks.slots.data import read

BOOKING = Path(__file__).parents[3] / "examples" / "booking"

HELD_OUT = [
    "arrive Taipei at November 2nd",
    "leave Taipei on November 2nd",
    "我要订十一月二号从台北到上海的票",
    "November 2nd",
    "十一月二号",
]


@pytest.fixture(scope="module", params=["en.yml", "zh.yml"])
def booking(request):
    return read(BOOKING / request.param)


def values(data, slot):
    return {
        e.text[s.start : s.end].casefold() for e in data.examples for s in e.slots if s.slot == slot
    }


@pytest.mark.parametrize("held_out", HELD_OUT)
def test_the_demo_sentences_and_their_date_are_held_out(booking, held_out):
    assert not [e for e in booking.examples if held_out.casefold() in e.text.casefold()]


def test_the_files_are_clean(booking):
    assert len(booking.examples) >= 350
    assert booking.notices == ()
    slots = {span.slot for example in booking.examples for span in example.slots}
    assert slots == {"origin", "destination", "departure_date", "arrival_date"}


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_assistants_files_are_clean_and_keep_the_demo_held_out(language):
    data = read([BOOKING / f"{language}.yml", BOOKING / f"{language}-conversation.yml"])
    assert data.notices == ()
    assert not [e for e in data.examples for text in HELD_OUT if text in e.text]


def test_no_sentence_fills_a_slot_twice(booking):
    for example in booking.examples:
        assert len({span.slot for span in example.slots}) == len(example.slots), example.source


def test_every_city_appears_in_both_roles(booking):
    assert values(booking, "origin") == values(booking, "destination")
