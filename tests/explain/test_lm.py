"""A language model's page."""

import numpy as np
import pytest

from recurra.explain import ExplainError, page
from recurra.tasks.lm.vocabulary import END
from support.pages import content, drawn, language_model, logit, recurrent_model, torch_lstm
from support.programs import encoder_of

# Longer than one batch of readings.
TEXT = "i grew up in spain and i speak spanish\ni grew up in france and i speak"


def chance(odds):
    return 1 / (1 + np.exp(-odds))


def test_influence_is_the_finite_difference_of_pytorchs_lstm_in_float64():
    model = recurrent_model()
    found, weights = content(model, TEXT), model.file.tensors
    lstm = torch_lstm(encoder_of(model))
    inputs = weights["embedding"][[END, *model.vocabulary.encode(TEXT)]]
    scale = model.program.operation("logits").scale

    def odds(inputs):
        outputs = (
            lstm(inputs) @ weights["projection"].T if "projection" in weights else lstm(inputs)
        )
        shares = np.exp(scale * outputs @ weights["embedding"].T + weights["bias"])
        return logit(shares / shares.sum(1, keepdims=True))

    kept = 1 - np.eye(len(inputs))[1:, :, None]
    whole, without = odds(inputs), np.array([odds(inputs * mask) for mask in kept])
    assert len(found["places"]) == len(inputs)
    assert np.abs(whole - without).max() > 0.01
    for place, answers in enumerate(found["places"]):
        for answer in answers:
            token = model.vocabulary.tokens.index(answer["name"])
            falls = whole[place, token] - without[:place, place, token]
            assert answer["odds"] == pytest.approx(whole[place, token], abs=1e-4)
            assert answer["influence"] == pytest.approx(falls, abs=1e-4)
    units, values = drawn(found["panels"][-1], "h")
    np.testing.assert_allclose(values, lstm(inputs)[1:, units], atol=1e-5)


@pytest.mark.parametrize("settings", [{"cell": "gru", "unit": "char", "epochs": 1}, {"ngram": 3}])
def test_each_guess_is_that_of_predict(settings):
    model = language_model(**settings) if "ngram" in settings else recurrent_model(**settings)
    found = content(model, "I grew up in 中国")
    tokens = [token["text"] for token in found["tokens"]]
    assert [place[0]["name"] for place in found["places"][:-1]] == [t.lower() for t in tokens]
    best = found["places"][-1][0]
    (filler,) = model.predict("I grew up in 中国", top=1).ranking
    assert best["name"] == filler.text
    assert chance(best["odds"]) == pytest.approx(filler.probability, rel=1e-4)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_an_ngram_model_forgets_beyond_its_order(order):
    model, words = language_model(ngram=order), ["in", "france", "and", "i", "speak"]
    best = content(model, " ".join(words))["places"][-1][0]
    for position, fall in enumerate(best["influence"]):
        edited = " ".join([*words[:position], "zzz", *words[position + 1 :]])
        truth = {each.text: each.probability for each in model.predict(edited, top=99).ranking}
        assert chance(best["odds"] - fall) == pytest.approx(truth[best["name"]], rel=1e-4)
    assert np.count_nonzero(best["influence"]) == order - 1


def test_the_page_stops_at_a_blank():
    model = language_model(ngram=2)
    last, inner = content(model, "i speak ___"), content(model, "i speak ___ and i")
    assert last["tokens"] == inner["tokens"] == content(model, "i speak")["tokens"]
    assert last["notes"] == []
    assert "stops at the blank" in inner["notes"][0]
    with pytest.raises(ExplainError, match="some text before the blank"):
        page(model, "___ speak")


@pytest.mark.parametrize(
    ("text", "choices"),
    [
        ("i grew up in ___ and i speak spanish", None),
        ("i grew up in ___", None),
        ("in spain and i speak ___", ["french", "spanish", "old norse"]),
        ("in spain and i speak", ["french", "中文"]),
    ],
)
@pytest.mark.parametrize("recurrent", [False, True])
def test_a_blank_and_choices_have_the_answer_of_predict(text, choices, recurrent):
    model = recurrent_model() if recurrent else language_model(ngram=6)
    answers = content(model, text, choices=choices)["places"][-1]
    ranking = model.predict(text, choices=choices).ranking[:5]
    assert [answer["name"] for answer in answers] == [filler.text for filler in ranking]
    shares = [filler.probability for filler in ranking]
    assert [chance(answer["odds"]) for answer in answers] == pytest.approx(shares, abs=1e-6)


def test_a_filler_rests_on_both_sides_of_the_blank():
    model, choices = language_model(ngram=6), ["spain", "france"]
    words = ["up", "in", "___", "and", "i", "speak", "spanish"]
    best = content(model, " ".join(words), choices=choices)["places"][-1][0]
    for position, fall in zip([0, 1, 3, 4, 5, 6], best["influence"], strict=True):
        edited = " ".join([*words[:position], "zzz", *words[position + 1 :]])
        truth = {f.text: f.probability for f in model.predict(edited, choices=choices).ranking}
        assert chance(best["odds"] - fall) == pytest.approx(truth["spain"], rel=1e-4)
    assert best["influence"][-1] > 1
