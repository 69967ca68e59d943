"""Tables whose slots are tags, spans or pairs, in one row for a sentence or in several."""

import csv
import io
import json
import re
from pathlib import Path

import pytest

from recurra.tasks.slots.data import DataError, Example, Span

CITY = (Span("city", 3, 11),)
EXPECTED = (Example("to New York", "go", CITY), Example("hi there", "greet"))
REGION = {"start": 3, "end": 11, "text": "New York", "labels": ["city"]}


def saved(*rows, separator=","):
    csv.writer(stream := io.StringIO(), delimiter=separator).writerows(rows)
    return stream.getvalue()


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(
    ("title", "cell", "none"),
    [
        ("label", "O B-city I-city", "O O"),
        ("Tags", "O,B-city,E-city", "O,O"),
        ("x", "O city city", "O O"),
        ("ner_tags", ["O", "B-city", "I-city"], ["O", "O"]),
        ("ner_tags", "['O' 'B-city'\n 'I-city']", "['O' 'O']"),
        ("label", json.dumps([REGION]), ""),
        ("anything", [REGION], "[]"),
        ("label", [[3, 11, "city"]], "[]"),
        ("y", {"entities": [(3, 11, "city")]}, {"entities": []}),
        ("entities", [{"start": 3, "end": 11, "entity": "city"}], "[]"),
        ("slots", [{"slot": "city", "start": 3, "end": 11}], "[]"),
        ("tags", "o b-city i-city", "o o"),
        ("labels", [("New York", "city")], "[]"),
        ("entities", [("city", "New York")], "[]"),
        ("label", {"city": "New York"}, ""),
        ("label", {"city": {"New York": [[3, 10]]}}, "{}"),
        ("slots", "3:11:city", ""),
        ("Slots", {"city": "new york", "day": None}, "{}"),
        ("entities", [{"entity": "city", "value": "New York"}], "[]"),
        ("slots", "city: New York; day=-", "-"),
    ],
)
def test_one_column_may_hold_all_the_slots(load, title, cell, none, separator):
    rows = [("text", title, "intent"), ("to New York", cell, "go"), ("hi there", none, "greet")]
    assert load("a.csv", saved(*rows, separator=separator)).examples == EXPECTED
    data = load("a.tsv", saved(*(row[:2] for row in rows), separator=separator))
    assert data.examples == (Example("to New York", None, CITY), Example("hi there"))


@pytest.mark.parametrize(
    ("tokens", "tags", "text", "start", "end"),
    [
        ("to Oslo, now", "O B-c O O", "to Oslo, now", 3, 7),
        ("去北京", "O B-c I-c", "去北京", 1, 3),
        ("去 北京", "O B-c", "去北京", 1, 3),
        ("BOS to Oslo EOS", "O O B-c O", "to Oslo", 3, 7),
        ("['Al' \"'s\"]", "['B-c' 'O']", "Al 's", 0, 2),
    ],
)
def test_a_sentence_is_cut_to_fit_its_tags(load, tokens, tags, text, start, end):
    (example,) = load("a.csv", saved(("tokens", "tags"), (tokens, tags))).examples
    assert example == Example(text, None, (Span("c", start, end),))


def test_hugging_face_columns_with_numbers_for_tags(load):
    header = ("id", "text", "tokens", "pos_tags", "ner_tags")
    Path("labels.txt").write_text("O\nI-city\nB-city\n")
    content = saved(header, (0, "to Oslo!", "['to' 'Oslo' '!']", "[9 4 7]", "[0 2 0]"))
    assert load("a.csv", content).examples == (Example("to Oslo!", None, (Span("city", 3, 7),)),)


@pytest.mark.parametrize("choice", ["go", '{"choices": ["go"]}', "['go']"])
def test_label_studio_counts_white_space_and_names_its_choices_freely(load, choice):
    header = ("annotation_id", "annotator", "id", "label", "lead_time", "purpose", "text")
    region = json.dumps([{"start": 4, "end": 8, "labels": ["city"]}])
    rows = [(1, 1, 7, region, 2.5, choice, "  1 Oslo"), ("", "", 8, "", "", "", "later")]
    examples = load("a.csv", saved(header, *rows)).for_training().examples
    assert examples == (Example("  1 Oslo", "go", (Span("city", 4, 8),)),)


