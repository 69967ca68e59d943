import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from recurra.kernels.cpu.crf import CRFError
from recurra.kernels.cpu.crf_decoder import Decoder
from support.crf import (
    Scores,
    assert_close,
    bio_scores,
    every_path,
    normal,
    path_scores,
    random_problem,
    recursion,
)


def seeded():
    return np.random.default_rng(0)


def marginals_of(paths, logs, tags):
    return np.einsum("p,ptk->tk", np.exp(logs), paths[..., None] == np.arange(tags))


@pytest.mark.parametrize("scale", [1, 40, 500])
def test_everything_against_every_path(target, scale):
    rng = np.random.default_rng(scale)
    for _ in range(60):
        emissions, scores, _ = random_problem(rng, scale)
        tags = emissions.shape[1]
        paths, logs = every_path(emissions, scores)
        decoder = Decoder(*scores, target)
        result = decoder.decode(emissions)

        assert logs[(paths == result.tags).all(1)] == logs.max()
        np.testing.assert_array_equal(decoder.viterbi(emissions), result.tags)
        assert_close(result.marginals, marginals_of(paths, logs, tags))
        impossible = marginals_of(paths, np.where(logs > -np.inf, 0, logs), tags) == 0
        assert not result.marginals[impossible].any()


@pytest.mark.parametrize(("tags", "length"), [(17, 3000), (161, 20), (301, 8)])
def test_real_sizes(target, tags, length):
    rng = np.random.default_rng(tags)
    scores, emissions = bio_scores(rng, tags), normal(rng, length, tags, scale=4)
    result = Decoder(*scores, target).decode(emissions)

    best = scores.start + emissions[0].astype(np.float64)
    for row in emissions[1:]:
        best = (best[:, None] + scores.transitions).max(0) + row
    found = path_scores(result.tags[None], emissions, scores)
    assert found == pytest.approx((best + scores.end).max(), abs=1e-5)

    _, (gradient, *_) = recursion(emissions, result.tags, [length], scores, [1])
    assert_close(result.marginals, gradient + np.eye(tags)[result.tags])


def test_a_hopeless_beginning_that_the_next_token_redeems():
    scores = Scores(*(np.where(part > -np.inf, 0, part) for part in bio_scores(seeded(), 3)))
    result = Decoder(*scores).decode(np.array([[0, -500, 0], [0, 0, 900]], np.float32))
    assert result.tags.tolist() == [1, 2]
    assert result.marginals.tolist() == [[0, 1, 0], [0, 0, 1]]


def test_a_sentence_gets_the_same_bits_in_any_batch():
    decoder = Decoder(*bio_scores(seeded(), 17))
    emissions, lengths = normal(seeded(), 208, 17, scale=3), [0, 200, 3, 0, 5, 0]
    emissions[50] = np.nan
    together, alone = decoder.decode(emissions, lengths), decoder.decode(emissions[200:203])
    np.testing.assert_array_equal(together.tags[200:203], alone.tags)
    np.testing.assert_array_equal(together.marginals[200:203], alone.marginals)


def test_threads_share_a_decoder():
    decoder = Decoder(*bio_scores(seeded(), 161))
    sentences = normal(seeded(), 64, 30, 161, scale=3)

    def marginals(emissions):
        return decoder.decode(emissions).marginals

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(marginals, sentences))
    np.testing.assert_array_equal(results, [marginals(emissions) for emissions in sentences])


def test_strided_emissions_and_later_changes_to_the_weights():
    scores, emissions = bio_scores(seeded(), 5), normal(seeded(), 5, 12).T[::-2]
    decoder = Decoder(*scores)
    expected = decoder.decode(emissions.copy()).marginals
    scores.transitions[:] = 0
    np.testing.assert_array_equal(decoder.decode(emissions).marginals, expected)


@pytest.mark.parametrize("lengths", [None, [], [0, 0]])
def test_no_tokens(lengths):
    result = Decoder(*bio_scores(seeded(), 5)).decode(np.zeros((0, 5), np.float32), lengths)
    assert (result.tags.shape, result.marginals.shape) == ((0,), (0, 5))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("token", range(3))
def test_tags_stay_in_range_and_broken_scores_are_never_confident(target, value, token):
    emissions = normal(seeded(), 3, 5)
    emissions[token] = value
    result = Decoder(*bio_scores(seeded(), 5), target).decode(emissions)
    assert set(result.tags) <= set(range(5))
    np.testing.assert_array_equal(result.marginals, 0 if value < 0 else np.nan)


@pytest.mark.parametrize(
    ("emissions", "lengths", "message"),
    [
        (np.zeros((4, 6), "f"), None, r"float32 \[tokens, 5\].*got float32 \[4, 6\]"),
        (np.zeros((4, 1, 5), "f"), None, r"got float32 \[4, 1, 5\]"),
        (np.zeros((4, 5)), None, "got float64"),
        ([[0.0] * 5], None, "as a NumPy array, but got list"),
        (np.zeros((4, 5), "f"), [2, 3], "the 4 rows of the emissions, but they add up to 5"),
        (np.zeros((4, 5), "f"), [5, -1], "zero or more, but got -1"),
        (np.zeros((4, 5), "f"), [2**62] * 4 + [4], "add up to"),
        (np.zeros((4, 5), "f"), [2.0, 2.0], "one row of integers, but got float64"),
        (np.zeros((4, 5), "f"), 4, "one row of integers"),
    ],
)
def test_bad_arguments(emissions, lengths, message):
    with pytest.raises(CRFError, match=message):
        Decoder(*bio_scores(seeded(), 5)).decode(emissions, lengths)


@pytest.mark.parametrize("shapes", [[(2, 3), 2, 2], [(2, 2), 2, 1], [(0, 0), 0, 0], [(), (), ()]])
def test_bad_weights(shapes):
    with pytest.raises(CRFError, match=r"Expected transitions \[tags, tags\]"):
        Decoder(*map(np.zeros, shapes))


def test_decoding_needs_neither_pytorch_nor_the_loss():
    script = (
        "import sys, numpy; from recurra.kernels.cpu.crf_decoder import Decoder;"
        "Decoder([[0]], [0], [0]).decode(numpy.ones((2, 1), 'f'));"
        "assert not {'torch', 'recurra.kernels.cpu.crf_loss'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
