import io
import json
import os
import subprocess
import sys

import pytest

import recurra
from recurra.cli import main, predict
from support.programs import encoder_of
from support.slot_models import example, travel, travel_model

COMMAND = [sys.executable, "-m", "recurra"]


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run the command in a folder that has `data.jsonl` and `m.recurra`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GOMP_SPINCOUNT", "1000")
    monkeypatch.setattr("recurra.cli.train.keep_freed_memory", lambda: None)
    write(tmp_path / "data.jsonl", travel())
    travel_model().save("m.recurra")

    def run(command, *more, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as exit:
            main([*command.split(), *more])
        return exit.value.code, *capsys.readouterr()

    return run


def write(path, records):
    path.write_text("\n".join(map(json.dumps, records)))


def records(output):
    return [json.loads(line) for line in output.splitlines()]


def test_train_shows_validation_scores_and_honours_the_options(run):
    options = "--cell gru --layers 2 --hidden 8 --one-way --epochs 2 --seed 3 --scope-threshold 0.1"
    code, out, err = run(f"train slots data.jsonl -o new.recurra --valid data.jsonl {options}")
    assert (code, out) == (0, "")
    assert all(part in err for part in ("epoch 2/2", "slot F1", "Kept epoch", "Wrote new.recurra"))
    model = recurra.load("new.recurra")
    encoder = encoder_of(model)
    assert ([graph.name for graph in encoder.graphs], encoder.output_size) == (["gru"] * 2, 8)
    assert model.file.settings["scope_threshold"] == 0.1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train slots data.jsonl -o absent/m.recurra", "there is no folder"),
        ("train slots data.jsonl -o data.jsonl", "would replace data.jsonl"),
        ("train slots x.jsonl --valid data.jsonl -o ./data.jsonl", "would replace data.jsonl"),
        ("train slots x.jsonl -o data.jsonl", "exists and is not a model"),
        ("train slots absent.jsonl -o m.recurra", "absent.jsonl"),
        ("train slots data.jsonl -o m.recurra --cell lsmt", "no cell is called 'lsmt'"),
        ("train slots data.jsonl -o m.recurra --hidden 0", "hidden must be"),
        ("train slots data.jsonl -o m.recurra --epochs 0", "epochs must be"),
        ("train slots data.jsonl -o m.recurra --seed -1", "seed must be"),
        ("train slots data.jsonl -o m.recurra --device tpu", "Unknown device"),
        ("predict absent.recurra hello", "no model file"),
        ("predict data.jsonl hello", "not a Recurra model"),
        ("predict m.recurra --encoding zlib", "Unknown text encoding"),
        ("predict m.recurra hello --scope-threshold 2", "from 0 to 1"),
        ("eval m.recurra data.jsonl --folds 2", "recurra eval slots DATA --folds 2"),
        ("eval m.recurra data.jsonl --hidden 2", "needs --folds"),
        ("eval m.recurra data.jsonl --kind to=date", "--kind is for training"),
    ],
)
def test_a_mistake_gives_one_message_and_changes_no_file(run, tmp_path, command, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code, out, err = run(command)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_only_a_model_is_replaced_whatever_its_name(run, tmp_path):
    (tmp_path / "notes.recurra").write_text("Ask Ana for more examples.")
    code, _, err = run("train slots data.jsonl -o notes.recurra")
    assert (code, "exists and is not a model" in err) == (1, True)
    assert (tmp_path / "notes.recurra").read_text() == "Ask Ana for more examples."
    (tmp_path / "cut.bin").write_bytes((tmp_path / "m.recurra").read_bytes()[:500])
    assert run("train slots data.jsonl -o cut.bin --epochs 1 --hidden 8")[0] == 0


def test_without_pytorch_training_names_the_extra(run):
    script = "import sys; sys.modules['torch'] = None; from recurra.cli import main; main()"
    command = [sys.executable, "-c", script, "train", "slots", "data.jsonl", "-o", "new.recurra"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Training needs PyTorch" in done.stderr
    assert 'pip install ".[train]"' in done.stderr


def test_predict_prints_for_people_and_escapes_control_characters(run):
    code, out, _ = run("predict m.recurra --tokens", "fly to Oslo", "[red]\x1b[2J")
    assert code == 0
    assert [line.split()[:2] for line in out.splitlines()[:3]] == [
        ["fly", "to"],
        ["intent", "book"],
        ["to", "Oslo"],
    ]
    assert "(no slot)" in out
    assert "[red]\\x1b[2J" in out


def test_every_line_of_input_gets_one_line_of_output(run):
    texts = [
        b"\xef\xbb\xbffly to oslo",
        b"",
        b"x" * 100_000,
        b"caf\xe9",
        "a\u2028b".encode(),
        b"end",
    ]
    code, out, err = run("predict m.recurra --json", stdin=b"\r\n".join(texts))
    answers = records(out)
    assert [a.get("text") for a in answers] == ["fly to oslo", "", None, None, "a\u2028b", "end"]
    assert (code, answers[2]["line"]) == (1, 3)
    assert "20,000 characters" in answers[2]["error"]
    assert "line 4: Expected text" in err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
def test_lines_survive_any_cut_between_reads(encoding, monkeypatch):
    monkeypatch.setattr(predict, "_CHUNK_BYTES", 3)
    stream = io.BytesIO("去台北\r\n\r\nfar too long\n🚕".encode(encoding))
    read = [line for batch in predict.line_batches(stream, encoding, 4) for line in batch]
    assert read == ["去台北", "", "far t", "🚕"]


def test_eval_shows_each_name_the_confusions_and_the_mistakes(run, tmp_path):
    write(tmp_path / "test.jsonl", [*travel()[:3], example("fly to [bern](from)", "weather")])
    _, out, _ = run("eval m.recurra test.jsonl --mistakes")
    rows = [line.split() for line in out.splitlines()]
    assert ["to", "75.00", "100.00", "85.71", "3"] in rows
    assert ["from", "to", "1"] in rows
    assert ["weather", "book", "1"] in rows
    assert "test.jsonl:4\n  expected   weather: fly to [bern](from)\n  predicted  book: " in out
    (result,) = records(run("eval m.recurra test.jsonl --json")[1])
    headline = [result[key] for key in ("slot_f1", "intent_accuracy", "sentence_accuracy")]
    assert headline == [85.71, 75, 75]


def test_eval_against_an_older_model_lists_what_became_worse(run):
    travel_model(cell="none").save("flat.recurra")
    (result,) = records(run("eval flat.recurra data.jsonl --against m.recurra --json")[1])
    assert result["against"]["sentence_accuracy"] == 100
    assert (
        0 < len(result["against"]["worse"]) == round(32 * (1 - result["sentence_accuracy"] / 100))
    )
    assert "Right before, wrong now" in run("eval flat.recurra data.jsonl --against m.recurra")[1]


def test_eval_cross_validates(run):
    code, out, err = run("eval slots data.jsonl --folds 2 --epochs 1 --hidden 8 --json")
    assert (code, records(out)[0]["sentences"]) == (0, 32)
    assert "fold 2/2" in err


def test_cross_validation_takes_the_settings_of_train(run):
    command = "eval slots data.jsonl --folds 2 --hidden 8 --minutes 0.001 --json --kind"
    code, out, _ = run(command, "to=date")
    assert (code, records(out)[0]["sentences"]) == (0, 32)
    code, _, err = run(command, "to=colour")
    assert (code, "'colour'" in err) == (1, True)


def test_many_lines_keep_their_order_and_their_errors(run):
    texts = [f"fly to city{number}" if number % 150 != 140 else "\0" for number in range(3000)]
    _, out, _ = run("predict m.recurra --json", stdin="\n".join(texts).encode())
    for text, found in zip(texts, records(out), strict=True):
        if text == "\0":
            assert "Expected text, but got other bytes" in found["error"]
        else:
            alone = travel_model().predict(text)
            assert (found["text"], found["intent"]) == (text, alone.intent)
            assert found["confidence"] == pytest.approx(alone.confidence, abs=1e-5)


def test_predict_answers_at_once_never_imports_pytorch_and_ends_quietly(run):
    script = "import sys; sys.modules['torch'] = None; from recurra.cli import main; main()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", script, "predict", "m.recurra", "--json"]
    with subprocess.Popen(
        command, env={**os.environ, "PYTHONIOENCODING": "ascii"}, **pipes
    ) as child:
        child.stdin.write("fly to 台北\n".encode())
        child.stdin.flush()
        assert json.loads(child.stdout.readline())["text"] == "fly to 台北"
        child.stdout.close()
        child.stdin.write(b"nobody reads this answer\n")
        child.stdin.close()
        assert (child.stderr.read(), child.wait()) == (b"", 1)


def test_ctrl_c_ends_quietly(run, monkeypatch):
    def interrupt(path):
        raise KeyboardInterrupt

    monkeypatch.setattr("recurra.api.load", interrupt)
    assert run("predict m.recurra hello") == (130, "", "")


def test_the_module_runs_as_a_command():
    result = subprocess.run([*COMMAND, "--version"], capture_output=True, text=True, check=True)
    assert result.stdout.startswith("recurra 0.")


def test_eval_says_when_the_labels_cannot_match(run, tmp_path):
    write(tmp_path / "bare.jsonl", [{"text": "hi"}])
    code, out, err = run("eval m.recurra bare.jsonl")
    assert (code, out) == (1, "")
    assert "nothing to score against" in err
    write(tmp_path / "other.jsonl", [{"text": "hi", "intent": "Other"}])
    code, _, err = run("eval m.recurra other.jsonl")
    assert code == 0
    assert "does not know these intents, so they count as wrong: 'Other'." in err
    assert "The data marks no slots" in err
