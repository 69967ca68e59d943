"""The examples of the README and the manual run as written, a page at a time and in order.

A command that reads a file of the reader's own, or the network, is checked against the command's
options instead, as is a native export. Any other path must exist, or be written earlier on its
page. Except in the README, slot models are trained for two epochs.
"""

import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
import typer.main

from recurra import api
from recurra.cli import main
from recurra.cli.app import build
from recurra.export.native import SUFFIXES
from support.slot_models import booking_model

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PATH = re.compile(r"[\w.-]*/[\w./-]*|[\w.-]+\.[A-Za-z]\w*")
# What the reader brings, downloads, or makes with a script that is not run here.
READERS_OWN = """
    bot.recurra snips.recurra my-bot dataset.json nlu.yml data.jsonl test.jsonl trips.csv train.csv
    test.csv stations.csv cabins.csv orders.yml new.txt logs.txt
    book.txt other.txt canteen.txt pairs.tsv english.txt test.tsv
    lines.tsv scan.png recordings.tsv call.mp3 letter.data.gz corpora/atis corpora/snips
    corpora/snips/train.jsonl corpora/snips/test.jsonl ptb.train.txt ptb.valid.txt ptb.test.txt
    shakespeare.train.txt sanguo.train.txt multi30k.train.tsv multi30k.valid.tsv multi30k.test.tsv
    sst.train.txt sst.valid.txt sst.test.txt
""".split()  # noqa: SIM905
WRITES = ("-o", "--output", "--chart", ">", "examples/web/pack.py")
NO_PATH_FOLLOWS = ("--vectors", "--teacher", "--timezone", "curl")


def blocks(page):
    return BLOCK.findall((ROOT / page).read_text("utf-8"))


def lines(script):
    return [shlex.split(line, comments=True) for line in script.replace("\\\n", " ").splitlines()]


def commands(script):
    """The arguments of each `recurra` command, less its redirections, and whether it is piped."""
    for words in lines(script):
        for start in (n for n, word in enumerate(words) if word == "recurra"):
            rest = words[start + 1 :]
            stop = next((n for n, word in enumerate(rest) if word in ("|", "<", ">")), len(rest))
            yield rest[:stop], start > 0 or "<" in rest


def inputs(words):
    """The paths that a command reads, also those in `SLOT=FILE` and `FILE.py:NAME`."""
    given = (word for before, word in pairwise(words) if before not in WRITES + NO_PATH_FOLLOWS)
    names = (word.rpartition("=")[2].partition(":")[0] for word in given)
    return [name for name in names if PATH.fullmatch(name) or name in READERS_OWN]


def unknown_paths(script, folder):
    known = {*READERS_OWN, "booking.recurra"}
    for words in lines(script):
        yield from (p for p in inputs(words) if p not in known and not (folder / p).exists())
        known.update(word for before, word in pairwise(words) if before in WRITES)


def can_run(arguments):
    is_local = arguments[0] != "serve" and not {"--vectors", "--teacher", "--device"} & set(
        arguments
    )
    # These take seconds each, and tests/export/native makes its own.
    is_native = arguments[0] == "export" and any(word.endswith(SUFFIXES) for word in arguments)
    return is_local and not is_native and all(Path(file).exists() for file in inputs(arguments))


def parse(arguments):
    command = typer.main.get_command(build(arguments))
    while hasattr(command, "commands"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    command.make_context("recurra", arguments)


def run(arguments):
    with pytest.raises(SystemExit) as exit:
        main(arguments)
    assert not exit.value.code, arguments


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "examples/rooms", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("recurra.cli.train.keep_freed_memory", lambda: None)
    return tmp_path


@pytest.fixture(scope="module")
def booking(tmp_path_factory):
    """The model that the README's first command trains, on which other pages go on."""
    (arguments, _), *_ = (c for kind, script in blocks("README.md") for c in commands(script))
    assert arguments == ["train", "slots", "examples/booking/en.yml", "-o", "booking.recurra"]
    path = tmp_path_factory.mktemp("readme") / "booking.recurra"
    booking_model("en").save(path)
    return path


@pytest.mark.parametrize("page", [p for p in PAGES if {"sh", "python"} & dict(blocks(p)).keys()])
def test_examples_run(page, folder, booking, monkeypatch):
    shutil.copy(booking, folder)
    monkeypatch.setattr("recurra.tasks.slots.training.default_epochs", lambda examples: 2)
    names = {"model": api.load(booking)}
    for kind, code in blocks(page):
        if kind == "python":
            exec(compile(code, page, "exec"), names)
        for arguments, is_piped in commands(code) if kind == "sh" else ():
            if is_piped or not can_run(arguments):
                parse(arguments)
            elif arguments[-2:] != ["-o", "booking.recurra"]:
                run(arguments)


@pytest.mark.parametrize("page", PAGES)
def test_commands_name_no_unknown_path(page):
    script = "".join(code for kind, code in blocks(page) if kind == "sh")
    folder = ROOT / "examples/rooms" if page == "docs/tutorial.md" else ROOT
    assert not list(unknown_paths(script, folder)), "mistyped, or missing from READERS_OWN"


@pytest.mark.parametrize(
    ("command", "typo"),
    [
        ("recurra train slots {} -o a.recurra", "examples/boking/en.yml"),
        ("recurra train slots trips.csv --lookup room={} -o a.recurra", "examples/room"),
        ("recurra train slots trips.csv --cell {}:peephole -o a.recurra", "examples/mycells.py"),
        ("recurra train lm book.txt -o book.recurra\nrecurra serve {}", "boook.recurra"),
        ("recurra predict booking.recurra < {} | recurra convert -", "neww.txt"),
        ("python {} booking.recurra", "benchmarks/bulk.py"),
    ],
)
def test_a_mistyped_path_is_found(command, typo):
    assert list(unknown_paths(command.format(typo), ROOT)) == [typo]


def test_the_readme_shows_what_predict_prints(folder, booking, capsys):
    shutil.copy(booking, folder)
    scripts = [code for kind, code in blocks("README.md") if kind == "sh"]
    run(next(a for script in scripts for a, _ in commands(script) if a[0] == "predict"))
    shown = next(code for kind, code in blocks("README.md") if kind == "text")
    confidence = re.compile(r"\d\.\d\d")
    assert confidence.sub("", capsys.readouterr().out) == confidence.sub("", shown)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", (ROOT / page).read_text("utf-8")))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
