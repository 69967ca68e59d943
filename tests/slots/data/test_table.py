import re
from pathlib import Path

import pytest

from recurra.tasks.slots.data import DataError, Example, Span, check, read

EXPECTED = (Example("to Oslo, now", "go", (Span("city", 3, 7),)), Example("hi", "greet"))
SAVED = {
    "link": 'text,intent\n"to [Oslo](city), now",go\nhi,greet\n',
    "colon": "intent;utterance\ngo;to [city : Oslo], now\ngreet;hi",
    "tight colon": "text|intent\nto [city:Oslo], now|go\nhi|greet",
    "slot column": "text\tintent\tcity\nto Oslo, now\tgo\toslo\nhi\tgreet\n",
    "capitals": " TEXT ;Intent;CITY\nto Oslo, now;go; Oslo \nhi;greet;-\n",
    "Chinese header": "序号;句子;意图\n1;to [Oslo](city), now;go\n2;hi;greet",
    "title": "Examples\n;;\nMade;May, 27\n\ntext;intent;city\nto Oslo, now;go;Oslo\n;;\nhi;greet;",
    "declared": "sep=;\ntext;intent\nto [Oslo](city), now;go\nhi;greet\n",
    "index": ',text,intent,\n0,"to [Oslo](city), now",go,\n1,hi,greet,\n',
    "spaced": 'intent, text\ngo, "to [Oslo](city), now"\ngreet, hi\n',
    "joined": "text;intent\nto [Oslo](city), now;go\n\ufefftext;intent\nhi;greet\n",
    "label": "sentence;label\nto [Oslo](city), now;go\nhi;greet\n",
    "raw beside": "utt;annot_utt;intent\nto Oslo, now;to [city : Oslo] , now;go\nhi;;greet\n",
    "several texts": "a;b;intent\nTo Olso now;to [Oslo](city), now;go\nHi!;hi;greet\n",
    "typed beside": "text;b;intent\nTo Oslo now;to [Oslo](city), now;go\nHi!;hi;greet\n",
    "links beside": "text;intent;city;reply\nto Oslo, now;go;Oslo;See [this](x)\nhi;greet\n",
    "tokens beside": "text;intent;city;tokens\nto Oslo, now;go;Oslo;['to' 'Oslo' ',' 'now']\n"
    "hi;greet;;['hi']\n",
    "copy beside": "text;intent;city;old\nto Oslo, now;go;Oslo;TO OSLO, NOW\nhi;greet;;Hi\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_however_a_table_is_laid_out_it_gives_the_same_examples(load, way):
    assert load("a.csv", SAVED[way]).examples == EXPECTED


def test_options_name_the_columns(load):
    rows = "to Oslo, now;go;Oslo;now\nhi;greet;;\n"
    names = {"text_column": "satz", "intent_column": "Absicht", "slot_columns": ["city"]}
    data = load("a.csv", f"Satz;Absicht;City;Wann\n{rows}", **names)
    assert data.examples == EXPECTED
    assert data.notices[0].startswith("a.csv:1: ignored the columns 'Wann'.")
    data = load("a.csv", rows, text_column="1", intent_column="2")
    assert data.examples == (Example("to Oslo, now", "go"), EXPECTED[1])


def test_a_table_without_slots_is_noticed(load):
    data = load("a.csv", "text,intent,day\nsee you on Monday,bye,2027-01-04\n")
    assert data.examples == (Example("see you on Monday", "bye"),)
    assert [notice.split(". ")[0] for notice in data.notices] == [
        "a.csv:1: ignored the columns 'day'",
        "a.csv:1: the table has no slots",
    ]


@pytest.mark.parametrize(
    ("row", "slots"),
    [
        ("York to New York;York;New York", [("a", 0, 4), ("b", 8, 16)]),
        ("12 or 2;2;12", [("b", 0, 2), ("a", 6, 7)]),
        ("add 250g flour;250;g", [("a", 4, 7), ("b", 7, 8)]),
        ("从北京到上海;北京;上海", [("a", 1, 3), ("b", 4, 6)]),
        ("basil and oil;oil | basil;N/A", [("a", 0, 5), ("a", 10, 13)]),
        ("2 of 1,500;2.0;1500,0", [("a", 0, 1), ("b", 5, 10)]),
        ("2 on v2.0;2.0;<NA>", [("a", 6, 9)]),
        ("3/4 at 9:30;2027-03-04 00:00:00;09:30:00", [("a", 0, 3), ("b", 7, 11)]),
        ("Al or O'Neil;['Al', \"O'Neil\"];[]", [("a", 0, 2), ("a", 6, 12)]),
        ("2 by 2;2|2;", [("a", 0, 1), ("a", 5, 6)]),
        ("[2](a) on May 2;2;2", [("a", 0, 1), ("b", 9, 10)]),
    ],
)
def test_values_are_placed_as_whole_words(load, row, slots):
    (example,) = load("a.csv", f"text;a;b\n{row}\n", slot_columns=["a", "b"]).examples
    assert example.slots == tuple(Span(*slot) for slot in slots)


@pytest.mark.parametrize(
    ("cell", "text", "slots"),
    [
        ("去[北京]（目的地）", "去北京", [("目的地", 1, 3)]),
        ("去【目的地：北京】", "去北京", [("目的地", 1, 3)]),
        ("[song : Rain [live]] at [12:30]", "Rain [live] at [12:30]", [("song", 0, 11)]),
        ("[Live: 1975] by [Queen](artist)", "[Live: 1975] by Queen", [("artist", 16, 21)]),
        (r"\[a\](b) \\[c](d)", r"[a](b) \c", [("d", 8, 9)]),
        ("'=1+1", "=1+1", []),
        ("'#NAME?", "#NAME?", []),
        ("'tis", "'tis", []),
    ],
)
def test_markup_in_a_cell(load, cell, text, slots):
    (example,) = load("a.csv", f"text\n{cell}\n").examples
    assert example == Example(text, None, tuple(Span(*slot) for slot in slots))


def test_intents_named_like_tags_do_not_make_a_table_conll(load):
    assert load("a.tsv", "text\tintent\nhi\tu_greet\nbye\tu_bye\n").examples[1].intent == "u_bye"


def test_a_quoted_word_is_a_sentence_and_not_the_header_again(load):
    data = load("a.csv", 'text,intent\n"""text""",intent\n')
    assert data.examples == (Example('"text"', "intent"),)


def test_tabs_need_no_quoting(load):
    content = 'text\tintent\n"Rain" please\ta\n"open\tb\nclose"\tc\n'
    assert [e.text for e in load("a.tsv", content).examples] == ['"Rain" please', '"open', 'close"']


MISTAKES = {
    "1: expected one column for each slot": "text,Entity,Value\nto Rome,city,Rome\n",
    "3: expected 2 cells, but got 3. Put double quotes": "text,intent\na,b\nyes, please,ok\nc,d\n",
    "2: not a valid row": 'text,intent\n"open,a\nb,c\n',
    "4: expected ']' to close '[city : Oslo'": 'text,intent\n"a\nb",c\nto [city : Oslo,go\n',
    "2: a slot has no text": "text\n[city : ]\n",
    "3: expected to find 'Berlin', from the column 'to'": "text,to\nto Rome,Rome\nBerliner,Berlin",
    "2: '2', in the column 'n', stands more than once": "text,n\n2 on May 2,2\n",
    "2: slot 'a' ('Rome', 0 to 4) overlaps slot 'b'": "text,a,b\nRome now,Rome,Rome\n",
    "2: expected text, but got the spreadsheet's error '#NAME?'": "text,intent\n#NAME?,a\n",
    "1: expected a header with a column named text, but the row holds 'Satz'": "Satz,x\n[a](b),c",
    "1: expected a header with a column named text, but the row holds 'hi'": "hi,a\nho,question",
    "1: each of the columns 'query', 'sentence' could be the sentences": "query,sentence\na,b\n",
    "1: the column that the header gives to the sentences is empty": "text,intent\n,a\n",
    "3: expected the partition to be train, dev or test": "text,partition\na,train\nb,tset\n",
    "1: the table is over the limit of 1,000 columns": ("text" + ",a" * 1000 + "\nb" + ",c" * 1000),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_names_its_file_and_line(load, message):
    with pytest.raises(DataError, match=f"^a.csv:{re.escape(message)}"):
        load("a.csv", MISTAKES[message])


def test_an_unknown_column_lists_the_real_ones(load):
    with pytest.raises(DataError, match=r"no column 'x'\. Give --intent-column one of 'text', 'y'"):
        load("a.csv", "text,y\na,b\n", intent_column="x")


def test_the_meeting_room_example_is_clean():
    folder = Path(__file__).parents[3] / "examples" / "rooms"
    report = check(folder / "rooms.csv", lookups={"room": folder / "rooms.txt"})
    assert set(report.slots) == {"room", "date", "time", "people", "equipment"}
    assert report.lookups["room"] - report.values["room"] == 7
    assert not any((report.errors, report.notices, report.duplicates, report.rare_intents))
    assert not any("Mont Blanc" in e.text for e in read(folder / "rooms.csv").examples)


def test_a_column_with_a_bookkeeping_name_can_be_a_slot(load):
    data = load("a.csv", "no,text,intent,id,domain\n1,track order 7781,track,7781,order\n")
    assert data.examples[0].slots == (Span("id", 12, 16),)
    assert ["ignored the columns 'domain'" in notice for notice in data.notices] == [True]
