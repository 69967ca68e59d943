import numpy as np

from recurra.tasks.batching import filled_batches, ragged_batches, shuffled_batches, sorted_batches
from recurra.tasks.holdout import hold_out

LENGTHS = [*np.random.default_rng(0).integers(1, 60, 500).tolist(), 900]


def test_batches_hold_every_example_once_within_the_size():
    for batches in (shuffled_batches(LENGTHS, 400, 0, 0), sorted_batches(LENGTHS, 400)):
        assert sorted(n for batch in batches for n in batch) == list(range(len(LENGTHS)))
        padded = [len(batch) * max(LENGTHS[n] for n in batch) for batch in batches]
        assert sorted(padded)[-2] <= 400
        assert sum(padded) < 1.2 * sum(LENGTHS)


def test_batches_follow_from_the_seed_and_the_epoch():
    first, again, *others = (
        shuffled_batches(LENGTHS, 400, *at) for at in [(0, 0), (0, 0), (0, 1), (1, 0)]
    )
    assert first == again
    assert first not in others


def test_a_sorted_file_is_split_at_random_and_copies_stay_together():
    kept, held = hold_out(range(2000), lambda number: str(number // 2))
    assert (len(kept), len(held)) == (1900, 100)
    assert not {n // 2 for n in kept} & {n // 2 for n in held}
    assert {n // 500 for n in held} == {0, 1, 2, 3}
    assert hold_out(range(99), str)[1] == []


def test_a_batch_is_filled_in_order_and_lazily():
    words = iter(["ab", "c", "defg", "h"])
    batches = filled_batches(words, len, 3)
    assert (next(batches), next(words)) == (["ab", "c"], "defg")
    assert list(batches) == [["h"]]
    assert list(filled_batches([], len, 3)) == []


def test_a_ragged_batch_stays_within_its_size_unless_one_example_is_larger():
    assert ragged_batches([4, 0, 1, 2, 3], [3, 9, 2, 2, 2], 5) == [[4, 0], [1], [2, 3]]
