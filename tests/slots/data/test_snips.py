import json

import pytest

from recurra.tasks.slots.data import DataError, Example, Span


def snips(*utterances, **entities):
    def chunk(text, slot=None, entity=None):
        return {"text": text} | ({"slot_name": slot, "entity": entity} if slot else {})

    data = [{"data": [chunk(*part) for part in parts]} for parts in utterances]
    return json.dumps({"entities": entities, "intents": {"Go": {"utterances": data}}}, indent=1)


def test_a_snips_entity_serves_each_of_its_slots(load):
    parts = [("Oslo", "from", "city"), (" to",), (" NYC", "to", "city"), (" ",)]
    parts += [("today", "day", "snips/date"), ("1h", "stay", "snips/duration")]
    city = {"data": [{"value": "New York", "synonyms": ["NYC"]}], "automatically_extensible": False}
    data = load("a.json", snips(parts, city=city, **{"snips/date": {}, "snips/duration": {}}))
    spans = (Span("from", 0, 4), Span("to", 8, 11), Span("day", 12, 17), Span("stay", 17, 19))
    assert data.examples == (Example("Oslo to NYC today1h", "Go", spans),)
    assert data.entity_of("from") == data.entity_of("to") == "city"
    assert data.lookups == {"city": ("New York", "NYC", "Oslo")}  # Snips adds those in utterances.
    assert data.closed == {"from", "to"}
    assert data.entity_synonyms == {"city": {"new york": "New York", "nyc": "New York"}}
    assert (data.synonyms, data.kinds) == ({}, {"day": "date", "stay": "duration"})
    notices = " ".join(data.notices)
    assert "trimmed" in notices
    other = load("b.json", snips([("20C", "heat", "snips/temperature")]))
    assert (other.kinds, "'snips/temperature'" in other.notices[0]) == ({}, True)


def test_snips_synonyms_can_be_turned_off(load):
    city = {"data": [{"value": "New York", "synonyms": ["NYC"]}], "use_synonyms": False}
    assert load("a.json", snips([("a", "to", "city")], city=city)).entity_synonyms == {}


def test_a_slot_with_two_entities_is_not_resolved(load):
    data = load("a.json", snips([("2", "x", "snips/number")], [("May", "x", "snips/date")]))
    assert data.kinds == {}
    assert "a slot with two entities" in data.notices[0]


def test_a_snips_benchmark_file(load):
    content = '{"Play":[{"data":[{"text":"play "},{"text":"Rain","entity":"track"}]}]}'
    assert load("a.json", content).examples == (
        Example("play Rain", "Play", (Span("track", 5, 9),)),
    )


YAML = """\
type: intent
name: Go
slots:
  - {name: to, entity: city}
utterances:
  - "[from:city](Oslo) to [to](NYC) on [day:snips/date](Friday)"
  - to [to] on [day]
  - to [to]
  - for [stay:snips/duration]
---
type: entity
name: city
automatically_extensible: no
values:
  - Bern
  - [New York, NYC]
"""


def test_snips_yaml_fills_bare_slots_from_their_entities(load):
    data = load("a.yaml", YAML)
    assert data.examples == (
        Example(
            "Oslo to NYC on Friday",
            "Go",
            (Span("from", 0, 4), Span("to", 8, 11), Span("day", 15, 21)),
        ),
        Example("to Bern on Friday", "Go", (Span("to", 3, 7), Span("day", 11, 17))),
        Example("to New York", "Go", (Span("to", 3, 11),)),
    )
    assert (data.entity_of("from"), data.entity_of("to")) == ("city", "city")
    assert (data.kinds["day"], data.entity_synonyms["city"]["nyc"]) == ("date", "New York")
    assert any(notice.startswith("a.yaml:9: skipped an utterance") for notice in data.notices)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("to [to](Oslo", r"expected \[slot:entity\]\(text\)"),
        ("[to]", "expected text, but got a list"),
    ],
)
def test_a_mistake_in_snips_yaml_names_its_line(load, line, message):
    with pytest.raises(DataError, match=f"^a.yaml:4: {message}"):
        load("a.yaml", f"type: intent\nname: Go\nutterances:\n- {line}\n")
