"""Scripts, capitals and marks: which of them change a slot model's answer."""

from dataclasses import replace
from functools import cache

import pytest

from recurra.tasks.slots.data import from_dicts
from support.slot_models import booking_model, example, found, train


def answer(prediction):
    spans = [(slot.slot, slot.start, slot.end, slot.confidence) for slot in prediction.slots]
    return prediction.intent, prediction.confidence, prediction.in_scope, spans


@pytest.mark.parametrize(
    ("traditional", "simplified"),
    [
        ("後天從臺北飛長沙", "后天从台北飞长沙"),
        ("這張票多少錢", "这张票多少钱"),
        ("麻煩妳了", "麻烦你了"),
    ],
)
def test_traditional_characters_give_the_same_answer(traditional, simplified):
    first, second = booking_model("zh").predict([traditional, simplified])
    assert answer(first) == answer(second)
    assert all(slot.text == traditional[slot.start : slot.end] for slot in first.slots)


def test_synonyms_and_regexes_serve_both_scripts():
    data = from_dicts([example("去[廣州](to)"), example("去[羊城](to)"), example("去[天津](to)")])
    model = train(replace(data, synonyms={"穗東": "廣州"}, regexes={"east": (".东", "廣.")}))
    values = [p.slots[0].value for p in model.predict(["去穗东", "去穗東", "去广州"])]
    assert values == ["廣州"] * 3
    assert model.read("去穗東").marks == model.read("去廣州").marks == [(), (0,), (1,)]


@cache
def courses():
    frames = ["teach me [{}](topic)", "is [{}](topic) hard?", "a class on [{}](topic) please"]
    data = [
        example(f.format(t), "learn") for f in frames for t in ("R", "Perl", "Ruby", "C", "Lua")
    ]
    data += [example(f"give [{n}](amount) to Bo", "pay") for n in (5, 12, 30, 250)]
    lookups = {"topic": ("R", "C", "C#", "Q#", "C++", ".NET", "Yahoo!", "Perl")}
    return train(replace(from_dicts(data), lookups=lookups), kinds={"amount": "number"})


@pytest.mark.parametrize("topic", ["C#", "q#", "C++", ".NET", "Yahoo!", "Yahoo", "C"])
def test_a_listed_value_keeps_the_marks_at_its_edges(topic):
    for text in (f"teach me {topic}", f"is {topic} hard?", f"teach me ({topic})."):
        assert found(courses().predict(text)) == [("topic", topic)]


def test_a_percentage_is_not_its_number():
    slots = [p.slots[0] for p in courses().predict(["give 40% to Bo", "give 40 to Bo"])]
    assert [(slot.text, slot.value) for slot in slots] == [("40%", "40%"), ("40", 40)]


def test_capitals_count_only_where_the_data_shows_it():
    states = ["ME", "OK", "Ohio", "Utah", "Maine"]
    data = [
        example(f.format(s), "ship")
        for s in states
        for f in ("send it to [{}](state)", "[{}](state)")
    ]
    data += [example("send it to me", "ship"), example("ok", "agree"), example("sure", "agree")]
    model = train(data, epochs=40)
    texts = ["send it to ME", "send it to me", "OK", "ok"]
    assert [(p.intent, len(p.slots)) for p in model.predict(texts)] == [
        ("ship", 1),
        ("ship", 0),
        ("ship", 1),
        ("agree", 0),
    ]
    for plain, other in [
        ("send it to utah", "Send It to UTAH"),
        ("send it to me", "SEND IT TO ME"),
    ]:
        assert answer(model.predict(plain)) == answer(model.predict(other))


def test_a_canonical_value_is_its_own_synonym():
    data = from_dicts([example("to [nyc](city)"), example("to [new york](city)")])
    model = train(replace(data, synonyms={"nyc": "New York"}))
    assert [p.slots[0].value for p in model.predict(["to NEW YORK", "to Nyc"])] == ["New York"] * 2


def test_a_regex_matches_as_it_is_written():
    data = from_dicts([example("fly to [JFK](airport)")])
    model = train(replace(data, regexes={"code": (r"\b[A-Z]{3}\b",), "any": ("(?i)TO",)}), epochs=1)
    assert model.read("fly to LAX").marks == [(), (2,), (0,)]
