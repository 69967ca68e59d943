"""The network that learns a sentence's intent and its tokens' tags together."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from recurra.cells import find_sequence_cell
from recurra.nn import CRF, Recurrent
from recurra.tasks.slots.augmentation import Encoded
from recurra.tasks.slots.corpus import Corpus
from recurra.tasks.slots.labels import legal_moves, shared_traits, tag_count
from recurra.tasks.slots.settings import Settings
from recurra.text.vectors import Vectors
from recurra.training import dropout

WIDTH = 96
_INITIAL_SPREAD = 0.2
# Matches of lists start out louder than words, so that a few examples are enough to trust them.
_MATCH_SPREAD = 0.5
# Pretrained vectors have hundreds of columns. At full size they would drown the other features.
_VECTOR_SCALE = 0.2
# An LSTM that starts out remembering carries `arrive` to a date several words later.
_FORGET_BIAS = 1.0
# The share of the intents' log-frequencies that training provides, and so the network never learns.
_BALANCE = 0.2
_LABEL_SMOOTHING = 0.05
_INTENT_WEIGHT = 2.0
# How far embeddings are pushed towards a wrong answer, as the root mean square over a sentence.
_PUSH = 1.2
_DROPOUT = 0.125
# Data well under this many examples is soon learnt by heart. It gets up to twice the dropout, and
# with vectors up to twice the push.
_FEW_EXAMPLES = 2500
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
    """Embeddings, an encoder, and from both together the intents' scores and the tags'.

    Where the encoder reads the whole sentence, the intent adds to the tags' scores and a CRF
    scores whole paths. Otherwise both stay at zero, and each token is classified by itself.
    """

    traits: Tensor
    intent_prior: Tensor

    def __init__(self, settings: Settings, corpus: Corpus, vector_width: int = 0) -> None:
        super().__init__()
        self.whole_sentence = settings.whole_sentence
        hidden, intents, tags = settings.hidden, len(corpus.intents), tag_count(len(corpus.labels))
        self.table = nn.Embedding(corpus.features.size, WIDTH, sparse=True)
        nn.init.normal_(self.table.weight, std=_INITIAL_SPREAD)
        nn.init.normal_(self.table.weight[corpus.features.first_match :], std=_MATCH_SPREAD)
        self.projection = nn.Linear(vector_width, WIDTH, bias=False) if vector_width else None
        scarcity = 1 + _FEW_EXAMPLES / (_FEW_EXAMPLES + len(corpus.sentences))
        self._push = _PUSH * (scarcity if vector_width else 1)
        self._rate = round(256 * _DROPOUT * scarcity) / 256
        self.encoder: Recurrent | None = None
        self.dense = nn.ModuleList()
        if settings.feed_forward:
            sizes = [WIDTH] + [hidden] * (settings.layers - 1)
            self.dense.extend(nn.Linear(size, hidden) for size in sizes)
        else:
            self.encoder = Recurrent(
                find_sequence_cell(settings.cell),
                WIDTH,
                hidden,
                settings.layers,
                bidirectional=not settings.one_way,
                dropout=self._rate,
            )
            hidden = self.encoder.output_size
            for name, weight in self.encoder.named_parameters():
                if self.encoder.layouts[0].graph.name == "lstm" and name.startswith("b_f_"):
                    weight.data += _FORGET_BIAS
        self.tags = nn.Linear(hidden + WIDTH, tags)
        # A rare tag borrows from those it resembles: `arrive_time` from `arrive_date`, say.
        self.register_buffer("traits", torch.from_numpy(shared_traits(corpus.labels)), False)
        self.trait_weights = nn.Parameter(torch.zeros(self.traits.shape[1], hidden + WIDTH))
        self.intents = nn.Linear(hidden + WIDTH, intents) if intents else None
        counts = Counter(sentence.intent for sentence in corpus.sentences)
        frequency = torch.tensor([counts[intent] for intent in range(intents)])
        self.register_buffer("intent_prior", _BALANCE * frequency.log(), False)
        self.intent_tags = nn.Parameter(torch.zeros(intents, tags), settings.whole_sentence)
        self.crf = CRF(tags, *legal_moves(len(corpus.labels))).requires_grad_(
            settings.whole_sentence
        )

    def embed(self, batch: Batch, rng: np.random.Generator | None = None) -> Tensor:
        """`[tokens, WIDTH]`. `rng`, here and below, turns dropout on."""
        # Reading each row once keeps the table's sparse gradient small.
        rows = self.table(batch.rows)
        embedded = functional.embedding_bag(batch.features, rows, batch.offsets, mode="sum")
        if self.projection and batch.vectors is not None:
            embedded = embedded + _VECTOR_SCALE * self.projection(
                dropout(batch.vectors, self._rate, rng)
            )
        return embedded

    def forward(
        self, embedded: Tensor, batch: Batch, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Scores `[tokens, tags]`, before the intent adds to them, and `[sentences, intents]`."""
        states = embedded = dropout(embedded, self._rate, rng)
        for layer in self.dense:
            states = layer(states).relu()
        if self.encoder:
            states, _ = self.encoder.ragged(states, batch.lengths)
        states = torch.cat([dropout(states, self._rate, rng).float(), embedded], 1)
        tags = functional.linear(states, self.tag_weights(), self.tags.bias)
        if not self.intents:
            return tags, states.new_zeros(len(batch.lengths), 0)
        lengths = batch.lengths.to(states.device)
        return tags, self.intents(torch.segment_reduce(states, "max", lengths=lengths, unsafe=True))

    def tag_weights(self) -> Tensor:
        """`[tags, features]`: each tag's own weights, plus those of its traits."""
        return torch.addmm(self.tags.weight, self.traits, self.trait_weights)

    def loss(self, batch: Batch, rng: np.random.Generator) -> Tensor:
        """The summed loss after each sentence's embeddings have moved the way that hurts most.

        This is the adversarial training of Miyato, Dai and Goodfellow (2017).
        """
        embedded = self.embed(batch, rng)
        probe = embedded.detach().requires_grad_()
        with _frozen(self.encoder):
            (slope,) = torch.autograd.grad(self._loss(probe, batch, rng), probe)
        squares = slope.new_zeros(len(batch.lengths))
        squares.index_add_(0, batch.owners, slope.square().sum(1).to(squares.dtype))
        scale = self._push * (batch.lengths.to(squares) / squares.clamp(min=1e-24)).sqrt()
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
        tensors["tags.weight"] = self.tag_weights().t()
        if self.projection:
            tensors["projection.weight"] = _VECTOR_SCALE * self.projection.weight.t()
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
            intents + self.intent_prior,
            batch.intents,
            ignore_index=_NO_INTENT,
            reduction="sum",
            label_smoothing=_LABEL_SMOOTHING,
        )


@contextmanager
def _frozen(module: nn.Module | None) -> Iterator[None]:
    """Spare a compiled layer the work of its weights' gradients."""
    weights = list(module.parameters()) if module else []
    for weight in weights:
        weight.requires_grad = False
    try:
        yield
    finally:
        for weight in weights:
            weight.requires_grad = True
