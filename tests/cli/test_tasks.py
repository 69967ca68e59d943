"""The commands know a task only through its `Task`, and import no more tasks than they need."""

import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from recurra import tasks
from recurra.cli import main
from support.slot_models import travel_model

OPTIONAL = {"torch", "triton", "sentencepiece", "sacrebleu", "PIL", "soundfile", "onnx", "fastapi"}


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run the command with one more task, beside its data."""
    monkeypatch.setitem(tasks.TASKS, "vote", "support.toy_task:VoteTask")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GOMP_SPINCOUNT", "1000")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr("recurra.cli.train.keep_freed_memory", lambda: None)
    Path("data.tsv").write_text("a red apple\tfruit\na red car\tvehicle\nox\tanimal\n")

    def run(command):
        with pytest.raises(SystemExit) as exit:
            main(command.split())
        return exit.value.code, *capsys.readouterr()

    return run


def test_a_new_task_trains_predicts_and_is_scored(run):
    code, _, err = run("train vote data.tsv -o m.recurra --shortest 3")
    assert (code, err[:15]) == (0, "Wrote m.recurra")
    assert run("predict m.recurra car ox --otherwise none") == (0, "vehicle\nnone\n", "")
    assert run("predict m.recurra apple --json") == (0, '{"label": "fruit"}\n', "")
    assert run("eval m.recurra data.tsv") == (0, "accuracy 66.67\n", "")


def test_a_new_task_is_in_the_help(run):
    assert "Learn which words go with which label." in run("train --help")[1]
    assert "Ignore shorter words." in run("train vote --help")[1]
    assert "The label if no word is known." in run("predict --help")[1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict m.recurra car --beam 2", "--beam does not apply to a model for vote."),
        ("eval m.recurra data.tsv --slot-column 2", "--slot-column does not apply"),
        ("eval m.recurra data.tsv --against m.recurra", "--against does not apply"),
        ("eval vote data.tsv --folds 2", "recurra eval slots DATA --folds 2"),
        ("explain m.recurra car -o page.html", "this one is for vote, which has no page"),
        ("export m.recurra -o m.onnx", "Only slot and language models export to ONNX"),
        ("generate m.recurra", "Expected a language model, but m.recurra is for vote."),
    ],
)
def test_what_a_task_does_not_offer_is_refused(run, command, message):
    run("train vote data.tsv -o m.recurra")
    code, out, err = run(command)
    assert (code, out, message in err) == (1, "", True)


@pytest.mark.parametrize("name", tasks.TASKS)
def test_every_setting_is_an_option(name):
    settings = tasks.find(name).settings
    assert settings.options().keys() == {field.name for field in fields(settings)}


def imported_by(*commands):
    script = (
        "import sys\n"
        "from recurra.cli import main\n"
        "for command in sys.argv[1:]:\n"
        "    try:\n"
        "        main(command.split())\n"
        "    except SystemExit as exit:\n"
        "        assert not exit.code\n"
        "print(*sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, *commands], text=True)
    return set(printed.splitlines()[-1].split())


def test_help_imports_no_optional_library():
    commands = ["", "train", "predict", "eval", "serve", *(f"train {name}" for name in tasks.TASKS)]
    assert not OPTIONAL & imported_by(*(f"{command} --help" for command in commands))


def test_predict_imports_only_its_own_task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    travel_model().save("m.recurra")
    modules = imported_by("predict m.recurra oslo", "predict m.recurra oslo --json --tokens")
    assert {name for name in modules if name.endswith(".task")} == {"recurra.tasks.slots.task"}
    assert not {*OPTIONAL, "recurra.explain"} & modules
