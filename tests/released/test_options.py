"""Every option of a released command stays, since users' scripts name them."""

import re

import pytest

from recurra.cli import main

TRAINING = """--output -o --valid --resume --cell --layers --hidden --epochs --minutes --seed
    --learning-rate --device --encoding"""
READING = "--encoding --sheet --text-column --intent-column --slot-column --lookup"
OPTIONS = {
    "": "--version",
    "train slots": f"{TRAINING} {READING} --one-way --vectors --kind --scope-threshold",
    "train lm": f"{TRAINING} --unit --vocabulary --ngram --dropout --window --batch",
    "train translate": f"{TRAINING} --one-way --no-attention --merges --dropout",
    "train tree": f"{TRAINING} --vectors",
    "train ocr": f"{TRAINING} --one-way --augment --no-augment --open-vocabulary",
    "train speech": f"{TRAINING} --one-way --augment --no-augment --open-vocabulary",
    "predict": """--json --encoding --tokens --scope-threshold --now --timezone --choices --top
        --beam""",
    "eval": f"""{READING} --json --mistakes --against --folds --scope-threshold --cell --layers
        --hidden --one-way --epochs --seed --learning-rate --vectors --device""",
    "explain": "--output -o",
    "generate": "--length --temperature --top-k --top-p --seed",
    "check": f"{READING} --json",
    "convert": f"{READING} --to --output -o",
    "serve": """--host --port --workers --token --allow-host --cors --scope-threshold
        --log-predictions""",
    "export": "--output -o --int8",
    "cells": "--json",
}

COLOUR = re.compile(r"\x1b\[[\d;]*m")
NAME = r"--?[a-z][a-z\d-]*"
# Only the names that start a row count, and not those that a description mentions.
ROW = re.compile(rf"^[│|]?[ *]{{1,6}}((?:{NAME}[ ,/]*)+)", re.MULTILINE)


@pytest.mark.parametrize("command", OPTIONS, ids=lambda command: command or "recurra")
def test_a_command_keeps_its_options(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")  # A narrow table would cut long names short.
    with pytest.raises(SystemExit) as stopped:
        main([*command.split(), "--help"])
    assert not stopped.value.code
    rows = ROW.findall(COLOUR.sub("", capsys.readouterr().out))
    assert set(OPTIONS[command].split()) - set(re.findall(NAME, " ".join(rows))) == set()
