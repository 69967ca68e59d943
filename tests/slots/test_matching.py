"""Slots that a regex, a list or a kind finds with no examples."""

import pytest

import recurra
from recurra.errors import DataError
from recurra.explain import page
from recurra.tasks.slots.data import read
from recurra.values.search import find
from support.slot_models import CITIES, example, found, train, travel

NOW = "2026-10-14T10:00"
CONFIG = """\
pipeline:
- name: RegexEntityExtractor
- name: DucklingEntityExtractor
  dimensions: [time, number, amount-of-money]
"""
TRIPS = "".join(
    f"    - fly to [{city}](city)\n    - [{count}](seats) seats to [{city}](city)\n"
    for city, count in zip(CITIES, ["2", "3", "two", "4"] * 2, strict=True)
)
NLU = f"""\
nlu:
- intent: book
  examples: |
{TRIPS}
- regex: booking
  examples: |
    - \\b[A-Z]{{2}}\\d{{4}}\\b
- regex: book
  examples: |
    - fly
- lookup: airline
  examples: |
    - Quillair Express
    - Quillair
"""


def project(folder, config=CONFIG):
    (folder / "data").mkdir()
    (folder / "data" / "nlu.yml").write_text(NLU)
    (folder / "config.yml").write_text(config)
    (folder / "domain.yml").write_text("entities: [city, seats, booking, airline, time]\n")
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = project(tmp_path_factory.mktemp("bot"))
    train(folder).save(folder / "a.recurra")
    return recurra.load(folder / "a.recurra")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("fly to oslo ab1234", [("city", "oslo"), ("booking", "ab1234")]),
        ("fly to oslo tomorrow", [("city", "oslo"), ("time", "2026-10-15")]),
        ("fly QUILLAIR express to bern", [("airline", "QUILLAIR express"), ("city", "bern")]),
        ("fly to lima $20", [("city", "lima"), ("amount-of-money", 20)]),
        ("2 seats to lima", [("seats", "2"), ("city", "lima")]),
        ("AB1234, sorry I mean CD5678", [("booking", "CD5678")]),
    ],
)
def test_a_rasa_project_finds_what_its_extractors_did(model, text, values):
    assert [(s.slot, s.value) for s in model.predict(text, now=NOW).slots] == values


@pytest.mark.parametrize("text", ["it's ZQ9912", "no, ZQ9912", "yes ZQ9912 thanks"])
def test_a_match_in_a_short_answer_is_in_scope(model, text):
    assert model.with_scope_threshold(0.9).predict(text, asked="booking").in_scope


def test_a_rules_own_list_does_not_vouch_for_the_networks_slot(model):
    prediction = model.predict("Quillair", asked="city")
    assert found(prediction) == [("airline", "Quillair")]


def test_a_slot_without_a_list_does_not_shift_the_others_lists(model):
    """A name that is listed already gains nothing from being given again."""
    text = f"fly to {CITIES[0]}"
    again = model.predict(text, lookups={"city": CITIES[:1]}, now=NOW)
    assert again == model.predict(text, now=NOW)


def test_a_bare_match_is_in_scope_and_can_be_explained(model):
    prediction = model.predict("ZQ9912")
    assert (found(prediction), prediction.in_scope) == ([("booking", "ZQ9912")], True)
    assert prediction.slots[0].confidence == 1
    assert "booking" in page(model, "fly to oslo ZQ9912")


def test_a_list_that_is_not_closed_is_not_stored_as_text(model):
    stored = b"".join(tensor.tobytes() for tensor in model.file.tensors.values())
    assert b"quillair" not in (stored + str(model.file.settings).encode()).lower()


def test_scores_leave_out_matches_that_the_data_never_marks(model):
    assert recurra.evaluate(model, [example("fly to [oslo](city) AB1234", "book")]).slot_f1 == 100


@pytest.mark.filterwarnings("ignore::recurra.api.DataWarning")
def test_the_extractors_options_count(tmp_path):
    config = "pipeline: [{name: RegexEntityExtractor, use_lookup_tables: false}]"
    assert read(project(tmp_path, config)).matched == {"booking": ("regex",)}


def test_match_takes_a_closed_list_or_a_kind():
    cabins = {"cabin": {"first class": "F", "商务座": "C"}}
    options = {"lookups": cabins, "closed": ["cabin"], "kinds": {"stay": "duration"}}
    model = train(travel(), match=["cabin", "stay"], **options)
    slots = model.predict("fly to oslo First Class 3 days").slots
    assert [(s.slot, s.value, s.resolved) for s in slots] == [
        ("to", "oslo", None),
        ("cabin", "F", True),
        ("stay", "P3D", True),
    ]
    (slot,) = model.predict("a sleeper", lookups={"cabin": {"sleeper": "S"}}).slots
    assert (slot.slot, slot.value) == ("cabin", "S")


def test_a_slot_that_nothing_can_match_is_refused():
    with pytest.raises(DataError, match="Nothing can match the slot 'code'"):
        train(travel(), match=["code"])


@pytest.mark.parametrize(
    ("text", "kind", "expressions"),
    [
        ("may I leave next Friday at 5 pm", "datetime", ["next Friday at 5 pm"]),
        ("3 of us at 5 pm for 2 hours", "number", ["3"]),
        ("the first train on the 12th", "date", ["the 12th"]),
        ("at five o'clock", "time", ["five o'clock"]),
        ("20 seats under $200", "money", ["under $200"]),
        ("明天下午三点订两张", "datetime", ["明天下午三点"]),
    ],
)
def test_a_kind_finds_its_expressions(text, kind, expressions):
    assert [text[start:end] for start, end in find(text, kind)] == expressions
