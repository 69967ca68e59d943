"""Filling blanks, generating and scoring, for both kinds of model."""

import pickle
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import recurra
from recurra.errors import RecurraError
from recurra.modelfile import ModelFileError
from recurra.tasks.lm import decoding
from recurra.tasks.lm.decoding import Sampling, _draw
from recurra.tasks.lm.model import LanguageModel
from support.lm_data import SPOKEN, text, trained


@pytest.fixture(params=[None, 3], ids=["lstm", "3-gram"])
def model(request):
    return trained(ngram=request.param) if request.param else trained()


def probability(model, text):
    """By the chain rule, a token at a time."""
    scorer, total = model.scorer, 0.0
    state = scorer.start()
    for number in model.vocabulary.encode(text):
        total += float(scorer.next(state)[number])
        state = scorer.advance(state, np.array([number]))
    return np.exp(total)


def ranking(model, text, **options):
    return {filler.text: filler.probability for filler in model.predict(text, **options).ranking}


def shares(model, template, fillers):
    found = {filler: probability(model, template.replace("___", filler)) for filler in fillers}
    return {filler: value / sum(found.values()) for filler, value in found.items()}


@pytest.mark.parametrize("template", ["Bob grew ___ in Spain and so", "___ grew", "so now ___"])
def test_fillers_are_ranked_by_the_probability_of_the_whole_text(model, template):
    found = ranking(model, template, top=1000)
    assert found == pytest.approx(shares(model, template, model.vocabulary.tokens[2:]), rel=1e-3)
    assert list(found.values()) == sorted(found.values(), reverse=True)


def test_choices_may_have_any_length(model):
    template = "Eve grew up in Italy ___ now speaks"
    choices = ["and so", "and for that reason", "long ago and so", "so"]
    found = ranking(model, template, choices=[f" {choice}" for choice in [*choices, "so"]])
    assert found == pytest.approx(shares(model, template, choices), rel=1e-3)


@pytest.mark.parametrize("budget", [20_000, 1])
@pytest.mark.parametrize(("country", "language"), SPOKEN.items())
def test_both_sides_of_the_blank_count(country, language, budget, monkeypatch):
    monkeypatch.setattr(decoding, "_TOKENS_A_STAGE", budget)
    line = f"Max grew up in {country} and for that reason now speaks fluent {language}"
    for word in (country, language):
        assert ranking(trained(), line.replace(word, "___"), top=1)[word] > 0.9


def test_a_choice_does_not_win_by_being_the_start_of_another(model):
    found = ranking(
        model, "Ann grew up in Spain and so now ___", choices=["speaks", "speaks fluent"]
    )
    assert found["speaks fluent"] > 0.9


def test_an_unknown_choice_has_only_a_part_of_the_unknown_tokens_probability():
    model = recurra.train("lm", "call <unk> now\n" * 50 + "call Ann now\n", ngram=2)
    found = model.predict("call ___ now Zed", choices=["Qzx", "Ann", "<unk>"])
    fillers = [(filler.text, filler.unknown) for filler in found.ranking]
    assert fillers == [("<unk>", False), ("Ann", False), ("Qzx", True)]
    assert found.unknown == ["Zed"]


def test_with_no_blank_the_next_token_is_ranked(model):
    line = "Ann grew up in Italy and so now speaks fluent Italian"
    wanted = probability(model, line + "\n") / probability(model, line)
    assert ranking(model, line, top=1) == pytest.approx({"\n": wanted})
    assert set(ranking(model, "", top=4)) == {"Ann", "Bob", "Eve", "Max"}


def test_chinese_blanks():
    model = recurra.train("lm", "我去食堂吃饭。\n我去银行补办。\n" * 9, ngram=4, unit="char")
    assert ranking(model, "我去＿＿＿补办。", choices=["食堂", "银行"])["银行"] > 0.9
    assert ranking(model, "我去食堂___饭")["吃"] > 0.9


def test_scores_are_causal(model):
    ids = model.vocabulary.encode(text(3))
    changed = np.append(ids[:20], ids[20:][::-1])
    first, second = (model.scorer.read(model.scorer.start(), each)[0] for each in (ids, changed))
    np.testing.assert_array_equal(first[:20], second[:20])


def test_perplexity_is_over_every_token_and_line_end(model, monkeypatch):
    monkeypatch.setattr("recurra.tasks.lm.data._BLOCK", 5)
    scores = model.evaluate("Ann grew\r\n\r\nZoe <unk> up")
    assert (scores.tokens, scores.unknown_rate, scores.marked_rate) == (8, 25, 12.5)
    whole = probability(model, "Ann grew\n\nZoe <unk> up\n")
    assert scores.perplexity == pytest.approx(whole ** (-1 / 8), rel=1e-4)


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, [0.1, 0.4, 0.2, 0.3]),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"temperature": 0.5}, [1 / 30, 16 / 30, 4 / 30, 9 / 30]),
        ({"temperature": 1e300}, [0.25] * 4),
        ({"top_k": 2}, [0, 4 / 7, 0, 3 / 7]),
        ({"top_p": 0.75}, [0, 4 / 9, 2 / 9, 3 / 9]),
        ({"top_k": 3, "top_p": 0.75}, [0, 4 / 7, 0, 3 / 7]),
        ({"top_p": 1e-9}, [0, 1, 0, 0]),
    ],
)
def test_tokens_are_drawn_with_the_right_probabilities(options, wanted):
    sampling, rng = Sampling(**options), np.random.default_rng(0)
    scores = np.log(np.float32([0.1, 0.4, 0.2, 0.3]))
    counts = Counter(sampling.choose(scores, rng) for _ in range(2000))
    assert [counts[n] / 2000 for n in range(4)] == pytest.approx(wanted, abs=0.03)
    assert set(counts) == set(np.flatnonzero(wanted))


