import json
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

import recurra
from recurra.tasks.slots.data import from_dicts
from recurra.text.tokens import TextTooLongError
from support.slot_models import BOOKING, booking_model, example, found, train, travel, travel_model


def numbers(prediction):
    return [each.confidence for each in (*prediction.ranking, *prediction.slots)]


def test_context_decides_what_a_word_fills():
    arrive, leave = booking_model().predict(
        ["arrive Taipei at November 2nd", "leave Taipei on November 2nd"]
    )
    assert found(arrive) == [("destination", "Taipei"), ("arrival_date", "November 2nd")]
    assert found(leave) == [("origin", "Taipei"), ("departure_date", "November 2nd")]
    assert (arrive.intent, arrive.in_scope, leave.intent, leave.in_scope) == ("book", True) * 2


def test_chinese_needs_no_segmenter():
    prediction = booking_model("zh").predict("我要订十一月二号从台北到上海的票")
    assert found(prediction) == [
        ("departure_date", "十一月二号"),
        ("origin", "台北"),
        ("destination", "上海"),
    ]


def test_case_and_unseen_punctuation_change_nothing():
    plain, loud = travel_model().predict(
        ["arrive taipei on november 2nd", "Arrive “TAIPEI”, on November 2nd!"]
    )
    assert found(loud) == [("to", "TAIPEI"), ("arrival", "November 2nd")]
    assert numbers(loud) == pytest.approx(numbers(plain), abs=1e-6)


def test_offsets_count_code_points_of_the_text_as_given():
    (slot,) = travel_model().predict("  fly\tto  New\u00a0York ").slots
    assert (slot.start, slot.end, slot.text, slot.value) == (10, 18, *["New\u00a0York"] * 2)


def test_only_the_tags_decide_where_slots_end():
    sentences = [
        "set it to [-4](degrees) in [Hall B - East, Floor 2](room)",
        "set it to [21](degrees) in [the attic](room), please",
        "add [basil](item) [olive oil](item)",
        "add [250](amount)[g](unit) [flour](item)",
        "订[2](amount)张[iPhone 15发布会](event)的票",
        "🚕 to [Bern](room)",
        "İzmir'den [Bursa](room)'ya",
        "Straße nach [Ulm](room)",
    ]
    data = [example(sentence) for sentence in sentences]
    model = train(data, hidden=32, epochs=60)
    for record in data:
        slots = model.predict(record["text"]).slots
        assert [{"slot": s.slot, "start": s.start, "end": s.end} for s in slots] == record["slots"]


def test_a_batch_gives_the_results_of_single_sentences():
    model = travel_model()
    texts = ["fly to oslo", "weather in bern " * 70, "", "?", "leave lima on friday"] * 6
    for text, together in zip(texts, model.predict(texts), strict=True):
        alone = model.predict(text)
        assert (alone.intent, found(alone)) == (together.intent, found(together))
        assert numbers(alone) == pytest.approx(numbers(together), abs=1e-5)


def test_empty_texts_keep_their_places():
    results = travel_model().predict(["", "   ", "fly to oslo", "?!"])
    assert [result.text for result in results] == ["", "   ", "fly to oslo", "?!"]
    assert [result.intent is None for result in results] == [True, True, False, False]
    assert [result.in_scope for result in results[:3]] == [False, False, True]
    assert travel_model().predict([]) == []


def test_long_texts_are_answered_or_refused_with_the_limit():
    before, long, after = travel_model().predict(
        ["fly to ulm", "fly to oslo " * 1000, "fly to rio"]
    )
    assert (found(before), found(after)) == ([("to", "ulm")], [("to", "rio")])
    assert long.slots[-1].end == len(long.text) - 1 == 11_999
    with pytest.raises(TextTooLongError, match="20,000"):
        travel_model().predict("x" * 100_000)


@pytest.mark.parametrize("wrong", [None, 3, b"fly", [None]])
def test_other_things_than_text_are_refused(wrong):
    with pytest.raises(recurra.RecurraError, match="Expected a text as a str"):
        travel_model().predict(wrong)


@given(st.text(st.characters() | st.sampled_from(" a1"), max_size=20))
def test_any_text_gives_a_well_formed_answer(noise):
    text = f"fly to {noise} oslo {noise}"
    prediction = travel_model().predict(text, tokens=True)
    assert all(0 <= number <= 1 for number in numbers(prediction))
    assert all(text[slot.start : slot.end] == slot.text for slot in prediction.slots)
    json.dumps(prediction.to_json(), allow_nan=False)


def test_threads_get_the_results_of_a_serial_run():
    model = travel_model()
    texts = [f"{record['text']} {number}" for number in range(10) for record in travel()]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(model.predict, texts)) == list(map(model.predict, texts))


