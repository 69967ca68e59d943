"""Whatever a file holds, it gives well-formed examples or a `DataError`."""

import copy
import datetime
import io
import json
import math
import os
import random
import zipfile

import openpyxl
import pytest

from recurra.tasks.slots.data import DataError, Example, Span
from recurra.tasks.slots.data import check as report
from recurra.text.cell_formats import converted
from support.labelling_tools import DOCUMENTS, PHRASES

ROUNDS = int(os.environ.get("RECURRA_FUZZ_ROUNDS", "400"))

JSON_LINES = """\
{"text": "去 Oslo", "intent": "a", "slots": [{"slot": "c", "start": 2, "end": 6, "text": "Oslo"}]}
{"text": "a 🚕", "slots": [{"slot": "x", "start": 0, "end": 1, "value": "v", "role": "r"}]}
"""
RASA = """\
version: "3.1"
nlu:
- intent: &a go
  examples: |
    - to [Oslo](city:OSL) [live] 去[北京]（城）
    - [a]{"entity": "x", "role": "r", "group": 1} [b][{"entity": "y"}]
- intent: *a
  examples:
  - text: "[c](z)"
    metadata: {k: [v]}
- synonym: s
  examples: |
    - t
- lookup: x
  examples: [a, b]
- regex: r
  examples: |
    - (?i)\\d{2,3}[a-z]+
"""
SAMPLES = {
    "own.jsonl": JSON_LINES,
    "rasa.yml": RASA,
    "massive.jsonl": '{"partition": "dev", "utt": "去北京[a]", "annot_utt": "去 [c : 北京 [a]]"}',
    "rasa.json": """{"rasa_nlu_data": {
"common_examples": [{"text": "to Oslo", "intent": "a",
  "entities": [{"start": 3, "end": 7, "entity": "c", "value": "O"}]}],
"entity_synonyms": [{"value": "v", "synonyms": ["w"]}],
"regex_features": [{"name": "r", "pattern": "a+"}],
"lookup_tables": [{"name": "c", "elements": ["Bern"]}]}}""",
    "snips.json": """{"intents": {"a": {"utterances": [{"data": [{"text": "to "},
{"text": "Oslo", "entity": "c", "slot_name": "to"}]}]}},
"entities": {"c": {"data": [{"value": "v", "synonyms": ["w"]}]}, "snips/number": {}}}""",
    "snips.yaml": """type: intent
name: a
slots: [{name: to, entity: c}]
utterances:
- to [to](Oslo) on [day:snips/date](Friday) or [to]
---
type: entity
name: c
values: [v, [w, x]]
""",
    "xsid.conll": """# text = 去北京
# details = [{"role": "r"}]
1\t去\ta\tO
2\t北京\ta\tB-c

1\t#\tb\tO
2\t \tb\tI-c
""",
    "rasa.md": "## intent:a\n- [b](c:d) <!-- e -->\n* f\n## regex:r\n- a+\n## lookup:c\n- g\n",
    "positions.conll": "去0 O\n北0 B-c d\n京1 I-c d\n\n#0 O\n",
    "tags.csv": "tokens,tags,intent\n['a' 'b'],\"['O', 'B-c']\",['x']\n去北京,O B-c I-c,y\n",
    "spans.csv": 'text,label\n a b,"[{""start"": 1, ""end"": 2, ""labels"": [""c""]}]"\n'
    "b c,\"[(0, 1, 'd')]\"\nd,0:1:e\n",
    "pairs.tsv": "text\tslots\na 2\t{'b': 'a', 'n': [2]}\nc d\te: c; f=d\n",
    "token-rows.csv": "sent_id,word,tag,intent\n1,a,O,x\n,b,B-c,x\n,,,\n2,c,O,y\n",
    "span-rows.csv": "text,start,end,label\na b,0,1,c\na b,2,3,d\ne,,,\n",
    "spaced.txt": "-DOCSTART- O\n\nto O\nNew B-c\nYork E-c\ngo\n\n#a O\nstay\n",
    "markup.csv": 'Title\nid;text;intent\n1;"[a](x) \\\\[b; ""c""";go\n2;[y : 北京] z;\'=a\n',
    "columns.tsv": "text\tlabel\tto\tn\tsplit\nto Oslo 2 3\tgo\tOslo\t2|3\ttest\nhi\ta\t\t-\n",
}
FOLDER = ("to New York\n哈 尔 滨\n", "O B-c I-c\nB-c M-c E-c\n", "go\nstay\n")

PIECES = [
    *"[](){}（）【】:,-|>&*!#%?'\"\\ \t\n\r\0\x1b\x85\u2028\ufeff\u3000é🚕",
    *("null", "true", "-1", "1e999", "NaN", "[]", "{}", "\\ud800", "\\UFFFFFFFF", "\n---\n"),
    *("!!python/object ", "%YAML 9.9\n", "<<: ", "B-", "E-c ", "  examples: "),
]


def damaged(text, generator):
    data = bytearray(text.encode())
    for _ in range(generator.randint(1, 3)):
        start = generator.randint(0, len(data))
        other = generator.randint(0, len(data))
        pieces = [b"", data[other : other + 12], generator.randbytes(1)]
        pieces += [piece.encode() for piece in generator.sample(PIECES, 5)]
        data[start : start + generator.choice([0, 0, 1, 4])] = generator.choice(pieces)
    return bytes(data)


