import numpy as np
import pytest

from recurra.kernels.cpu import crf_decoder, crf_loss, jit, threads
from recurra.kernels.cpu.crf import CRFError, CrfLayout
from recurra.kernels.cpu.crf_decoder import Decoder
from recurra.kernels.cpu.crf_loss import Likelihood
from recurra.kernels.cpu.target import AVX512, NEON
from support.crf import assert_close, bio_scores, every_path, normal, random_problem, recursion


def batch(tags, lengths, scale=3):
    """Emissions, legal tags that have nothing to do with them, lengths, and a CRF's scores."""
    rng = np.random.default_rng(tags)
    scores = bio_scores(rng, tags)
    path = Decoder(*scores).viterbi(normal(rng, sum(lengths), tags, scale=9), lengths)
    return normal(rng, sum(lengths), tags, scale=scale), path, lengths, scores


def counts(paths, tags):
    """How often each of `paths [paths, length]` uses each score."""
    hot = np.eye(tags)[paths]
    return hot, np.einsum("pti,ptj->pij", hot[:, :-1], hot[:, 1:]), hot[:, 0], hot[:, -1]


@pytest.mark.parametrize("scale", [1, 40, 500])
def test_loss_and_gradients_against_every_path(target, scale):
    rng = np.random.default_rng(scale)
    for _ in range(60):
        emissions, scores, path = random_problem(rng, scale)
        paths, logs = every_path(emissions, scores)
        given = (paths == path).all(1)
        likelihood = Likelihood(emissions, path, None, *scores, target)
        assert_close(likelihood.losses, -logs[given])
        used = counts(paths, emissions.shape[1])
        gradients = likelihood.gradients([1])
        for gradient, count, score in zip(gradients, used, (emissions, *scores), strict=True):
            assert_close(gradient, np.tensordot(np.exp(logs) - given, count, 1))
            assert not gradient[score == -np.inf].any()


@pytest.mark.parametrize(
    ("tags", "lengths", "scale"),
    [
        (3, [0, 1, 7, 0, 40, 1, 0], 3),
        (17, [3000, 2], 3),
        (17, [30, 9, 1], 30),
        (161, [12, 0, 25, 1, 3], 3),
        (161, [12, 0, 25, 1, 3], 300),
        (301, [4, 6], 3),
    ],
)
def test_batches_against_float64(target, tags, lengths, scale):
    emissions, path, lengths, scores = batch(tags, lengths, scale)
    weights = np.linspace(-1, 2, len(lengths))
    losses, gradients = recursion(emissions, path, lengths, scores, weights)
    likelihood = Likelihood(emissions, path, lengths, *scores, target)
    np.testing.assert_allclose(likelihood.losses, losses, rtol=1e-5)
    for actual, expected in zip(likelihood.gradients(weights), gradients, strict=True):
        assert_close(actual, expected)


def test_a_long_and_confident_sentence_keeps_its_small_loss():
    emissions, path, lengths, scores = batch(17, [3000], scale=1)
    emissions[np.arange(3000), path] += 12
    emissions += 100
    expected, _ = recursion(emissions, path, lengths, scores, [1])
    assert_close(Likelihood(emissions, path, lengths, *scores).losses, expected, 1e-4)


@pytest.mark.parametrize("count", [2, 3, 16])
def test_threads_repeat_exactly_and_agree_with_one(monkeypatch, count):
    emissions, path, lengths, scores = batch(161, [0, 9, 200, 0, 1, 14, 11, 30, 7, 0])

    def results(count):
        monkeypatch.setattr(threads, "available", lambda: count)
        likelihood = Likelihood(emissions, path, lengths, *scores)
        return likelihood.losses, *likelihood.gradients(np.ones(len(lengths)))

    for serial, first, second in zip(results(1), results(count), results(count), strict=True):
        np.testing.assert_array_equal(first, second)
        assert_close(first, serial)


