"""Files that are one JSON document: Rasa's, and the places of mistakes in any."""

import json
import re
from pathlib import Path

import pytest

from recurra.tasks.slots.data import DataError, Example, Span, read


def rasa(**sections):
    return json.dumps({"rasa_nlu_data": sections}, indent=1, ensure_ascii=False)


def example(text, start, end, **more):
    entity = {"start": start, "end": end, "entity": "x", **more}
    return {"text": text, "intent": "a", "entities": [entity]}


def test_rasa_json(load):
    content = rasa(
        common_examples=[example("to NYC", 3, 6, value="New York", role="to", extractor="crf")],
        entity_synonyms=[{"value": "Oslo", "synonyms": ["OSL"]}],
        regex_features=[{"name": "zip", "pattern": r"\d{5}"}],
        lookup_tables=[{"name": "x", "elements": ["Bern", 7]}],
    )
    for text in (content, json.dumps(json.loads(content))):
        data = load("a.json", text)
        assert data.examples == (Example("to NYC", "a", (Span("x", 3, 6, "New York", "to"),)),)
        assert (data.synonyms, data.lookups) == ({"osl": "Oslo"}, {"x": ("Bern", "7")})
        assert (data.regexes, data.notices) == ({"zip": (r"\d{5}",)}, ())


def test_a_value_at_other_offsets_is_noticed_with_its_line(load):
    data = load("a.json", rasa(common_examples=[example("我想吃火锅", 2, 5, value="火锅")]))
    assert data.examples[0].slots == (Span("x", 2, 5, "火锅"),)
    assert data.notices == (
        "a.json:8: a value stands elsewhere in the text, so its offsets may be wrong: 2 to 5 hold "
        "'吃火锅', which is read as a synonym of '火锅' at 3 to 5.",
    )


def test_a_lookup_file_is_read_only_from_beside_the_data(tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("data/list.txt", "outside.txt"):
        (tmp_path / name).write_text("Bern\nOslo\n")

    def with_list(name):
        tables = [{"name": "x", "elements": name}]
        path = Path(tmp_path, "data", "nlu.json")
        path.write_text(rasa(common_examples=[example("a", 0, 1)], lookup_tables=tables))
        return read(path).lookups

    assert with_list("data/list.txt") == with_list("list.txt") == {"x": ("Bern", "Oslo")}
    for name in ("../outside.txt", str(tmp_path / "outside.txt"), "absent.txt"):
        with pytest.raises(DataError, match="in this file's folder or below it"):
            with_list(name)


MISTAKES = {
    "4: slot 'x' runs from 0 to 9": rasa(common_examples=[example("a", 0, 9)]),
    '8: expected "start" in an entity to be': rasa(common_examples=[example("a", "0", 1)]),
    "3: not valid JSON. Expecting ',' delimiter at '\"b\": 2}'": '{\n"a": 1\n"b": 2}',
    "2: not valid JSON. The key 'a' appears twice": '[\n{"a": 1, "a": 2}]',
    "1:1: not valid JSON. Nested too deeply": "[" * 100_000,
    '1:17: expected "text" in an example': '[{"text": "a"}, {"text": 1}]',
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_names_its_file_and_line(load, message):
    with pytest.raises(DataError, match=f"^a.json:{re.escape(message)}"):
        load("a.json", MISTAKES[message])
