"""Closed lists, and lists that a caller gives with a text."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import product
from random import Random

import numpy as np
import pytest
from rapidfuzz.distance import OSA

import recurra
from recurra.cli import main
from recurra.errors import ExportWarning, RecurraError
from recurra.export import to_onnx
from recurra.modelfile import ModelFileError
from recurra.modelfile.hashing import key_of
from recurra.serve.schemas import MAX_LOOKUPS
from recurra.tasks.slots.entries import Entries
from recurra.tasks.slots.model import SlotModel
from support.servers import RELEASED, refusal, serving
from support.slot_models import CITIES, example, found, train, travel

IDS = {city: city[:3].upper() for city in CITIES} | {
    "Boston": "BOS",
    "São Paulo": "GRU",
    "Hall A": "HA",
    "Terminal 12": "T12",
    "Marlow": "MW",
    "Harlow": "HW",
    "Friday Harbor": "FRD",
    "Weather in the Hills on Sea": "WHS",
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


@pytest.mark.parametrize("text", ["Hall B", "Terminal 13", "Terminal 1", "北京西", "C#"])
def test_a_name_that_differs_in_a_number_or_a_marker_is_another(text):
    assert closed_model().with_lookups({"to": ["C", "C++"]}).lists.values("to", text) == set()


@pytest.mark.parametrize("name", ["Friday Harbor", "Weather in the Hills on Sea", "São Paulo"])
@pytest.mark.parametrize(("shape", "slot"), [("fly to {}", "to"), ("leave {} on may 3rd", "from")])
def test_a_listed_name_is_found_in_the_shapes_of_the_examples(name, shape, slot):
    prediction = closed_model().predict(shape.format(name))
    first = prediction.slots[0]
    assert (prediction.intent, first.slot, first.value) == ("book", slot, IDS[name])


@pytest.mark.parametrize("name", ["Boston Heights", "north boston", "boston quarrywick"])
def test_a_listed_part_does_not_speak_for_a_longer_name(name):
    assert answer(f"fly to {name}") == (name, False, None)


def test_the_index_finds_what_comparing_every_name_does():
    names = Random(0).sample(["".join(each) for each in product("abc", repeat=6)], 400)
    names += [name[:size] for name in names[:40] for size in (3, 4, 5)]
    entries = Entries.of(((name, "") for name in set(names)), str)
    for key in ("".join(each) for size in (3, 5) for each in product("abc", repeat=size)):
        near = {name for name in names if OSA.distance(key, name) <= 1}
        assert {entry.name for entry in entries.one_edit_from(key)} == near


def test_a_closed_list_is_stored_once_as_text_and_checked(tmp_path):
    closed_model().save(tmp_path / "a.recurra")
    model = recurra.load(tmp_path / "a.recurra")
    assert model.predict("fly to Bostn").slots[0].value == "BOS"
    assert model.file.settings["closed"] == {"from": 0, "to": 0}
    assert set(model.file.tensors["closed.0.names"].tobytes().decode().splitlines()) == set(IDS)
    past_the_end = {"closed.0.by_ending": np.full(len(IDS), len(IDS), np.int32)}
    with pytest.raises(ModelFileError, match="do not fit together"):
        SlotModel(replace(model.file, tensors=model.file.tensors | past_the_end))


def test_lookups_add_to_the_list_for_one_call():
    today = {"to": {"Qorvath Halt": 7, "Boston": "BOS2"}}
    assert answer("fly to qorvath halt", lookups=today) == (7, True, True)
    assert answer("fly to Qorvth Halt", lookups=today) == (7, True, False)
    assert answer("fly to Boston", lookups=today) == ("BOS2", True, True)
    assert answer("fly to Bostn", lookups=today) == ("BOS2", True, False)
    assert answer("fly to Oslo", lookups=today) == ("OSL", True, True)
    assert answer("fly to Qorvath Halt") == ("Qorvath Halt", False, None)


def test_a_name_with_two_ids_gets_neither():
    twice = {"to": [("Newtown", "N1"), ("Newtown", "N2")]}
    assert answer("fly to Newtown", lookups=twice) == ("Newtown", False, None)


def test_lookups_serve_an_open_slot_as_a_trained_list_would():
    model, text = closed_model(), "weather in Friday Night on Sea"
    (slot,) = model.predict(text, lookups={"place": {text[11:]: "FNS"}}).slots
    assert (slot.slot, slot.value, slot.resolved, slot.exact) == ("place", "FNS", None, None)
    keys = model.file.tensors["gazetteer.keys"]
    others = {"gazetteer.keys": keys + (keys == key_of("lima")).astype(np.uint64)}
    without = SlotModel(replace(model.file, tensors=model.file.tensors | others))
    lima = dict.fromkeys(["to", "from", "place"], ("Lima",))
    trained, given, unlisted = (
        each.predict("weather in lima", tokens=True).tokens[-1].slots["place"]
        for each in (model, without.with_lookups(lima), without)
    )
    assert given == pytest.approx(trained, abs=1e-6) != unlisted


def test_a_model_of_an_earlier_release_takes_lookups():
    model = recurra.load(RELEASED)
    (city,) = model.predict("fly to Bern").slots
    prediction = model.predict("fly to Seat for Three", lookups={city.slot: ["seat for three"]})
    assert found(prediction) == [(city.slot, "Seat for Three")]


def test_threads_see_only_their_own_lookups():
    def own(number):
        return answer("fly to Qorvath", lookups={"to": {"Qorvath": number}})[0]

    closed_model()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(own, range(60))) == list(range(60))


@pytest.mark.parametrize(
    ("lookups", "message"),
    [
        (["Mum"], "as a dict from a slot"),
        ({"town": ["Ulm"]}, "but got 'town'. It has arrival, departure"),
        ({"to": "Ulm"}, "as a list of names"),
        ({"to": {"Ulm": 1.5}}, "any id as a str or an int"),
    ],
)
def test_bad_lookups_are_refused(lookups, message):
    with pytest.raises(RecurraError, match=message):
        closed_model().predict("fly to Ulm", lookups=lookups)


def test_the_command_and_the_server_take_lookups(tmp_path, capsys):
    closed_model().save(path := tmp_path / "a.recurra")
    (tmp_path / "today.csv").write_text("id;name\nQ1;Qorvath\n")
    with pytest.raises(SystemExit):
        main(["predict", str(path), "fly to Qorvth", "--lookup", f"to={tmp_path / 'today.csv'}"])
    assert "Qorvth = Q1 (inexact)" in capsys.readouterr().out
    with serving(path) as client:
        many = {"texts": ["fly to Qorvath"] * 400, "lookups": {"to": {"Qorvath": 5}}}
        assert client.post("/predict", json=many).text.count('"value":5') == 400
        (slot,) = client.ask(text="fly to Qorvath", lookups={"to": {"Qorvath": 5}})["slots"]
        assert (slot["value"], slot["exact"]) == (5, True)
        assert client.ask(text="fly to Qorvath")["slots"][0]["resolved"] is False
        for lookups, message in [
            ({"to": ["a"] * (MAX_LOOKUPS + 1)}, "at most 10,000 names"),
            ({"to": ["a" * 201]}, "at most 200 characters"),
            ({"town": []}, "but got 'town'"),
        ]:
            sent = client.post("/predict", json={"text": "a", "lookups": lookups})
            assert message in refusal(sent, 422)


def test_an_export_says_that_it_has_no_ids(tmp_path):
    with pytest.warns(ExportWarning, match="For from, to, the export gives only the network's"):
        to_onnx(closed_model(), tmp_path / "a.onnx")


def test_whatever_fuzzy_matching_finds_may_resemble_a_name():
    names = ["".join(each) for size in (1, 3, 5) for each in product("ab", repeat=size)][::3]
    for name in [*names, "绿洲"]:
        entries = Entries.of([(name, "")], str)
        keys = ["".join(each) for size in range(2, 7) for each in product("abc", repeat=size)]
        for key in [*keys[:400], "lvzhou", "绿州"]:
            if entries.one_edit_from(key) or entries.sounding_like(key):
                assert entries.may_resemble(key), (name, key)
    assert not Entries.of([("Boston", "")], str).may_resemble("austin")
