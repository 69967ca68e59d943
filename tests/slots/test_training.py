import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import recurra
from recurra.api import DataWarning
from recurra.tasks.slots.corpus import Corpus
from recurra.tasks.slots.data import Example, from_dicts
from recurra.tasks.slots.scope import intent_svm
from recurra.tasks.slots.settings import Settings
from recurra.tasks.slots.training import SlotObjective, folds, hold_out
from recurra.training import Step
from support.slot_models import CITIES, ROOT, example, found, train, travel, travel_model


@pytest.fixture
def vectors(tmp_path):
    """Cities lie on one side of the first axis and dishes on the other."""
    rng = np.random.default_rng(0)
    sides = dict.fromkeys(["oslo", "bern", "lima", "cairo", "perth", "paris"], 3)
    sides |= dict.fromkeys(["soup", "rice", "pasta", "curry", "salad", "pizza"], -3)
    sides |= dict.fromkeys(["find", "fly", "to"], 0)
    rows = (" ".join(map(str, [w, side, *rng.normal(0, 0.2, 7)])) for w, side in sides.items())
    (tmp_path / "vectors.txt").write_text("\n".join(rows))
    return str(tmp_path / "vectors.txt")


@pytest.mark.parametrize("cell", ["lstm", "none"])
def test_the_loss_reaches_every_weight_under_autocast(cell):
    task = SlotObjective(from_dicts(travel()), (), Settings(hidden=8, cell=cell))
    with torch.autocast("cpu", torch.bfloat16):
        loss, _ = task.loss(range(32), Step(0, 0, torch.device("cpu"), np.random.default_rng(0)))
    loss.backward()
    for name, parameter in task.network.named_parameters():
        if parameter.requires_grad:
            assert 0 < parameter.grad.to_dense().abs().max() < np.inf, name


@pytest.mark.parametrize(
    ("data", "scores"),
    [
        ([{**e, "intent": "book"} for e in travel()], (100, 100, 100)),
        ([{**e, "slots": []} for e in travel()], (None, 100, 100)),
        ([{**e, "intent": None} for e in travel()], (100, None, 100)),
        ([{**e, "intent": None} if n % 3 else e for n, e in enumerate(travel())], (100, 100, 100)),
        (
            [example("lamp on", "on"), example("dim [hall](room)", "dim"), example("hi", "greet")],
            (100, 100, 100),
        ),
        ([example("dim [hall](room)", "dim")], (100, 100, 100)),
    ],
    ids=["one intent", "no slots", "no intents", "some intents", "three examples", "one example"],
)
def test_degenerate_data_trains_saves_and_evaluates(data, scores, tmp_path):
    data = replace(from_dicts(data), notices=())
    epochs = 20 if len(data.examples) > 3 else None
    recurra.train("slots", data, tmp_path / "m.recurra", epochs=epochs)
    result = recurra.evaluate(tmp_path / "m.recurra", data)
    assert (result.slot_f1, result.intent_accuracy, result.sentence_accuracy) == scores


def test_data_without_any_label_is_refused():
    with pytest.raises(recurra.RecurraError, match="with intents or slots"):
        train([example("hello")])


def test_a_small_intent_is_still_predicted():
    many = [example(f"please book {n} seats to [{CITIES[n % 8]}](to)", "book") for n in range(200)]
    few = ["cancel it", "please cancel my seats", "cancel the trip", "i want to cancel"]
    model = train([*many, *(example(text, "cancel") for text in few)], epochs=5)
    assert model.predict("please cancel my trip").intent == "cancel"


def test_a_city_seen_nowhere_is_found():
    assert found(travel_model().predict("fly to Ouagadougou")) == [("to", "Ouagadougou")]


def ambiguous():
    """Sentences in which only the value can tell the slot."""
    cities = [example(f"find [{w}](city)") for w in ("oslo", "bern", "lima", "cairo", "perth")]
    return cities + [
        example(f"find [{w}](dish)") for w in ("soup", "rice", "pasta", "curry", "salad")
    ]


def test_lookups_tell_values_that_no_example_has():
    lookups = {"city": ("Ulm", "St. Gallen", "Graz"), "dish": ("Pho", "Pad Thai", "Dal")}
    model = train(replace(from_dicts(ambiguous()), lookups=lookups), epochs=40)
    for slot, values in lookups.items():
        assert [found(model.predict(f"find {v}")) for v in values] == [[(slot, v)] for v in values]


def test_regexes_tell_values_that_no_example_has():
    rng = np.random.default_rng(0)
    numbers = [str(n) for n in rng.integers(10**8, 10**9, 60)]
    slots = ["odd" if int(n[4]) % 2 else "even" for n in numbers]
    data = from_dicts(example(f"[{n}]({s})") for n, s in zip(numbers[:40], slots, strict=False))
    model = train(replace(data, regexes={"odd": (r"\d{4}[13579]\d{4}",)}))
    assert [p.slots[0].slot for p in model.predict(numbers[40:])] == slots[40:]


