import zlib
from functools import cache
from itertools import product

import pytest
import torch

from recurra.tasks.translate.beam_search import beam_search

END, OTHERS = 1, (0, 2, 3)


@cache
def random_chances(sentence, prefix):
    """Log-probabilities that depend on the sentence and on all that was written."""
    generator = torch.Generator().manual_seed(zlib.crc32(repr((sentence, prefix)).encode()))
    return (2 * torch.randn(4, generator=generator)).log_softmax(0)


def search(limits, beam, chances=random_chances):
    """`limits` maps each sentence to its limit."""
    rows = [(sentence, None) for sentence in limits]

    def step(parents, units):
        continued = zip((rows[parent] for parent in parents), units.tolist(), strict=True)
        rows[:] = [(s, () if prefix is None else (*prefix, u)) for (s, prefix), u in continued]
        return torch.stack([chances(*row) for row in rows])

    return beam_search(step, list(limits.values()), beam, END)


def score(sentence, units):
    steps = enumerate((*units, END))
    return sum(random_chances(sentence, units[:i])[u].item() for i, u in steps) / (len(units) + 1)


def test_a_wide_enough_beam_ranks_every_translation_as_enumeration_does():
    limits = {"a": 4, "b": 1, "c": 3}
    for (sentence, limit), found in zip(limits.items(), search(limits, 120), strict=True):
        every = [units for n in range(limit) for units in product(OTHERS, repeat=n + 1)]
        every.sort(key=lambda units: -score(sentence, units))
        assert [hypothesis.units for hypothesis in found] == every
        assert [h.score for h in found] == pytest.approx([score(sentence, u) for u in every])


@pytest.mark.parametrize("sentence", range(5))
def test_a_beam_of_one_is_greedy(sentence):
    units = (max(OTHERS, key=lambda unit: random_chances(sentence, ())[unit]),)
    while len(units) < 9 and (unit := int(random_chances(sentence, units).argmax())) != END:
        units += (unit,)
    assert [h.units for h in search({sentence: 9}, 1)[0]] == [units]


@pytest.mark.parametrize("beam", [1, 2, 5])
def test_the_batch_changes_nothing(beam):
    limits = {sentence: 1 + 3 * sentence % 8 for sentence in range(8)}
    assert search(limits, beam) == [search({s: limit}, beam)[0] for s, limit in limits.items()]


def test_poor_translations_that_end_early_do_not_stop_a_good_long_one():
    def sure_of_twelve(sentence, prefix):
        going = [0.001, 0.02, 0.978, 0.001] if len(prefix) < 12 else [0.01, 0.97, 0.01, 0.01]
        return torch.tensor(going if set(prefix) <= {2} else [0.25] * 4).log()

    assert search({"a": 20}, 3, sure_of_twelve)[0][0].units == (2,) * 12
