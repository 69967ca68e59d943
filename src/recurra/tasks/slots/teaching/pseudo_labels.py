"""What a model makes of unlabelled sentences, and which of those are unrelated chatter."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from recurra.nn import CRF
from recurra.program.words import TokenSpan, from_tags
from recurra.tasks.slots.corpus import Corpus, Phrase, Sentence
from recurra.tasks.slots.features import terms
from recurra.tasks.slots.labels import tag_count
from recurra.tasks.slots.model import Reading, SlotModel
from recurra.tasks.slots.network import SlotNetwork
from recurra.text.tokens import Tokens

# The shares of proper sentences that may be lost with the chatter.
_LEAST_LOST, _MOST_LOST = 0.01, 0.2
_BATCH = 256
_UNSEEN_SLOT = 4.0
# A model of few examples misses a third of the slots, and would teach itself to miss them.
_OUTSIDE_PENALTY = 0.7
_PROJECTED = 512
# The estimate of the intents' frequencies is drawn towards an even one by these.
_EVEN_SHARE, _EVEN_COUNT = 0.1, 2
_PRIOR_ROUNDS, _PROPAGATIONS = 20, 3
_NEIGHBOURS, _FROM_NEIGHBOURS, _LINES_AN_INTENT = 6, 0.6, 20


class PseudoLabel(NamedTuple):
    """A sentence's likeliest spans, and each intent's probability."""

    spans: tuple[TokenSpan, ...]
    intents: NDArray[np.float32]

    def of(self, phrase: Phrase) -> Sentence:
        intent = int(self.intents.argmax()) if self.intents.size else None
        return Sentence(phrase, self.spans, intent, terms(phrase.words))


def slot_penalties(corpus: Corpus) -> Tensor:
    """`[intents + 1, tags]`: what a tag loses if no example of the intent has its slot.

    The last row serves a sentence with no intent.
    """
    penalties = np.full((len(corpus.intents) + 1, tag_count(len(corpus.labels))), _UNSEEN_SLOT)
    for sentence in corpus.examples:
        for label, _, _ in sentence.spans if sentence.intent is not None else ():
            penalties[sentence.intent, 2 * label + 1 : 2 * label + 3] = 0
    penalties[:, 0] = penalties[-1] = 0
    return torch.from_numpy(penalties).float()


def decode(
    crf: CRF, tags: Tensor, intent_tags: Tensor, chances: Tensor, lengths: list[int]
) -> list[PseudoLabel]:
    """The best spans, once the likeliest intent has added its row of `intent_tags` to `tags`."""
    best = chances.argmax(1).numpy() if chances.numel() else np.full(len(lengths), -1)
    paths = crf.decode(tags + intent_tags[best.repeat(lengths).tolist()], lengths).cpu()
    return [
        PseudoLabel(from_tags(path.tolist()), own)
        for path, own in zip(paths.split(lengths), chances.numpy(), strict=True)
    ]


def label_with(
    model: SlotModel, network: SlotNetwork, corpus: Corpus, phrases: Sequence[Phrase]
) -> tuple[list[PseudoLabel], NDArray[np.float64]]:
    """The labels that a `network`'s `model` gives to logs, and each line's familiarity."""
    names = ["token_scores", "intents"] if model.intents else ["scores"]
    answer, results = model.function(["familiarity", *names]), []
    batches = [phrases[start : start + _BATCH] for start in range(0, len(phrases), _BATCH)]
    for batch in batches:
        readings = [Reading("", False, Tokens(list(p.words), [], []), p.marks) for p in batch]
        results.append(list(map(torch.tensor, answer(*model.arguments(readings)))))
    familiarities, tags, *intents = zip(*results, strict=True)
    chances = torch.cat(intents[0]) if intents else torch.zeros(len(phrases), 0)
    chances = refined(chances, term_directions(phrases))
    intent_tags = functional.pad(network.intent_tags.detach(), (0, 0, 0, 1)) - slot_penalties(
        corpus
    )
    intent_tags[:, 0] -= _OUTSIDE_PENALTY
    labels = []
    for batch, scores, own in zip(batches, tags, chances.split(_BATCH), strict=True):
        labels += decode(network.crf, scores, intent_tags, own, [len(p.words) for p in batch])
    return labels, torch.cat(familiarities)[:, 0].double().numpy()


def term_directions(phrases: Sequence[Phrase]) -> Tensor:
    """`[sentences, width]`: TF-IDF vectors under a random projection, which keeps cosines."""
    sentences = [terms(phrase.words) for phrase in phrases]
    counts = Counter(chain.from_iterable(sentences))
    numbers = {term: n for n, term in enumerate(t for t in counts if counts[t] > 1)}
    idf = torch.tensor([math.log(len(phrases) / counts[term]) for term in numbers])
    rows = torch.randn(len(numbers), _PROJECTED, generator=torch.Generator().manual_seed(0))
    ids = [[numbers[term] for term in own if term in numbers] for own in sentences]
    flat = torch.tensor(list(chain.from_iterable(ids)), dtype=torch.int64)
    offsets = torch.tensor([0, *accumulate(map(len, ids[:-1]))])
    return functional.normalize(functional.embedding_bag(flat, rows * idf[:, None], offsets))


def refined(chances: Tensor, directions: Tensor) -> Tensor:
    """Logs' probabilities `[lines, intents]`, after what the lines tell about each other."""
    return _smoothed(_with_own_prior(chances), directions) if chances.numel() else chances


def _with_own_prior(chances: Tensor) -> Tensor:
    """The probabilities for the intents' frequencies among these sentences.

    Examples have about as many of each intent, and logs do not. This is the EM algorithm of
    Saerens, Latinne and Decaestecker (2002).
    """
    (count, intents), adjusted = chances.shape, chances
    for _ in range(_PRIOR_ROUNDS):
        prior = adjusted.sum(0) + _EVEN_SHARE * count / intents + _EVEN_COUNT
        adjusted = functional.normalize(chances * prior, 1)
    return adjusted


def _smoothed(chances: Tensor, directions: Tensor) -> Tensor:
    """Label propagation: each sentence's probabilities move towards those of its neighbours."""
    if len(chances) < _LINES_AN_INTENT * chances.shape[1]:
        return chances  # The neighbours would be of other intents.
    # The nearest is the sentence itself.
    parts = [
        (part @ directions.T).topk(_NEIGHBOURS + 1)[1][:, 1:] for part in directions.split(_BATCH)
    ]
    neighbours, result = torch.cat(parts), chances
    for _ in range(_PROPAGATIONS):
        result = chances.lerp(functional.embedding_bag(neighbours, result), _FROM_NEIGHBOURS)
    return result


def familiarity(own: NDArray[np.floating], others: NDArray[np.floating]) -> NDArray[np.float64]:
    """For each of the `others`, the share of the user's `own` scores that are no higher."""
    return (np.searchsorted(np.sort(own), others, "right") + 1) / (len(own) + 1)


def is_chatter(familiarities: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which sentences are more likely foreign than proper.

    The familiarities of proper sentences are spread evenly from 0 to 1, and those of foreign ones
    pile up near 0. The line is drawn where the sentences stop being twice as dense as that.
    """
    ordered = np.sort(familiarities)
    lines = ordered[ordered <= _MOST_LOST]
    excess = np.searchsorted(ordered, lines, "right") / max(len(ordered), 1) - 2 * lines
    line = lines[excess.argmax()] if (excess > 0).any() else 0.0
    return familiarities <= max(line, _LEAST_LOST)