def test_generation_continues_the_prompt():
    prompt = "Eve grew up in Spain and so now"
    for typed, first in ((prompt, " speaks"), (prompt + " ", "speaks")):
        pieces = trained().generate(typed, length=4, temperature=0)
        assert list(pieces) == [first, " fluent", " Spanish", "\n"]


def test_generation_is_lazy_and_follows_the_seed(model):
    assert next(model.generate("Ann", length=100_000_000, top_k=1)) == " grew"
    first, again, other = (list(model.generate(seed=seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert len(first) == 200


@pytest.mark.parametrize("unit", ["word", "char"])
def test_escapes_and_the_unknown_marker_are_never_generated(unit):
    lines = "".join(f"a \x1b[2J \x9b \u202e b {chr(0x4E00 + n)}\n" for n in range(400))
    model = recurra.train("lm", lines, ngram=2, unit=unit)
    assert set("".join(model.generate(length=500, temperature=3, seed=0))) <= set("ab[2J \n")
    marked = recurra.train("lm", "a <unk> b\n" * 9, ngram=2)
    assert "".join(marked.generate(length=3, temperature=0)) == "a <unk> b"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict("___ a ___"), "Expected one blank"),
        (lambda m: m.predict("a " * 10_001), "at most 20,000 characters"),
        (lambda m: m.predict(None), "as a string"),
        (lambda m: m.predict([], choices=["a", " "]), "one of them is empty"),
        (lambda m: m.predict([], choices="a,b"), "Expected a list"),
        (lambda m: m.predict([], top=0), "top must be"),
        (lambda m: m.predict("___" + " a" * 999, choices=[*map(str, range(200))]), "30,000"),
        (lambda m: m.generate("a " * 10_001), "at most 20,000 characters"),
        (lambda m: m.generate(temperature=float("nan")), "temperature must be"),
        (lambda m: m.generate(top_p=0), "top_p must be"),
        (lambda m: m.generate(top_k=0), "top_k must be"),
        (lambda m: m.generate(seed=-1), "seed must be"),
        (lambda m: m.generate(length=-1), "length must be"),
        (lambda m: m.evaluate(""), "it is empty"),
    ],
)
def test_mistakes_are_refused_at_once(call, message):
    with pytest.raises(RecurraError, match=message):
        call(trained())


def test_threads_and_copies_give_the_results_of_a_serial_run(model):
    def job(seed, model=model):
        line = text(1, seed)
        drawn = list(model.generate(line, length=30, seed=seed))
        return drawn, model.predict(line.replace("up", "___")), model.evaluate(line)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(job, range(24))) == list(map(job, range(24)))
    assert job(0, pickle.loads(pickle.dumps(model))) == job(0)


def test_predicting_needs_no_pytorch(tmp_path):
    trained().save(tmp_path / "model")
    script = (
        "import sys; sys.modules['torch'] = None; import recurra; m = recurra.load(sys.argv[1]); "
        "m.evaluate('Ann'); print(m.predict('Ann ___ up').ranking[0].text, next(m.generate('up')))"
    )
    command = [sys.executable, "-c", script, tmp_path / "model"]
    assert subprocess.check_output(command, text=True).split()[0] == "grew"


def changed(name, **fields):
    return lambda program: [each | fields if each["name"] == name else each for each in program]


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("embedding", lambda t: t[:-1], "'embedding' should be"),
        ("embedding", lambda t: t[:, :-1], "inputs of the widths"),
        ("bias", lambda t: t * np.nan, "NaN"),
        ("bias", lambda t: t * 1e35, "weights above 10000"),
        ("program", changed("logits", scale=1e20), "NaN or overflows"),
        ("recurrent.U_i_l0", lambda t: t[:1], "'recurrent.U_i_l0' should be"),
        ("program", changed("recurrent", initial=None), "forwards in time"),
        ("program", changed("logits", scale=10**400), "operation 'logits'"),
        ("vocabulary", lambda s: s | {"unit": "char"}, "of 1 to 1 characters"),
        ("vocabulary", lambda s: s | {"tokens": s["tokens"][::-1]}, "line end and <unk> first"),
    ],
)
def test_a_file_that_does_not_fit_together_is_refused(part, change, message):
    file = trained().file
    field = "tensors" if part in file.tensors else "settings"
    contents = getattr(file, field)
    damaged = replace(file, **{field: contents | {part: change(contents[part])}})
    with pytest.raises(ModelFileError, match=message):
        LanguageModel(damaged).predict("Ann")


def test_a_draw_among_many_is_that_of_one_running_total():
    rng = np.random.default_rng(0)
    weights = (rng.random(1300) * (rng.random(1300) < 0.5)).astype(np.float32)
    weights[-600:] = 0
    totals = weights.cumsum(dtype=np.float64)
    for share in (0, *rng.random(50), 1 - 2**-53):
        assert _draw(weights, share) == totals.searchsorted(share * totals[-1], "right")