def test_vectors_tell_words_that_no_example_has(vectors, tmp_path):
    train(ambiguous(), vectors=vectors, epochs=30).save(tmp_path / "m.recurra")
    predictions = recurra.load(tmp_path / "m.recurra").predict(["find Paris", "find pizza"])
    assert list(map(found, predictions)) == [[("city", "Paris")], [("dish", "pizza")]]


def test_roles_groups_and_synonyms_come_back(tmp_path):
    (tmp_path / "nlu.yml").write_text(
        """
nlu:
- intent: go
  examples: |
    - from [Oslo]{"entity": "city", "role": "origin", "group": "1"} via [Bern](city)
    - from [Bern]{"entity": "city", "role": "origin", "group": "1"} via [NYC](city)
    - the state of [CA]{"entity": "state", "value": "California"}
    - the country of [CA]{"entity": "country", "value": "Canada"}
- synonym: New York
  examples: |
    - nyc
"""
    )
    model = recurra.train("slots", tmp_path / "nlu.yml")
    origin, via = model.predict("from Oslo via NYC").slots
    assert (origin.slot, origin.role, origin.group, origin.value) == ("city", "origin", "1", "Oslo")
    assert (via.text, via.value, "role" in via.to_json()) == ("NYC", "New York", False)
    values = [p.slots[0].value for p in model.predict(["the state of ca", "the country of CA"])]
    assert values == ["California", "Canada"]


def test_an_entitys_values_serve_each_of_its_slots_and_roles():
    frames = ["from [{}](origin)", "to [{}](goal)", "to [{}](dish)", "from [{}](dish)"]
    values = [CITIES[:3], CITIES[:3], ["soup", "rice", "dal"], ["soup", "rice", "dal"]]
    data = [example(f.format(v)) for f, own in zip(frames, values, strict=True) for v in own]
    for record in data[:3]:
        record["slots"][0]["role"] = "first"
    data = replace(
        from_dicts(data),
        entities={"origin": "city", "goal": "city"},
        lookups={"city": ("Ulm", "NYC"), "dish": ("Pho", "BLT")},
        entity_synonyms={"city": {"nyc": "New York"}},
        synonyms={"blt": "sandwich", "ulm": "Ulm an der Donau"},
    )
    texts = [f"{word} {value}" for value in ("Nyc", "ULM", "Blt") for word in ("from", "to")]
    slots = [p.slots[0] for p in train(data, epochs=40).predict(texts)]
    assert [(slot.slot, slot.role, slot.value) for slot in slots] == [
        ("origin", "first", "New York"),
        ("goal", None, "New York"),
        ("origin", "first", "Ulm an der Donau"),
        ("goal", None, "Ulm an der Donau"),
        *[("dish", None, "sandwich")] * 2,
    ]


def test_repeated_and_conflicting_sentences_are_warned_of_and_trained_on():
    data = [example("hi", "greet"), example("hi", "greet"), example("hi", "bye")]
    with pytest.warns(DataWarning) as warned:
        model = train(data)
    said = " ".join(str(warning.message) for warning in warned)
    assert "appears twice" in said
    assert "under two intents" in said
    assert [ranked.intent for ranked in model.predict("hi").ranking] == ["greet", "bye"]


def test_of_one_massive_file_training_and_scoring_each_take_their_own_rows(tmp_path):
    rows = [("train", "hi"), ("train", "bye"), ("dev", "hi"), ("test", "secret")]
    lines = (json.dumps({"partition": p, "utt": t, "annot_utt": t, "intent": t}) for p, t in rows)
    (tmp_path / "all.jsonl").write_text("\n".join(lines))
    with pytest.warns(DataWarning):
        model = train(tmp_path / "all.jsonl", epochs=1)
    with pytest.warns(DataWarning):
        result = recurra.evaluate(model, tmp_path / "all.jsonl")
    assert "secret" not in model.vocabulary
    assert "secret" not in model.intents
    assert (result.sentences, result.intents["secret"].recall) == (1, 0)


def test_a_boundary_inside_a_number_is_counted_and_scored_as_given():
    data = [example("看[CCTV7](channel)[4月15号](day)"), example("看[CCTV5](channel)")]
    with pytest.warns(DataWarning, match=r"cuts a word or number.*example 1"):
        model = train(data)
    assert recurra.evaluate(model, data[:1]).slot_f1 == 0


def test_a_text_over_the_limit_is_refused_with_its_place():
    with pytest.raises(recurra.RecurraError, match=r"example 2: .*20,000 characters"):
        train([example("hi", "greet"), example("word " * 5000, "ramble")])


