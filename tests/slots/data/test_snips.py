import json

from recurra.tasks.slots.data import Example, Span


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
    assert data.lookups == {"city": ("New York", "NYC")}
    assert data.entity_synonyms == {"city": {"new york": "New York", "nyc": "New York"}}
    assert (data.synonyms, data.kinds) == ({}, {"day": "date"})
    notices = " ".join(data.notices)
    assert all(word in notices for word in ("'snips/duration'", "closed entity", "trimmed"))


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
