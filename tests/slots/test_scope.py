"""What a small model turns away, and what it makes of negation and corrections."""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from recurra.export import to_onnx
from recurra.program.interpreter import interpret
from recurra.tasks.slots import svm
from recurra.tasks.slots.data import from_dicts
from support.corpora import CORPORA, needs_corpora
from support.exports import checked_session
from support.programs import given, onnx_inputs
from support.slot_models import CITIES, booking_model, example, found, train, travel, travel_model

UNRELATED = {
    "en": "phone my dentist|get me a kebab|who painted the sistine chapel|turn the heating off"
    "|play something by abba|is it going to rain|how do i boil an egg|what is my balance"
    "|remind me to water the plants|my laptop will not start|qwerty|sdkfjh|zzzzzz",
    "zh": "给我奶奶打个电话|我想吃火锅|把空调关了|放一首周杰伦的歌|今天会下雨吗|红烧肉怎么做"
    "|我的余额是多少|提醒我吃药|秦始皇是谁|电脑开不了机",
}


def share_in_scope(model, texts):
    return np.mean([prediction.in_scope for prediction in model.predict(texts)])


@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_booking_model_turns_everyday_sentences_away(language):
    model, texts = booking_model(language), UNRELATED[language].split("|")
    assert share_in_scope(model, texts) <= 0.2
    assert share_in_scope(model.with_scope_threshold(0), texts) == 1
    assert all({r.intent for r in p.ranking} == {*model.intents} for p in model.predict(texts))


def test_a_mashed_word_is_no_name():
    mashed, names = (
        ["asdfgh", "lkjhg", "xkcdqz", "aaaaa"],
        ["Szczecin", "Liberty", "Armstrong", "JFK"],
    )
    assert share_in_scope(booking_model(), mashed) == 0
    assert share_in_scope(booking_model(), names) == 1


def texts_of(path, wanted):
    records = map(json.loads, (CORPORA / "slots" / path).read_text("utf-8").splitlines())
    return [record["text"] for record in records if wanted(record["intent"])]


def test_a_command_that_shares_a_word_with_an_intent_is_turned_away():
    texts = ["call my mother", "call my landlord", "order a pizza", "text my mother", "wash my car"]
    assert share_in_scope(booking_model(), texts) == 0
    assert share_in_scope(booking_model("zh"), ["我想吃披萨", "我想听相声"]) == 0


@needs_corpora
def test_the_booking_models_on_other_corpora():
    english, chinese = booking_model(), booking_model("zh")
    foreign = (CORPORA / "slots/clinc150/foreign-valid.txt").read_text("utf-8").splitlines()
    other = texts_of("massive-zh/valid.jsonl", lambda i: not i.startswith(("trans", "general_gr")))
    assert max(share_in_scope(english, foreign), share_in_scope(chinese, other)) <= 0.15
    flights = texts_of("atis/valid.jsonl", lambda i: i in ("atis_flight", "atis_airfare"))
    trains = texts_of("smp2019/train.jsonl", lambda i: i in ("train.QUERY", "flight.QUERY"))
    assert min(share_in_scope(english, flights), share_in_scope(chinese, trains)) >= 0.95


def test_a_weather_bot_still_takes_weather_questions():
    frames = ["weather in [{}](place)", "will it rain in [{}](place)", "is it cold in [{}](place)"]
    frames += ["forecast for [{}](place) tomorrow", "how hot is [{}](place) today"]
    model = train([example(f.format(city), "weather") for f in frames for city in CITIES], epochs=6)
    own = ["will it snow in oslo tomorrow", "what is the forecast for bern", "is it windy in lima"]
    assert share_in_scope(model, own) == 1
    assert share_in_scope(model, ["phone my dentist", "play a song", "what is my balance"]) == 0


@pytest.mark.parametrize(
    ("language", "refusals", "others"),
    [
        (
            "en",
            "Don’t cancel the flight|please do not cancel it|I dont want to cancel my ticket"
            "|no need to book anything|I have a ticket to Rome, but never cancel it"
            "|we're not cancelling the flight|keep my ticket, no refund please"
            "|do  not\tcancel it|I don't want any refund|I don't want to book a flight to Lima"
            "|I wouldn't cancel the trip|I told you not to cancel|I don't think we should cancel"
            "|hold off cancelling my ticket|I'm not interested in cancelling my flight",
            "book a flight to Rome, I don't want a window|why don't you book me a flight to Oslo"
            "|don't forget to book Oslo to Rome|I don't want the ticket|cancel the flight"
            "|I don't need the ticket|don't flights leave Oslo on Monday|the booking won't cancel"
            "|I'm not flying on Monday so cancel the flight",
        ),
        (
            "zh",
            "别退票|先不退了|我不想退票|不要取消我的訂單|不用订票了|不是让你退票|不要处理退票",
            "这张票我不要了|要不要退票|订一张去上海的票，不要高铁|去上海贵不贵|我不去悉尼了"
            "|不如订后天去成都的票|不确定几点有去成都的车|不用谢",
        ),
    ],
)
def test_a_refusal_is_out_of_scope_unless_the_data_has_it(language, refusals, others):
    model = booking_model(language)
    assert [p.text for p in model.predict(refusals.split("|")) if p.in_scope] == []
    assert [p.text for p in model.predict(others.split("|")) if not p.in_scope] == []


