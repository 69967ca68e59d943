import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from recurra.tasks.slots.data import DataError, Example, Span, read
from support.corpora import CORPORA, needs_corpora

KNOWN = "Recurra reads tables with a header"
JSON = '{"text": "hi", "intent": "a"}\n'
YAML = "nlu:\n- intent: a\n  examples: |\n    - hi\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
@pytest.mark.parametrize("last_newline", [True, False])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk", "cp1252"])
def test_however_a_file_is_saved_it_gives_the_same_examples(
    load, load_folder, encoding, last_newline, ending
):
    before, city = ("a café in ", "Zürich") if encoding == "cp1252" else ("我要订票去", "北京")
    start, end = len(before), len(before + city)
    expected = (Example(before + city, "go", (Span("to", start, end),)), Example("hi", "greet"))

    def saved(*lines):
        return (ending.join(lines) + ending * last_newline).encode(encoding)

    slots = f'[{{"slot": "to", "start": {start}, "end": {end}}}]'
    json_lines = saved(
        f'{{"text": "{before}{city}", "intent": "go", "slots": {slots}}}',
        '{"text": "hi", "intent": "greet"}',
    )
    rasa = saved(
        *("nlu:", "- intent: go", "  examples: |", f"    - {before}[{city}](to)"),
        *("- intent: greet", "  examples: |", "    - hi"),
    )
    tags = "O " * len(before.split()) + "B-to"
    folder = saved(f"{before} {city}", "hi"), saved(tags, "O"), saved("go", "greet")
    table = saved("text,intent,to", f"{before}{city},go,{city}", "hi,greet,")
    conll = saved(
        *("# intent = go", *(f"{word}\tO" for word in before.split()), f"{city}\tB-to"),
        *("", "# intent = greet", "hi\tO"),
    )
    snips = saved(
        f'{{"go": [{{"data": [{{"text": "{before}"}}, {{"text": "{city}", "entity": "to"}}]}}],',
        '"greet": [{"data": [{"text": "hi"}]}]}',
    )
    assert load("a.csv", table).examples == expected
    assert load("a.conll", conll).examples == expected
    assert load("a.json", snips).examples == expected
    assert load("a.jsonl", json_lines).examples == expected
    assert load("a.yml", rasa).examples == expected
    assert load_folder(*folder).examples == expected


def test_the_encoding_is_reported_or_given(load):
    data = JSON.replace("hi", "Łódź")
    assert "a.jsonl: not UTF-8" in load("a.jsonl", data.encode("utf-16")).notices[0]
    assert load("a.jsonl", data.encode("cp1250"), encoding="cp1250").examples[0].text == "Łódź"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(("A.JSONL", JSON), ("a.json", JSON), ("a.YAML", YAML), ("a.txt", YAML)),
        *(("a.jsonl", f"[\n{JSON}]"), ("a", f"[{JSON}]"), ("a.json", JSON.replace(",", ",\n"))),
        *(("a.txt", "text;intent\nhi;a"), ("a.tsv", "# intent = a\nhi\tO\n")),
        *(("a.csv", "```csv\ntext,intent\nhi,a\n```\n"), ("a.jsonl", f"```\n{JSON}```")),
    ],
)
def test_the_format_is_told_by_name_or_content(load, name, content):
    assert load(name, content).examples == (Example("hi", "a"),)


def test_several_paths_are_read_in_order_and_each_once(load):
    load("a.jsonl", JSON.replace("hi", "ho"))
    load("b.yml", YAML)
    Path("stories.yml").write_text("stories: []")
    data = read(["b.yml", Path("a.jsonl"), "stories.yml", "./b.yml"])
    assert [example.text for example in data.examples] == ["hi", "ho"]
    assert "stories.yml: holds no examples." in data.notices


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.txt", "just a sentence\nand another\n"), ("a.docx", b"PK\3\4\xff")],
)
def test_an_unknown_format_names_the_known_ones(load, name, content):
    with pytest.raises(DataError, match=f"^{name}: not in a known format. {KNOWN}"):
        load(name, content)


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.xls", b"\xd0\xcf", "Save it as .xlsx or CSV"),
        ("a.json", '{"interactionModel": {"languageModel": {}}}', "not read Alexa's"),
        ("a.json", '{"resource": {"intents": [{"sampleUtterances": ["a"]}]}}', "Amazon Lex"),
        ("a.json", '{"intents": [{"intent": "a", "examples": [{"text": "b"}]}]}', "Watson"),
        ("en.json", '{"trainingPhrases": [{"parts": [{"text": "a"}]}]}', "Dialogflow CX"),
        ("a.json", '[{"id": 0, "paragraphs": [{"sentences": []}]}]', "spaCy 2"),
        ("a.yaml", "intents:\n  On:\n    data:\n      - sentences:\n        - on {a}\n", "hassil"),
        ("sentences.ini", "[On]\nturn on [the] (lamp | fan){name}\n", "Rhasspy"),
        ("a.py", 'DATA = [\n  ("Oslo", {"entities": [(0, 4, "city")]}),\n]', "json.dump"),
        ("a.lu", "# book\n- to {@city=Oslo}\n", "LUIS's .lu"),
        ("a.parquet", b"PAR1\xff", "to_json"),
        ("a.json", '{"luis_schema_version": "1.3.0", "utterances": []}', "LUIS's schema 1"),
        ("a.json", '{\n"a": 1}', "its keys are 'a'"),
    ],
)
def test_a_near_format_says_how_to_convert_it(load, name, content, advice):
    with pytest.raises(DataError, match=advice):
        load(name, content)


def test_a_misspelt_option_is_refused(load):
    with pytest.raises(TypeError, match="unknown option 'lookup'"):
        load("a.jsonl", JSON, lookup={})


def test_paths_that_give_nothing(load, load_folder):
    with pytest.raises(DataError, match=r"^Found no examples in a\.yml"):
        load("a.yml", "# nothing yet\n")
    with pytest.raises(DataError, match=r"^absent\.yml: cannot be read: No such file"):
        read("absent.yml")
    load_folder("a", "O")
    with pytest.raises(
        DataError, match=r"the folder has no seq\.in and no Rasa data\. Name one of f\."
    ):
        read(".")


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, recurra.tasks.slots.data; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"yaml", "chardet", "openpyxl", "csv", "torch"}.intersection(loaded)


@needs_corpora
@pytest.mark.parametrize("name", ["atis", "snips"])
def test_published_folders_equal_their_json_lines(name):
    folder = read(CORPORA / "formats" / f"{name}-folder")
    assert folder.examples == read(CORPORA / "slots" / name / "test.jsonl").examples


@needs_corpora
@pytest.mark.parametrize("name", ["faq-zh", "financial", "helpdesk", "roles-and-groups"])
def test_published_bots_lose_no_example_or_slot(name):
    path = CORPORA / "formats" / "rasa" / f"{name}.yml"
    blocks = [b["examples"] for b in yaml.safe_load(path.read_bytes())["nlu"] if "intent" in b]
    lines = [line for block in blocks for line in block.splitlines() if line.startswith("-")]
    expected = [line.count("](") + line.count("]{") for line in lines]
    assert [len(example.slots) for example in read(path).examples] == expected
