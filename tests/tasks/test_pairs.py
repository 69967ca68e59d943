import csv
import io
from pathlib import Path

import pytest

from recurra.errors import DataError
from recurra.tasks.base import Source
from recurra.tasks.pairs import read_pairs

NAMES = ("source", "target")
PAIRS = [('"Hi', '你好"'), ("a, b; c", "d")]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "list.tsv").write_bytes(text.encode(encoding))
    pairs = read_pairs(Source([tmp_path / "list.tsv"]), NAMES, lambda notice: None)
    return [pair[:2] for pair in pairs]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        '"Hi\t你好"\na, b; c\td\n',
        '\r\n"Hi \t 你好"\tcredit\tmore\r\n\t\t\r\n \r\na, b; c\td',
        'Source\tTARGET\n"Hi\t你好"\na, b; c\td\n',
        'My phrases\t\nfrom 2026\n\nsource\ttarget\tnote\n"Hi\t你好"\na, b; c\td\n',
        'Target Text\tid\tsource_text\n你好"\t1\t"Hi\nd\t2\ta, b; c\n',
        '**Source:**\tＴａｒｇｅｔ\n"Hi\t你好"\na, b; c\td\n',
        '---\t---\nsource\ttarget\n"Hi\t你好"\na, b; c\td\n',
        'English\tChinese\n"Hi\t你好"\na, b; c\td\n',
        '\ten\tzh\n0\t"Hi\t你好"\n1\ta, b; c\td\n',
    ],
)
def test_a_list_as_people_save_it_gives_the_same_pairs(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == PAIRS


@pytest.mark.parametrize(
    "header",
    [
        *(
            "en ja",
            "原文 译文",
            "英语 日语",
            "英文 韩文",
            "eng_Latn zho_Hans",
            "en-US pt-BR",
            "eng cmn",
        ),
        *("zh-CN zh-TW", "Deutsch Français", "Swahili Zulu", "text_en text_th", "id en", "it es"),
        *(
            "English Translation",
            "source(en) target(fi)",
            "English(UK) 简体中文",
            "sentence1 sentence2",
        ),
    ],
)
@pytest.mark.parametrize("key", [None, "", "ID", "No.", "string name"])
def test_a_header_of_languages_is_no_pair(tmp_path, header, key):
    rows = [header.split(), *PAIRS, header.split(), *PAIRS]
    if key is not None:
        rows = [[key if row == rows[0] else f"menu.{at}", *row] for at, row in enumerate(rows)]
    assert read(tmp_path, "\n".join(map("\t".join, rows))) == PAIRS * 2


@pytest.mark.parametrize("header", ["", "Schlüssel\tSatz\tÜbersetzung\n"])
@pytest.mark.parametrize(
    "row",
    ["{n}\t{a}\t{b}", "s{n}\t{a}\t{b}", "app.{a}\t{a}\t{b}", "news\t{a}\t{b}", "{a}\t{n}\t{b}"],
)
def test_keys_are_never_learnt_as_text(tmp_path, header, row):
    words = [("open", "auf"), ("shut", "zu"), ("yes", "ja"), ("stop", "halt")]
    lines = [row.format(n=n, a=a, b=b) for n, (a, b) in enumerate(words)]
    with pytest.raises(DataError, match=r"list\.tsv:1: .* Name all the columns in a header"):
        read(tmp_path, header + "\n".join(lines))


def test_durations_are_not_transcripts_but_digits_may_be(tmp_path):
    (path := tmp_path / "a.tsv").write_text("a.wav\t1.5\tgo\nb.wav\t2.0\tstop\nc.wav\t0.7\tno\n")
    with pytest.raises(DataError, match="column 2 holds keys"):
        read_pairs(Source([path]), ("path", "text"), print)
    path.write_text("a.png\t15\t0.99\nb.png\t20\t0.87\nc.png\t7\t1.00\n")
    assert len(read_pairs(Source([path]), ("path", "text"), print)) == 3


def test_a_header_names_the_columns_of_its_task(tmp_path):
    (path := tmp_path / "a.tsv").write_text("id\tpath\tsentence\ttranslation\n7\ta.mp3\tja\tyes\n")
    for names, wanted in (("path", "text"), ("a.mp3", "ja")), (NAMES, ("ja", "yes")):
        assert [pair[:2] for pair in read_pairs(Source([path]), names, print)] == [wanted]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("first", ['He says "hi".', '"Hi"', "Hi"])
def test_quotes_that_a_program_added_are_taken_off(tmp_path, quoting, first):
    pairs = [(first, "a"), ("b, c", "d")]
    csv.writer(saved := io.StringIO(), "excel-tab", quoting=quoting).writerows([NAMES, *pairs])
    assert read(tmp_path, saved.getvalue()) == pairs


@pytest.mark.parametrize(
    "header",
    ["Quelle\tZiel", "document\tsummary", "English words/sentences\tFrench words/sentences"],
)
def test_further_headers_are_no_pairs(tmp_path, header):
    assert read(tmp_path, f"{header}\na\tb\n") == [("a", "b")]


def test_excel_also_quotes_commas(tmp_path):
    assert read(tmp_path, '"a, b"\t"c, d"\ne\t"f, g"') == [("a, b", "c, d"), ("e", "f, g")]


@pytest.mark.parametrize(
    "text",
    [
        '"Hi."\t"Hallo."',
        '"Hi."\t"Hallo."\n"Go."\t"Geh."\nYes.\tJa.',
        '"a ""b"""\tc\nsay "d"\te',
        "English\tEnglisch\nFrench\tFranzösisch",
        "English:\t英文：\nName:\t姓名：",
        "***\t***\nEnglish\t英文",
        "Question?\tAnswer.",
        "1\tone\n2\ttwo\n3\tthree",
    ],
)
def test_what_only_resembles_an_export_stays_as_written(tmp_path, text):
    assert read(tmp_path, text) == [tuple(line.split("\t")) for line in text.split("\n")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id\tsource\ttarget\n1\ta\n", "list.tsv:2: .* but the line has no target"),
        ('"source"\t"target"\n' + '"1"\t"a"\t"b"\n' * 3, "starts with a number"),
        ("1\ta\t7\tb\n" * 3, "starts with a number .* such as id<TAB>source<TAB>target"),
        ("id\ten\n1\ta\n2\tb\n3\tc\n", "starts with a number"),
        ("第1句\ta\tb\n第2句\tc\td\n第3句\te\tf\n", "column 1 holds keys such as '第2句'"),
        ("en\ta\tzh\tb\nen\tc\tzh\td\nen\te\tzh\tf\n", "column 1 holds keys such as 'en'"),
        ("a\ten\tb\nc\ten\td\ne\ten\tf\n", "column 2 holds keys such as 'en'"),
        ('a\tb\n"c\td"\te\n', "list.tsv:2: a cell in quotes holds a tab"),
        ("a\tb\n\nc,d\n", "list.tsv:3: expected source<TAB>target, but the line has no tab: 'c,d'"),
        ("\tb\n", "list.tsv:1: expected source<TAB>target, but the line has no source"),
        ("\n\n", "list.tsv: expected lines of source<TAB>target, but there are none"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, text)


def test_pairs_can_be_given_in_python():
    (pair,) = read_pairs(Source.of([(Path("a.png"), "b")]), NAMES, print)
    assert pair[:3] == ("a.png", "b", "example 1")
    with pytest.raises(DataError, match="example 1: expected a file's path or a pair"):
        read_pairs(Source.of([3]), NAMES, print)
