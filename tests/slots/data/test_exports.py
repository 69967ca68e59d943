"""Other tools' JSON: one test for what they share, then what is particular to each."""

import io
import json
import re
import zipfile
from pathlib import Path

import pytest

from recurra.tasks.slots.data import DataError, Example, Span, archives, read
from support.labelling_tools import DOCUMENTS, LUIS, PHRASES, RECORDS, TEXT, annotation

EXPECTED = (Example(TEXT, "go", (Span("city", 9, 13),)),)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def marked(data):
    return [[(s.slot, e.text[s.start : s.end]) for s in e.slots] for e in data.examples]


def has_notice(data, pattern):
    return any(re.search(pattern, notice) for notice in data.notices)


@pytest.mark.parametrize("name", DOCUMENTS)
def test_each_export_gives_the_same_example_however_it_is_saved(load, name):
    indented = json.dumps(DOCUMENTS[name], indent=2, ensure_ascii=False).replace("\n", "\r\n")
    for content in (json.dumps(DOCUMENTS[name]), indented.encode("utf-8-sig")):
        assert load(name, content).examples == EXPECTED


@pytest.mark.parametrize("name", RECORDS)
def test_records_may_stand_one_a_line(load, name):
    for path in ("a.jsonl", "a.json"):
        data = load(path, lines(RECORDS[name], RECORDS[name]))
        assert data.examples == EXPECTED * 2
        assert data.examples[1].source == f"{path}:2"


@pytest.mark.parametrize(
    "labels",
    [
        {"mentions": [{"start_idx": 3, "end_idx": 6, "type": "city"}]},
        {"found": [{"begin": 3, "end": 7}]},
        {"found": [[3, 7, "city"]]},
        {"label": '[[3, 7, "city"]]'},
        {"entities": ["Oslo"]},
    ],
)
@pytest.mark.parametrize("intent", [{}, {"intent": "go"}])
def test_labels_in_an_unknown_layout_are_never_passed_over(load, labels, intent):
    with pytest.raises(DataError, match=r"^a.jsonl:1: '\w+' seems to hold slots"):
        load("a.jsonl", lines({"text": "to Oslo", **intent, **labels}))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": "to Oslo", "label": "O O B-c"}, "there are 2 tokens, but 'label' has 3 tags"),
        ({"text": "a", "label": ["x", "y"]}, "expected one intent, but got 'x' and 'y'"),
        ({"text": {"a": 1}}, "to be a string, but got an object"),
        ({"text": "ab", "label": [[0, 3, "c"]]}, "slot 'c' runs from 0 to 3"),
        ({"tokens": ["a", "b"], "tags": [0, 2]}, "the tags are numbers that have no names"),
    ],
)
def test_a_mistake_in_a_list_names_its_line(load, record, message):
    with pytest.raises(DataError, match=f"^a.json:3: .*{message}"):
        load("a.json", f'[\n{{"text": "hi"}},\n{json.dumps(record)}\n]')


def test_doccano_classes_and_numbered_labels(load):
    span = {"label": 7, "start_offset": 0, "end_offset": 1}
    data = load(
        "a.jsonl",
        lines(
            {"id": 1, "text": "a", "label": ["e-mail"], "Comments": []},
            {"id": 2, "text": "b", "annotations": [{"label": 3, "user": 1}]},
            {"id": 3, "text": "c", "annotations": [span]},
        ),
    )
    assert [e.intent for e in data.examples] == ["e-mail", "3", None]
    assert marked(data) == [[], [], [("7", "c")]]
    assert has_notice(data, "^a.jsonl:3: the labels are doccano's numbers")


def test_prodigy_rejections_are_not_learnt(load):
    data = load("a.jsonl", lines(RECORDS["prodigy"], RECORDS["prodigy"] | {"answer": "reject"}))
    assert data.examples == EXPECTED


