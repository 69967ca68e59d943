"""Kinds, from the train command to a prediction."""

import json
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

import recurra
from recurra.cli import main
from recurra.modelfile import ModelFileError
from recurra.tasks.slots.data import read
from recurra.tasks.slots.model import SlotModel
from support.servers import serving

SENTENCES = [
    "[two](seats) seats for [next Friday](day) at [9:30 pm](hour)",
    "[three](seats) seats for [tomorrow](day) at [6 o'clock](hour)",
    "[明天](day)下午[四点](hour)订[两张](seats)",
]
ENGLISH, CHINESE = "two seats for next Friday at 9:30 pm", "明天下午四点订两张"
QUICK = ["--epochs", "40", "--hidden", "16"]


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("kinds") / "data.yml"
    examples = "".join(f"    - {sentence}\n" for sentence in SENTENCES)
    path.write_text(f"nlu:\n- intent: book\n  examples: |\n{examples}", "utf-8")
    return path


@pytest.fixture(scope="module")
def model(data):
    path = data.with_name("model.recurra")
    kinds = ["--kind", "day=date", "--kind", "hour=time", "--kind", "seats=number"]
    assert not run("train", "slots", data, "-o", path, *kinds, *QUICK)
    return path


def test_the_command_counts_from_now_in_the_zone(model, capsys):
    clock = ["--now", "2026-12-31T17:00Z", "--timezone", "Asia/Shanghai"]
    assert not run("predict", model, ENGLISH, CHINESE, "--json", *clock)
    lines = map(json.loads, capsys.readouterr().out.splitlines())
    assert [[slot["value"] for slot in line["slots"]] for line in lines] == [
        [2, "2027-01-08", "21:30:00"],
        ["2027-01-02", "16:00:00", 2],
    ]
    assert not run("predict", model, ENGLISH, *clock)
    assert "next Friday = 2027-01-08" in capsys.readouterr().out


def test_a_slot_says_whether_it_is_resolved_and_money_has_its_unit(model, tmp_path, capsys):
    file = recurra.load(model).file
    kinds = {"seats": "money", "day": "duration"}
    SlotModel(replace(file, settings=file.settings | {"kinds": kinds})).save(tmp_path / "m.recurra")
    text = ENGLISH.replace("seats", "euros")
    slots = recurra.load(tmp_path / "m.recurra").predict(text).to_json()["slots"]
    assert [(s["value"], s.get("resolved"), s.get("unit")) for s in slots] == [
        (2, True, "EUR"),
        ("next Friday", False, None),
        ("9:30 pm", None, None),
    ]
    assert not run("predict", tmp_path / "m.recurra", text)
    printed = capsys.readouterr().out
    assert "two = 2 EUR" in printed
    assert "next Friday (unresolved)" in printed


def test_the_server_shows_resolved_and_unit(model, tmp_path):
    file = recurra.load(model).file
    kinds = {"seats": "money", "day": "duration"}
    SlotModel(replace(file, settings=file.settings | {"kinds": kinds})).save(tmp_path / "m.recurra")
    with serving(tmp_path / "m.recurra") as client:
        for route, field in ("/predict", "slots"), ("/model/parse", "entities"):
            slots = client.ask(route, text=ENGLISH.replace("seats", "euros"))[field]
            assert [(s["value"], s.get("resolved"), s.get("unit")) for s in slots] == [
                (2, True, "EUR"),
                ("next Friday", False, None),
                ("9:30 pm", None, None),
            ]


def test_python_counts_from_the_moment_of_the_call(model):
    before = datetime.now(UTC)
    found = recurra.load(model).predict(CHINESE, timezone=UTC).slots[0].value
    assert found in {str((now + timedelta(1)).date()) for now in (before, datetime.now(UTC))}


def test_resolved_values_do_not_come_back_as_synonyms(model, tmp_path, capsys):
    run("predict", model, ENGLISH, CHINESE, "--json")
    (tmp_path / "again.jsonl").write_text(capsys.readouterr().out, "utf-8")
    examples = read(tmp_path / "again.jsonl").examples
    assert [span.value for example in examples for span in example.slots] == [None] * 6


def test_the_data_implies_kinds_and_settings_override_them(data):
    implied = replace(read(data), kinds={"day": "number", "seats": "number"})
    model = recurra.train("slots", implied, kinds={"day": "date"}, epochs=40, hidden=16)
    (prediction,) = model.predict([ENGLISH], now=datetime(2026, 10, 14))
    assert [slot.value for slot in prediction.slots] == [2, "2026-10-23", "9:30 pm"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["date"], "Expected --kind SLOT=KIND"),
        (["day=cash"], "datetime:future, datetime:past, got 'cash'"),
        (["day,dya=date"], "'dya', but the data's slots are: day, hour, seats."),
        (["day=date", "--kind", "day=time"], "one kind for 'day'"),
    ],
)
def test_a_bad_kind_stops_training(data, tmp_path, capsys, options, message):
    assert run("train", "slots", data, "-o", tmp_path / "m.recurra", "--kind", *options)
    assert message in capsys.readouterr().err
    assert not (tmp_path / "m.recurra").exists()


@pytest.mark.parametrize("option", ["--now", "--timezone"])
def test_a_bad_clock_is_one_error(model, capsys, option):
    assert run("predict", model, ENGLISH, CHINESE, "--json", option, "soon")
    printed = capsys.readouterr()
    assert not printed.out
    assert printed.err.count("got 'soon'") == 1


def test_an_unknown_kind_in_a_file_is_refused(model):
    file = recurra.load(model).file
    with pytest.raises(ModelFileError, match="each of its kinds"):
        SlotModel(replace(file, settings=file.settings | {"kinds": {"day": "cash"}}))


def test_a_model_without_kinds_imports_no_library_for_them(data, tmp_path):
    assert not run("train", "slots", data, "-o", tmp_path / "m.recurra", "--epochs", "1")
    code = (
        "import sys, recurra; recurra.load(sys.argv[1]).predict('two seats for tomorrow');"
        "assert not {'babel', 'cn2an', 'dateutil', 'holidays', 'text_to_num', 'torch'}"
        " & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "m.recurra"], check=True)
