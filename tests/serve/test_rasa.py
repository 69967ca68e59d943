"""The expected answers follow Rasa 3's OpenAPI specification and its source."""

import hashlib

import pytest

from recurra.serve.rasa import from_prediction
from support.servers import RELEASED, refusal, serving
from support.slot_models import example, train, travel


def parse(client, text):
    return client.ask("/model/parse", text=text, message_id="b2831e73")


def converted(in_scope=True, fallback=None, **ranking):
    ranked = [{"intent": name, "confidence": share} for name, share in ranking.items()]
    prediction = {"text": "a", "in_scope": in_scope, "slots": [], "ranking": ranked}
    return from_prediction(prediction, fallback or {})


def test_a_sentence_has_rasas_shape(client):
    text = "🚕 leave NYC on friday"
    own, answer = client.ask(text=text), parse(client, text)
    assert set(answer) == {"text", "intent", "intent_ranking", "entities"}
    assert answer["text"] == text
    assert answer["intent"] == {"name": "book", "confidence": own["confidence"]}
    ranking = [{"name": r["intent"], "confidence": r["confidence"]} for r in own["ranking"]]
    assert answer["intent_ranking"] == ranking
    assert answer["entities"][0] == {
        "entity": "city",
        "start": 8,
        "end": 11,
        "value": "New York",
        "role": "from",
        "confidence_entity": own["slots"][0]["confidence"],
        "extractor": "Recurra",
    }
    seat, people = parse(client, "seat 31b for three")["entities"]
    assert (seat["group"], people["value"]) == ("1", 3)
    assert {"role", "group"}.isdisjoint(people)


def test_out_of_scope_is_a_fallback_in_front_of_the_ranking(client):
    answer = parse(client, "qzx vvk")
    assert answer["intent"] == {"name": "nlu_fallback", "confidence": 0.3}
    names = [intent["name"] for intent in answer["intent_ranking"]]
    assert names == ["nlu_fallback", "book", "seat", "weather"]
    assert parse(client, "")["intent"]["name"] == "nlu_fallback"


@pytest.mark.parametrize("trained", ["out_of_scope", "out_of_scope/other", "nlu_fallback"])
def test_a_trained_intent_for_the_rest_is_kept(trained):
    answer = converted(False, **{trained: 0.75, "book": 0.25})
    full = {"full_retrieval_intent_name": trained} if "/" in trained else {}
    assert answer["intent"] == {"name": trained.partition("/")[0], "confidence": 0.75, **full}
    assert len(answer["intent_ranking"]) == 2


def test_a_model_without_intents_has_rasas_empty_intent():
    assert converted()["intent"] == {"name": None, "confidence": 0.0}


def test_a_retrieval_intent_is_split_as_by_a_response_selector():
    answer = converted(**{"faq/hours": 0.6, "book": 0.2, "faq/prices": 0.2})
    assert answer["intent_ranking"] == [
        {"name": "faq", "confidence": 0.8},
        {"name": "book", "confidence": 0.2},
    ]
    selector = answer["response_selector"]
    assert selector["all_retrieval_intents"] == ["faq"]
    assert selector["faq"]["response"] == {
        "intent_response_key": "faq/hours",
        "confidence": pytest.approx(0.75),
        "utter_action": "utter_faq/hours",
    }
    assert selector["default"] == selector["faq"]
    assert answer["intent"]["full_retrieval_intent_name"] == "faq/hours"


def test_the_default_selector_goes_with_the_intent():
    answer = converted(**{"chat/joke": 0.4, "faq/hours": 0.35, "faq/prices": 0.25})
    assert answer["intent"]["name"] == "faq"
    assert answer["response_selector"]["default"]["response"]["intent_response_key"] == "faq/hours"
    assert set(converted(**{"book": 0.9, "faq/hours": 0.1})["intent"]) == {"name", "confidence"}


@pytest.mark.parametrize(
    ("shares", "name"),
    [
        ({"book": 0.5, "seat": 0.1}, "book"),
        ({"book": 0.49, "seat": 0.1}, "nlu_fallback"),
        ({"book": 0.55, "seat": 0.45}, "nlu_fallback"),
        ({"faq/a": 0.45, "faq/b": 0.45, "seat": 0.1}, "faq"),
        ({"book": 1.0}, "book"),
        ({}, None),
    ],
)
def test_a_projects_thresholds_decide_the_fallback(shares, name):
    answer = converted(True, {"threshold": 0.5, "ambiguity_threshold": 0.2}, **shares)
    assert answer["intent"]["name"] == name
    if name == "nlu_fallback":
        assert answer["intent"] == answer["intent_ranking"][0] == {"name": name, "confidence": 0.5}
    assert converted(**shares)["intent"]["name"] != "nlu_fallback"