def test_an_intent_of_refusals_takes_new_ones():
    verbs = ["send", "book", "buy", "ship", "pay"]
    data = [example(f"{lead} {verb} it", "stop") for lead in ("don't", "never") for verb in verbs]
    model = train([*travel(), *data])
    prediction = model.predict("don't order it")
    assert (prediction.intent, prediction.in_scope) == ("stop", True)


@pytest.mark.parametrize(
    ("language", "text", "slots"),
    [
        ("en", "fly to Lima, not to Quito", "destination Lima"),
        ("en", "not to Quito, to Lima", "destination Lima"),
        ("en", "not to Quito but Lima", "destination Lima"),
        ("en", "I want to go to Lima instead of Quito", "destination Lima"),
        ("en", "to Quito, sorry I mean Lima", "destination Lima"),
        ("en", "to Quito from Bern, no, to Lima", "origin Bern destination Lima"),
        ("en", "tomorrow, no, Friday", "departure_date Friday"),
        ("en", "to Lima, I mean it", "destination Lima"),
        ("en", "leave Monday, not Tuesday", "departure_date Monday"),
        ("en", "from Oslo, not from Bern, to Rome", "origin Oslo destination Rome"),
        ("en", "not to Quito", ""),
        ("zh", "去成都，等一下，还是去西安", "destination 西安"),
        ("zh", "明天的票，写错了，是后天", "departure_date 后天"),
        ("en", "fly to Lima (not Quito)", "destination Lima"),
        ("en", "not to Quito or Bern, to Lima", "destination Lima"),
        ("en", "I don't want to fly to Quito, I want to fly to Lima", "destination Lima"),
        ("en", "I don't want to fly to Quito", "destination Quito"),
        ("zh", "不去成都和西安，去重庆", "destination 重庆"),
        ("zh", "明天去成都，不对，后天", "destination 成都 departure_date 后天"),
        ("en", "no, from Oslo", "origin Oslo"),
        ("en", "to Lima, sorry, on Friday", "destination Lima departure_date Friday"),
        ("zh", "不去成都了，去重庆", "destination 重庆"),
        ("zh", "去重慶，不去成都", "destination 重慶"),
        ("zh", "不是明天，是后天", "departure_date 后天"),
        ("zh", "从北京，不对，从天津出发", "origin 天津"),
        ("zh", "我不去悉尼了", "destination 悉尼"),
        ("zh", "能不能去成都", "destination 成都"),
    ],
)
def test_a_value_that_is_taken_back_is_no_slot(language, text, slots):
    prediction = booking_model(language).predict(text)
    assert " ".join(part for slot in found(prediction) for part in slot) == slots
    assert prediction.text == text
    assert all(text[slot.start : slot.end] == slot.text for slot in prediction.slots)


def test_examples_that_label_both_values_win():
    pairs = pairwise(CITIES)
    more = [example(f"fly to [{a}](to), not to [{b}](avoid)", "book") for a, b in pairs]
    text = "fly to lima, not to oslo"
    assert found(train([*travel(), *more]).predict(text)) == [("to", "lima"), ("avoid", "oslo")]
    assert found(travel_model().predict(text)) == [("to", "lima")]


def test_a_long_text_full_of_cues_is_answered():
    text = "to oslo, not to bern, no, don't fly, " * 540
    assert travel_model().predict(text).text == text


def test_many_intents_keep_a_few_weights_for_each_term(monkeypatch, tmp_path):
    monkeypatch.setattr(svm, "_MOST_DENSE", 8)
    monkeypatch.setattr(svm, "_KEPT", 3)
    data = [
        example(f"{v} {a} {b}", a + b) for v in ("get", "do", "see") for a in "pqrs" for b in "wxyz"
    ]
    model = train(replace(from_dicts(data), notices=()), epochs=1)
    assert model.file.tensors["margins.weight"].shape[1] == 3
    texts = [record["text"] for record in data]
    (margins,) = model.function(["margins"])(*model.arguments(list(map(model.read, texts))))
    meant = [interpret(model.program, given(model, text), ["margins"])["margins"] for text in texts]
    np.testing.assert_allclose(margins, np.vstack(meant), atol=1e-5)
    assert [model.intents[n] for n in margins.argmax(1)] == [record["intent"] for record in data]
    to_onnx(model, tmp_path / "m.onnx")
    (chances,) = checked_session(tmp_path / "m.onnx").run(["intents"], onnx_inputs(model, texts))
    assert chances.max(1) == pytest.approx([p.confidence for p in model.predict(texts)], abs=1e-5)