def test_memory_stays_flat_over_new_words():
    model = pickle.loads(pickle.dumps(travel_model()))

    def memory_after(numbers):
        for first in numbers:
            model.predict(" ".join(str(number) for number in range(first, first + 500)))
        return tracemalloc.get_traced_memory()[0]

    memory_after(range(0, 5_000, 500))
    tracemalloc.start()
    try:
        full = memory_after(range(5_000, 40_000, 500))
        assert memory_after(range(40_000, 60_000, 500)) < full + 200_000
    finally:
        tracemalloc.stop()


def test_a_prediction_is_also_a_labelled_example():
    record = travel_model().predict("fly to oslo", tokens=True).to_json()
    assert list(record) == "text intent confidence in_scope slots ranking tokens".split()  # noqa: SIM905
    assert list(record["slots"][0]) == ["slot", "start", "end", "text", "value", "confidence"]
    assert record["ranking"][0] == {"intent": "book", "confidence": record["confidence"]}
    data = from_dicts([record])
    assert (data.examples[0].slots[0].slot, data.notices) == ("to", ())


def token_scores(model, text, word):
    (token,) = (token for token in model.predict(text, tokens=True).tokens if token.text == word)
    return token.slots


def test_a_feed_forward_token_depends_on_itself_alone():
    model = travel_model(cell="none")
    texts = ["arrive new york on friday", "leave york", "york", "weather in york"]
    first, *others = (token_scores(model, text, "york") for text in texts)
    assert all(other == pytest.approx(first, abs=1e-6) for other in others)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_one_way_token_depends_on_no_later_token(language):
    chinese = [example(f"{verb}[{city}](to)", verb) for verb in "去到" for city in ("北京", "北海")]
    model, texts, word = {
        "en": lambda: (travel_model(one_way=True), ["leave new", "leave new york on may"], "new"),
        "zh": lambda: (train(chinese, one_way=True), ["去北", "去北京", "去北海到"], "北"),
    }[language]()
    first, *others = (token_scores(model, text, word) for text in texts)
    assert all(other == pytest.approx(first, abs=1e-6) for other in others)
    assert token_scores(model, word, word) != pytest.approx(first, abs=1e-3)


def test_a_bidirectional_token_depends_on_later_tokens():
    alone, followed = (token_scores(travel_model(), t, "lima") for t in ("lima", "lima on friday"))
    assert alone != pytest.approx(followed, abs=1e-3)


def test_unrelated_text_is_out_of_scope_and_short_answers_are_not():
    model = booking_model()
    assert not any(p.in_scope for p in model.predict(["why do volcanoes erupt", "qzx vvk", "???"]))
    assert all(p.in_scope for p in model.predict(["Taipei", "tomorrow", "Ouagadougou", "thanks"]))
    assert model.predict("qzx vvk").intent is not None


def test_the_scope_threshold_moves_the_line():
    model = booking_model()
    assert model.with_scope_threshold(0).predict("qzx vvk").in_scope
    assert not model.with_scope_threshold(0.9).predict("any chance of a seat to Oslo").in_scope
    assert model.predict("any chance of a seat to Oslo").in_scope
    with pytest.raises(recurra.RecurraError, match="from 0 to 1"):
        model.with_scope_threshold(5)


def test_a_winning_out_of_scope_intent_is_out_of_scope():
    model = train(
        [*travel(), *(example(f"tell me a {w}", "out_of_scope") for w in ("joke", "tale"))]
    )
    prediction = model.predict("tell me a joke")
    assert (prediction.intent, prediction.in_scope) == ("out_of_scope", False)


@pytest.mark.parametrize(
    ("language", "frame", "cities"),
    [
        ("en", "fly to {}", ["Ulm", "Tromsø", "Ouagadougou", "Bratislava", "Kisumu", "Winnipeg"]),
        ("zh", "我要去{}", ["敦煌", "佛罗伦萨", "喀什", "遵义", "赫尔辛基", "绵阳"]),
    ],
)
def test_the_shipped_examples_teach_cities_that_they_lack(language, frame, cities):
    data = (BOOKING / f"{language}.yml").read_text(encoding="utf-8")
    assert not any(city in data for city in cities)
    predictions = booking_model(language).predict(map(frame.format, cities))
    right = [found(p) == [("destination", c)] for p, c in zip(predictions, cities, strict=True)]
    # Without spaces, a new name's end is a guess.
    assert sum(right) >= len(cities) - (language == "zh")


@pytest.mark.parametrize("number", ["-4", "1,500", "20.5", "-1,234.50", ".5", "9:30"])
def test_a_number_keeps_marks_that_training_never_saw_in_one(number):
    assert found(thermostat().predict(f"set it to {number}.")) == [("degrees", number)]


def test_a_number_is_cut_where_the_data_cuts_it():
    assert found(thermostat().predict("keep it at 18-22")) == [("low", "18"), ("high", "22")]


@cache
def thermostat():
    settings = [example(f"set it to [{n}](degrees).") for n in (4, 7, 18, 21, 25, 30)]
    ranges = [example(f"keep it at [{n}](low)-[{n + 3}](high)") for n in (10, 16, 19)]
    return train(settings + ranges, epochs=25)
