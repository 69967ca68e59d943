"""Typing mistakes, fillers and repeats, in training and in what a model then makes of them."""

from random import Random

import numpy as np
import pytest
import torch

from recurra.tasks.slots.augmentation import Varied
from recurra.tasks.slots.corpus import Corpus
from recurra.tasks.slots.data import from_dicts
from recurra.tasks.slots.network import Batch, SlotNetwork
from recurra.tasks.slots.noise import Noise
from recurra.tasks.slots.settings import Settings
from support.slot_models import booking_model, example, found


def corpus_of(*markups):
    return Corpus(from_dicts(example(markup, "a") for markup in markups), whole_sentence=True)


def noisy(*markups):
    """Many versions of the first sentence."""
    corpus, random = corpus_of(*markups), Random(0)
    noise = Noise(corpus)
    return [noise.add(corpus.sentences[0], random) for _ in range(3000)]


def test_slots_keep_their_words_whatever_is_put_around_them():
    versions = noisy("[a b](x) [c](y) d e [f](x)")
    for (words, marks), spans, *_ in versions:
        values = [words[first:stop] for _, first, stop in spans]
        assert [(own[0], own[-1]) for own in values] == [("a", "b"), ("c", "c"), ("f", "f")]
        assert len(marks) == len(words)
    texts = {" ".join(version.phrase.words) for version in versions}
    assert {"um a b c d e f", "you know a b c d e f", "a b c d e d e f"} <= texts
    assert all(map(str.isascii, texts))


def test_a_mistyped_word_is_one_slip_away():
    words = {each.phrase.words[s.first] for each in noisy("[map](a)") for s in each.spans}
    dropped, doubled, swapped = {"mp", "ma"}, {"maap", "mapp"}, {"amp", "mpa"}
    replaced = {"mqp", "mwp", "msp", "mzp", "mao", "mal"}
    assert words == {"map", *dropped, *doubled, *swapped, *replaced}


def test_a_mistyped_character_sounds_the_same():
    words = {each.phrase.words[s.first] for each in noisy("[票](a)") for s in each.spans}
    assert words == set("票飘漂瓢")


def test_a_word_that_means_something_in_the_data_is_never_added():
    words = {word for each in noisy("1 2", "not the [ER](ward)") for word in each.phrase.words}
    assert words >= {"um", "sorry"}
    assert not words & {"er", "not"}


@pytest.mark.parametrize(
    ("language", "frame", "fillers"),
    [
        ("en", "I want to fly from {0}Boston to {0}Denver", ["um ", "uhh, ", "you know "]),
        ("zh", "我想从{0}北京飞{0}上海", ["嗯", "呃", "那个"]),
    ],
)
def test_fillers_stay_out_of_the_slots(language, frame, fillers):
    plain, *others = booking_model(language).predict([frame.format(f) for f in ["", *fillers]])
    assert len(plain.slots) == 2
    assert [(p.intent, found(p)) for p in others] == [(plain.intent, found(plain))] * 3


def test_the_adversarial_step_stops_growing_with_a_sentence(monkeypatch):
    corpus = corpus_of("to [oslo](city)")
    network, given = SlotNetwork(Settings(hidden=8, cell="none"), corpus), []
    monkeypatch.setattr(network, "_loss", lambda x, *_: given.append(x) or x.sum())
    lengths = [2, 8, 20, 80]
    sentences = [Varied(["to"] * n, [()] * n, [0] * n, 0) for n in lengths]
    network.loss(Batch.of(sentences, corpus.features, None), np.random.default_rng(0))
    sizes = [step.double().norm().float() for step in (given[1] - given[0]).split(lengths)]
    torch.testing.assert_close([sizes[1], sizes[3]], [2 * sizes[0], sizes[2]])
