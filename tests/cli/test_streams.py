"""The command among closed pipes, full disks, terminals, legacy encodings and early signals."""

import os
import pty
import resource
import shlex
import subprocess
import sys

import pytest

import recurra
from support.slot_models import BOOKING, ROOT

MODEL = ROOT / "tests/released/first/format-2.recurra"
COMMAND = [sys.executable, "-m", "recurra"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shell(line, *, limit=resource.RLIM_INFINITY, **variables):
    """Run `recurra` and the rest of a line. Files take at most `limit` bytes, as on a full disk."""
    return subprocess.run(
        f"{shlex.join(COMMAND)} {line}",
        shell=True,
        capture_output=True,
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **variables},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )


@pytest.mark.parametrize("line", [f"convert {BOOKING}/en.yml", "cells lstm --json"])
def test_unbuffered_output_that_fits_only_in_part_is_an_error(line):
    done = shell(f"{line} > out", limit=100, PYTHONUNBUFFERED="1")
    assert done.returncode == 1
    assert done.stderr == b"Error: Input or output failed: File too large.\n"


@pytest.mark.parametrize("line", [f"predict {MODEL} hello", f"convert {BOOKING}/en.yml"])
def test_closed_output_gives_a_message(line):
    done = shell(f"{line} >&-")
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)
    assert b"output is closed" in done.stderr


def test_closed_input_is_named():
    done = shell("convert - <&-")
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)
    assert b"input is closed" in done.stderr


@pytest.mark.parametrize("errors", ["2>&-", "2>/dev/full"])
def test_lost_notices_do_not_touch_the_result(errors, tmp_path):
    (tmp_path / "a.csv").write_text("text,intent\nhi,greet\n")
    done = shell(f"convert a.csv {errors}")
    assert done.returncode == 0
    assert done.stdout == b'{"text": "hi", "intent": "greet", "slots": []}\n'


def test_training_goes_on_when_nobody_reads_its_progress(tmp_path):
    (tmp_path / "a.csv").write_text("text,intent\nhi,greet\nto [Ulm](city),go\n")
    reader, writer = os.pipe()
    os.close(reader)
    train = "train slots a.csv -o m.recurra --epochs 2 --hidden 8"
    done = subprocess.run([*COMMAND, *train.split()], stdout=writer, stderr=writer)
    os.close(writer)
    assert (done.returncode, recurra.load("m.recurra").task) == (0, "slots")


def test_files_and_pipes_get_utf8_in_a_legacy_locale(tmp_path):
    (tmp_path / "a.csv").write_text("text,intent\n你好,问候\n", "utf-8")
    assert "问候".encode() in shell("check a.csv", PYTHONIOENCODING="cp1252").stdout
    assert "没有".encode() in shell("convert 没有.csv", PYTHONIOENCODING="cp1252").stderr


@pytest.mark.parametrize("to", ["csv", "conll"])
def test_converted_text_cannot_command_a_terminal(to, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a\\u001b[2J\\u009b\\u0007b", "intent": "c"}')
    screen, terminal = pty.openpty()
    subprocess.run([*COMMAND, "convert", "a.jsonl", "--to", to], stdout=terminal, check=True)
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert "a\\x1b[2J\\x9b\\x07b" in shown
    assert "".join(shown.split()).isprintable()


@pytest.mark.parametrize("module", ["typer", "numpy", "datetime"])
def test_ctrl_c_during_an_import_ends_quietly(module):
    script = f"""
import signal, sys
def interrupt(event, arguments):
    if event == "import" and arguments[0] == {module!r}:
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
from recurra.cli import main
main()
"""
    command = [sys.executable, "-c", script, "predict", MODEL, "hello"]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")
