import math
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch

import recurra
from recurra.cells import BUILT_IN, find
from recurra.errors import RecurraError
from recurra.tasks.lm import data, recipe
from recurra.tasks.lm.network import Sampler, sampled_loss
from recurra.tasks.lm.settings import Settings
from recurra.tasks.lm.training import LanguageObjective
from recurra.training import Step
from support.every_task import train_twice
from support.lm_data import text, trained

TEXT = data.read_corpus([text(40)])
OWN_CELL = f"{Path(__file__).parents[2]}/examples/my_cells.py:mogrifier"


def task(cell="lstm", valid=None, **changes):
    fitted = recipe.fit(Settings(hidden=12, dropout=0), len(TEXT.ids), len(TEXT.vocabulary))
    return LanguageObjective(
        TEXT.vocabulary, TEXT.ids, valid, find(cell), replace(fitted, **changes), 0
    )


def step(number=0):
    return Step(number, 0.0, torch.device("cpu"), np.random.default_rng(number))


@pytest.mark.parametrize(
    ("cell", "embedding", "layers"),
    [
        ("lstm", 12, 2),
        pytest.param(OWN_CELL, 5, 1, id="own"),
        *((name, 5, 1) for name in BUILT_IN if name not in ("lstm", "cfc")),
    ],
)
def test_the_predictor_scores_as_the_network_does(cell, embedding, layers, monkeypatch):
    monkeypatch.setattr("recurra.tasks.lm.scorer._MOST_TOKENS", 7)
    monkeypatch.setattr("recurra.tasks.lm.scorer._MOST_LOGITS", 100)
    made = task(cell, embedding=embedding, layers=layers)
    ids = TEXT.ids[:30].astype(int)
    with torch.no_grad():  # In float64 the layer runs as PyTorch operations, not as kernels.
        scorer = made.build_model().scorer
        logits, _ = made.model.double().eval()(torch.tensor([0, *ids])[:, None])
    truth = logits[:, 0].log_softmax(1).numpy()
    scores, state = scorer.read(scorer.start(), ids)
    np.testing.assert_allclose(scores, truth[np.arange(30), ids], atol=1e-5)
    np.testing.assert_allclose(scorer.next(state), truth[30], atol=1e-5)
    state = scorer.advance(scorer.start(), ids[:20])
    rows = np.stack([ids[:3], ids[5:8], ids[20:23]])
    np.testing.assert_allclose(scorer.compare(state, rows)[2], scores[20:23], atol=1e-5)


def test_the_state_is_carried_from_window_to_window():
    short, long = task(batch=2, window=4), task(batch=2, window=12)
    pieces = sum(short.loss(batch, step())[0].item() for batch in short.batches(0, 0)[:3])
    assert pieces == pytest.approx(long.loss(long.batches(0, 0)[0], step())[0].item(), rel=1e-6)


def test_validation_is_what_eval_reports():
    valid = text(20, seed=1)
    made = task(valid=data.encode([valid], TEXT.vocabulary))
    with torch.no_grad():
        found = made.validate().scores["valid loss"]
    assert found == pytest.approx(made.build_model().evaluate(valid).loss, rel=1e-5)


def test_a_sample_of_every_token_gives_the_full_softmax():
    results = []
    for made in (task(samples=0), task(samples=len(TEXT.vocabulary))):
        loss, _ = made.loss(made.batches(0, 0)[0], step())
        loss.backward()
        results.append([loss, *(p.grad.to_dense() for p in made.model.parameters())])
    torch.testing.assert_close(*results)


def test_the_sampled_loss_is_least_at_the_true_probabilities():
    truth, chances = torch.tensor([0.1, 0.5, 0.15, 0.25]), torch.tensor([1, 0.2, 0.7, 0.4])
    logits, nothing, expected = truth.log().requires_grad_(), torch.zeros(4, 1), 0
    for rest, target in product(product([False, True], repeat=3), range(4)):
        is_drawn = torch.tensor([True, *rest])
        drawn, bias = is_drawn.nonzero()[:, 0], logits - chances.log()
        targets = torch.tensor([target])
        loss = sampled_loss(nothing[:1], nothing[:1], nothing[drawn], bias, targets, drawn)
        expected += truth[target] * chances.where(is_drawn, 1 - chances).prod() * loss
    expected.backward()
    assert logits.grad.abs().max() < 1e-6


def test_tokens_are_drawn_with_their_stated_chances():
    sampler, rng = Sampler(1 / np.arange(1.0, 201) ** 2, 30), np.random.default_rng(0)
    samples = [sampler.draw(rng) for _ in range(2000)]
    shares = np.bincount(np.concatenate([sample.tokens for sample in samples])) / 2000
    np.testing.assert_allclose(shares, samples[0].log_chances.exp(), atol=0.04)
    assert shares.sum() == pytest.approx(30, abs=0.5)


def test_a_network_remembers_what_an_ngram_cannot():
    unseen = text(100, seed=1)
    best = math.log(4 * 3 * 3) * 100 / (len(unseen.split()) + 100)  # Name, country and gap.
    assert trained().evaluate(unseen).loss < 1.05 * best
    assert trained(ngram=3).evaluate(unseen).loss > 1.25 * best


def test_unknown_words_are_learnt():
    lines = "".join(f"call me n{n} today\n" for n in range(500))
    model = recurra.train("lm", lines, hidden=8, epochs=20)
    scores = model.evaluate("call me Ishmael today")
    assert (scores.unknown_rate, scores.marked_rate, scores.tokens) == (20, 0, 5)
    assert scores.perplexity < 1.5


def test_a_run_with_a_sampled_softmax_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "_SAMPLES", 6)
    train_twice("lm", tmp_path)
    assert (tmp_path / "lm.resumed").read_bytes() == (tmp_path / "lm.unbroken").read_bytes()


def test_the_recipe_follows_the_text_and_the_time():
    brief, long = (recipe.fit(Settings(minutes=m), 1_000_000, 10_000) for m in (1, 30))
    assert brief.hidden < long.hidden
    assert brief.dropout < long.dropout
    huge, small = (recipe.fit(Settings(), tokens, 100) for tokens in (100_000_000, 20_000))
    assert (huge.epochs, huge.dropout) == (1, 0)
    assert small.epochs > 10
    assert small.hidden < huge.hidden
    chosen = {"hidden": 7, "layers": 3, "dropout": 0, "window": 5, "batch": 2, "epochs": 9}
    assert chosen.items() <= vars(recipe.fit(Settings(**chosen), 1000, 50)).items()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"unit": "byte"}, "unit must be word or char"),
        ({"dropout": 1}, "dropout must be from 0 to below 1"),
        ({"window": 0}, "window must be a whole number"),
        ({"epochs": 0}, "epochs must be a whole number"),
        ({"minutes": -1}, "minutes must be a number above 0"),
        ({"minutes": math.nan}, "minutes must be a number above 0"),
        ({"learning_rate": 0}, "learning_rate must be a number above 0"),
        ({"ngram": 3, "hidden": 8}, "hidden does not apply"),
        ({"cell": "tree-lstm"}, "tree"),
        ({"valid": []}, "text to validate on"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(RecurraError, match=message):
        recurra.train("lm", "a b a\n", **settings)
