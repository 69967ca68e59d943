"""Telling sentences like the training data from the rest, with no example of the rest.

A sentence's fit has three parts: the best margin of the intents' SVM; less the novelty of its
frame, which is its words with each slot reduced to its label; plus the margin of a detector that
tells the data from a stock of everyday sentences. How well proper sentences fit is learnt by
cross-validating these parts, which are quick to train.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.resources import files
from itertools import chain, islice, pairwise
from random import Random
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from recurra.modelfile.hashing import sorted_keys
from recurra.program import Add, ProgramBuilder, Scope
from recurra.program.words import fit, frame, is_strange, novelty
from recurra.tasks.holdout import shuffled_groups
from recurra.tasks.slots.centroids import Centroids
from recurra.tasks.slots.corpus import Phrase, Sentence, common
from recurra.tasks.slots.features import terms, with_kinds
from recurra.tasks.slots.svm import Svm, Terms
from recurra.text.tokens import is_punctuation, is_unspaced, split
from recurra.text.vectors import Vectors

_FOLDS = 5
# Examples are often drawn from the logs, and so are more like them than later sentences will be. To
# make up for that, a fold learns from only one of this many parts of the logs.
_LOG_PARTS = 3
# In a handful of examples, a few share no word with the rest by chance.
_ACCIDENTS = 3
# With fewer fits no line can be drawn. With fewer than the next, their tail has to be smoothed.
_FEWEST_FITS, _SMOOTH_FITS, _ENOUGH_FITS = 20, 100, 2000

# A language's stock is used if this share of the sentences are in its script.
_LEAST_SHARE = 0.02
# A term in more than this share of the topics says nothing of any.
_COMMON = 0.2
# A topic is the bot's own business from the first cosine on. A sentence is unrelated if its topic
# is below the second, and it is itself below the third.
_ALIKE, _UNLIKE, _UNLIKE_SENTENCE = 0.35, 0.2, 0.15
# The detector's weight for a bot to which this share of the stock is foreign, or more.
_DETECTOR_WEIGHT, _NARROW = 1.1, 0.85
_DETECTOR_COST = 0.6
_DETECTOR_ROUNDS, _MOST_PROPER = 60, 5000


class Stock(NamedTuple):
    """Everyday sentences on the bot's own business, and those on other things, of `size`."""

    alike: list[Terms]
    unlike: list[Terms]
    size: int = 1
    logged: Sequence[Terms] = ()  # the chatter in the user's logs

    @property
    def trust(self) -> float:
        """From 0 to 1. What a broad bot lacks is mostly near what it has, and not in the stock."""
        return min(len(self.unlike) / self.size / _NARROW, 1) ** 2