def test_smp_values_are_placed_longest_first(load):
    rows = [
        {"text": "北京西到北京", "domain": "train", "intent": "QUERY"}
        | {"slots": {"to": "北京", "from": "北京西"}},
        {"text": "你好", "domain": "chat", "intent": float("nan"), "slots": {}},
        {"text": "去沪", "intent": "QUERY", "slots": {"to": "上海"}},
    ]
    data = load("a.jsonl", lines(*rows))
    assert data.examples == (
        Example("北京西到北京", "train.QUERY", (Span("from", 0, 3), Span("to", 4, 6))),
        Example("你好"),
    )
    assert has_notice(data, "^a.jsonl:3: skipped an example with a value that its text lacks")


NAMES = ["B-city", "I-city", "O"]
CARD = """---
dataset_info:
  features:
  - name: ner_tags
    sequence:
      class_label:
        names: {'0': B-city, '1': I-city, '2': O}
---
# A card
"""
NAME_FILES = {
    "README.md": CARD,
    "dataset_info.json": json.dumps({"features": {"ner_tags": {"feature": {"names": NAMES}}}}),
    "label.json": json.dumps({name: number for number, name in enumerate(NAMES)}),
    "labels.json": json.dumps(dict(enumerate(NAMES))),
    "labels.txt": "\n".join(NAMES),
}


@pytest.mark.parametrize("name", NAME_FILES)
def test_numbered_tags_take_their_names_from_beside_the_file(load, name):
    Path(name).write_text(NAME_FILES[name])
    row = {"tokens": ["to", "New", "York"], "pos_tags": [1, 0, 0], "ner_tags": [2, 0, 1]}
    assert marked(load("a.jsonl", lines(row))) == [[("city", "New York")]]
    with pytest.raises(DataError, match=r"^a.jsonl:1: the tag '3' is not among the 3"):
        load("a.jsonl", lines(row | {"ner_tags": [2, 0, 3]}))


def test_numbered_tags_with_no_names_are_read_in_the_usual_order_with_a_notice(load):
    data = load("a.jsonl", lines({"text": "Ana to New York", "labels": [1, 0, 3, 4]}))
    assert data.examples == (
        Example("Ana to New York", None, (Span("tag_1", 0, 3), Span("tag_3", 7, 15))),
    )
    assert has_notice(data, "the tags have no names.*labels.txt")


def test_label_studio_tasks_that_nobody_annotated_teach_nothing(load):
    waiting = {"data": {"text": "to Bern"}, "annotations": [], "predictions": [annotation()]}
    row = {"text": "to Rome", "id": 2, "annotator": "", "annotation_id": "", "lead_time": ""}
    assert load("a.jsonl", lines(RECORDS["label-studio"], waiting, row)).examples == EXPECTED
    with pytest.raises(DataError, match=r"no examples.* only a model's predictions"):
        load("a.jsonl", lines(waiting))


def test_label_studio_asks_which_choice_is_the_intent(load):
    results = [{"from_name": name, "value": {"choices": [name]}} for name in ("topic", "mood")]
    content = lines({"data": {"text": "hi"}, "annotations": [{"result": results}]})
    with pytest.raises(DataError, match=r"'topic', 'mood'.*--intent-column"):
        load("a.jsonl", content)
    assert load("a.jsonl", content, intent_column="mood").examples == (Example("hi", "mood"),)


def test_luis_lists_and_regexes_carry_over_and_the_rest_is_named(load):
    data = load("a.json", json.dumps(LUIS))
    assert data.lookups == {data.entity_of("city"): ("Oslo", "OSL", "Bern", "Rome")}
    assert data.entity_synonyms == {"towns": {"oslo": "Oslo", "osl": "Oslo"}}
    assert data.regexes == {"flight": ("(?i)[a-z]{2}[0-9]+",)}
    for named in ("predicted: 'number', 'flight'", "patterns are not read", "'trip' is left out"):
        assert has_notice(data, named)


def test_luis_roles_come_from_labels_and_from_wholes_that_share_a_part(load):
    def label(name, start, end, **keys):
        return {"entity": name, "startPos": start, "endPos": end, **keys}

    labels = [
        label("from", 0, 3, children=[label("city", 0, 3)]),
        label("party", 5, 5),
        label("number", 5, 5, role="adults"),
    ]
    app = LUIS | {
        "entities": [{"name": name, "children": [{"name": "city"}]} for name in ("from", "to")],
        "composites": [{"name": "party", "children": ["number"]}],
        "utterances": [{"text": "Oslo 2", "intent": "go", "entities": labels}],
    }
    data = load("a.json", json.dumps(app))
    spans = (Span("city", 0, 4, role="from"), Span("number", 5, 6, role="adults"))
    assert (data.examples[0].slots, data.kinds) == (spans, {"number": "number"})


