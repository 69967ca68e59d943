"""`recurra explain`, and what it refuses."""

import re
import subprocess
import sys

import pytest

from recurra import explain
from recurra.cli import main
from recurra.explain import ExplainError, check_tokens, page
from recurra.tasks.base import Task
from recurra.tasks.slots.task import SlotTask
from support.slot_models import travel_model


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    travel_model().save("travel.recurra")

    def command(text="leave oslo", output="page.html"):
        with pytest.raises(SystemExit) as stop:
            main(["explain", "travel.recurra", text, "-o", output])
        printed = capsys.readouterr()
        assert printed.out == ""
        return stop.value.code, printed.err

    return command


def test_it_writes_the_page_and_replaces_an_earlier_one(run, tmp_path):
    (tmp_path / "page.html").touch()
    code, message = run()
    assert code == 0
    size = (tmp_path / "page.html").stat().st_size / 1000
    assert 50 <= size < 150
    assert message == f"Wrote page.html ({size:.1f} kB). Open it in a browser.\n"
    assert run("fly to 台北 🎉")[0] == 0
    assert (tmp_path / "page.html").read_text("utf-8") == page(travel_model(), "fly to 台北 🎉")


@pytest.mark.parametrize("name", ["travel.recurra", "link.html", "index.html"])
def test_it_replaces_no_other_file(run, tmp_path, name):
    (tmp_path / "link.html").symlink_to("travel.recurra")
    (tmp_path / "index.html").write_text("<!doctype html><title>My own page</title>")
    before = (tmp_path / name).read_bytes()
    code, message = run(output=name)
    assert code == 1
    assert f"{name} exists and is not a page from `recurra explain`" in message
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"text": " \n"}, "it is empty"),
        ({"text": "?!"}, "the model finds no token"),
        ({"text": "oslo " * 301}, "at most 300 tokens to explain, but got 301"),
        ({"text": "o" * 10_001}, "at most 10,000 characters"),
        ({"output": "."}, "such as page.html"),
        ({"output": "new/"}, "such as new/page.html"),
        ({"output": "absent/page.html"}, "there is no folder"),
    ],
)
def test_mistakes_get_a_message_and_write_nothing(run, tmp_path, arguments, message):
    code, printed = run(**arguments)
    assert code == 1
    assert message in printed
    assert [path.name for path in tmp_path.iterdir()] == ["travel.recurra"]


def test_a_larger_model_takes_fewer_tokens():
    check_tokens(100, weights=10_000_000)
    with pytest.raises(ExplainError, match="at most 100 tokens to explain with a model this large"):
        check_tokens(101, weights=10_000_000)


def test_the_size_of_a_page_is_limited(monkeypatch):
    monkeypatch.setattr(explain, "MAX_PAGE_BYTES", 1000)
    with pytest.raises(ExplainError, match="Expected a page of at most"):
        page(travel_model(), "leave oslo")


def test_other_tasks_and_other_objects_are_refused(monkeypatch):
    with pytest.raises(ExplainError, match=re.escape("from recurra.load, but got str")):
        page("travel.recurra", "leave oslo")
    with pytest.raises(ExplainError, match="as a str, but got list"):
        page(travel_model(), ["leave oslo"])
    monkeypatch.setattr(SlotTask, "explain", Task.explain)
    with pytest.raises(ExplainError, match="this one is for slots, which has no page"):
        page(travel_model(), "leave oslo")


def test_it_needs_no_pytorch(run):
    script = (
        "import sys, recurra, recurra.explain, recurra.tasks.lm.explain\n"
        "recurra.explain.page(recurra.load('travel.recurra'), 'leave oslo')\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
