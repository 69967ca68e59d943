"""Logs, as users save them."""

import json

import openpyxl
import pytest

from recurra.errors import DataError
from recurra.tasks.slots.data.unlabelled import read_unlabelled

TEXTS = ["hi, a room for two", '"Dune" [part 2](x) please', "去北京", "#1 on the list"]
QUOTED = ['"' + text.replace('"', '""') + '"' for text in TEXTS]


def rows(header, form, cells=QUOTED):
    return "\n".join([*header, *map(form.format, cells)])


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("logs.txt", "\n".join(TEXTS), "utf-8"),
        ("logs", "\r\n\r\n".join([*TEXTS, f" \x1b[32m{TEXTS[0]}\x1b[0m "]), "utf-16"),
        ("logs.txt", rows(["Time\tMessage"], "12:00\t{}", TEXTS), "utf-8-sig"),
        ("logs.csv", rows(["Chats of May", "when;Text;user"], "today;{};ann"), "utf-8"),
        ("logs.csv", rows(["text"], "{}"), "utf-8"),
        ("logs.csv", rows(["text"], "{}", TEXTS), "utf-8"),
        ("logs.csv", rows([], "{}"), "utf-8"),
        ("logs.log", "\n".join(json.dumps({"text": t, "slots": []}) for t in TEXTS), "utf-8"),
    ],
)
def test_each_layout_gives_the_sentences(name, content, encoding, tmp_path):
    (tmp_path / name).write_bytes(content.encode(encoding))
    assert read_unlabelled(tmp_path / name, None, None).texts == TEXTS


def test_a_workbook_and_records(tmp_path):
    book = openpyxl.Workbook()
    for row in [("id", "Utterance"), *enumerate(TEXTS)]:
        book.active.append(row)
    book.save(tmp_path / "logs.xlsx")
    assert read_unlabelled([tmp_path / "logs.xlsx"], None, None).texts == TEXTS
    assert read_unlabelled([{"text": "hello"}], None, None).texts == ["hello"]


def test_a_column_of_another_name_must_be_named(tmp_path):
    (path := tmp_path / "logs.csv").write_text(rows(["when,said"], "today,{}"), "utf-8")
    with pytest.raises(DataError, match=r"logs.csv:1: .* 'when', 'said'.* --unlabelled-column"):
        read_unlabelled(path, None, None)
    assert read_unlabelled(path, "said", None).texts == TEXTS
    path.write_text("when,text\ntoday,\n")
    with pytest.raises(DataError, match="headed as the sentences is empty"):
        read_unlabelled(path, None, None)


def test_no_sentences_is_an_error(tmp_path):
    (path := tmp_path / "logs.txt").write_text("\n \n")
    with pytest.raises(DataError, match="Found no unlabelled sentences in"):
        read_unlabelled(path, None, None)
