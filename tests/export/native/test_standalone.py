"""Lists, synonyms, vectors and old models travel. What does not is refused, or marked."""

import random
import sys
from functools import cache

import pytest

import recurra
from recurra.api import DataWarning
from recurra.errors import ExportError, ExportWarning
from recurra.export import to_native
from recurra.export.native.model import differences
from support.runtimes import in_library
from support.slot_models import CITIES, ROOT, example, train, travel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="loads .so files")

RELEASED = ROOT / "tests/released/models"
IDS = {city: city[:3].upper() for city in CITIES} | {
    "Boston": "BOS",
    "Friday Harbor": "FRD",
    "São Paulo": "GRU",
    "深圳": "SZX",
}
AIRLINES = {"KLM": "KL", "Air China": "CA", "Oslo Air": "OA"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    vectors = tmp_path_factory.mktemp("vectors") / "vectors.txt"
    words = ["fly", "to", "leave", "on", "arrive", "weather", "in", "oslo", "lima", "sao", "cafe"]
    vectors.write_text("\n".join(f"{w} {len(w)} {ord(w[0]) % 7} {n}" for n, w in enumerate(words)))
    nickname = example("weather in [the big apple](place)", "weather")
    nickname["slots"][0]["value"] = "New York"
    places = vectors.with_name("places.csv")
    rows = [*IDS.items(), *(("Springfield", f"S{n}") for n in range(2000))]
    places.write_text("\n".join(map(",".join, rows)), "utf-8")
    with pytest.warns(DataWarning, match="several ids"):
        return train(
            [*travel(), nickname, example("去[深圳](to)", "book")],
            lookups={"to": places, "from": places, "airline": AIRLINES, "place": {"C#": "sharp"}},
            closed=["to,from"],
            match=["airline"],
            kinds={"departure": "date", "arrival": "date"},
            vectors=str(vectors),
        )


@pytest.fixture(scope="module")
def answers(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    with pytest.warns(ExportWarning) as said:
        to_native(model, folder / "libbot.so")
    text = " ".join(str(each.message) for each in said)
    assert 'departure will have "resolved": false' in text
    assert "a misspelt from, to" in text
    assert '"approximate": true' in text
    return lambda requests: in_library(folder, requests)


@cache
def requests(*names):
    """Examples with names, cues and awkward words put in at random."""
    more = [*IDS, *AIRLINES, "Bostn", "Heights", "the BIG apple", "c#", "Café", "深证", "ﷺ", ","]
    more += ["not", "no,", "sorry,", "instead of", "don't", "不是", "please"]
    choose, found = random.Random(0), []
    for _ in range(600):
        words = choose.choice(travel())["text"].split()[choose.randrange(3) :]
        for _ in range(choose.randrange(4)):
            place = choose.randint(0, len(words))
            words[place : place + choose.randrange(2)] = [choose.choice(more)]
        found.append((" ".join(words), choose.sample(names, choose.randrange(2))))
    return found


def test_an_answer_is_the_predictors_unless_it_says_otherwise(model, answers):
    given, marked = requests("to", "departure", "airline"), 0
    for (text, asked), answer in zip(given, answers(given), strict=True):
        assert not list(differences(model.standalone().answer(text, asked), answer)), text
        if answer.get("approximate"):
            marked += 1
            continue
        expected = model.predict(text, asked=asked).to_json()
        for own, slot in zip(expected["slots"], answer["slots"], strict=True):
            if slot.get("resolved") is False:
                own.update(value=slot["text"], resolved=False)
        assert not list(differences(expected, answer)), text
    assert 0 < marked < len(given) / 2


@pytest.mark.parametrize(
    ("text", "values", "approximate"),
    [
        ("fly to sao paulo", [("GRU", True)], False),
        ("fly to Friday Harbor", [("FRD", True)], False),
        ("weather in THE BIG APPLE", [("New York", None)], False),
        ("leave oslo on friday", [("OSL", True), ("friday", False)], False),
        ("klm fly to lima", [("KL", None), ("LIM", True)], False),
        ("fly to Bostn", [("Bostn", False)], True),
        ("fly to Springfield", [("Springfield", False)], False),
        ("fly to Zanzibar", [("Zanzibar", False)], False),
    ],
)
def test_values(answers, text, values, approximate):
    (answer,) = answers([(text, [])])
    assert [(slot["value"], slot.get("resolved")) for slot in answer["slots"]] == values
    assert answer.get("approximate", False) == approximate


def test_the_workspace_holds_repetitive_texts(model, answers):
    units = ["a1", ",", "ﷺ", "去龘", "to q ", "to oslo, no, ", "KLM ", "to springfield "]
    given = [(f"don't, to lima, not bern {unit * 200}", model.slots) for unit in units]
    for (text, asked), answer in zip(given, answers(given), strict=True):
        assert not list(differences(model.standalone().answer(text, asked), answer))


def test_a_model_of_the_first_format(tmp_path):
    old = recurra.load(RELEASED / "slots-deep-gru.format-1.recurra")
    to_native(old, tmp_path / "libbot.so")
    given = requests(*old.slots)[:100]
    for (text, asked), answer in zip(given, in_library(tmp_path, given), strict=True):
        assert not list(differences(old.predict(text, asked=asked).to_json(), answer)), text


def test_what_would_change_the_slots_is_refused(model, tmp_path):
    by_kind = train(travel(), epochs=1, kinds={"seats": "number"}, match=["seats"])
    refused = {
        "has regexes, for code": recurra.load(RELEASED / "slots-full.format-1.recurra"),
        "finds seats by the grammar": by_kind,
        "has names from `with_lookups`": model.with_lookups({"to": ["Ulm"]}),
    }
    for message, each in refused.items():
        with pytest.raises(ExportError, match=message):
            to_native(each, tmp_path / "bot.wasm")
    assert not list(tmp_path.iterdir())