def test_doccano_with_few_rows_labelled_and_with_a_row_for_each_span(load):
    data = load("a.csv", "id,data,label\n1,hi,greet\n2,later,\n3,not yet,\n")
    assert data.for_training().examples == (Example("hi", "greet"),)
    rows = ["end_offset,id,label,start_offset,text", "1,1,a,0,x y", "3,1,b,2,x y", ",2,,,z"]
    spans = (Span("a", 0, 1), Span("b", 2, 3))
    assert load("a.csv", "\n".join(rows)).examples == (Example("x y", None, spans), Example("z"))


TOKEN_ROWS = {
    "numbered": "sentence_id,text,label,intent|1,to,O,go|1,New,B-city,go|1,York,I-city,go"
    "|2,hi,O,greet|2,there,O,greet",
    "first row only": "Sentence #,Word,POS,Tag,Intent|Sentence: 1,to,TO,O,go|,New,NNP,B-city,"
    "|,York,NNP,I-city,|Sentence: 2,hi,UH,O,greet|,there,RB,O,",
    "empty rows": "token,tag,intent|to,O,go|New,city,go|York,city,go|,,|hi,O,greet|there,O,greet",
    "counted": ",token_id,words,labels,intent|0,1,to,O,go|1,2,New,B-city,go|2,3,York,I-city,go"
    "|3,1,hi,O,greet|4,2,there,O,greet",
    "by intent": "word,tag,intent|to,O,go|New,B-city,go|York,I-city,go|hi,O,greet|there,O,greet",
    "repeated text": "sentence,word,tag,intent|to New York,TO,O,go|to New York,New,B-city,go"
    "|to New York,York,I-city,go|hi there,hi,O,greet|hi there,there,O,greet",
}


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.tsv", "\t"), ("a.txt", "\t")])
@pytest.mark.parametrize("layout", TOKEN_ROWS)
def test_a_row_for_each_token(load, layout, name, separator):
    content = TOKEN_ROWS[layout].replace("|", "\n").replace(",", separator)
    assert load(name, content).examples == EXPECTED


def test_what_only_looks_like_labels_is_not(load):
    content = 'text,label,at,meta\nmail,E-mail,10:30:00,"{""a"": 1}"\nphone,I_call,,\n'
    assert load("a.csv", content).examples == (
        Example("mail", "E-mail"),
        Example("phone", "I_call"),
    )


MISTAKES = {
    "2: expected a tag such as O, B-city or I-city for 'b'": "text,label\na b c,O B I\n",
    "1: the table has a token in each row, but its": "sentence_id,text,label\n1,a,0\n1,b,1\n",
    "2: slot 'c', from 1 to 3, does not fit": "text,spans\n['a' 'b'],\"[[1, 3, 'c']]\"\n",
    "3: there are 3 tokens, but 'label' has 2 tags": "text,label\na b,O B-c\na b c,O O\n",
    "3: expected a tag such as O": "id,word,tag\n1,a,O\n1,b,X-c\n1,c,B-c\n",
    "1: the table has a token in each row, but nothing": "word,tag\n" + "a,O\nb,B-c\n" * 101,
    "2: expected slots in the column 'label'": 'text,label\na,"[{""start"": 0, ""en"\n',
    "2: expected slots in the column 'slots'": "text,intent,slots\nto Oslo,go,Oslo is a city\n",
    "2: expected an intent, but got": 'text,intent\na,"{""choices"": [""x"\n',
    "2: expected one intent, but got 'x' and 'y'": "text,labels\na,\"['x', 'y']\"\n",
    "3: expected the offsets of 'c' to be whole": "text,start,end,label\nab,0,1,c\nab,1,,c\n",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_labels_that_cannot_be_read_are_an_error(load, message):
    with pytest.raises(DataError, match=f"^a.csv:{re.escape(message)}"):
        load("a.csv", MISTAKES[message])


def test_no_option_makes_intents_of_tags(load):
    with pytest.raises(DataError, match="expected intents in the column 'y', but it holds slots"):
        load("a.csv", "x,y\nto Oslo,O B-city\n", text_column="x", intent_column="y")