def check(data):
    assert all(notice.isprintable() for notice in data.notices)
    for example in data.examples:
        assert example.text.strip().encode()
        assert example.intent is None or example.intent.encode()
        end = 0
        for span in example.slots:
            assert end <= span.start < span.end <= len(example.text)
            covered = example.text[span.start : span.end]
            assert covered == covered.strip()
            assert span.slot.encode()
            end = span.end


@pytest.mark.parametrize("kind", [*SAMPLES, "folder"])
def test_damaged_files(load, load_folder, kind):
    generator = random.Random(0)
    refusals = []
    for _ in range(ROUNDS):
        try:
            if kind == "folder":
                files = list(FOLDER)
                part = generator.randrange(3)
                files[part] = damaged(files[part], generator)
                check(load_folder(*files))
            else:
                check(load(kind, damaged(SAMPLES[kind], generator)))
        except DataError as error:
            refusals.append(str(error))
            assert refusals[-1] in report("f" if kind == "folder" else kind).errors
    assert 0 < len(refusals) < ROUNDS
    assert all(message.isprintable() and len(message) < 800 for message in refusals)


VALUES = [
    None,
    True,
    -1,
    2,
    1.5,
    10**30,
    "",
    " ",
    "O",
    "\x1b",
    "\ud800",
    [],
    {},
    [[]],
    [{}],
    [None],
]


def parts_of(value):
    """Each list or object, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    return [part for key in keys for part in ((value, key), *parts_of(value[key]))]


@pytest.mark.parametrize("name", DOCUMENTS)
def test_exports_with_wrong_parts(load, name):
    """Damaged bytes are seldom JSON, so these get past the parser and into the readers."""
    generator = random.Random(0)
    refusals = []
    for _ in range(ROUNDS // 8):
        parts = parts_of(document := json.loads(json.dumps(DOCUMENTS[name])))
        (owner, key), (other, other_key) = generator.choices(parts, k=2)
        owner[key] = copy.deepcopy(generator.choice([*VALUES, *[other[other_key]] * 8]))
        if isinstance(owner, dict) and generator.random() < 0.2:
            owner[generator.choice(["\x1b", str(other_key)])] = owner.pop(key)
        try:
            check(load(name, json.dumps(document, indent=1)))
        except DataError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < ROUNDS // 8
    for message in refusals:
        assert message.startswith((f"{name}:", "Found no examples"))
        assert message.isprintable()
        assert "_Object" not in message


def test_damaged_zips(load):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("intents/a_usersays_en.json", json.dumps(PHRASES))
    generator = random.Random(0)
    refusals = []
    for _ in range(ROUNDS // 2):
        data = bytearray(saved.getvalue())
        data[generator.randrange(len(data))] = generator.randrange(256)
        try:
            check(load("a.zip", bytes(data)))
        except DataError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < ROUNDS // 2
    assert all(message.isprintable() for message in refusals)


def test_damaged_workbooks(load):
    book = openpyxl.Workbook()
    for row in (["text", "intent", "n"], ["take 2", "go", 2], ["[a](b) true", None, True]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    targets = ["xl/workbook.xml", "xl/styles.xml", *["xl/worksheets/sheet1.xml"] * 4]
    generator = random.Random(0)
    refusals = []
    for _ in range(ROUNDS // 4):
        target = generator.choice(targets)
        with zipfile.ZipFile(broken := io.BytesIO(), "w") as archive:
            for name, text in parts.items():
                archive.writestr(name, damaged(text, generator) if name == target else text)
        try:
            check(load("a.xlsx", broken.getvalue()[: generator.choice([None] * 9 + [999])]))
        except DataError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < ROUNDS // 4
    assert all(message.isprintable() and len(message) < 800 for message in refusals)


def test_random_examples_survive_being_written_as_markup(load):
    generator = random.Random(0)
    words = ["to", "New York", "北京", "🚕", "é", "[live] x", "(so)", "a:b", "#", '"', "-", "{}"]
    lines, expected = [], []
    for _ in range(ROUNDS):
        text, line, spans = "", "", []
        for word in generator.choices(words, k=generator.randint(1, 6)):
            span = Span("s", len(text), len(text + word))
            labels = ["", "(s)", json.dumps({"entity": "s"})]
            if label := generator.choice(labels):
                spans.append(span)
            gap = generator.choice(["", " "])
            text += word + gap
            line += (f"[{word}]{label}" if label else word) + gap
        lines.append(f"    - {line}\n")
        expected.append(Example(text.strip(), "a", tuple(spans)))
    content = "nlu:\n- intent: a\n  examples: |\n" + "".join(lines)
    assert list(load("a.yml", content).examples) == expected


def test_any_number_format_gives_text():
    generator = random.Random(0)
    codes = [*'0#?,./%;"\\_*[]$E -dmy', "General", "[$€-407]", "0" * 99, "# ?/?"]
    values = [0, -1.5, 1e-300, 1e308, 10**400, math.nan, 123456789.25, datetime.date(1, 1, 1)]
    for _ in range(ROUNDS * 10):
        style = "".join(generator.choices(codes, k=generator.randint(0, 6)))
        assert converted(generator.choice(values), style).spellings[-1]
