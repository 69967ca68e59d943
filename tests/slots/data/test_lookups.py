from pathlib import Path

import openpyxl
import pytest

from recurra.tasks.slots.data import DataError, convert

TABLE = "text\nto [Oslo](city)\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", " 北京 \r\n\r\nWashington, DC\r\n北京".encode("utf-16")),
        ("a.csv", 'City\n北京\n"Washington, DC"\n'.encode("utf-8-sig")),
    ],
)
def test_a_list_joins_data_in_any_format(load, name, content):
    Path(name).write_bytes(content)
    data = load("t.csv", TABLE, lookups={"city": name})
    assert data.lookups == {"city": ("北京", "Washington, DC")}


def test_lists_join_the_slots_entity(load):
    Path("a.txt").write_text("Bern")
    book = openpyxl.Workbook()
    book.active.append(["Ulm"])
    book.save("b.xlsx")
    snips = """{"entities": {"city": {"data": [{"value": "Rome"}]}}, "intents": {"a": {"utterances":
        [{"data": [{"text": "Oslo", "entity": "city", "slot_name": "to"}]}]}}}"""
    data = load("s.json", snips, lookups={"to": ["a.txt", "b.xlsx"]})
    assert data.lookups == {"city": ("Rome", "Bern", "Ulm")}


@pytest.mark.parametrize(
    ("slot", "content", "message"),
    [
        ("town", "Bern", "for 'town', which no example marks.* slots: 'city'"),
        ("city", "\n", "a.txt: the lookup list is empty"),
        ("city", "Bern\nUlm\t1\t2", "a.txt:2: .* '2' is in a third column"),
        ("city", None, "a.txt: cannot be read"),
    ],
)
def test_a_list_that_cannot_serve_is_refused(load, slot, content, message):
    if content is not None:
        Path("a.txt").write_text(content)
    with pytest.raises(DataError, match=message):
        load("t.csv", TABLE, lookups={slot: "a.txt"})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Bern\t007\n北京\tBJS\nUlm\n"),
        ("a.txt", "name,id\nBern,007\n北京,BJS\nUlm,\n"),
        ("a.csv", "Bern,007\n北京,BJS\nUlm,\n"),
        ("a.csv", "Our stations\n\nCode;Region;City\n007;CH;Bern\nBJS;CN;北京\n;DE;Ulm\n"),
        ("a.tsv", "名称\t站码\nBern\t007\n北京\tBJS\nUlm\t\n"),
    ],
)
def test_a_second_column_holds_ids(load, name, content):
    Path(name).write_text(content, "utf-8")
    data = load("t.csv", TABLE, lookups={"city": name}, closed=["city"])
    assert list(data.entries("city")) == [("Bern", "007"), ("北京", "BJS"), ("Ulm", "")]
    again = load("t.jsonl", convert(data).content.decode())
    assert (again.lookups, again.ids, again.closed) == (data.lookups, data.ids, {"city"})


def test_ids_before_their_names_need_a_header(load):
    Path("a.csv").write_text("1,Bern\n2,Ulm\n")
    with pytest.raises(DataError, match=r"a.csv:1: .* the first column has only numbers"):
        load("t.csv", TABLE, lookups={"city": "a.csv"})


def test_only_a_known_slot_can_be_closed(load):
    with pytest.raises(DataError, match="--closed names 'town', which no example marks"):
        load("t.csv", TABLE, closed=["town"])


def test_a_title_and_a_code_fence_are_no_names(load):
    Path("a.csv").write_text("```csv\nOur stations\nBern,BRN\nUlm,ULM\n```\n")
    data = load("t.csv", TABLE, lookups={"city": "a.csv"})
    assert list(data.entries("city")) == [("Bern", "BRN"), ("Ulm", "ULM")]
    assert "a.csv:2: skipped a list's title" in data.notices[0]
