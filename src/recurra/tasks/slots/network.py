"""The network that learns a sentence's intent and its tokens' tags together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from recurra.nn import CRF, Recurrent
from recurra.tasks.slots.augmentation import Encoded
from recurra.tasks.slots.labels import legal_moves, tag_count
from recurra.tasks.slots.settings import Settings
from recurra.text.vectors import Vectors

WIDTH = 96
_INITIAL_SPREAD = 0.2
_DROPOUT = 3 / 16
_LABEL_SMOOTHING = 0.05
_INTENT_WEIGHT = 2.0
# How far embeddings are pushed towards a wrong answer, as the root mean square over a sentence.
_PUSH = 1.0
_NO_INTENT = -1


@dataclass(frozen=True)
class Batch:
    """Sentences laid end to end, with no padding."""

    rows: Tensor  # [distinct rows] of the table that the batch reads
    features: Tensor  # [features], positions in `rows`, token after token
    offsets: Tensor  # [tokens], where each token's features start
    vectors: Tensor | None  # [tokens, vector width]
    tags: Tensor  # [tokens]
    owners: Tensor  # [tokens], the number of each token's sentence
    intents: Tensor  # [sentences]
    lengths: Tensor  # [sentences], always on the CPU

    @classmethod
    def of(cls, sentences: Sequence[Encoded], vectors: Vectors | None, device: Any = "cpu") -> Self:
        def placed(values: Any, dtype: type = np.int64) -> Tensor:
            return torch.from_numpy(np.asarray(values, dtype)).to(device)

        tokens = [rows for sentence in sentences for rows in sentence.rows]
        counts = np.fromiter(map(len, tokens), np.int64)
        lengths = np.array([len(sentence.rows) for sentence in sentences])
        read = np.fromiter(chain.from_iterable(tokens), np.int64)
        rows, features = np.unique(read, return_inverse=True)
        words = [word for sentence in sentences for word in sentence.words]
        return cls(
            rows=placed(rows),
            features=placed(features),
            offsets=placed(counts.cumsum() - counts),
            vectors=placed(vectors.lookup(words), np.float32) if vectors else None,
            tags=placed([tag for sentence in sentences for tag in sentence.tags]),
            owners=placed(np.arange(len(lengths)).repeat(lengths)),
            intents=placed([_NO_INTENT if s.intent is None else s.intent for s in sentences]),
            lengths=torch.from_numpy(lengths),
        )


class SlotNetwork(nn.Module):
    """Embeddings, an encoder, and from its states the intents' scores and the tags'.

    Where the encoder reads the whole sentence, the intent adds to the tags' scores and a CRF
    scores whole paths. Otherwise both stay at zero, and each token is classified by itself.
    """

    def __init__(
        self, settings: Settings, rows: int, labels: int, intents: int, vector_width: int = 0
    ) -> None:
        super().__init__()
        self.whole_sentence = settings.whole_sentence
        hidden, tags = settings.hidden, tag_count(labels)
        self.table = nn.Embedding(rows, WIDTH, sparse=True)
        nn.init.normal_(self.table.weight, std=_INITIAL_SPREAD)
        self.projection = nn.Linear(vector_width, WIDTH, bias=False) if vector_width else None
        self.encoder: Recurrent | None = None
        self.dense = nn.ModuleList()
        if settings.feed_forward:
            sizes = [WIDTH] + [hidden] * (settings.layers - 1)
            self.dense.extend(nn.Linear(size, hidden) for size in sizes)
        else:
            self.encoder = Recurrent(
                settings.cell,
                WIDTH,
                hidden,
                settings.layers,
                bidirectional=not settings.one_way,
                dropout=_DROPOUT,
            )
            hidden = self.encoder.output_size
        self.tags = nn.Linear(hidden, tags)
        self.intents = nn.Linear(hidden, intents) if intents else None
        self.intent_tags = nn.Parameter(torch.zeros(intents, tags), settings.whole_sentence)
        self.crf = CRF(tags, *legal_moves(labels)).requires_grad_(settings.whole_sentence)

    def embed(self, batch: Batch, rng: np.random.Generator | None = None) -> Tensor:
        """`[tokens, WIDTH]`. `rng`, here and below, turns dropout on."""
        # Reading each row once keeps the table's sparse gradient small.
        rows = self.table(batch.rows)
        embedded = functional.embedding_bag(batch.features, rows, batch.offsets, mode="sum")
        if self.projection and batch.vectors is not None:
            embedded = embedded + self.projection(_dropout(batch.vectors, rng))
        return embedded

    def forward(
        self, embedded: Tensor, batch: Batch, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Scores `[tokens, tags]`, before the intent adds to them, and `[sentences, intents]`."""
        states = _dropout(embedded, rng)
        for layer in self.dense:
            states = layer(states).relu()
        if self.encoder:
            states, _ = self.encoder.ragged(states, batch.lengths)
        states = _dropout(states, rng)
        if not self.intents:
            return self.tags(states), states.new_zeros(len(batch.lengths), 0)
        lengths = batch.lengths.to(states.device)
        pooled = torch.segment_reduce(states.float(), "max", lengths=lengths, unsafe=True)
        return self.tags(states), self.intents(pooled)

    def loss(self, batch: Batch, rng: np.random.Generator) -> Tensor:
        """The summed loss after each sentence's embeddings have moved the way that hurts most.

        This is the adversarial training of Miyato, Dai and Goodfellow (2017).
        """
        embedded = self.embed(batch, rng)
        probe = embedded.detach().requires_grad_()
        (slope,) = torch.autograd.grad(self._loss(probe, batch, rng), probe)
        squares = slope.new_zeros(len(batch.lengths))
        squares.index_add_(0, batch.owners, slope.square().sum(1).to(squares.dtype))
        scale = _PUSH * (batch.lengths.to(squares) / squares.clamp(min=1e-24)).sqrt()
        return self._loss(embedded + slope * scale[batch.owners, None], batch, rng)

    def export(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """The encoder's description and copies of all weights, matrices as `[inputs, outputs]`."""
        tensors = {
            "table": self.table.weight,
            "intent_tags": self.intent_tags,
            **{f"crf.{name}": weight for name, weight in self.crf.named_parameters()},
        }
        linear = {f"dense.{number}": layer for number, layer in enumerate(self.dense)}
        linear |= {"projection": self.projection, "tags": self.tags, "intents": self.intents}  # type: ignore[dict-item]
        for name, layer in linear.items():
            for part, weight in layer.named_parameters() if layer else ():
                tensors[f"{name}.{part}"] = weight.t()
        arrays = {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}
        if not self.intents:
            arrays["intents.weight"] = np.zeros((self.tags.in_features, 0), np.float32)
            arrays["intents.bias"] = np.zeros(0, np.float32)
        recurrent = None
        if self.encoder:
            recurrent, weights = self.encoder.numpy().export()
            arrays |= {f"recurrent.{name}": weight for name, weight in weights.items()}
        return {"dense_layers": len(self.dense), "recurrent": recurrent}, arrays

    def _loss(self, embedded: Tensor, batch: Batch, rng: np.random.Generator) -> Tensor:
        tags, intents = self(embedded, batch, rng)
        loss = _INTENT_WEIGHT * self._intent_loss(intents, batch)
        if not self.whole_sentence:
            return loss + functional.cross_entropy(tags, batch.tags, reduction="sum")
        if self.intents:
            # A sentence with no labelled intent makes do with the network's own guess.
            given = torch.where(batch.intents == _NO_INTENT, intents.argmax(1), batch.intents)
            tags = tags + self.intent_tags.index_select(0, given[batch.owners])
        losses: Tensor = self.crf(tags, batch.tags, batch.lengths)
        return loss + losses.sum()

    def _intent_loss(self, intents: Tensor, batch: Batch) -> Tensor | float:
        if not self.intents:
            return 0.0
        return functional.cross_entropy(
            intents,
            batch.intents,
            ignore_index=_NO_INTENT,
            reduction="sum",
            label_smoothing=_LABEL_SMOOTHING,
        )


def _dropout(values: Tensor, rng: np.random.Generator | None) -> Tensor:
    if rng is None:
        return values
    if not values.is_cpu:
        return functional.dropout(values, _DROPOUT)
    # A random byte for each unit is several times as fast as PyTorch's dropout on a CPU.
    noise = rng.bit_generator.random_raw(-(-values.numel() // 8)).view(np.uint8)
    kept = noise[: values.numel()].reshape(values.shape) >= round(256 * _DROPOUT)
    return values * torch.from_numpy(kept * np.float32(1 / (1 - _DROPOUT)))
