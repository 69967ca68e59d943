"""Models that released versions wrote must load, and give the answers that they gave then.

Never rewrite a stored file to make a test pass: users have such files.
"""

import pytest
from released.answers import FOLDER, MODELS, ask, differences, read_lines

import recurra

STORED = sorted(MODELS.glob("*.jsonl"))
each_model = pytest.mark.parametrize("answers", STORED, ids=lambda path: path.stem)


def changes(model, cases):
    return [
        f"{case['call']}({case['input']!r}): {difference}"
        for case in cases
        for difference in differences(ask(model, case), case["answer"])
    ]


@each_model
def test_a_model_gives_the_answers_it_gave_when_released(answers):
    cases = read_lines(answers)
    assert cases
    assert changes(recurra.load(answers.with_suffix(".recurra")), cases) == []


@each_model
def test_a_model_gives_them_after_it_is_saved_again(answers, tmp_path):
    recurra.load(answers.with_suffix(".recurra")).save(tmp_path / "again.recurra")
    assert changes(recurra.load(tmp_path / "again.recurra"), read_lines(answers)) == []


@pytest.mark.parametrize("answers", sorted(MODELS.glob("slots-*.jsonl")), ids=lambda p: p.stem)
def test_a_list_of_sentences_gets_the_same_answers(answers):
    cases = [case for case in read_lines(answers) if case["call"] == "predict"]
    model = recurra.load(answers.with_suffix(".recurra"))
    found = model.predict([case["input"] for case in cases], **cases[0]["options"])
    for prediction, case in zip(found, cases, strict=True):
        actual = {
            key: value for key, value in prediction.to_json().items() if key in case["answer"]
        }
        assert list(differences(actual, case["answer"])) == [], case["input"]


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_the_first_slot_models_give_their_answers(name, tmp_path):
    cases = [
        {
            "call": "predict",
            "input": old["text"],
            "options": {"tokens": "tokens" in old},
            "answer": old,
        }
        for old in read_lines(FOLDER / "first" / f"{name}.jsonl")
    ]
    assert len(cases) > 5
    model = recurra.load(FOLDER / "first" / f"{name}.recurra")
    assert changes(model, cases) == []
    model.save(tmp_path / "again.recurra")
    assert changes(recurra.load(tmp_path / "again.recurra"), cases) == []


@pytest.mark.parametrize("form", ["format-1", "format-2-int8"])
def test_every_task_has_a_stored_model(form):
    tasks = {path.name.split(".")[0].split("-")[0] for path in STORED if path.stem.endswith(form)}
    assert tasks == {"slots", "lm", "ocr", "speech", "translate", "tree"}
