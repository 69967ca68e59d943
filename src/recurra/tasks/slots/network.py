"""The network that learns a sentence's intent and its tokens' tags together."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recurra import program as op
from recurra.cells import find_sequence_cell
from recurra.nn import CRF, Recurrent
from recurra.program import ProgramBuilder
from recurra.program.operations import legal_moves
from recurra.tasks.networks import emit_recurrent
from recurra.tasks.slots.asking import MARKS_A_LABEL
from recurra.tasks.slots.augmentation import Varied
from recurra.tasks.slots.calibration import Calibration
from recurra.tasks.slots.corpus import Corpus
from recurra.tasks.slots.features import Features, Unknown
from recurra.tasks.slots.labels import shared_traits, tag_count
from recurra.tasks.slots.settings import Settings
from recurra.text.vectors import Vectors
from recurra.training import dropout

WIDTH = 96
_INITIAL_SPREAD = 0.2
# Matches of lists start out louder than words, so that a few examples are enough to trust them.
_MATCH_SPREAD = 0.5
# The rows of questions learn this many times as fast, since they must outvote a familiar word.
_QUESTION_GAIN = 5.0
# Pretrained vectors have hundreds of columns. At full size they would drown the other features.
_VECTOR_SCALE = 0.2
# An LSTM that starts out remembering carries `arrive` to a date several words later.
_FORGET_BIAS = 1.0
# The share of the intents' log-frequencies that training provides, and so the network never learns.
_BALANCE = 0.2
_LABEL_SMOOTHING = 0.05
_INTENT_WEIGHT = 2.0
# The size of the adversarial perturbation, as the root mean square over a sentence's embeddings.
_EPSILON = 1.2
# The perturbation falls mostly on a few tokens, such as a name's ends. If it went on growing with
# the sentence it would drown those, so a longer one gets no more than one of this many tokens.
_PERTURBED_TOKENS = 12
_DROPOUT = 0.125
# Data well under this many examples is soon learnt by heart. It gets up to twice the dropout, and
# with vectors up to twice the epsilon.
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
    is_example: Tensor  # [sentences], 1 or 0
    lengths: Tensor  # [sentences], always on the CPU

    @classmethod
    def of(
        cls,
        sentences: Sequence[Varied],
        features: Features,
        vectors: Vectors | None,
        device: Any = "cpu",
    ) -> Self:
        def placed(values: Any, dtype: type = np.int64) -> Tensor:
            return torch.from_numpy(np.asarray(values, dtype)).to(device)

        sizes = [len(sentence.words) for sentence in sentences]
        words = [word for sentence in sentences for word in sentence.words]
        marks = [own for sentence in sentences for own in sentence.marks]
        read, counts = features.rows(sizes, words, marks, _unknown(sentences, len(words)))
        rows, positions = np.unique(read, return_inverse=True)
        lengths = np.array(sizes)
        return cls(
            rows=placed(rows),
            features=placed(positions),
            offsets=placed(counts.cumsum() - counts),
            vectors=placed(vectors.lookup(words), np.float32) if vectors else None,
            tags=placed([tag for sentence in sentences for tag in sentence.tags]),
            owners=placed(np.arange(len(lengths)).repeat(lengths)),
            intents=placed([_NO_INTENT if s.intent is None else s.intent for s in sentences]),
            is_example=placed([sentence.is_example for sentence in sentences], np.float32),
            lengths=torch.from_numpy(lengths),
        )


def _unknown(sentences: Sequence[Varied], tokens: int) -> Unknown:
    unknown = Unknown(np.zeros(tokens, np.bool_), *np.zeros((2, tokens), np.int64))
    before = 0
    for sentence in sentences:
        for token in sentence.hidden:
            unknown.words[before + token] = True
        for first, stop, number in sentence.withheld:
            unknown.value_stops[before + first] = before + stop
            unknown.value_lists[before + first] = number
        before += len(sentence.words)
    return unknown


class SlotNetwork(nn.Module):
    """Embeddings, an encoder, and from both together the intents' scores and the tags'.

    Where the encoder reads the whole sentence, the intent adds to the tags' scores and a CRF
    scores whole paths. Otherwise both stay at zero, and each token is classified by itself.
    """

    gains: Tensor
    traits: Tensor
    intent_prior: Tensor
    intent_weight = 1.0
    """Of its scores for intents, beside the SVM's margins."""

    def __init__(self, settings: Settings, corpus: Corpus, vector_width: int = 0) -> None:
        super().__init__()
        self.whole_sentence = settings.whole_sentence
        hidden, intents, tags = settings.hidden, len(corpus.intents), tag_count(len(corpus.labels))
        self.table = nn.Embedding(corpus.features.size, WIDTH, sparse=True)
        nn.init.normal_(self.table.weight, std=_INITIAL_SPREAD)
        nn.init.normal_(self.table.weight[corpus.features.first_match :], std=_MATCH_SPREAD)
        gains = torch.ones(corpus.features.size, 1)
        gains[len(gains) - MARKS_A_LABEL * len(corpus.labels) :] = _QUESTION_GAIN
        self.register_buffer("gains", gains, False)
        self.table.weight.data /= gains
        self.projection = nn.Linear(vector_width, WIDTH, bias=False) if vector_width else None
        scarcity = 1 + _FEW_EXAMPLES / (_FEW_EXAMPLES + len(corpus.sentences))
        self._epsilon = _EPSILON * (scarcity if vector_width else 1)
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
        rows = self.table(batch.rows) * self.gains[batch.rows]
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

    def loss(self, batch: Batch, rng: np.random.Generator, adversarial: bool = True) -> Tensor:
        """The summed loss after each sentence's embeddings have moved the way that hurts most.

        This is the adversarial training of Miyato, Dai and Goodfellow (2017).
        """
        embedded = self.embed(batch, rng)
        if not adversarial:
            return self._loss(embedded, batch, rng)
        probe = embedded.detach().requires_grad_()
        with _frozen(self.encoder):
            (slope,) = torch.autograd.grad(self._loss(probe, batch, rng), probe)
        squares = slope.new_zeros(len(batch.lengths))
        squares.index_add_(0, batch.owners, slope.square().sum(1).to(squares.dtype))
        # A made-up answer is new each time, and the perturbation would drown its question.
        tokens = batch.lengths.to(squares).clamp(max=_PERTURBED_TOKENS) * batch.is_example
        scale = self._epsilon * (tokens / squares.clamp(min=1e-24)).sqrt()
        return self._loss(embedded + slope * scale[batch.owners, None], batch, rng)

    def emit(
        self,
        b: ProgramBuilder,
        features: str,
        vectors: Vectors | None,
        margins: str | None,
        calibration: Calibration,
    ) -> str:
        """Add `embed` and `forward` to a program, with the SVM's `margins` and the CRF's spans."""

        def tensor(name: str, weight: Tensor) -> str:
            return b.tensor(name, weight.numpy(force=True))

        def linear(
            name: str, x: str, own: str, weight: Tensor, bias: Tensor, **options: Any
        ) -> str:
            tensors = tensor(f"{own}.weight", weight.t()), tensor(f"{own}.bias", bias)
            return b(op.Linear(name, x, *tensors, **options))

        embedded = b(
            op.Embed("embedded", features, tensor("table", self.table.weight * self.gains))
        )
        if self.projection and vectors:
            projection = tensor("projection.weight", _VECTOR_SCALE * self.projection.weight.t())
            projected = b(op.Linear("projected", _pretrained(b, vectors), projection))
            embedded = b(op.Add("embedded_with_vectors", embedded, projected))
        states = embedded
        for number, layer in enumerate(self.dense):
            name = f"dense.{number}"
            states = linear(name, states, name, *layer.parameters(), relu=True)
        if self.encoder:
            states = emit_recurrent(b, states, self.encoder)
        states = b(op.Concat("states", states, embedded))

        name = "token_scores" if self.intents else "scores"
        scores = linear(name, states, "tags", self.tag_weights(), self.tags.bias)
        if self.intents and margins:
            pooled = b(op.Pool("pooled", states))
            weighted = (self.intent_weight * own for own in self.intents.parameters())
            intents = linear("pooled_scores", pooled, "intents", *weighted)
            intents = b(op.Add("intent_scores", intents, margins))
            scale = b.tensor("intents.calibration", [calibration.intent_scale])
            b(op.Softmax("intents", intents, scale))
            weights = b(op.Softmax("intent_weights", intents))
            share = b(op.Linear("intent_share", weights, tensor("intent_tags", self.intent_tags)))
            scores = b(op.Add("scores", scores, share))

        moves = {name: tensor(f"crf.{name}", own) for name, own in self.crf.named_parameters()}
        slots = b.tensor("slots.calibration", [calibration.slot_scale, calibration.slot_shift])
        if self.whole_sentence:
            return b(op.Crf("slots", scores, **moves, calibration=slots, marginals="marginals"))
        # A CRF's marginals would let a token's neighbours in, through the legal moves.
        b(op.Softmax("marginals", scores))
        return b(op.Crf("slots", scores, **moves, calibration=slots))

    def _loss(self, embedded: Tensor, batch: Batch, rng: np.random.Generator) -> Tensor:
        tags, intents = self(embedded, batch, rng)
        loss = _INTENT_WEIGHT * self._intent_loss(intents, batch)
        if not self.whole_sentence:
            return loss + functional.cross_entropy(tags, batch.tags, reduction="sum")
        if self.intents:
            # A sentence with no labelled intent makes do with the network's own guess.
            given = torch.where(batch.intents == _NO_INTENT, intents.argmax(1), batch.intents)
            # A made-up answer's tags must be right whatever the intent, which it hardly shows.
            shares = self.intent_tags.index_select(0, given) * batch.is_example[:, None]
            tags = tags + shares.index_select(0, batch.owners)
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


def _pretrained(b: ProgramBuilder, vectors: Vectors) -> str:
    for name, tensor in vectors.tensors().items():
        b.tensor(name, tensor, tensor.dtype)
    pieces = b(op.Input("pieces", "ids", len(vectors)))
    return b(op.Embed("vectors", pieces, "vectors.rows", "vectors.scales", "mean", dtype="int8"))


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