@pytest.mark.parametrize("tags", [3, 33, 161])
def test_kernels_read_only_what_was_written_and_stay_inside_it(target, monkeypatch, tags):
    emissions, path, lengths, scores = batch(tags, [1, 0, 40, 2, 1], scale=40)

    def results():
        likelihood = Likelihood(emissions, path, lengths, *scores, target)
        decoding = Decoder(*scores, target).decode(emissions, lengths)
        return likelihood.losses, *likelihood.gradients(lengths), decoding.tags, decoding.marginals

    def poisoned(shape, dtype):
        memory = np.full(np.prod(shape) + 2000, -1 if dtype == np.int64 else np.nan, dtype)
        margins.extend((margin, margin.tobytes()) for margin in (memory[:1000], memory[-1000:]))
        return memory[1000:-1000].reshape(shape)

    expected, margins = results(), []
    with monkeypatch.context() as patch:
        patch.setattr(np, "empty", poisoned)
        actual = results()
    np.testing.assert_equal(actual, expected)
    assert {margin.tobytes() == before for margin, before in margins} == {True}


def test_the_lowest_float_forbids_like_minus_infinity():
    emissions, path, lengths, scores = batch(17, [5, 9])
    finite = [np.nan_to_num(part) for part in scores]
    exact, close = (Likelihood(emissions, path, lengths, *parts) for parts in (scores, finite))
    np.testing.assert_array_equal(close.losses, exact.losses)
    np.testing.assert_equal(close.gradients([1, 1]), exact.gradients([1, 1]))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_broken_score_gives_nan_to_its_own_sentence(target, value):
    emissions, path, lengths, scores = batch(5, [2, 3, 2])
    clean = Likelihood(emissions, path, lengths, *scores, target).losses
    for token, tag in np.ndindex(3, 5):
        broken = emissions.copy()
        broken[2 + token, tag] = value
        likelihood = Likelihood(broken, path, lengths, *scores, target)
        np.testing.assert_array_equal(likelihood.losses, [clean[0], np.nan, clean[2]])
        assert np.isnan(likelihood.gradients([1, 1, 1]).emissions[2:5]).any()


@pytest.mark.parametrize("part", range(3))
def test_a_broken_weight_gives_nan(part):
    emissions, path, lengths, scores = batch(5, [2, 3])
    scores[part].flat[3] = np.nan
    assert np.isnan(Likelihood(emissions, path, lengths, *scores).losses).all()


@pytest.mark.parametrize("token", range(3))
@pytest.mark.parametrize("every_tag", [False, True])
def test_a_forbidden_path_has_infinite_loss(token, every_tag):
    emissions, path, lengths, scores = batch(5, [3])
    emissions[token, slice(None) if every_tag else path[token]] = -np.inf
    assert Likelihood(emissions, path, lengths, *scores).losses == np.inf


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ([0, 5, 0], "tags from 0 to 4, but token 1 has 5"),
        ([0, 0, -100], "token 2 has -100"),
        ([0, 0], "a tag for each of 3 tokens, but got 2"),
        ([0.0, 0.0, 0.0], "tags as one row of integers, but got float64"),
        ([[0, 0, 0]], r"got int64 \[1, 3\]"),
    ],
)
def test_bad_tags(path, message):
    emissions, _, lengths, scores = batch(5, [3])
    with pytest.raises(CRFError, match=message):
        Likelihood(emissions, path, lengths, *scores)


def test_bad_weights():
    emissions, path, lengths, scores = batch(5, [3, 1])
    with pytest.raises(CRFError, match="a weight for each of 2 sentences"):
        Likelihood(emissions, path, lengths, *scores).gradients([1])


@pytest.mark.parametrize("generate", [crf_decoder.generate, crf_loss.generate])
@pytest.mark.parametrize(("other", "register"), [(AVX512, "zmm"), (NEON, ".4s")])
def test_other_processors_get_vector_code(generate, other, register):
    module = generate(CrfLayout.of(161, other), other)
    assert jit.object_code(module).startswith(b"\x7fELF")
    assert register in jit.assembly(module)
