"""Running a network over pictures, a bounded batch at a time."""

import math
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import torch

from recurra.tasks.shared.batching import filled_batches
from recurra.tasks.transcribe.network import Network, ctc_losses
from recurra.tasks.transcribe.picture import Picture
from recurra.tasks.transcribe.spelling import Speller
from recurra.tasks.transcribe.strip import Strip

_BATCH_COLUMNS = 4096


@dataclass(frozen=True, slots=True)
class Prediction:
    """What one image or recording says.

    Attributes:
        text: In NFC, with one space between words. Empty for blank paper or silence.
        confidence: The network's probability of exactly this text, over all its alignments.
        path: The file, unless its bytes were given.
    """

    text: str
    confidence: float
    path: str | None = None

    def to_json(self) -> dict[str, Any]:
        """The object that `recurra predict --json` prints."""
        return asdict(self)


def decode(network: Network, speller: Speller, pictures: Iterable[Picture]) -> Iterator[Prediction]:
    for batch in filled_batches(pictures, lambda picture: len(picture) + 16, _BATCH_COLUMNS):
        found = iter(_decode_batch(network, speller, [p for p in batch if len(p)]))
        yield from (next(found) if len(picture) else Prediction("", 1.0) for picture in batch)


@torch.no_grad()
def _decode_batch(network: Network, speller: Speller, pictures: list[Picture]) -> list[Prediction]:
    if not pictures:
        return []
    strip = Strip.of(pictures)
    predictions = []
    for scores in network(strip).cpu().split(strip.lengths):
        text = speller.text(scores.numpy())
        loss = float(ctc_losses(scores, [len(scores)], [speller.labels(text)]))
        predictions.append(Prediction(unicodedata.normalize("NFC", text), math.exp(-max(loss, 0))))
    return predictions