def test_a_seed_decides_the_file_whatever_the_hash_seed(tmp_path):
    script = """
import sys, support.slot_models as m
from recurra.tasks.slots import data, training
m.train(m.travel(), epochs=2).save(sys.argv[1])
print(training.hold_out([data.Example(str(n)) for n in range(5000)])[1])
"""
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("src", "tests"))
    variables = {"PYTHONHASHSEED": "1", "OMP_NUM_THREADS": "1", "PYTHONPATH": paths}
    command = [sys.executable, "-c", script, tmp_path / "there"]
    held = subprocess.check_output(command, env=os.environ | variables, text=True)
    assert held.count("Example") == 250
    assert held.strip() == str(hold_out([Example(str(n)) for n in range(5000)])[1])
    train(travel(), epochs=2).save(tmp_path / "here")
    train(travel(), epochs=2, seed=1).save(tmp_path / "other")
    here, there, other = ((tmp_path / name).read_bytes() for name in ("here", "there", "other"))
    assert here == there != other


def test_a_diverging_run_names_the_cause_and_keeps_the_old_model(tmp_path):
    path = tmp_path / "m.recurra"
    travel_model().save(path)
    before = path.read_bytes()
    with pytest.raises(recurra.RecurraError, match="learning rate"):
        recurra.train("slots", travel(), path, learning_rate=1e6)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_validation_data_calibrates_unless_it_was_trained_on():
    misleading = [example(f"fly to [oslo](from) {n}", "weather") for n in range(150)]

    def calibration(model):
        (intent_scale,), (_, slot_shift) = (
            model.file.tensors[f"{name}.calibration"] for name in ("intents", "slots")
        )
        return intent_scale, slot_shift

    usual = calibration(travel_model())
    assert calibration(train(travel(), valid=travel(), epochs=1)) == usual
    assert np.less(calibration(train(travel(), valid=misleading)), usual).all()


def test_the_svm_reaches_its_minimum():
    corpus = Corpus(from_dicts(travel()), whole_sentence=True)
    svm = intent_svm(corpus.sentences, 2)
    held = [sentence.terms for sentence in corpus.sentences]
    inputs = np.array([[term in own for term in svm.terms] for own in held]) * svm.idf
    inputs = np.c_[inputs / np.linalg.norm(inputs, axis=1, keepdims=True), np.ones(len(held))]
    weights = svm.weights.numpy() / 2
    signs = np.array([[1, -1] if s.intent == 0 else [-1, 1] for s in corpus.sentences])
    costs = 2 * np.where(signs > 0, np.sqrt(16 / np.array([24, 8])), 1)
    slope = weights - 2 * inputs.T @ (costs * signs * np.maximum(1 - signs * (inputs @ weights), 0))
    assert np.abs(slope).max() < 0.01 * np.abs(2 * inputs.T @ (costs * signs)).max()
    np.testing.assert_allclose(
        svm.margins([corpus.sentences[0].terms])[0], 2 * inputs[0] @ weights, rtol=1e-5
    )


def test_only_large_data_is_split_and_copies_stay_together():
    examples = [Example(f"item {n}", "common") for n in range(6000)]
    examples += [Example(f"Item {n}!", "common") for n in range(6000)]
    examples += [Example(f"rare {n}", f"rare {n % 100}") for n in range(400)]
    assert hold_out(examples[:4000]) == (examples[:4000], [])
    kept, held = hold_out(examples)
    assert 300 <= len(held) == len(examples) - len(kept) <= 500
    assert {example.intent for example in held} == {"common"}
    numbers = [
        {e.text[5:].rstrip("!") for e in part if e.intent == "common"} for part in (kept, held)
    ]
    assert not numbers[0] & numbers[1]
    assert set(hold_out(examples[::-1])[1]) == set(held)


def test_folds_share_out_each_intent():
    examples = [Example(f"item {n}", "ab"[n < 3]) for n in range(30)]
    parts = folds(examples, 3)
    assert [sum(e.intent == "b" for e in part) for part in parts] == [1, 1, 1]
    assert sorted(e.text for part in parts for e in part) == sorted(e.text for e in examples)
    with pytest.raises(recurra.RecurraError, match="from 2 folds"):
        folds(examples, 31)


def test_copies_of_a_sentence_share_a_fold():
    copies = [Example(form.format(n), "a") for form in ("item {}", "Item {}!") for n in range(10)]
    numbers = [{e.text[5] for e in part} for part in folds(copies, 3)]
    assert sum(map(len, numbers)) == 10


def test_cross_validation_scores_each_example_once_with_a_model_that_never_saw_it():
    data = [*travel(), example("sing", "only once")]
    result = recurra.cross_validate("slots", data, 2, hidden=16, epochs=10)
    assert result.sentences == 33
    assert (result.intents["only once"].recall, result.intents["weather"].recall) == (0, 100)