class ScopeStatistics:
    """The frames that training saw, the detector, and how held-out sentences fared.

    `svm` is the one for the intents, which each fold repeats. They also learn from `logs`,
    but only the user's own `sentences` are held out. With a teacher's `vectors`, the cosines to
    the intents' centroids add to the margins.
    """

    def __init__(
        self,
        sentences: Sequence[Sentence],
        svm: Svm,
        logs: Sequence[Sentence] = (),
        chatter: Sequence[Phrase] = (),
        vectors: Vectors | None = None,
    ) -> None:
        self._bigrams, self._unigrams = _seen(sentences, logs)
        intent_count = svm.weights.shape[1]
        # A copy on the other side would make a held-out sentence look more familiar than a new one.
        # So would a sentence from the same template, where the data was made from templates.
        distinct = list({sentence.phrase.words: sentence for sentence in sentences}.values())
        Random(0).shuffle(distinct)
        by_frame = shuffled_groups(distinct, lambda s: " ".join(frame(s.phrase.words, s.spans)))
        if 2 * len(by_frame) < len(distinct):
            distinct = list(chain.from_iterable(by_frame))
        stock = _sorted_stock(distinct) if len(distinct) >= _FEWEST_FITS else Stock([], [])
        if stock.unlike:
            stock = stock._replace(logged=_recurring([terms(each.words) for each in chatter]))
        self._detector, self._prior = _detector(distinct, stock, logs)
        self._centroids = None
        if vectors and intent_count:
            self._centroids = Centroids([*distinct, *logs], vectors, intent_count)
        # Among a narrow bot's few intents, one common word such as `my` can make a wide margin.
        self._margin_weight = (1 - stock.trust**2) * Scope.margin_weight
        fits, strange = [], 0
        size = min(math.ceil(len(distinct) / _FOLDS), _ENOUGH_FITS)
        for fold, first in enumerate(range(0, min(len(distinct), _ENOUGH_FITS), size)):
            held, rest = distinct[first : first + size], distinct[:first] + distinct[first + size :]
            own, some = [s.terms for s in held], logs[fold % _LOG_PARTS :: _LOG_PARTS]
            learnt = [*rest, *some]
            margins = intent_svm(learnt, intent_count, rounds=svm.rounds).margins(own).numpy()
            if self._centroids:
                margins += Centroids(learnt, self._centroids.vectors, intent_count).margins(held)
            detector, prior = _detector(rest, stock, some)
            evidence = detector.margins(own)[:, 0].tolist() if detector else [0.0] * len(held)
            seen = _seen(rest, some)
            vocabulary = common({*s.phrase.words} for s in some).union(
                *(s.phrase.words for s in rest)
            )
            for sentence, each, more in zip(held, margins.tolist(), evidence, strict=True):
                words = sentence.phrase.words
                new = novelty(frame(words, sentence.spans), *seen)
                fits.append(fit(self._margin_weight * max(each, default=0.0), new, more, prior))
                strange += is_strange(with_kinds(words), vocabulary)
        self._fits = _smoothed(fits) if _FEWEST_FITS <= len(fits) < _SMOOTH_FITS else fits
        # Answers with people's names can be strange, and then such sentences are in scope.
        self._strange_share = max(strange - _ACCIDENTS, 0) / len(fits)

    def emit(
        self, b: ProgramBuilder, words: str, features: str, spans: str, margins: str | None
    ) -> str:
        """Add the operations that give a sentence's familiarity."""
        if self._centroids and margins:
            margins = b(Add("scope_margins", margins, self._centroids.emit(b, "vectors")))
        detector = self._detector
        evidence = detector.emit(b, words, "scope.terms", "evidence") if detector else None
        bigrams = b.tensor("scope.bigrams", sorted_keys(self._bigrams)[0], np.uint64)
        unigrams = b.tensor("scope.unigrams", sorted_keys(self._unigrams)[0], np.uint64)
        tensors = "words.keys", bigrams, unigrams, b.tensor("scope.fits", sorted(self._fits))
        values, share = (features, spans, margins), self._strange_share
        return b(
            Scope(
                "familiarity",
                *values,
                *tensors,
                share,
                evidence,
                self._prior,
                self._margin_weight,
                knows_mashing=True,
            )
        )


def look_foreign(sentences: Sequence[Sentence], phrases: Sequence[Phrase]) -> list[bool]:
    """Which `phrases` have the words of the unrelated stock rather than those of `sentences`."""
    detector, prior = _detector(sentences, _sorted_stock(sentences), [])
    if not detector:
        return [False] * len(phrases)
    evidence = detector.margins([terms(phrase.words) for phrase in phrases])[:, 0]
    return (evidence + prior < 0).tolist()


def intent_svm(
    sentences: Sequence[Sentence],
    intent_count: int,
    *,
    rounds: int | None = None,
    seconds: float = math.inf,
) -> Svm:
    """Over the terms that two sentences have."""
    labelled = [(s.terms, s.intent) for s in sentences if s.intent is not None and intent_count > 1]
    return Svm(labelled, intent_count, lambda _, count: count > 1, rounds, seconds)


def _seen(sentences: Sequence[Sentence], logs: Sequence[Sentence]) -> tuple[set[str], set[str]]:
    """The bigrams and the unigrams of the sentences' frames, and those that recur in the logs'."""
    own, logged = ([frame(s.phrase.words, s.spans) for s in each] for each in (sentences, logs))
    pairs = common({*pairwise(items)} for items in logged).union(*map(pairwise, own))
    return set(map(" ".join, pairs)), common(map(set, logged)).union(*own)


def _smoothed(fits: Sequence[float]) -> list[float]:
    """Quantiles of a kernel density estimate, since n fits know no share under 1 / (n + 1)."""
    bandwidth = 1.06 * float(np.std(fits)) * len(fits) ** -0.2  # Silverman's rule
    offsets = [bandwidth * NormalDist().inv_cdf((n + 0.5) / 20) for n in range(20)]
    return [each + offset for each in fits for offset in offsets]


