"""A trained translation model."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import NDArray

from recurra.errors import RecurraError
from recurra.modelfile import ModelFile
from recurra.tasks import networks
from recurra.tasks.base import Model, check_whole
from recurra.tasks.translate.beam_search import translate
from recurra.tasks.translate.data import MAX_CHARACTERS, MOST_GROWTH, Corpus
from recurra.tasks.translate.network import Network, Shape
from recurra.tasks.translate.subwords import END, SubwordTokenizer, as_source
from recurra.text.tokens import TextTooLongError

BEAM, MAX_BEAM = 5, 64


@dataclass(frozen=True)
class Translation:
    """`confidence` is the geometric mean of the probabilities of the translation's units."""

    text: str
    translation: str
    confidence: float

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, eq=False)
class Alignment:
    """Where the decoder's last layer looked as it wrote each unit of a translation.

    `source` and `target` are the units' texts. A space belongs to the unit after it, and the
    last is the end mark, `</s>`. `weights` is [target, source], and each row adds up to 1.
    `probabilities` has one for each unit of the target.
    """

    text: str
    translation: str
    source: tuple[str, ...]
    target: tuple[str, ...]
    weights: NDArray[np.float32]
    probabilities: tuple[float, ...]


class Translator(Model):
    """Translates one sentence at a time, of at most `max_characters`."""

    max_characters = MAX_CHARACTERS

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        layers, hidden = networks.stored_size(file)
        shape = Shape(
            hidden, layers, file.setting("one_way", bool), file.setting("attention", bool)
        )
        self._growth = file.setting("growth", float, minimum=0, maximum=MOST_GROWTH)
        self.attention = shape.attention
        self.source_units = SubwordTokenizer.restore(file, "source_units")
        self.target_units = SubwordTokenizer.restore(file, "target_units")
        sizes = len(self.source_units), len(self.target_units)
        self.network = networks.restore(file, lambda cell: Network(cell, shape, *sizes))

    @overload
    def predict(self, text: str, *, beam: int = BEAM) -> Translation: ...  # type: ignore[overload-overlap]

    @overload
    def predict(self, text: Iterable[str], *, beam: int = BEAM) -> list[Translation]: ...

    def predict(
        self, text: str | Iterable[str], *, beam: int = BEAM
    ) -> Translation | list[Translation]:
        """Translate one text, or each of several. A `beam` of 1 is greedy search."""
        if isinstance(text, str) or not isinstance(text, Iterable):
            return self.predict([text], beam=beam)[0]
        check_whole("beam", beam, 1, MAX_BEAM)
        texts = list(text)
        sources = list(map(self._source, texts))
        distinct = [source for source in dict.fromkeys(sources) if source]
        found = translate(
            self.network, list(map(self.source_units.encode, distinct)), beam, self._growth
        )
        answers = {"": ("", 1.0)}
        for source, best in zip(distinct, found, strict=True):
            answers[source] = self.target_units.decode(best.units), math.exp(best.score)
        return [Translation(t, *answers[source]) for t, source in zip(texts, sources, strict=True)]

    @torch.no_grad()
    def align(self, text: str, *, beam: int = BEAM) -> Alignment:
        """The translation that `predict` gives, with the attention behind each of its units."""
        check_whole("beam", beam, 1, MAX_BEAM)
        if not self.attention:
            raise RecurraError(
                "This model was trained with --no-attention, so it has no alignment. "
                "Train one without that option."
            )
        if not (source := self._source(text)):
            raise RecurraError("Expected a sentence to align, but the text is empty.")
        network, units = self.network, self.source_units.encode(source)
        (best,) = translate(network, [units], beam, self._growth)
        target = [*best.units, END]
        encoding = network.encode(network.joined([units]), [len(units)])
        outputs, weights = network.decode(encoding, [target])
        chances = network.logits(outputs).log_softmax(-1)[range(len(target)), target].exp()
        return Alignment(
            text,
            self.target_units.decode(best.units),
            tuple(self.source_units.split(source)),
            tuple(self.target_units.pieces(target)),
            weights.numpy(),
            tuple(chances.tolist()),
        )

    def _source(self, text: object) -> str:
        if not isinstance(text, str):
            raise RecurraError(f"Expected a text as a str, but got {type(text).__name__}.")
        if len(text) > MAX_CHARACTERS:
            raise TextTooLongError(
                f"Expected a sentence of at most {MAX_CHARACTERS:,} characters, but the text is "
                "longer. Translate it one sentence at a time."
            )
        return as_source(text)


def model_file(network: Network, cell: networks.KeptCell, corpus: Corpus) -> ModelFile:
    """What `Translator` reads."""
    settings = {**asdict(network.shape), "cell": cell.to_json(), "growth": corpus.growth}
    tensors = networks.tensors(network)
    tensors["source_units"] = corpus.source_units.array()
    tensors["target_units"] = corpus.target_units.array()
    return ModelFile("translate", settings, tensors)
