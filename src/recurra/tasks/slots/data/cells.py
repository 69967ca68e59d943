"""A table's cells, and what spreadsheets do to the text in them."""

import re
from typing import NamedTuple, Self

# A spreadsheet runs what starts like a formula, and rewrites what looks like a number or a date.
_AT_RISK = re.compile(
    r"'*+\s*+(?:[=+\-@＝＋－＠]|(?:true|false|#[a-z/0]+[!?]?)\Z"
    r"|(?=\D*+\d)[\d\s.,:/%$€£()e+-]++(?:[ap]m)?\Z"
    r"|(?=\D*+\d)[\d ./-]*+(?:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+|[年月])"
    r"[\d ,./月日-]*+\Z)",
    re.IGNORECASE,
)
_SPREADSHEET_ERROR = re.compile(r"#(?:NAME\?|VALUE!|REF!|DIV/0!|NUM!|NULL!|SPILL!|N/A|ERROR!)")


class Row(NamedTuple):
    source: str
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


class Converted(str):
    """A cell that the spreadsheet holds as a number, date or time, with ways to have typed it."""

    spellings: tuple[str, ...]

    def __new__(cls, *spellings: str) -> Self:
        cell = super().__new__(cls, spellings[0])
        cell.spellings = spellings
        return cell


class Broken(str):
    """The error that a spreadsheet put in place of text that it took for a formula."""


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would not keep as it is."""
    return "'" + text if _AT_RISK.match(text) else text


def unguard(cell: str) -> str:
    if _SPREADSHEET_ERROR.fullmatch(cell):
        return Broken(cell)
    return cell[1:] if cell.startswith("'") and _AT_RISK.match(cell) else cell
