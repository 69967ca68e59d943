"""What a user can say about how files are read."""

import os
from collections.abc import Mapping, Sequence
from typing import TypedDict

StrPath = str | os.PathLike[str]


class ReadOptions(TypedDict, total=False):
    """Each is needed only where the file itself does not tell.

    Attributes:
        encoding: Of every text file.
        sheet: A workbook's sheet, by name or by number from 1.
        text_column: A table's column of sentences, by header or by number from 1.
        intent_column: Its column of intents.
        slot_columns: All its columns that hold one slot each; in CoNLL, the tags' column.
        lookups: Slot to a file, or files, of its known values, one a line.
    """

    encoding: str | None
    sheet: str | None
    text_column: str | None
    intent_column: str | None
    slot_columns: Sequence[str] | None
    lookups: Mapping[str, StrPath | Sequence[StrPath]] | None
