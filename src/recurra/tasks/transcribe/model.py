"""A trained OCR or speech model, and its file."""

import io
import math
import os
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice, tee
from typing import Any, cast, overload

import torch

from recurra import tasks
from recurra.modelfile import ModelFile
from recurra.tasks import networks
from recurra.tasks.base import Model, Notify, Source
from recurra.tasks.batching import filled_batches
from recurra.tasks.transcribe.ctc import MAX_WORD_LENGTH, MAX_WORDS, LabelCodec, ctc_losses
from recurra.tasks.transcribe.data import read_entries, read_features
from recurra.tasks.transcribe.features import FeatureMap, PackedBatch
from recurra.tasks.transcribe.front_end import FrontEnd, Input
from recurra.tasks.transcribe.metrics import Evaluation, score
from recurra.tasks.transcribe.network import Network, Shape
from recurra.tasks.transcribe.task import TranscriptionTask

_BATCH_COLUMNS = 4096


@dataclass(frozen=True, slots=True)
class Prediction:
    """What one image or recording says.

    Attributes:
        text: In NFC, with one space between words and a line end between an image's lines.
            Empty for blank paper or silence.
        confidence: The network's probability of exactly this text, over all its alignments.
        path: The file, unless its bytes were given.
    """

    text: str
    confidence: float
    path: str | None = None

    def to_json(self) -> dict[str, Any]:
        """The object that `recurra predict --json` prints."""
        return asdict(self)


def decode(
    network: Network, codec: LabelCodec, feature_maps: Iterable[FeatureMap]
) -> Iterator[Prediction]:
    for batch in filled_batches(
        feature_maps, lambda feature_map: len(feature_map) + 16, _BATCH_COLUMNS
    ):
        found = iter(_decode_batch(network, codec, [p for p in batch if len(p)]))
        yield from (
            next(found) if len(feature_map) else Prediction("", 1.0) for feature_map in batch
        )


@torch.no_grad()
def _decode_batch(
    network: Network, codec: LabelCodec, feature_maps: list[FeatureMap]
) -> list[Prediction]:
    if not feature_maps:
        return []
    packed = PackedBatch.of(feature_maps)
    predictions = []
    for scores in network(packed).cpu().split(packed.lengths):
        text = codec.decode(scores.numpy())
        loss = float(ctc_losses(scores, [len(scores)], [codec.encode(text)]))
        predictions.append(Prediction(unicodedata.normalize("NFC", text), math.exp(-max(loss, 0))))
    return predictions


class Transcriber(Model):
    """A model for `ocr` or `speech`. Several threads may use one at once."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        task = cast(TranscriptionTask, tasks.find(file.task))
        self._front_end = task.front_end().restore(file)
        self._codec = _read_codec(file)
        shape = Shape(*networks.stored_size(file), file.setting("bidirectional", bool))
        characters = len(self.alphabet)
        self._network = networks.restore(file, lambda cell: Network(cell, shape, characters))
        for name, buffer in self._network.named_buffers():
            if name.endswith("running_var") and buffer.min() < 0:
                raise file.invalid(f"the tensor {name!r} holds a negative variance")

    @property
    def alphabet(self) -> str:
        """Every character that the model can give."""
        return self._codec.alphabet

    @overload
    def predict(self, inputs: Input) -> Prediction: ...  # type: ignore[overload-overlap]

    @overload
    def predict(self, inputs: Iterable[Input]) -> list[Prediction]: ...

    def predict(self, inputs: Input | Iterable[Input]) -> Prediction | list[Prediction]:
        """The text of a file, given as its path or its bytes. A list gives a list."""
        if isinstance(inputs, str | bytes | io.IOBase) or not isinstance(inputs, Iterable):
            return self.predict([cast(Input, inputs)])[0]  # Reading it refuses any other kind.
        files = list(inputs)
        found = self._transcribe(map(self._front_end.read_lines, files))
        return [
            prediction if isinstance(file, bytes) else replace(prediction, path=os.fspath(file))
            for prediction, file in zip(found, files, strict=True)
        ]

    def evaluate(self, data: Source, notify: Notify) -> Evaluation:
        """Score every sample, also those that training would leave out."""
        entries = read_entries(data, self._front_end.suffixes, notify)
        truths = [entry.text for entry in entries]
        if unknown := sorted(set().union(*truths) - set(self.alphabet)):
            notify(
                f"The model was not trained on {len(unknown):,} of the data's characters, which "
                f"count as errors: {''.join(unknown[:20])!r}"
            )
        if empty := [entry for entry in entries if not entry.text]:
            notify(
                empty[0].about(f"{empty[0].path}: has no text, so all that is read there counts ")
                + f"as errors. Samples without text: {len(empty):,}."
            )
        files = (lines for _, lines in read_features(self._front_end.read_lines, entries))
        return score(truths, (found.text.replace("\n", " ") for found in self._transcribe(files)))

    def _transcribe(self, files: Iterable[list[FeatureMap]]) -> Iterator[Prediction]:
        """A prediction for each file's lines, which share batches with those of other files."""
        counted, read = tee(files)
        found = decode(self._network, self._codec, chain.from_iterable(read))
        for count in map(len, counted):
            lines = list(islice(found, count))
            text = "\n".join(line.text for line in lines if line.text)
            yield Prediction(text, math.prod((line.confidence for line in lines), start=1.0))


def model_file(
    task: str,
    front_end: FrontEnd,
    codec: LabelCodec,
    cell: networks.KeptCell,
    shape: Shape,
    network: Network,
) -> ModelFile:
    """What `Transcriber` reads."""
    labels = {"alphabet": codec.alphabet, "words": sorted(codec.words)}
    settings = {**front_end.to_json(), **labels, **asdict(shape), "cell": cell.to_json()}
    return ModelFile(task, settings, networks.tensors(network))


def _read_codec(file: ModelFile) -> LabelCodec:
    alphabet, words = file.setting("alphabet", str), file.setting("words", list[str])
    if not alphabet or len(set(alphabet)) < len(alphabet):
        raise file.invalid("its alphabet is empty, or has a character twice")
    if any(character.isspace() and character != " " for character in alphabet):
        raise file.invalid("its alphabet has white space other than the space")
    if len(words) > MAX_WORDS or any(len(word) > MAX_WORD_LENGTH for word in words):
        raise file.invalid("its words are too many or too long")
    return LabelCodec(alphabet, words)
