"""A pretrained encoder that is fine-tuned on the user's examples, and then labels other text."""

import math
import zlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from random import Random

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from recurra import training
from recurra.nn import CRF
from recurra.program.operations import legal_moves
from recurra.program.words import to_tags
from recurra.tasks.batching import sorted_batches
from recurra.tasks.slots.corpus import Corpus, Sentence
from recurra.tasks.slots.labels import shared_traits, tag_count
from recurra.tasks.slots.settings import Settings
from recurra.tasks.slots.teaching.encoder import Encoder, Phrases, TeacherError
from recurra.tasks.slots.teaching.pseudo_labels import PseudoLabel, decode, refined, slot_penalties
from recurra.tasks.slots.teaching.synthesis import Values
from recurra.text import vectors
from recurra.training import Group, Options, Run, Step

STAGE = "teacher"

_BATCH, _LARGE_BATCH, _MANY_EXAMPLES = 16, 32, 4000
# Fine-tuning reads this many sentences, times the square root of the number of examples.
_READINGS = 220
# The encoder's rate at a width of 384. A wider one needs less, in proportion.
_RATE, _RATE_WIDTH = 2e-4, 384
_TAG_RATE, _INTENT_RATE, _CRF_RATE = 2e-3, 1e-3, 2e-2
_SWAP = 0.5
_DROPOUT = 0.1
# An intent's score is this times a cosine.
_COSINE_SCALE = 15.0
# The part of `minutes` for fine-tuning. Labelling gets half as much, and is four times as fast.
_TIME_SHARE, _LABELLED_PER_LEARNT = 0.3, 2
_MOST_FOR_CENTROIDS = 50
_BATCH_PIECES = 1024
_NEIGHBOURS = 5
_VECTOR_WIDTH = 128
_NO_INTENT = -1


