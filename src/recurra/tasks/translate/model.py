"""A trained translation model."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import NDArray

from recurra.errors import RecurraError
from recurra.modelfile import ModelFile
from recurra.tasks import networks
from recurra.tasks.base import Model, check_whole
from recurra.tasks.translate.beam_search import Hypothesis, translate
from recurra.tasks.translate.data import MAX_CHARACTERS, MOST_GROWTH, Corpus
from recurra.tasks.translate.network import Network, Shape
from recurra.tasks.translate.sentences import join_sentences, split_sentences
from recurra.tasks.translate.subwords import END, SubwordTokenizer, as_source
from recurra.text.tokens import TextTooLongError, check_length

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
    last of each sentence is the end mark, `</s>`. `weights` is [target, source], and each row
    adds up to 1. `probabilities` has one for each unit of the target.
    """

    text: str
    translation: str
    source: tuple[str, ...]
    target: tuple[str, ...]
    weights: NDArray[np.float32]
    probabilities: tuple[float, ...]


class Translator(Model):
    """Translates a text sentence by sentence, or in runs as long as those that it learnt from."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        layers, hidden = networks.stored_size(file)
        shape = Shape(
            hidden, layers, file.setting("one_way", bool), file.setting("attention", bool)
        )
        self._growth = file.setting("growth", float, minimum=0, maximum=MOST_GROWTH)
        # Files from before this setting were documented as models of one sentence.
        stored = "sentences" in file.settings
        self._sentences = file.setting("sentences", int, minimum=1) if stored else 1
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
        sources = list(map(self.sources, texts))
        found = self._search([source for own in sources for source in own], beam)
        return [
            self._translation(given, [found[source] for source in own])
            for given, own in zip(texts, sources, strict=True)
        ]

    @torch.no_grad()
    def align(self, text: str, *, beam: int = BEAM) -> Alignment:
        """The translation that `predict` gives, with the attention behind each of its units."""
        check_whole("beam", beam, 1, MAX_BEAM)
        if not self.attention:
            raise RecurraError(
                "This model was trained with --no-attention, so it has no alignment. "
                "Train one without that option."
            )
        if not (sources := self.sources(text)):
            raise RecurraError("Expected a sentence to align, but the text is empty.")
        network, found = self.network, self._search(sources, beam)
        read, written, weights, chances = [], [], [], []
        for source in sources:
            units, target = self.source_units.encode(source), [*found[source].units, END]
            encoding = network.encode(network.joined([units]), [len(units)])
            outputs, attention = network.decode(encoding, [target])
            scores = network.logits(outputs).log_softmax(-1)[range(len(target)), target]
            read += self.source_units.split(source)
            written += self.target_units.pieces(target)
            weights.append(attention)
            chances += scores.exp().tolist()
        return Alignment(
            text,
            self._translation(text, [found[source] for source in sources]).translation,
            tuple(read),
            tuple(written),
            torch.block_diag(*weights).numpy(),
            tuple(chances),
        )

    def sources(self, text: str) -> list[str]:
        """The parts of `text` that are translated apart, as the network reads them."""
        if not isinstance(text, str):
            raise RecurraError(f"Expected a text as a str, but got {type(text).__name__}.")
        check_length(text)
        sentences, step = split_sentences(text), self._sentences
        runs = ("".join(sentences[at : at + step]) for at in range(0, len(sentences), step))
        sources = list(filter(None, map(as_source, runs)))
        if any(len(source) > MAX_CHARACTERS for source in sources):
            raise TextTooLongError(
                f"Expected sentences of at most {MAX_CHARACTERS:,} characters, but the text has a "
                "longer one. Split it."
            )
        return sources

    def _search(self, sources: Iterable[str], beam: int) -> dict[str, Hypothesis]:
        units = {source: self.source_units.encode(source) for source in dict.fromkeys(sources)}
        found = translate(self.network, list(units.values()), beam, self._growth)
        return dict(zip(units, found, strict=True))

    def _translation(self, text: str, parts: Sequence[Hypothesis]) -> Translation:
        if not parts:
            return Translation(text, "", 1.0)
        score = np.average([p.score for p in parts], weights=[len(p.units) + 1 for p in parts])
        translation = join_sentences(self.target_units.decode(part.units) for part in parts)
        return Translation(text, translation, math.exp(score))


def model_file(network: Network, cell: networks.KeptCell, corpus: Corpus) -> ModelFile:
    """What `Translator` reads."""
    settings = {**asdict(network.shape), "cell": cell.to_json(), "growth": corpus.growth}
    settings["sentences"] = corpus.sentences
    tensors = networks.tensors(network)
    tensors["source_units"] = corpus.source_units.array()
    tensors["target_units"] = corpus.target_units.array()
    return ModelFile("translate", settings, tensors)
