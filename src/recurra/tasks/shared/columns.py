"""What spreadsheets and exports add to a list of two columns: a header, and quotes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# What a header may call each column. Where it has several of these, the earliest here is taken.
_HEADS = {
    "path": "path filepath filename file imagepath imgpath image img audiofilepath audiopath "
    "audio wavfilename wavpath wav",
    "text": "text transcript transcription sentence groundtruth label words target",
    "source": "source src sourcetext input inputtext original question text sentence",
    "target": "target tgt trg targettext translation output outputtext answer label",
}
# No text is translated as another language's name. Codes that are also words, like `it`, could be.
_LANGUAGES = (
    "arabic chinese czech dutch english french german greek hindi italian japanese korean polish "
    "portuguese russian spanish swedish turkish ukrainian vietnamese 中文 英文 日文 "
    "ar cs de en es fr ko nl pl pt ru sv tr zh"
)
_SEPARATORS = re.compile(r'[\s_"-]')
_MOST_TITLE_LINES = 5

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_FEWEST_QUOTED = 3


class Header(NamedTuple):
    """The number of rows above the data, and the positions of the two columns."""

    rows: int
    left: int
    right: int


def find_header(lines: Sequence[str], names: tuple[str, str]) -> Header:
    """Only titles, of one cell each, may precede a header. Without one, `rows` is 0."""
    for count, line in enumerate(lines[: _MOST_TITLE_LINES + 1], 1):
        heads = [_SEPARATORS.sub("", cell).casefold() for cell in line.split("\t")]
        if sum(map(bool, heads)) < 2:
            continue
        left, right = (
            [heads.index(head) for head in _HEADS[name].split() if head in heads] for name in names
        )
        if left and right:
            return Header(count, left[0], right[0])
        first = int(heads[0] in ("", "id"))
        if len(set(heads[first : first + 2]) & set(_LANGUAGES.split())) == 2:
            return Header(count, first, first + 1)
        break
    return Header(0, 0, 1)


def were_quoted(cells: Sequence[str]) -> bool:
    """Whether a program put the quotes round `cells`, so that they are not part of the text.

    It would have quoted every cell that holds a quote, and doubled those inside. It may also
    quote every cell with a comma, as Excel does, or all of them, as R does.
    """
    quoted = [cell for cell in cells if '"' in cell]
    if not all(map(_QUOTED.fullmatch, quoted)):
        return False
    if any('"' in cell[1:-1] for cell in quoted):
        return True
    by_rule = [cell for cell in cells if cell], [cell for cell in cells if "," in cell]
    return len(quoted) >= _FEWEST_QUOTED and quoted in by_rule


def unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if cell.startswith('"') else cell
