import csv
import io
import json
import os
import random
from dataclasses import replace

import pytest
import yaml

from recurra.tasks.slots.data import DataError, Example, Span, convert, from_dicts

ROUNDS = int(os.environ.get("RECURRA_FUZZ_ROUNDS", "400"))
SUFFIXES = {"jsonl": "jsonl", "rasa": "yml", "conll": "conll", "csv": "csv"}
PIECES = [
    *"[](){}（）【】:,;|-=+@#'\"\\\t\x1b\x85\u2028\u200b🚕é",
    *("to", "New York", "北京", "O", "B-c", "007", "12:30", "no", "null", "text", "intent"),
    *("[a](b)", "[a : b]", '[a]{"entity": "b"}', "\\[", "=1+1", "# text = ", "#NAME?", "```"),
]
NAMES = ["a", "no", "007", "两 个", "a:b", "x(y)", "-", "=a", '"', "[a]", "\\[", "}", "#", "a,b"]


def random_example(generator):
    def maybe():
        return generator.choice([None, None, generator.choice(NAMES)])

    text, spans = "", []
    for _ in range(generator.randint(1, 5)):
        text += generator.choice(["", " "]) if text else ""
        piece = "".join(generator.choices(PIECES, k=generator.randint(1, 2))).strip() or "x"
        if generator.random() < 0.4:
            name = generator.choice(NAMES)
            spans.append(Span(name, len(text), len(text + piece), maybe(), maybe(), maybe()))
        text += piece
    partition = generator.choice([None, None, None, "train", "dev", "test"])
    return Example(text, generator.choice(NAMES), tuple(spans), partition=partition)


