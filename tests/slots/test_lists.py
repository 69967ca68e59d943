"""Closed lists, and lists that a caller gives with a text."""

from functools import cache

import pytest

from support.slot_models import CITIES, example, train, travel

IDS = {city: city[:3].upper() for city in CITIES} | {
    "Boston": "BOS",
    "São Paulo": "GRU",
    "Hall A": "HA",
    "Terminal 12": "T12",
    "Marlow": "MW",
    "Harlow": "HW",
    "深圳": "SZX",
    "苏州": "SZV",
    "重庆": "CKG",
    "北京南": "BJN",
}


@cache
def closed_model():
    chinese = [example(f"去[{city}](to)", "book") for city in ("北京", "上海", "深圳", "哈尔滨")]
    return train([*travel(), *chinese], lookups={"to": IDS, "from": IDS}, closed=["to,from"])


def answer(text, **options):
    (slot,) = closed_model().predict(text, **options).slots
    return slot.value, slot.resolved, slot.exact


@pytest.mark.parametrize(
    ("text", "value", "exact"),
    [
        ("fly to BOSTON", "BOS", True),
        ("fly to sao paulo", "GRU", True),
        ("去蘇州", "SZV", True),
        ("fly to Bostn", "BOS", False),
        ("leave Cario on friday", "CAI", False),
        ("fly to chongqing", "CKG", False),
        ("去深证", "SZX", False),
    ],
)
def test_a_value_is_mapped_to_its_entry(text, value, exact):
    slot = closed_model().predict(text).slots[0]
    assert (slot.value, slot.resolved, slot.exact) == (value, True, exact)
    assert slot.to_json()["exact"] is exact


@pytest.mark.parametrize("text", ["fly to banana", "fly to Bolton", "fly to Barlow", "去宿州"])
def test_a_value_that_is_off_the_list_or_near_two_entries_stays_text(text):
    assert answer(text) == (text.removeprefix("fly to ").removeprefix("去"), False, None)