class TeacherNetwork(nn.Module):
    """The encoder, with a CRF over its words' tags and a centroid for each intent."""

    traits: Tensor
    centre: Tensor

    def __init__(self, encoder: Encoder, corpus: Corpus) -> None:
        super().__init__()
        self.encoder = encoder
        intents, tags, width = len(corpus.intents), tag_count(len(corpus.labels)), encoder.width
        self.tags = nn.Linear(width, tags)
        nn.init.zeros_(self.tags.weight)
        self.register_buffer("traits", torch.from_numpy(shared_traits(corpus.labels)), False)
        self.trait_weights = nn.Parameter(torch.zeros(self.traits.shape[1], width))
        self.crf = CRF(tags, *legal_moves(len(corpus.labels)))
        # The last row serves a sentence with no intent.
        self.intent_tags = nn.Parameter(torch.zeros(intents + 1, tags))
        self.asked_tags = nn.Parameter(torch.zeros(len(corpus.labels), tags))
        self.centroids = nn.Parameter(torch.zeros(intents, width))
        self.register_buffer("centre", torch.zeros(width))

    @torch.no_grad()
    def start_from(self, means: Tensor, intents: Tensor) -> None:
        """Begin as the nearest-centroid classifier of these sentences, which is already good."""
        self.centre.copy_(means.mean(0))
        known = intents != _NO_INTENT
        self.centroids.index_add_(0, intents[known], self.directions(means)[known])
        self.centroids.copy_(functional.normalize(self.centroids))

    def directions(self, means: Tensor) -> Tensor:
        return functional.normalize(means - self.centre)

    def forward(
        self, phrases: Phrases, asked: Sequence[Sequence[int]]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Scores `[words, tags]` and `[sentences, intents]`, and the sentences' directions.

        Each label that a sentence was `asked` for adds to the scores of all its words.
        """
        states, means = self.encoder(phrases)
        questions = np.zeros((len(phrases), len(self.asked_tags)), np.float32)
        for row, labels in zip(questions, asked, strict=True):
            row[list(labels)] = 1
        by_word = torch.from_numpy(questions.repeat(list(map(len, phrases)), 0)).to(states.device)
        with torch.autocast(states.device.type, enabled=False):
            states = functional.layer_norm(states, states.shape[1:])
            states = functional.dropout(states, _DROPOUT, self.training)
            weights = torch.addmm(self.tags.weight, self.traits, self.trait_weights)
            directions = self.directions(means)
            intents = _COSINE_SCALE * directions @ functional.normalize(self.centroids).T
            tags = functional.linear(states, weights, self.tags.bias) + by_word @ self.asked_tags
            return tags, intents, directions


class Teacher:
    """The objective of fine-tuning, and what the encoder can tell before and after it."""

    def __init__(self, encoder: Encoder, corpus: Corpus, settings: Settings, run: Run) -> None:
        encoder.check_language(corpus.word_counts)
        self.encoder, self._corpus, self._run = encoder, corpus, run
        self._examples = [s for s in corpus.sentences if encoder.fits(s.phrase.words)]
        if 2 * len(self._examples) < len(corpus.sentences):
            raise TeacherError(
                f"Most examples are too long for {encoder.name}. Split them into sentences."
            )
        self._lengths = np.array([encoder.length(s.phrase.words) for s in self._examples])
        self._batch = _LARGE_BATCH if len(self._examples) >= _MANY_EXAMPLES else _BATCH
        self._values = Values(corpus)
        with training.seeded(settings.seed):
            self.network = TeacherNetwork(encoder, corpus)
        self._options = Options(
            epochs=math.ceil(_READINGS / math.sqrt(len(self._examples))),
            minutes=settings.minutes and _TIME_SHARE * settings.minutes,
            seed=settings.seed,
            learning_rate=_RATE * _RATE_WIDTH / max(encoder.width, _RATE_WIDTH),
            betas=(0.9, 0.99),
            clip=1.0,
            large_products=True,
        )

    def similarities(
        self, examples: Sequence[Sentence], phrases: Phrases
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """How near each of the `examples` is to the others, and each of `phrases` to them.

        The pretrained weights judge, since fine-tuning draws the examples nearer than any new text.
        """
        pretrained = Encoder(self.encoder.name, self.encoder.folder)
        own = self._means(pretrained, [sentence.phrase.words for sentence in examples])
        others = self._means(pretrained, phrases)
        centre = own.mean(0)
        own, others = functional.normalize(own - centre), functional.normalize(others - centre)
        count = max(min(_NEIGHBOURS, len(own) - 1), 1)
        among = (own @ own.T).fill_diagonal_(-1)
        return among.topk(count)[0].mean(1).numpy(), (others @ own.T).topk(count)[0].mean(1).numpy()

    def fine_tune(self) -> float:
        """Train, and give the number of sentences that there is then time to label."""
        by_intent: dict[int, list[Sentence]] = {}
        for sentence in self._examples:
            by_intent.setdefault(_intent(sentence), []).append(sentence)
        chosen = [s for own in by_intent.values() for s in own[:_MOST_FOR_CENTROIDS]]
        means = self._means(self.encoder, [sentence.phrase.words for sentence in chosen])
        self.network.start_from(means, torch.tensor(list(map(_intent, chosen))))
        result = training.train(self, self._options, replace(self._run, stage=STAGE, started=None))
        if not self._options.minutes:
            return math.inf
        learnt_a_second = result.steps * self._batch / max(result.seconds, 1e-3)
        return _LABELLED_PER_LEARNT * learnt_a_second * 60 * self._options.minutes

    def label(
        self, phrases: Phrases, asked: Sequence[Sequence[int]], *, are_logs: bool
    ) -> list[PseudoLabel]:
        """Logs also tell about each other: how common each intent is, and which lines are alike."""
        network, batches = self.network, self._by_length(phrases)
        if not batches:
            return []
        order, found = np.argsort(np.concatenate(batches)), []
        with self._predicting(network):
            tags, intents, directions = zip(
                *(
                    network([phrases[n] for n in batch], [asked[n] for n in batch])
                    for batch in batches
                ),
                strict=True,
            )
            chances = torch.cat(intents).softmax(1).cpu()
            if are_logs:
                chances = refined(chances, torch.cat(directions).cpu())
            intent_tags = network.intent_tags - slot_penalties(self._corpus).to(tags[0].device)
            parts = chances.split(list(map(len, batches)))
            for batch, scores, own in zip(batches, tags, parts, strict=True):
                lengths = [len(phrases[number]) for number in batch]
                found += decode(network.crf, scores, intent_tags, own, lengths)
        return [found[number] for number in order]

    def vectors(self, *, in_context: bool) -> vectors.Vectors:
        """A vector for each piece: what the encoder makes of it alone, or else its input row."""

        def encoded(rows: NDArray[np.float32]) -> NDArray[np.float32]:
            with self._predicting(self.encoder):
                parts = torch.from_numpy(rows).split(_BATCH_PIECES // 3)
                return torch.cat([self.encoder.read_alone(part).cpu() for part in parts]).numpy()

        return vectors.build(
            self.encoder.folder,
            self._corpus.word_counts,
            transform=encoded if in_context else None,
            width=_VECTOR_WIDTH,
        )

    def batches(self, seed: int, epoch: int) -> Sequence[Sequence[int]]:
        rng, count = np.random.default_rng([seed, epoch]), len(self._examples)
        # Sentences of like length need little padding.
        order = np.argsort(self._lengths * rng.uniform(0.75, 1.25, count))
        batches = np.array_split(order, math.ceil(count / self._batch))
        return [batches[number].tolist() for number in rng.permutation(len(batches))]

    def loss(self, batch: Sequence[int], step: Step) -> tuple[Tensor, float]:
        random, network = Random(int(step.rng.integers(2**63))), self.network
        sentences = [self._varied(self._examples[number], random) for number in batch]
        lengths = [len(sentence.phrase.words) for sentence in sentences]
        tags, intents, _ = network(
            [s.phrase.words for s in sentences], [s.asked for s in sentences]
        )
        wanted = np.array(list(map(_intent, sentences)))
        path = [tag for s in sentences for tag in to_tags(s.spans, len(s.phrase.words))]
        tags = tags + network.intent_tags[wanted.repeat(lengths).tolist()]
        loss = network.crf(tags, path, lengths).sum()
        if intents.numel():
            targets = torch.from_numpy(wanted).to(step.device)
            loss = loss + functional.cross_entropy(
                intents, targets, ignore_index=_NO_INTENT, reduction="sum"
            )
        return loss, len(batch)

    def validate(self) -> None:
        return None

    def groups(self) -> Sequence[Group]:
        network, rate = self.network, self._options.learning_rate
        return [
            *training.weight_decay_groups(network.encoder.parameters(), 0.01),
            Group([*network.tags.parameters(), network.trait_weights], _TAG_RATE / rate),
            Group([network.centroids], _INTENT_RATE / rate),
            Group(
                [network.intent_tags, network.asked_tags, *network.crf.parameters()],
                _CRF_RATE / rate,
            ),
        ]

    def identity(self) -> Mapping[str, object]:
        return {
            **self._corpus.identity(),
            "the teacher": zlib.crc32(self.encoder.table.numpy(force=True).data),
        }

    def _varied(self, sentence: Sentence, random: Random) -> Sentence:
        varied = self._values.swapped(sentence, _SWAP, random)
        return varied if self.encoder.fits(varied.phrase.words) else sentence

    def _means(self, encoder: Encoder, phrases: Phrases) -> Tensor:
        means = torch.zeros(len(phrases), encoder.width)
        with self._predicting(encoder):
            for batch in self._by_length(phrases):
                means[batch] = encoder([phrases[number] for number in batch])[1].cpu()
        return means

    def _by_length(self, phrases: Phrases) -> list[list[int]]:
        return sorted_batches(list(map(self.encoder.length, phrases)), _BATCH_PIECES)

    def _predicting(self, network: nn.Module) -> AbstractContextManager[None]:
        return training.predicting(network, self._options, self._run)


def _intent(sentence: Sentence) -> int:
    return _NO_INTENT if sentence.intent is None else sentence.intent
