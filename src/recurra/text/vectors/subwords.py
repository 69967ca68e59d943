"""WordPiece, SentencePiece and byte-level vocabularies, brought to one form."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from recurra.text.tokens import is_unspaced

# Byte-level vocabularies write a visible Latin-1 byte as itself, and the others from U+0100 on.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTES = {chr(byte): byte for byte in _VISIBLE} | {
    chr(0x100 + place): byte for place, byte in enumerate(sorted({*range(256)} - {*_VISIBLE}))
}


class Piece(NamedTuple):
    """The text of row `number`, without the mark that says whether it `continues` a word."""

    number: int
    text: str
    continues: bool


def from_word_pieces(lines: Iterable[str]) -> list[Piece]:
    """The pieces of BERT's vocab.txt."""
    return [_word_piece(number, line, "##") for number, line in enumerate(lines) if line]


def from_tokenizer(tokenizer: dict[str, Any]) -> list[Piece]:
    """The pieces of a tokenizer.json, in the order of their numbers."""
    model = tokenizer["model"]
    if isinstance(model["vocab"], dict):
        numbered = sorted((number, text) for text, number in model["vocab"].items())
    else:
        numbered = [(number, text) for number, (text, _) in enumerate(model["vocab"])]
    if not all(type(n) is int and n >= 0 and isinstance(text, str) for n, text in numbered):
        raise ValueError("the vocabulary should pair texts with row numbers")
    if model.get("end_of_word_suffix"):
        raise ValueError("pieces that mark the end of a word are not supported")
    if mark := model.get("continuing_subword_prefix"):
        return [_word_piece(number, text, mark) for number, text in numbered]
    if '"ByteLevel"' in json.dumps(tokenizer.get("pre_tokenizer")):
        return [_spaced_piece(number, _from_bytes(text)) for number, text in numbered]
    if any(text.startswith("▁") for _, text in numbered):
        return [_spaced_piece(number, text.replace("▁", " ")) for number, text in numbered]
    return [Piece(number, text, False) for number, text in numbered]


def _word_piece(number: int, text: str, mark: str) -> Piece:
    return Piece(number, text.removeprefix(mark), text.startswith(mark))


def _spaced_piece(number: int, text: str) -> Piece:
    # A Chinese character or a comma has no space before it, and is still a token of its own.
    continues = text[:1].isalnum() and not is_unspaced(text)
    return Piece(number, text.removeprefix(" "), continues)


def _from_bytes(text: str) -> str:
    """Empty for a piece that is only part of a character."""
    try:
        return bytes(_BYTES[character] for character in text).decode()
    except (KeyError, UnicodeDecodeError):
        return ""
