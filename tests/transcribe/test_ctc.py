"""Decoding, confidence and error rates, against enumeration and worked examples."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch

from recurra.tasks.transcribe.ctc import LabelCodec, closed_vocabulary, ctc_losses, frames_needed
from recurra.tasks.transcribe.metrics import score


def every_text(scores, alphabet):
    """Each text's probability, summed over every path."""
    texts = Counter()
    for path in itertools.product(range(scores.shape[1]), repeat=len(scores)):
        text = "".join(alphabet[label - 1] for label, _ in itertools.groupby(path) if label)
        texts[text] += math.exp(sum(scores[step, label] for step, label in enumerate(path)))
    return texts


def random_scores(seed, frames):
    logits = 2 * np.random.default_rng(seed).standard_normal((frames, 4), np.float32)
    return torch.from_numpy(logits).log_softmax(1).numpy()


def test_the_loss_of_ragged_batches_sums_every_path():
    codec, texts, lengths = LabelCodec(" ab"), ["aa", "", "b a"], [3, 2, 5]
    parts = [random_scores(seed, length) for seed, length in enumerate(lengths)]
    scores = torch.from_numpy(np.concatenate(parts))
    losses = ctc_losses(scores, lengths, [codec.encode(text) for text in texts])
    wanted = [every_text(part, " ab")[text] for part, text in zip(parts, texts, strict=True)]
    np.testing.assert_allclose((-losses).exp(), wanted, rtol=1e-5)


def test_frames_needed_is_the_shortest_path():
    possible = every_text(random_scores(0, 4), " ab")
    for letters in itertools.chain(*(itertools.product("ab", repeat=n) for n in range(6))):
        assert ("".join(letters) in possible) == (frames_needed("".join(letters)) <= 4)


@pytest.mark.parametrize("seed", range(12))
def test_the_search_finds_the_best_text_of_known_words(seed):
    scores, words = random_scores(seed, 4), {"ab", "bb"}
    costs = {
        text: chance * math.exp(-10 * sum(word not in words for word in text.split()))
        for text, chance in every_text(scores, " ab").items()
    }
    greedy = LabelCodec(" ab").decode(scores)
    wanted = greedy if words.issuperset(greedy.split()) else max(costs, key=costs.get)
    assert LabelCodec(" ab", sorted(words)).decode(scores) == " ".join(wanted.split())


def test_a_clear_new_word_survives_a_closed_vocabulary():
    def spoken(doubt):
        return np.log(np.eye(4, dtype=np.float32)[[3, 0, 2]] + doubt)

    codec = LabelCodec(" ab", ["bb"])
    assert (codec.decode(spoken(1e-2)), codec.decode(spoken(1e-6))) == ("bb", "ba")


def test_only_plainly_closed_vocabularies_count():
    assert closed_vocabulary(["yes", "no no"] * 10) == ["no", "yes"]
    assert closed_vocabulary(["yes", "no"] * 3) == []
    assert closed_vocabulary(["call the"] * 200 + [f"call name{n}" for n in range(10)]) == []


def test_error_rates_are_pooled():
    found = score(["a", "the cat sat", "北京"], ["b c", "the cat sat", "北"])
    assert found.cer == pytest.approx(100 * 4 / 14)
    assert found.wer == pytest.approx(100 * 3 / 5)
    assert found.sentence_accuracy == pytest.approx(100 / 3)
