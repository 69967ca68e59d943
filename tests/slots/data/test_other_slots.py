"""Slots as named values, as tokens paired with tags, and as spans that count tokens."""

import csv
import io
import json

import pytest

from recurra.tasks.slots.data import DataError, Example, Span

TEXT, TOKENS = "😀 to New York", ["😀", "to", "New", "York"]
PAIRS = list(zip(TOKENS, ["O", "O", "B-city", "I-city"], strict=True))
EXPECTED = (Example(TEXT, "go", (Span("city", 5, 13),)),)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(*records):
    csv.writer(stream := io.StringIO()).writerows([records[0], *(r.values() for r in records)])
    return stream.getvalue()


@pytest.mark.parametrize(("name", "save"), [("a.jsonl", lines), ("a.csv", table)])
@pytest.mark.parametrize(
    "record",
    [
        {"text": TEXT, "parameters": {"city": "New York"}},
        {"text": TEXT, "params": [{"name": "city", "value": "New York"}]},
        {"text": TEXT, "slots": [{"slot": "city", "value": "New York"}]},
        {"text": TEXT, "entities": [["New York", "city"]]},
        {"text": TEXT, "tags": PAIRS},
        {"text": TEXT, "labels": [(token, "NN", tag) for token, tag in PAIRS]},
        {"text": TEXT, "tagged": " ".join(map("/".join, PAIRS))},
        {"text": TEXT, "x": [{"word": token, "tag": "NN", "ner": tag} for token, tag in PAIRS]},
        {"sentence": PAIRS},
        {"tokens": TOKENS, "ner": [[2, 3, "city"]]},
        {"tokens": TOKENS, "entities": [{"type": "city", "start": 2, "end": 4}]},
        {"text": TEXT, "tokens": TOKENS, "spans": [{"label": "city", "start": 5, "end": 13}]},
        {"text": "😀 to [New York](city)"},
        {"sentence": TEXT, "sentence_annotation": "😀 to [city : New York]"},
    ],
    ids=lambda record: "-".join(record),
)
def test_a_layout_is_read_alike_in_json_and_in_a_table(load, name, save, record):
    assert load(name, save(record | {"intent": "go"})).examples == EXPECTED


@pytest.mark.parametrize("cell", ['{"city": "北京"}', "city=北京", [("北京", "city")]])
def test_values_from_the_sentence_are_slots_under_any_header(load, cell):
    data = load("a.csv", table({"text": "去北京", "参数": cell, "meta": {"source": "web"}}))
    assert data.examples == (Example("去北京", None, (Span("city", 1, 3),)),)
    assert "a.csv:1: read '参数' as the slots." in data.notices


@pytest.mark.parametrize("value", ['{"city": "New York"}', {"slots": {"city": "New York"}}])
def test_an_unknown_key_that_names_a_part_of_the_text_is_an_error(load, value):
    record = {"text": TEXT, "intent": "go", "output": value}
    with pytest.raises(DataError, match=r"^a.jsonl:1: 'output' seems to hold slots"):
        load("a.jsonl", lines(record))
    assert load("a.jsonl", lines(record | {"slots": []})).examples == (Example(TEXT, "go"),)


def test_other_keys_are_no_slots(load):
    record = {"text": "I/O alarm", "intent": "I/O", "domain": "alarm", "params": {"top_p": 0.7}}
    assert load("a.jsonl", lines(record)).examples == (Example("I/O alarm", "I/O"),)


def test_a_key_for_each_slot_is_read_once_it_is_named(load):
    content = lines({"text": TEXT, "intent": "go", "city": "New York", "day": None})
    with pytest.raises(DataError, match=r"^a.jsonl:1: the values of 'city' .*--slot-column"):
        load("a.jsonl", content)
    assert load("a.jsonl", content, slot_columns=["city", "day"]).examples == EXPECTED


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.txt"])
def test_sentences_that_are_only_lists_of_pairs(load, name):
    sentences = [PAIRS, [("hi", "O")]]
    data = load(name, json.dumps(sentences) if name == "a.json" else lines(*sentences))
    assert data.examples == (Example(TEXT, None, EXPECTED[0].slots), Example("hi"))


