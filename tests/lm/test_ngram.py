"""Kneser-Ney, against its textbook definition and by enumeration."""

import itertools
import math
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from recurra.errors import RecurraError
from recurra.modelfile import ModelFile, ModelFileError
from recurra.tasks.lm import ngram
from recurra.tasks.lm.vocabulary import END

START = "<s>"


def file_of(ids, size, order):
    settings, tensors = ngram.fit(np.asarray(ids, np.min_scalar_type(size - 1)), size, order)
    return ModelFile("lm", {"ngram": settings}, tensors)


def scorer_of(ids, size, order):
    return ngram.NgramScorer(file_of(ids, size, order), size)


def random_text(seed, length, size):
    """Zipf's law over all tokens but the unknown one, with the line end the commonest."""
    tokens = np.array([END, *range(2, size)])
    weights = 1 / np.arange(3, size + 2) ** 1.5
    drawn = np.random.default_rng(seed).choice(tokens, length, p=weights / weights.sum())
    return np.append(drawn, END)


def with_histories(ids, order):
    """Each token after what an n-gram may see of its line."""
    history = (START,)
    for token in map(int, ids):
        yield (history[-(order - 1) :] if order > 1 else ()), token
        history = (START,) if token == END else (*history, token)


class Textbook:
    """Chen and Goodman's equations, with dictionaries and recursion."""

    def __init__(self, ids, size, order):
        self.size = size
        occurrences, before = Counter(), defaultdict(set)
        for history, token in with_histories(ids, order):
            whole = (*history, token)
            for start in range(len(whole)):
                occurrences[whole[start:]] += 1
                if start:
                    before[whole[start:]].add(whole[start - 1])
        self.followers, tally = defaultdict(dict), Counter()
        for gram, times in occurrences.items():
            count = times if len(gram) == order or gram[0] == START else len(before[gram])
            self.followers[gram[:-1]][gram[-1]] = count
            tally[len(gram), count] += 1
        self.discounts = {
            n: self.estimate(*(tally[n, count] for count in (1, 2, 3, 4)))
            for n in range(1, order + 1)
        }

    @staticmethod
    def estimate(n1, n2, n3, n4):
        if 0 in (n1, n2, n3, n4):
            return 0.5, 1.0, 1.5
        y = n1 / (n1 + 2 * n2)
        found = 1 - 2 * y * n2 / n1, 2 - 3 * y * n3 / n2, 3 - 4 * y * n4 / n3
        return found if min(found) >= 0.05 else (0.5, 1.0, 1.5)

    def probability(self, history, token):
        lower = self.probability(history[1:], token) if history else 1 / self.size
        counts = self.followers.get(history)
        if not counts:
            return lower
        discounts = self.discounts[len(history) + 1]
        taken = {word: discounts[min(count, 3) - 1] for word, count in counts.items()}
        own = counts.get(token, 0) - taken.get(token, 0)
        return (own + sum(taken.values()) * lower) / sum(counts.values())


@pytest.mark.parametrize("order", [1, 2, 3, 5])
@pytest.mark.parametrize(("length", "size"), [(1, 3), (12, 5), (400, 6), (3000, 300)])
def test_scores_are_the_textbooks(length, size, order, monkeypatch):
    monkeypatch.setattr(ngram, "_CHUNK", 257)
    train = random_text(0, length, size)
    test = np.concatenate([train[:60], random_text(1, 100, size), [2, 1, 1, 2]])
    textbook, scorer = Textbook(train, size, order), scorer_of(train, size, order)
    expected = [math.log(textbook.probability(*pair)) for pair in with_histories(test, order)]
    np.testing.assert_allclose(scorer.read(scorer.start(), test)[0], expected, rtol=1e-6, atol=1e-6)


def test_discounts_are_estimated_where_the_text_allows():
    train = random_text(0, 3000, 300)
    discounts = file_of(train, 300, 2).settings["ngram"]["discounts"]
    assert [0.5, 1.0, 1.5] not in discounts
    np.testing.assert_allclose(discounts, list(Textbook(train, 300, 2).discounts.values()))


def test_a_bigram_worked_on_paper():
    # "a b", "a b", "b". Distinct predecessors: a 1, b 2, the line end 1. Discounts 0.5, 1, 1.5.
    a, b = 2, 3
    scorer = scorer_of([a, b, END, a, b, END, b, END], 4, 2)
    unigrams = np.array([0.5, 0, 0.5, 1]) / 4 + (2 / 4) / 4
    expected = np.array([0, 0, 2 - 1, 1 - 0.5]) / 3 + (1.5 / 3) * unigrams
    np.testing.assert_allclose(np.exp(scorer.next(scorer.start())), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "train",
    [[END], [2, END], [2] * 50 + [END], [2, 3, END] * 40, random_text(2, 500, 4)],
    ids=["empty line", "one word", "one word again", "one line again", "random"],
)
@pytest.mark.parametrize("order", [1, 3, ngram.MAX_ORDER])
def test_all_texts_of_a_length_add_up_to_one(train, order):
    scorer = scorer_of(train, 4, order)
    texts = np.array(list(itertools.product(range(4), repeat=6)))
    scores = scorer.compare(scorer.start(), texts)
    assert np.isfinite(scores).all()
    assert np.exp(scores.sum(1, dtype=np.float64)).sum() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_every_way_of_reading_agrees(order):
    scorer, text = scorer_of(random_text(0, 2000, 8), 8, order), random_text(1, 60, 8)
    whole, last = scorer.read(scorer.start(), text)
    state = scorer.start()
    for position, token in enumerate(text):
        following = scorer.next(state)
        assert following[token] == pytest.approx(whole[position], abs=1e-6)
        np.testing.assert_allclose(scorer.compare(state, np.arange(8)[:, None])[:, 0], following)
        np.testing.assert_array_equal(scorer.read(state, text[position:])[0], whole[position:])
        state = scorer.advance(state, text[position : position + 1])
        assert state == scorer.advance(scorer.start(), text[: position + 1])
    assert state == last


