"""The subword units of one language, learnt and applied by SentencePiece."""

import io
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from recurra.modelfile import ModelFile

UNKNOWN, END = 0, 1
END_MARK = "</s>"
MOST_MERGES = 16_000

_SPACE = "▁"
# SentencePiece keeps these characters for itself, or cannot carry them.
_RESERVED = re.compile("[\0\t\n\r\x1f▁▅\ud800-\udfff]")
# The merges are learnt from an even sample of about this many characters.
_SAMPLE = 10_000_000
# Languages that put spaces between words have well over this share of them.
_SPACED = 0.05


class SubwordTokenizer:
    """A byte-pair encoding that changes no character, so that text comes back as it was written."""

    def __init__(self, serialised: bytes) -> None:
        self._processor = SentencePieceProcessor(model_proto=serialised, num_threads=1)
        self._pieces = self._processor.id_to_piece(list(range(len(self._processor))))
        self._alphabet = {piece for piece in self._pieces if len(piece) == 1} | {" "}

    @classmethod
    def learn(cls, texts: Sequence[str], merges: int | None = None) -> Self:
        """Every character of `texts`, and up to `merges` longer units: by default, more for more
        text. Nothing is random."""
        texts = [_tidy(text) for text in texts]
        characters = sum(map(len, texts))
        if merges is None:
            # The second bound keeps a tiny corpus from units that it has too seldom to teach.
            merges = min(round(2 * math.sqrt(characters)), characters // 100, MOST_MERGES)
        # As sentences of their own, no character is lost to the sampling or taken for "<unk>".
        alphabet = sorted(set().union(*texts) | {" "})
        sample = texts[:: math.ceil((characters + 1) / _SAMPLE)]
        # A space put before each sentence lets its first word share the others' units. In Chinese
        # it would make units that bring a space wherever else they are written.
        spaced = sum(text.count(" ") for text in texts) > _SPACED * characters
        written = io.BytesIO()
        SentencePieceTrainer.train(
            sentence_iterator=iter([*sample, *alphabet]),
            model_writer=written,
            model_type="bpe",
            vocab_size=END + 1 + len(alphabet) + merges,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            add_dummy_prefix=spaced,
            split_digits=True,
            unk_id=UNKNOWN,
            eos_id=END,
            bos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
        return cls(written.getvalue())

    @classmethod
    def restore(cls, file: ModelFile, name: str) -> Self:
        """The units in the tensor `name`, which `array` gave."""
        serialised = file.tensor(name, [None], np.uint8).tobytes()
        try:
            units = cls(serialised) if serialised else None
        except (RuntimeError, ValueError):
            units = None
        if units is None or len(units) <= END + 1:
            raise file.invalid(f"the tensor {name!r} is not a SentencePiece model")
        if (units._processor.unk_id(), units._processor.eos_id()) != (UNKNOWN, END):
            raise file.invalid(f"{name!r} should start with the unknown unit and the end mark")
        return units

    def array(self) -> NDArray[np.uint8]:
        """The SentencePiece model, as the bytes of a `.model` file."""
        return np.frombuffer(self._processor.serialized_model_proto(), np.uint8)

    def __len__(self) -> int:
        return len(self._pieces)

    def encode(self, text: str) -> list[int]:
        """The units of `text`, and the end mark."""
        return [*self._processor.encode(self._in_alphabet(text)), END]

    def split(self, text: str) -> list[str]:
        """The stretch of text behind each unit of `encode`, also behind an unknown one."""
        pieces = self._processor.encode(self._in_alphabet(text), return_type=str)
        return [*(piece.replace(_SPACE, " ") for piece in pieces), END_MARK]

    def pieces(self, units: Sequence[int]) -> list[str]:
        """Each unit's text. One that starts a spaced word starts with the space."""
        return [self._pieces[unit].replace(_SPACE, " ") for unit in units]

    def decode(self, units: Sequence[int]) -> str:
        return "".join(self.pieces(units)).strip(" ")

    def _in_alphabet(self, text: str) -> str:
        """`text`, with each character that training never saw in a form that it did, if any."""
        text = _tidy(text)
        unseen = set(text) - self._alphabet
        return text.translate({ord(each): self._stand_in(each) for each in unseen})

    def _stand_in(self, character: str) -> str:
        plain = unicodedata.normalize("NFKC", character)
        unaccented = unicodedata.normalize("NFD", plain)[0]
        quote = {"‘": "'", "’": "'", "“": '"', "”": '"', "„": '"'}.get(character, "")
        forms = (character.swapcase(), plain, plain.swapcase(), quote, unaccented)
        return next((form for form in forms if form in self._alphabet), character)


def as_source(text: str) -> str:
    """A source text without the differences that no reader sees: in spacing and composition."""
    return unicodedata.normalize("NFC", " ".join(_tidy(text).split()))


def _tidy(text: str) -> str:
    return _RESERVED.sub(" ", text)
