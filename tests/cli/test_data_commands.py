"""`recurra check` and `recurra convert`, and the reading options that other commands share."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from recurra.cli import main

TABLE = "Satz;Absicht\n去[北京](city);go\nto [Oslo](city);go\nhi;greet\nhello;greet\n"
COLUMNS = ("--text-column", "Satz", "--intent-column", "Absicht")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text(TABLE, encoding="utf-8")

    def run(*arguments, given=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given.encode())))
        with pytest.raises(SystemExit) as stop:
            main(list(arguments))
        return stop.value.code, *capsys.readouterr()

    return run


def test_check_passes_data_that_has_only_warnings(run):
    Path("list.txt").write_text("Bern\nUlm\n")
    code, out, _ = run("check", "a.csv", *COLUMNS, "--lookup", "city=list.txt")
    assert code == 0
    assert "      2  city  (2 values)\n\nLookup lists\n      2  city\n" in out
    assert out.endswith("4 examples, 2 intents, 1 slot, 0 conflicts, 0 errors.\n")


def test_check_lists_every_error_and_fails(run):
    Path("b.csv").write_text("text,intent\n" + "[a](b,x\n" * 30 + "\x1b[2J,x\n\x1b[2J,y\n")
    code, out, _ = run("check", "b.csv")
    assert (code, out.count("expected ')'")) == (1, 30)
    assert "b.csv:32: x: \\x1b[2J\n" in out
    code, out, _ = run("check", "b.csv", "--json")
    assert (code, len(json.loads(out)["errors"]), out.count("\n")) == (1, 30, 1)


def test_convert_writes_json_lines_by_default(run):
    code, out, err = run("convert", "a.csv", *COLUMNS)
    assert (code, err) == (0, "")
    assert out.splitlines()[0] == (
        '{"text": "去北京", "intent": "go", "slots": [{"slot": "city", "start": 1, "end": 3}]}'
    )


def test_convert_never_replaces_a_file(run):
    assert run("convert", "a.csv", *COLUMNS, "-o", "b.yml")[0] == 0
    assert "    - to [Oslo](city)\n" in Path("b.yml").read_text(encoding="utf-8")
    code, _, err = run("convert", "b.yml", "-o", "a.csv")
    assert (code, "a.csv already exists" in err) == (1, True)
    assert Path("a.csv").read_text(encoding="utf-8") == TABLE


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("check", "a.csv", "--lookup", "list.txt"), "Expected --lookup SLOT=FILE"),
        (("convert", "a.csv", "-o", "b.xlsx"), "Name a .csv file"),
        (("convert", "a.csv", *COLUMNS, "-o", "absent/b.csv"), "cannot be written"),
        (("eval", "m.recurra", "a.csv", "--lookup", "a=b"), "--lookup is for training"),
    ],
)
def test_a_mistake_gives_a_message(run, arguments, message):
    code, out, err = run(*arguments)
    assert (code, out, message in err) == (1, "", True)


def test_predictions_go_through_a_spreadsheet_and_back_into_training(run):
    train = ("train", "slots", "-o", "m.recurra", "--epochs", "1", "--hidden", "8")
    Path("list.txt").write_text("Bern\n")
    assert run(*train, "a.csv", *COLUMNS, "--lookup", "city=list.txt")[0] == 0
    assert run("eval", "m.recurra", "a.csv", *COLUMNS)[0] == 0
    _, predictions, _ = run("predict", "m.recurra", "--json", given="去上海\n\0\n=to Ulm\nhey\n")
    code, _, err = run("convert", "-", "-o", "review.csv", given=predictions)
    assert (code, "<stdin>:2: skipped an input that could not be predicted" in err) == (0, True)
    assert Path("review.csv").read_text(encoding="utf-8-sig").startswith("text,intent,confidence\n")
    texts = [json.loads(line)["text"] for line in run("convert", "review.csv")[1].splitlines()]
    assert texts == ["去上海", "=to Ulm", "hey"]
    assert run(*train, "review.csv")[0] == 0


def test_the_command_starts_without_the_readers():
    code = "import sys, recurra.cli, recurra.tasks.slots.model; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"recurra.tasks.slots.data.formats", "openpyxl", "yaml"}.intersection(loaded)