@pytest.mark.parametrize("to", SUFFIXES)
@pytest.mark.parametrize("size", [1, 40])
def test_any_text_reads_back_the_same(load, to, size):
    generator = random.Random(size)
    for _ in range(ROUNDS // max(size, 4)):
        examples = [random_example(generator) for _ in range(size)]
        data = from_dicts(sorted(examples, key=lambda example: example.intent))
        conversion = convert(data, to)
        assert load(f"a.{SUFFIXES[to]}", conversion.content).examples == data.examples
        assert all(to == "rasa" and "Rasa does not" in loss for loss in conversion.losses)


ROLES = 'from [Oslo]{"entity": "city", "role": "origin"} via [Bern](city)'
RASA = f"""\
version: "3.1"
nlu:
- intent: "no"
  examples: |
    - {ROLES}
- synonym: Oslo
  examples: |
    - osl
- lookup: city
  examples: |
    - 北京
- regex: zip
  examples: |
    - \\d{{5}}
"""


def test_rasa_is_written_as_people_write_it(load):
    conversion = convert(load("a.yml", RASA), "rasa")
    assert (conversion.content.decode(), conversion.losses) == (RASA, ())
    assert yaml.safe_load(conversion.content)["nlu"][0]["intent"] == "no"


@pytest.mark.parametrize("to", ["conll", "csv"])
def test_roles_are_kept_and_what_has_no_place_is_named(load, to):
    conversion = convert(load("a.yml", RASA), to)
    (example,) = load(f"b.{to}", conversion.content).examples
    assert example.slots == (Span("city", 5, 9, role="origin"), Span("city", 14, 18))
    assert conversion.losses == tuple(
        f"Not written: the {what}. Use --to jsonl or rasa to keep them."
        for what in ("synonyms 'osl'", "lookup lists 'city'", "regexes 'zip'")
    )


def test_json_lines_lose_nothing_and_each_line_is_an_example(load):
    data = load("a.yml", RASA + "- intent: hi\n  examples: |\n    - hello\n")
    data = replace(
        data,
        entities={"city": "data"},
        lookups={"data": ("Ulm", "北京")},
        entity_synonyms={"data": {"b": "Bern", "o": "Oslo", "berne": "Bern"}},
        kinds={"n": "number"},
        fallback={"threshold": 0.5, "ambiguity_threshold": 0.1},
    )
    conversion = convert(data)
    lines = conversion.content.decode().splitlines(keepends=True)
    assert [json.loads(line)["text"] for line in lines] == ["from Oslo via Bern", "hello"]
    assert (load("no-suffix", conversion.content), conversion.losses) == (data, ())
    assert load("b.jsonl", "".join(reversed(lines))).synonyms == {"osl": "Oslo"}


@pytest.mark.parametrize(
    "shared",
    [
        3,
        {"synonyms": [{"texts": ["a"]}]},
        {"regexes": [{"name": "a", "patterns": ["("]}]},
        {"slots": [{"slot": "a", "kind": "colour"}]},
        {"fallback": {"threshold": 2}},
    ],
)
def test_a_mistake_in_what_the_examples_share_names_its_line(load, shared):
    with pytest.raises(DataError, match=r"^a\.jsonl:1: "):
        load("a.jsonl", json.dumps({"text": "a", "recurra": shared}))


def test_an_entity_is_spread_over_its_slots_in_rasa(load):
    spans = (Span("from", 0, 1), Span("to", 2, 3), Span("n", 4, 5))
    data = replace(
        from_dicts([Example("a b 2", "go", spans)]),
        entities={"from": "city", "to": "city"},
        lookups={"city": ("Ulm",)},
        entity_synonyms={"city": {"a": "Aarau"}},
        kinds={"n": "number"},
    )
    conversion = convert(data, "rasa")
    assert load("a.yml", conversion.content).lookups == {"from": ("Ulm",), "to": ("Ulm",)}
    assert conversion.losses == (
        "The synonyms of the entities 'city' now serve every slot.",
        "Not written: the entities of the slots 'from', 'to'.",
        "Not written: the slots' kinds. Train with --kind n=number.",
    )


@pytest.mark.parametrize(
    ("to", "example", "loss"),
    [
        ("rasa", Example("a"), "the intent is written as 'no_intent': it was nothing"),
        ("conll", Example("a\nb"), "white space changes in conll: 'a\\nb' becomes 'a b'"),
        ("csv", Example(" a"), "white space changes in csv: ' a' becomes 'a'"),
    ],
)
def test_a_change_to_an_example_is_reported(to, example, loss):
    assert convert(from_dicts([example]), to).losses == (f"example 1: {loss}.",)


def test_conll_cuts_a_token_where_a_slot_ends():
    data = from_dicts([Example("CCTV74月", "tv", (Span("name", 0, 5), Span("date", 5, 7)))])
    assert convert(data, "conll").content.decode() == (
        "# text = CCTV74月\n# intent = tv\nCCTV\tB-name\n7\tI-name\n4\tB-date\n月\tI-date\n\n"
    )


def test_csv_is_safe_to_open_in_a_spreadsheet():
    texts = [
        "=1+1",
        "-4 degrees",
        "@home",
        "007",
        "12:30",
        "TRUE",
        "May 2",
        "3月4日",
        "北京",
        "a;=1+1",
    ]
    content = convert(from_dicts([Example(text, "+a") for text in texts]), "csv").content
    assert content.startswith(b"\xef\xbb\xbftext,intent\r\n")
    assert content.endswith(b'"a;=1+1","\'+a"\r\n')
    rows = list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))[1:]
    assert rows == [["'" * (n < 8) + text, "'+a"] for n, text in enumerate(texts)]


def test_predictions_become_a_table_to_sort_and_correct(load):
    slot = {"slot": "day", "start": 3, "end": 8, "text": "today", "value": "2027-01-04"}
    prediction = {"text": "go today", "intent": "a", "confidence": 0.9, "in_scope": True}
    prediction |= {"slots": [slot | {"confidence": 0.25}], "ranking": []}
    conversion = convert(load("p.jsonl", json.dumps(prediction)), "csv")
    table = conversion.content.decode("utf-8-sig")
    assert table == "text,intent,confidence\r\ngo [today](day),a,0.2500\r\n"
    assert "its lowest confidence, but no other score" in conversion.losses[0]
    corrected = load("a.csv", table.replace(",a,", ",b,").replace(",", ";").replace("0.", "0,"))
    assert corrected.examples == (Example("go today", "b", (Span("day", 3, 8),)),)
    assert corrected.notices == ()