def test_a_word_that_follows_only_one_other_is_unlikely_elsewhere():
    san, francisco, glasses, new = 2, 3, 4, 5
    train = [san, francisco, END] * 20 + [t for word in (6, 7, 8) for t in (word, glasses, END)]
    scorer = scorer_of(train, 9, 2)
    scores = scorer.next(scorer.advance(scorer.start(), np.array([new])))
    assert scores[glasses] > scores[francisco]


def test_the_start_of_a_line_keeps_its_frequencies():
    the, cat, dog = 2, 3, 4
    scorer = scorer_of([the, cat, 5, 6, END] * 50 + [the, dog, 5, 6, END], 7, 5)
    assert np.exp(scorer.next(scorer.advance(scorer.start(), np.array([the]))))[cat] > 0.95


def test_keys_past_32_bits():
    size = 100_000
    train = size - 1 - np.random.default_rng(0).integers(5, size=300)
    train[-1] = END
    textbook, scorer = Textbook(train, size, 3), scorer_of(train, size, 3)
    expected = [math.log(textbook.probability(*pair)) for pair in with_histories(train, 3)]
    scores = scorer.read(scorer.start(), train.astype(np.uint32))[0]
    np.testing.assert_allclose(scores, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("order", [0, 17, 2.0, True])
def test_the_order_is_limited(order):
    with pytest.raises(RecurraError, match="ngram must be a whole number from 1 to 16"):
        file_of([2, END], 3, order)


def test_too_much_text_is_refused_before_counting():
    endless = np.broadcast_to(np.uint16(2), 70_000_000)
    with pytest.raises(
        RecurraError, match=r"70,000,000 tokens may give 280,030,000 with --ngram 5"
    ):
        ngram.fit(endless, 30_000, 5)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("ngram.2.keys", lambda keys: keys[::-1], "should rise"),
        ("ngram.2.keys", lambda keys: np.append(keys[:-1], keys[-2]), "should rise"),
        ("ngram.2.keys", lambda keys: keys - 100, "keys from 0 to 35"),
        ("ngram.3.keys", lambda keys: keys + 2**60, "should hold keys from 0"),
        ("ngram.3.keys", lambda keys: keys.astype(np.int32), "should be int64"),
        ("ngram.3.keys", lambda keys: keys[None], "should be int64"),
        ("ngram.3.counts", lambda counts: counts[1:], "should be uint32"),
        ("ngram.1.counts", lambda counts: counts[1:], r"should be uint32 \[6\]"),
        ("ngram.2.counts", lambda counts: -counts.astype(np.int32), "should be uint32"),
    ],
)
def test_damaged_tensors_are_refused(name, damage, message):
    file = file_of(random_text(0, 400, 6), 6, 3)
    damaged = replace(file, tensors=file.tensors | {name: damage(file.tensors[name])})
    with pytest.raises(ModelFileError, match=message):
        ngram.NgramScorer(damaged, 6)


@pytest.mark.parametrize(
    ("order", "discounts", "message"),
    [
        (0, [], "at least 1"),
        (2, [[0.5, 1, 1.5]], "as many rows"),
        (17, [[0.5, 1, 1.5]] * 17, "at most 16"),
        (3, [[0.5, 1, 1.5]] * 3, "'ngram.3.keys' is missing"),
        (1, [[0.5, 1]], "three discounts"),
        (1, [[0, 1, 1.5]], "three discounts"),
        (1, [[0.5, 2.5, 1.5]], "three discounts"),
        (1, [[0.5, "1", 1.5]], "should be list"),
    ],
)
def test_damaged_settings_are_refused(order, discounts, message):
    file = file_of(random_text(0, 400, 6), 6, 2)
    with pytest.raises(ModelFileError, match=message):
        ngram.NgramScorer(
            replace(file, settings={"ngram": {"order": order, "discounts": discounts}}), 6
        )


@pytest.mark.parametrize("count", [0, 2**32 - 1])
def test_any_counts_give_a_distribution(count):
    file = file_of(random_text(0, 400, 6), 6, 3)
    counts = {k: np.full_like(v, count) for k, v in file.tensors.items() if k.endswith("counts")}
    scorer = ngram.NgramScorer(replace(file, tensors=file.tensors | counts), 6)
    scores = scorer.next(scorer.advance(scorer.start(), np.array([2])))
    assert np.isfinite(scores).all()
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-6)