def test_a_project_is_served_with_its_threshold_and_all_its_responses(tmp_path):
    blocks = [f"- intent: faq/{name}\n  examples: [{name} please]\n" for name in "abcdefghijkl"]
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "nlu.yml").write_text("nlu:\n" + "".join(blocks))
    (tmp_path / "config.yml").write_text("pipeline:\n- {name: FallbackClassifier, threshold: 0.99}")
    with pytest.warns(UserWarning, match="by the same thresholds"):
        train(tmp_path, epochs=2).save(tmp_path / "m.recurra")
    with serving(tmp_path / "m.recurra", scope_threshold=0) as client:
        answer = parse(client, "please")
        assert parse(client, "")["intent"] == {"name": "nlu_fallback", "confidence": 0.99}
        assert len(client.ask(text="please")["ranking"]) == 10
    assert answer["intent_ranking"] == [{"name": "faq", "confidence": pytest.approx(1)}]
    assert len(answer["response_selector"]["default"]["ranking"]) == 10


@pytest.mark.parametrize(
    ("text", "intent", "confidence", "values"),
    [
        ("/book", "book", 1, []),
        ("/restart", "restart", 1, []),
        ('/book{"city": "Oslo"}', "book", 1, [("city", "Oslo")]),
        (' /book {"city": "Oslo"} now ', "book", 1, [("city", "Oslo")]),
        ('/book@0.5{"a": [1, "🚕"], "b": null}', "book", 0.5, [("a", 1), ("a", "🚕"), ("b", None)]),
        ('/book{"a": {"b": [true]}}', "book", 1, [("a", {"b": [True]})]),
        ('/book{"mail": "a@b.test"}', "book", 1, [("mail", "a@b.test")]),
        ("/book@7", "book", 1, []),
        ("/book@1.2.3", "book", 0, []),
        ("/book{city: Oslo}", "book", 1, []),
        ('/book{"a": NaN}', "book", 1, []),
        ('/book{"a": 1e999}', "book", 1, [("a", None)]),
        ('/book{"a": "\\ud800"}', "book", 1, []),
    ],
)
def test_button_payloads(client, text, intent, confidence, values):
    answer = parse(client, text)
    assert answer["intent"] == {"name": intent, "confidence": confidence}
    assert answer["intent_ranking"] == [answer["intent"]]
    assert [(entity["entity"], entity["value"]) for entity in answer["entities"]] == values
    for entity in answer["entities"]:
        span = answer["text"][entity["start"] : entity["end"]]
        assert span == text[text.index("{") : text.rindex("}") + 1]


@pytest.mark.parametrize("depth", [100, 199, 200, 3000])
def test_a_deep_payload_is_answered(client, depth):
    assert parse(client, "/a" + '{"a":' * depth + "1" + "}" * depth)["intent"]["name"] == "a"


@pytest.mark.parametrize("text", ["/", "/ ", "/{}", "/fly to Bern", "fly to /book"])
def test_other_texts_go_to_the_model(client, text):
    assert len(parse(client, text)["intent_ranking"]) >= 3


def test_errors(client, language):
    def post(query="", **fields):
        return client.post(f"/model/parse{query}", json=fields)

    assert "text, but it is missing" in refusal(post(), 400)
    assert post(text=1).json()["reason"] == "BadRequest"
    assert "20,000 characters" in refusal(post(text="a" * 20_001), 422)
    assert "256 values" in refusal(post(text=f'/book{{"a": {[1] * 257}}}'), 422)
    assert "emulation_mode" in refusal(post("?emulation_mode=LUIS", text="a"), 400)
    assert "/predict" in refusal(language.post("/model/parse", json={"text": "a"}), 409)


def test_status_and_version(client):
    status = client.get("/status").json()
    assert status["model_file"] == RELEASED.name
    assert status["model_id"] == hashlib.sha256(RELEASED.read_bytes()).hexdigest()
    assert status["num_active_training_jobs"] == 0
    assert set(client.get("/version").json()) == {"version", "minimum_compatible_version"}


@pytest.mark.parametrize(
    ("changed", "intent", "values"),
    [
        ({"intent": None}, None, ["oslo"]),
        ({"slots": []}, "book", []),
        ({"intent": "only"}, "only", ["oslo"]),
        (None, "go", ["oslo"]),
    ],
    ids=["no intents", "no slots", "one intent", "three examples"],
)
def test_degenerate_models_are_served(tmp_path, changed, intent, values):
    three = [example("hi", "greet"), example("fly to [oslo](to)", "go"), example("bye", "bye")]
    data = [record | changed for record in travel()] if changed else three
    train(data).save(tmp_path / "m.recurra")
    with serving(tmp_path / "m.recurra") as client:
        answer, status = parse(client, "fly to oslo"), client.get("/status").json()
        assert client.ask(text="fly to oslo")["intent"] == intent
        assert client.post("/explain", json={"text": "fly to oslo"}).status_code == 200
    assert answer["intent"]["name"] == intent
    assert [entity["value"] for entity in answer["entities"]] == values
    assert (bool(status["intents"]), bool(status["slots"])) == (bool(intent), bool(values))
