import re

import pytest

from recurra.tasks.slots.data import DataError, Span
from recurra.tasks.slots.data.collector import Collector
from recurra.tasks.slots.data.markup import parse_markup


def parse(line):
    collector = Collector()
    text, spans = parse_markup(line, "a:1", collector)
    collector.add(text, None, spans, "a:1")
    data = collector.finish()
    return data.examples[0].text, list(data.examples[0].slots), data.notices


@pytest.mark.parametrize(
    ("line", "text", "spans"),
    [
        ("play Rain [live] from [Oslo](home-city)", "play Rain [live] from Oslo",
         [Span("home-city", 22, 26)]),
        ("[Rain [live]](song)", "Rain [live]", [Span("song", 0, 11)]),
        ("a [b [c](x) :)", "a [b c :)", [Span("x", 5, 6)]),
        ("[a][b]", "[a][b]", []),
        ("add [basil](item) [olive oil](item)", "add basil olive oil",
         [Span("item", 4, 9), Span("item", 10, 19)]),
        ("add [250](n)[g](unit)", "add 250g", [Span("n", 4, 7), Span("unit", 7, 8)]),
        ("🚕 to[ Bern](city)", "🚕 to Bern", [Span("city", 5, 9)]),
        ("[noon](time:12:00)", "noon", [Span("time", 0, 4, "12:00")]),
        ('[a]{"entity": "x", "value": "}](", "group": 2}!', "a!",
         [Span("x", 0, 1, "}](", None, "2")]),
        ('[a][{"entity": "x"}]', "a", [Span("x", 0, 1)]),
        ('[half]{"entity": "n", "value": 0.5}', "half", [Span("n", 0, 4, "0.5")]),
        ('[yes]{"entity": "ok", "value": true}', "yes", [Span("ok", 0, 3, "true")]),
        ("[shop](url:https://a.example)", "shop", [Span("url", 0, 4, "https://a.example")]),
        ("[a](to.city) [b](sky/state)", "a b", [Span("to.city", 0, 1), Span("sky/state", 2, 3)]),
        ('from [Oslo]{"entity":"city","role":"origin"} via [Bern](city)', "from Oslo via Bern",
         [Span("city", 5, 9, role="origin"), Span("city", 14, 18)]),
        ("[CA](state:California) or [CA](country:Canada)", "CA or CA",
         [Span("state", 0, 2, "California"), Span("country", 6, 8, "Canada")]),
        ("去[帝都]（城市：北京）", "去帝都", [Span("城市", 1, 3, "北京")]),
    ],
)  # fmt: skip
def test_markup(line, text, spans):
    assert parse(line)[:2] == (text, spans)


@pytest.mark.parametrize(
    "line",
    ["去[北京]（目的地）", "去【北京】(目的地)", "去［北京］（目的地）", "去[北京](目的地）"],
)
def test_full_width_markup_is_a_slot(line):
    notice = "a:1: read full-width brackets as markup: '目的地'."
    assert parse(line) == ("去北京", [Span("目的地", 1, 3)], (notice,))


@pytest.mark.parametrize("line", ["to [Oslo] (city)", "to [Oslo(city)", "to [Oslo]city)"])
def test_brackets_left_in_the_text_are_noticed(line):
    notice = f"a:1: brackets with no (slot) directly after them are kept as text: {line!r}."
    assert parse(line) == (line, [], (notice,))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('to [Oslo]("city")', "expected one slot name, without quotes"),
        ("to [Oslo](“city”)", "expected one slot name, without quotes"),
        ("to [Oslo](city", "expected ')' to close"),
        ("[Oslo](city to [Bern](city)", "expected ')' to close"),
        ("to Oslo](city)", "no '[' opens the slot"),
        ("to [Oslo]()", "a slot has an empty name"),
        ("to [](city)", "a slot has no text"),
        ("[[Oslo](city) airport](place)", "slot 'city' lies inside another slot"),
        ("[a]{'entity': 'x'}", "not valid JSON"),
        ('[a]｛"entity": "x"｝', "not valid JSON"),
        ('[a]{"entity": "x"', "not valid JSON"),
        ('[a]{"role": "x"}', 'expected "entity" in the markup to be a string'),
        ('[a][{"entity": "x"}, {"entity": "y"}]', "the same text is marked as 2 entities"),
    ],
)
def test_mistakes(line, message):
    with pytest.raises(DataError, match=f"^a:1: {re.escape(message)}"):
        parse(line)


@pytest.mark.parametrize(
    ("unit", "slots"), [("[", 0), ("]", 0), ("[a] ", 0), ("[[a](x)", 1), ('[a]{"entity":"x"}', 1)]
)
def test_very_long_lines_are_parsed(unit, slots):
    assert len(parse(unit * 30_000)[1]) == slots * 30_000


@pytest.mark.parametrize(
    "address",
    [
        *("https://a.example/b_(c)", 'HTTP://a.example "Title"', "<ftp://a.example>", "www.a.cn"),
        *("mailto:a@b.example", "tel:+4712", "/help", "../faq", "#top", "a/b.html", "a.org/b"),
    ],
)
def test_a_markdown_link_is_text(address):
    link = f"[this]({address}) "
    assert parse(f"{link}[now](time)")[:2] == (
        f"{link}now",
        [Span("time", len(link), len(link) + 3)],
    )


def test_a_further_key_is_noticed():
    _, spans, (notice,) = parse('[a]{"entity": "x", "rol": "y"}')
    assert spans == [Span("x", 0, 1)]
    assert notice == "a:1: ignored keys in markup other than entity, value, role, group: 'rol'."