def test_clu_components_and_partitions(load):
    data = load("a.json", json.dumps(DOCUMENTS["clu.json"]))
    assert (data.lookups, data.regexes) == ({"city": ("Oslo", "OSL")}, {"city": ("[A-Z]{3}",)})
    label = {"category": "day", "offset": 0, "length": 5}
    assets = {
        "entities": [{"category": "day", "prebuilts": [{"category": "DateTime"}]}],
        "utterances": [{"text": "today", "intent": "go", "entities": [label], "dataset": "Test"}],
    }
    data = load("a.json", json.dumps({"assets": assets}))
    assert (data.kinds, data.examples[0].partition) == ({"day": "datetime"}, "test")


TEMPLATE = {"data": [{"text": "to @towns:city"}], "isTemplate": True}
AGENT = {
    name: json.dumps(content)
    for name, content in {
        "agent.json": {"language": "en"},
        "intents/g_o.json": {"name": "go", "responses": []},
        "intents/g_o_usersays_en.json": [*PHRASES, TEMPLATE],
        "entities/towns.json": {"name": "towns", "isEnum": False},
        "entities/towns_entries_en.json": [{"value": "OSL", "synonyms": ["Oslo"]}],
        "entities/code.json": {"name": "code", "isEnum": False, "isRegexp": True},
        "entities/code_entries_en.json": [{"value": "[A-Z]{3}", "synonyms": ["[A-Z]{3}"]}],
    }.items()
}


def test_an_agent_is_the_same_as_a_zip_a_folder_and_files(load):
    inside = {f"bot/{name}": text for name, text in AGENT.items()} | {"__MACOSX/a.json": "\0"}
    found = [load("a.zip", zipped(AGENT)), load("b.zip", zipped(inside))]
    assert sorted(map(str, Path().iterdir())) == ["a.zip", "b.zip"]
    zipfile.ZipFile(io.BytesIO(zipped(AGENT))).extractall("bot")
    for data in (*found, read("bot"), read(sorted(Path("bot").glob("*/*")))):
        assert data.examples == EXPECTED
        assert data.entity_synonyms[data.entity_of("city")] == {"oslo": "OSL"}
        assert data.regexes == {"code": ("[A-Z]{3}",)}
        assert has_notice(data, r"g_o_usersays_en.json:1:\d+: skipped a template")


def test_a_zip_of_one_file_is_that_file(load):
    files = {"admin.jsonl": lines(RECORDS["doccano"])}
    assert load("a.zip", zipped(files)).examples == EXPECTED
    files["unknown.jsonl"] = lines({"id": 2, "text": "to Bern", "label": []})
    assert load("a.zip", zipped(files)).examples == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"train.jsonl": "{}", "test.jsonl": "{}"}), "it holds 'test.jsonl', 'train.jsonl'"),
        (zipped({"agent.json": "{}", "intents/a/trainingPhrases/en.json": "{}"}), "Dialogflow CX"),
        (zipped(AGENT | {"intents/a.json": "{\n,"}), "^a.zip/intents/a.json:2: not valid JSON"),
        (zipped({"a.jsonl": " " * 5001}), "over the limit of 5,000 bytes when unpacked"),
        (zipped(AGENT, zipfile.ZIP_BZIP2), "other than Deflate"),
        (zipped(AGENT)[:200], "expected a zip that can be read"),
    ],
    ids=["several", "cx", "syntax", "large", "bzip2", "cut"],
)
def test_a_zip_that_is_not_read_says_why(load, monkeypatch, content, message):
    monkeypatch.setattr(archives, "MAX_UNPACKED", 5000)
    with pytest.raises(DataError, match=message):
        load("a.zip", content)
