"""The numbers on a slot model's page."""

from itertools import product

import numpy as np
import pytest

import recurra
from recurra.explain import page
from recurra.program.operations import legal_moves
from support.pages import content, drawn, logit, torch_lstm
from support.programs import encoder_of, interpreted
from support.slot_models import train, travel, travel_model

TEXT = "leave oslo on friday"
# The training data has no symbol, so all that a model knows of one is that it is unknown.
UNKNOWN = "🎉"
NLU = r"""nlu:
- intent: go
  examples: |
    - 去[台北](to)
    - 我去[台北](to)
    - 去[上海](to)
- intent: ask
  examples: |
    - 查[ab12](flight)
    - 我查[cd34](flight)
- regex: flight
  examples: |
    - [a-z]{2}\d+
"""


def reference_slots(model, embedded):
    """`[tokens, 1 + labels]` by PyTorch's LSTM and a sum over every path, all in float64."""
    weights = {name: each.astype(np.float64) for name, each in model.file.tensors.items()}
    states = np.hstack([torch_lstm(encoder_of(model))(embedded), embedded])
    scores = states @ weights["tags.weight"] + weights["tags.bias"]
    moves, start = legal_moves(len(model.labels))
    shares = np.zeros((len(scores), 1 + len(model.labels)))
    for path in map(np.array, product(range(len(start)), repeat=len(scores))):
        if start[path[0]] and moves[path[:-1], path[1:]].all():
            total = weights["crf.start"][path[0]] + weights["crf.end"][path[-1]]
            total += weights["crf.transitions"][path[:-1], path[1:]].sum()
            total += scores[range(len(path)), path].sum()
            shares[range(len(path)), (path + 1) // 2] += np.exp(total)
    return shares / shares.sum(1, keepdims=True)


def test_influence_is_the_finite_difference_of_a_float64_reference():
    model = train([{**each, "intent": None} for each in travel()], layers=2, hidden=8, epochs=4)
    text, table = "leave on friday", model.file.tensors["table"]
    found = content(model, text)
    assert found["intent"] is None

    def odds(text):
        embedded = np.array(
            [table[list(rows)].sum(0) for rows in interpreted(model, text, "features")]
        )
        return logit(reference_slots(model, embedded))

    names, whole = [None, *map(str, model.labels)], odds(text)
    falls = np.array([whole - odds(text.replace(word, UNKNOWN)) for word in text.split()])
    for place, answers in enumerate(found["places"]):
        for answer in answers:
            label = names.index(answer["name"])
            assert answer["odds"] == pytest.approx(whole[place, label], abs=1e-4)
            assert answer["influence"] == pytest.approx(falls[:, place, label], abs=1e-4)


def assert_hiding_is_replacing(model, words, joiner=" "):
    """Each probability "if hidden" is what `predict` gives with that word replaced."""
    found = content(model, joiner.join(words))
    for position in range(len(words)):
        edited = joiner.join([*words[:position], UNKNOWN, *words[position + 1 :]])
        truth = model.predict(edited, tokens=True)
        tables = [{**token.slots, None: 1 - sum(token.slots.values())} for token in truth.tokens]
        tables.append({each.intent: each.confidence for each in truth.ranking})
        for answers, table in zip([*found["places"], found["intent"]], tables, strict=True):
            for answer in answers:
                chance = 1 / (1 + np.exp(answer["influence"][position] - answer["odds"]))
                assert chance == pytest.approx(table[answer["name"]], rel=1e-3, abs=2e-6)


@pytest.mark.parametrize("settings", [{}, {"one_way": True}, {"cell": "none"}])
def test_hiding_a_word_is_predicting_without_it(settings):
    assert_hiding_is_replacing(travel_model(**settings), ["leave", "new", "york", "on", "friday"])


def test_a_hidden_token_leaves_no_trace_in_pairs_lists_regexes_or_vectors(tmp_path):
    (tmp_path / "vectors.txt").write_text("台 1 0 2\n北 0 1 1\n去 2 1 0\nab 1 1 3\n", "utf-8")
    (tmp_path / "nlu.yml").write_text(NLU, "utf-8")
    model = recurra.train(
        "slots",
        tmp_path / "nlu.yml",
        vectors=str(tmp_path / "vectors.txt"),
        hidden=8,
        epochs=2,
        progress=True,
    )
    assert all([len(model.file.tensors["pairs.keys"]), model.listed, model.regexes, model.vectors])
    assert_hiding_is_replacing(model, ["去", "台", "北", "ab", "12", "cd", "34"], "")


def influences(model):
    return np.abs([answers[0]["influence"] for answers in content(model, TEXT)["places"]])


def test_influence_reaches_as_far_as_the_model_does():
    both, forward = influences(travel_model()), influences(travel_model(one_way=True))
    alone = influences(travel_model(cell="none"))
    assert both[1, 0] > 1
    assert np.triu(both, 1).max() > 0.1
    assert np.tril(forward, -1).max() > 1
    assert np.triu(forward, 1).max() == 0
    assert (alone - np.diag(alone.diagonal())).max() == 0


def test_the_answers_are_those_of_predict():
    model, text = travel_model(), "Arrive New York, on Friday!"
    found, truth = content(model, text), model.predict(text)
    words = [token["text"] for token in found["tokens"]]
    assert words == ["Arrive", "New", "York", "on", "Friday"]
    spans = [
        (span["name"], " ".join(words[span["first"] : span["stop"]])) for span in found["spans"]
    ]
    assert spans == [(slot.slot, slot.text) for slot in truth.slots]
    assert [place[0]["name"] for place in found["places"]] == [None, "to", "to", None, "arrival"]
    assert found["intent"][0]["name"] == truth.intent
    assert "Marks that never occurred in training" in found["notes"][-1]


def test_the_drawn_outputs_are_the_encoders():
    model = travel_model()
    table = model.file.tensors["table"]
    embedded = [table[list(rows)].sum(0) for rows in interpreted(model, TEXT, "features")]
    outputs = np.hsplit(torch_lstm(encoder_of(model))(embedded), 2)
    for panel, expected in zip(content(model, TEXT)["panels"], outputs, strict=True):
        units, values = drawn(panel, "h")
        np.testing.assert_allclose(values, expected[:, units], atol=1e-5)


def test_a_second_page_compiles_nothing(monkeypatch):
    first = page(travel_model(), TEXT)
    monkeypatch.delattr("recurra.kernels.cpu.jit.Library.__init__")
    assert page(travel_model(), TEXT) == first