def test_spans_beside_a_text_count_tokens_only_when_asked(load):
    content = lines({"text": TEXT, "intent": "go", "tokens": TOKENS, "spans": [[1, 2, "x"]]})
    with pytest.raises(DataError, match=r"^a.jsonl:1: .* not whole tokens.*--text-column"):
        load("a.jsonl", content)
    assert load("a.jsonl", content, text_column="tokens").examples[0].slots == (Span("x", 2, 4),)


@pytest.mark.parametrize("spans", [{"ner": [[2, 4, "city"]]}, {"entities": [[3, 3, "city"]]}])
def test_ends_that_are_counted_the_other_way_are_an_error(load, spans):
    with pytest.raises(DataError, match=r"^a.jsonl:1: .* does not fit the 4 tokens"):
        load("a.jsonl", lines({"tokens": TOKENS, **spans}))


def test_tokens_with_no_spans_are_an_example_with_no_slots(load):
    (example,) = load("a.jsonl", lines({"tokenized_text": TOKENS, "ner": []})).examples
    assert (example, example.labelled) == (Example(TEXT), True)


def test_cblue(load):
    entity = {"start_idx": 1, "end_idx": 2, "type": "city", "entity": "北京"}
    data = load("a.json", json.dumps([{"text": "去北京", "entities": [entity]}]))
    assert data.examples[0].slots == (Span("city", 1, 3),)


def test_slots_marked_as_xml_are_an_error(load):
    with pytest.raises(DataError, match=r"^a.csv:2: .* XML"):
        load("a.csv", table({"text": "to <city>Oslo</city>", "intent": "go"}))


@pytest.mark.parametrize(("name", "save"), [("a.jsonl", lines), ("a.csv", table)])
@pytest.mark.parametrize(
    "rows",
    [
        pytest.param([[0, 0, 0, 1], [0, 0, 1, 1]], id="one number for a slot"),
        pytest.param([[1, 1, 1, 0], [1, 1, 1, 2]], id="O is 1"),
        pytest.param([[2, 2, 0, 1]], id="O is last"),
        pytest.param([[0, 0, 1, 3], [0, 0, 2, 4]], id="every B before any I"),
    ],
)
def test_tags_numbered_in_another_order_are_an_error(load, name, save, rows):
    with pytest.raises(DataError, match=r"numbers that have no names.*labels.txt"):
        load(name, save(*({"tokens": TOKENS, "ner_tags": row} for row in rows)))


def test_a_list_of_intents_does_not_name_the_tags(load, tmp_path):
    (tmp_path / "labels.txt").write_text("greet\nbook\ncancel\n")
    data = load("a.jsonl", lines({"tokens": TOKENS, "ner_tags": [0, 0, 1, 2]}))
    assert data.examples[0].slots == (Span("tag_1", 5, 13),)


def test_wikiann_repeats_its_slots_as_strings(load):
    tags = [tag for _, tag in PAIRS]
    record = {"tokens": TOKENS, "ner_tags": tags, "spans": ["city: New York"], "intent": "go"}
    assert load("a.jsonl", lines(record)).examples == EXPECTED


@pytest.mark.parametrize(("cell", "typed"), [("1.5E+03", "1500"), ("2.5e-02", "0.025")])
def test_a_cell_with_an_exponent_finds_its_number(load, cell, typed):
    (example,) = load("a.csv", f"text,amount\npay {typed},{cell}\n").examples
    assert example.slots == (Span("amount", 4, 4 + len(typed)),)


@pytest.mark.parametrize("tree", ["[IN:GO to [SL:CITY Oslo ] ]", "[IN:GO to Oslo ]"])
def test_a_tree_in_tops_brackets_is_named_in_its_error(load, tree):
    with pytest.raises(DataError, match=r"^a.csv:2: .* TOP's trees"):
        load("a.csv", table({"utterance": "to Oslo", "semantic_parse": tree}))


def test_a_sentence_under_another_key_can_be_named(load):
    content = lines({"prompt": TEXT, "intent": "go", "slots": {"city": "New York"}})
    with pytest.raises(DataError, match=r"^a.jsonl:1: .*'prompt' .*--text-column"):
        load("a.jsonl", content)
    assert load("a.jsonl", content, text_column="prompt").examples == EXPECTED
