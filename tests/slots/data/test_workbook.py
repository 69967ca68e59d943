import datetime
import io
import zipfile

import openpyxl
import pytest

from recurra.tasks.slots.data import DataError, Example, Span
from recurra.text import tables

ROWS = [["text", "intent", "city"], ["去北京", "go", "北京"], ["hi", "greet"]]
EXPECTED = (Example("去北京", "go", (Span("city", 1, 3),)), Example("hi", "greet"))
SHEET = "xl/worksheets/sheet1.xml"


def saved(change=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if change:
        change(book.worksheets[0])
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def edited(data, old, new):
    stream = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(data)) as source,
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as target,
    ):
        assert old in source.read(SHEET)
        for name in source.namelist():
            part = source.read(name)
            target.writestr(name, part.replace(old, new, 1) if name == SHEET else part)
    return stream.getvalue()


@pytest.mark.parametrize("name", ["a.xlsx", "misnamed.csv"])
def test_a_table_anywhere_on_its_sheet(load, name):
    rows = [["Bot data"], [], *([None, *row] for row in ROWS)]
    data = load(name, saved(Data=rows))
    assert data.examples == EXPECTED
    assert data.examples[0].source == f"{name}[Data]:4"


def test_a_wrong_stated_size_hides_no_row(load):
    assert load("a.xlsx", edited(saved(Data=ROWS), b"A1:C3", b"A1:A1")).examples == EXPECTED


def test_the_sheet_is_the_one_with_a_header_or_the_one_named(load):
    data = load("a.xlsx", saved(About=[["Made in May"]], Data=ROWS, Empty=[]))
    assert data.examples == EXPECTED
    assert data.notices[0].startswith("a.xlsx: read only the sheet 'Data'")
    both = saved(Test=[["text"], ["no"]], Train=ROWS)
    with pytest.raises(DataError, match="Give --sheet one of 'Test', 'Train'"):
        load("a.xlsx", both)
    with pytest.raises(DataError, match="has no sheet 'x'"):
        load("a.xlsx", both, sheet="x")
    assert load("a.xlsx", both, sheet="train").examples == EXPECTED
    assert load("a.xlsx", both, sheet="2").examples == EXPECTED


def test_a_merged_intent_serves_each_of_its_rows(load):
    rows = [["text", "intent"], ["a", "x"], ["b"], ["c"], ["d", "y"]]
    data = load("a.xlsx", saved(lambda sheet: sheet.merge_cells("B2:B4"), Data=rows))
    assert [example.intent for example in data.examples] == ["x", "x", "x", "y"]


@pytest.mark.parametrize(
    ("typed", "stored", "style"),
    [
        *(("2", 2, "General"), ("2", 2.0, "General"), ("007", 7, "000"), ("15%", 0.15, "0%")),
        *(("1,500", 1500, "#,##0"), ("2.50", 2.5, "General"), ("0.3", 0.1 + 0.2, "General")),
        *((typed, datetime.date(2027, 3, 4), "d-mmm") for typed in ("March 4", "3/4", "3月4日")),
        *((typed, datetime.date(2027, 3, 4), "d-mmm") for typed in ("2027-03-04", "4 Mar 2027")),
        *((typed, datetime.time(21, 30), "h:mm") for typed in ("21:30", "9:30 pm", "9:30pm")),
        *((typed, 20, '"$"#,##0_);[Red]\\("$"#,##0\\)') for typed in ("$20", "20", "$ 20.00")),
        *(("$20", 20, '_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_);_(@_)'), ("£3", 2.5, "£0")),
        *(
            ("￥1,200", 1200, '"¥"#,##0'),
            ("9,50 €", 9.5, "#,##0.00\\ [$€-407]"),
            ("5 kg", 5, '0" kg"'),
        ),
        *(
            ("-$4", -4, "$0"),
            ("($4)", -4, "$0;($0)"),
            ("12k", 12000, '0,"k"'),
            ("2", 2, "0.00E+00"),
        ),
        *(("(212) 555-0100", 2125550100, "(###) ###-####"), ("1 1/2", 1.5, "# ?/?")),
        *(("30元", 30, 'General"元"'), ("12.5%", 0.125, "0%"), ("1.250", 1.25, "0.000")),
        ("March 2027", datetime.date(2027, 3, 1), "mmm-yy"),
        ("Thursday, 4.3.27", datetime.date(2027, 3, 4), "dddd, d.m.yy"),
        ("10 am", datetime.time(10), "h:mm"),
    ],
)
def test_a_value_that_the_spreadsheet_rewrote_is_found_as_typed(load, typed, stored, style):
    def set_style(sheet):
        sheet["C2"].number_format = style

    data = load("a.xlsx", saved(set_style, D=[["text", "intent", "x"], [f"at {typed}", 1, stored]]))
    assert data.examples == (Example(f"at {typed}", "1", (Span("x", 3, 3 + len(typed)),)),)


def test_a_rewritten_value_that_is_not_found_names_the_cause(load):
    rows = [["text", "day"], ["on the 4th", datetime.date(2027, 3, 4)]]
    with pytest.raises(
        DataError, match=r"a.xlsx\[D\]:2: .*'2027-03-04'.*format the column as Text"
    ):
        load("a.xlsx", saved(D=rows), slot_columns=["day"])


def test_a_sentence_stored_as_a_number_is_noticed(load):
    data = load("a.xlsx", saved(D=[["text"], [12], [datetime.time(12, 30)], [False]]))
    assert [example.text for example in data.examples] == ["12", "12:30", "FALSE"]
    assert any("stored as a number, date or time" in notice for notice in data.notices)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"<sheetData>", b"<sheetData>" + b" " * 2**21, "over the limit of 1,048,576 bytes when"),
        (b'<row r="3"', b'<row r="999999999"', "over the limit of 1,000 cells"),
        (b'r="B3"', b'r="XFD3"', "over the limit of 1,000 cells"),
        (b"<worksheet", b'<!DOCTYPE a [<!ENTITY b "c">]><worksheet', "expected an Excel workbook"),
    ],
    ids=["unpacked", "rows", "columns", "entities"],
)
def test_a_small_file_that_would_grow_huge_is_refused(load, monkeypatch, old, new, message):
    monkeypatch.setattr(tables, "MAX_UNPACKED", 2**20)
    monkeypatch.setattr(tables, "MAX_CELLS", 1000)
    with pytest.raises(DataError, match=message):
        load("a.xlsx", edited(saved(Data=ROWS), old, new))


def test_another_file_is_refused(load):
    with pytest.raises(DataError, match=r"^a.xlsx: expected an Excel workbook.*no password"):
        load("a.xlsx", b"\xd0\xcf\x11\xe0")