def _detector(
    sentences: Sequence[Sentence], stock: Stock, logs: Sequence[Sentence]
) -> tuple[Svm | None, float]:
    """An SVM whose one margin is higher for the proper sentences, and apart from it its bias."""
    if not stock.unlike:
        return None, 0.0
    logged = _recurring([sentence.terms for sentence in logs])
    proper = [*islice(chain((s.terms for s in sentences), logged), _MOST_PROPER), *stock.alike]
    labelled = [(own, 0) for own in proper] + [(own, 1) for own in (*stock.unlike, *stock.logged)]
    # Most of the stock's telling words stand in it only once. Its pairs would triple the table.
    svm = Svm(
        labelled, 2, lambda term, n: n > 1 or " " not in term, _DETECTOR_ROUNDS, cost=_DETECTOR_COST
    )
    svm.weights = stock.trust * _DETECTOR_WEIGHT * (svm.weights[:, :1] - svm.weights[:, 1:]) / 2
    prior = svm.weights[-1].item()
    svm.weights[-1] = 0
    return svm, prior


def _recurring(lines: Sequence[Terms]) -> list[Terms]:
    kept = common(map(set, lines))
    return [[term for term in own if term in kept] for own in lines[:_MOST_PROPER]]


def _sorted_stock(sentences: Sequence[Sentence]) -> Stock:
    """The stock by whether a topic resembles an intent, as the weather does for a weather bot.

    That is the cosine of their TF-IDF vectors. Topics that may or may not are left out.
    """
    by_intent: dict[int | None, list[Terms]] = {}
    for sentence in sentences:
        by_intent.setdefault(sentence.intent, []).append(sentence.terms)
    stock, size = Stock([], []), 1
    for language in languages(sentences):
        topics, frequency = _topics(language)
        nearest = _cosine_to_nearest(by_intent.values(), frequency, len(topics))
        for topic in topics:
            size += len(topic)
            if (cosine := nearest(topic)) >= _ALIKE:
                stock.alike.extend(topic)
            elif cosine < _UNLIKE:
                stock.unlike.extend(own for own in topic if nearest([own]) < _UNLIKE_SENTENCE)
    return stock._replace(size=size)


def _cosine_to_nearest(
    intents: Iterable[Sequence[Terms]], frequency: Counter[str], topics: int
) -> Callable[[Sequence[Terms]], float]:
    index: dict[str, list[tuple[int, float]]] = {}
    for number, intent in enumerate(intents):
        for term, weight in _vector(intent, frequency, topics).items():
            index.setdefault(term, []).append((number, weight))

    def cosine(group: Sequence[Terms]) -> float:
        cosines: defaultdict[int, float] = defaultdict(float)
        for term, own in _vector(group, frequency, topics).items():
            for number, weight in index.get(term, ()):
                cosines[number] += own * weight
        return max(cosines.values(), default=0.0)

    return cosine


def everyday(language: str) -> list[list[str]]:
    """The stock's sentences, by topic."""
    text = (files(__package__) / "everyday" / f"{language}.txt").read_text("utf-8")
    return [lines for _, *lines in map(str.splitlines, text.split("\n# ")[1:])]


def languages(sentences: Sequence[Sentence]) -> list[str]:
    """Those of the stock whose script some of the sentences are in."""
    chinese = sum(any(map(is_unspaced, sentence.phrase.words)) for sentence in sentences)
    counts = {"zh": chinese, "en": len(sentences) - chinese}
    return [name for name, count in counts.items() if count > _LEAST_SHARE * len(sentences)]


@cache
def _topics(language: str) -> tuple[list[list[Terms]], Counter[str]]:
    """Each topic's sentences, and the number of topics that have each term."""
    # Punctuation would tell the stock's writer from the data's, and not one topic from another.
    topics: list[list[Terms]] = [
        [terms([w for w in split(line).words if not is_punctuation(w)]) for line in lines]
        for lines in everyday(language)
    ]
    return topics, Counter(term for topic in topics for term in set().union(*topic))


def _vector(group: Iterable[Terms], frequency: Counter[str], topics: int) -> dict[str, float]:
    counts = Counter(term for own in group for term in own)
    idf = {t: math.log(_COMMON * topics / (1 + frequency[t])) for t in counts if _is_topical(t)}
    weights = {term: counts[term] * each for term, each in idf.items() if each > 0}
    length = math.hypot(*weights.values())
    return {term: weight / length for term, weight in weights.items()}


def _is_topical(term: str) -> bool:
    """Stems, and words too short for one. In Chinese, also pairs of characters."""
    if is_unspaced(term):
        return term == term.strip()
    return " " not in term and (term.endswith("-") or len(term) < 4)
