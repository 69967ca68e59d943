"""Exported slot models answer as the predictor does, in Node, Chromium, C and under qemu."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import pytest

from recurra import api
from recurra.export import to_native
from recurra.export.int8 import rounded
from recurra.export.native.model import differences
from recurra.export.native.python.machine import Status
from recurra.tasks.slots.data import read
from support import runtimes
from support.runtimes import AWKWARD, needs_node, needs_qemu, node
from support.slot_models import BOOKING, ROOT, booking_model

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="loads .so files")

HOSTILE = "*/ \"'`${x}\\\n??/\u2028</script>@url@订"


@cache
def english():
    """In int8, with an intent whose name would end a comment or a string."""
    file = booking_model("en").file
    intents = [HOSTILE if name == "greet" else name for name in file.settings["intents"]]
    return rounded(api.from_file(replace(file, settings=file.settings | {"intents": intents})))


def chinese():
    return booking_model("zh")


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    """A copy of the example page, with the English model."""
    folder = tmp_path_factory.mktemp("web")
    for name in ("index.html", "pack.py"):
        shutil.copy(ROOT / "examples/web" / name, folder)
    to_native(english(), folder / "bot.wasm")
    return folder


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """The Chinese model for this machine, from the command, in a process that lacks PyTorch."""
    folder = tmp_path_factory.mktemp("library")
    chinese().save(folder / "zh.recurra")
    script = "import sys; sys.modules['torch'] = None; from recurra.cli import main; main()"
    done = run(folder, sys.executable, "-c", script, "export", "zh.recurra", "-o", "libbot.so")
    assert "with bot.h: it repeats the predictor's answers." in done.stderr
    return folder


def run(folder, *command):
    paths = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": paths}, "encoding": "utf-8"}
    done = subprocess.run(command, capture_output=True, check=False, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done


@cache
def requests(language):
    examples = read(BOOKING / f"{language}-conversation.yml").examples[::5]
    questions = [], [], ["origin"], [], ["departure_date", "destination"]
    texts = [example.text for example in examples] + AWKWARD
    return [(text, questions[number % 5]) for number, text in enumerate(texts)]


def assert_agrees(model, given, answers):
    assert any(answer["slots"] for answer in answers)
    for (text, asked), answer in zip(given, answers, strict=True):
        expected = model.predict(text, asked=asked).to_json()
        assert not list(differences(expected, answer)), (text, asked)


@needs_node
def test_in_node(web):
    assert_agrees(english(), requests("en"), runtimes.in_node(web, requests("en")))


def test_in_chromium(web, tab):
    assert_agrees(english(), requests("en"), runtimes.in_browser(tab.page, web, requests("en")))


def test_as_a_library_in_several_threads(library):
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(runtimes.in_library, [library] * 4, [requests("zh")] * 4)
    assert_agrees(chinese(), requests("zh"), first)
    assert others == [first] * 3


@needs_qemu
def test_on_aarch64(tmp_path):
    to_native(chinese(), tmp_path / "libbot.a", target="aarch64-linux-gnu")
    # qemu takes about 2 ms a token.
    given = [each for each in requests("zh") if each[0] in AWKWARD[:-2]] + requests("zh")[::8]
    assert_agrees(chinese(), given, runtimes.under_qemu(tmp_path, given))


def test_the_entry_point_with_guarded_buffers(library):
    done = run(library, sys.executable, "-m", "support.fuzzing", "libbot.so", "zh.recurra", "600")
    seen = json.loads(done.stdout).keys()
    assert seen >= {status.name for status in Status} - {"FAILED"}


@pytest.mark.parametrize("compiler", ["cc -std=c99", "c++ -std=c++11 -x c++"])
def test_the_c_example(library, compiler):
    if not shutil.which(compiler.split()[0]):
        pytest.skip("needs a C compiler")
    source = ROOT / "examples/predict.c"
    options = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-I.", "-L.", "-Wl,-rpath,."]
    run(library, *compiler.split(), *options, source, "-lbot", "-o", "predict")
    answer = json.loads(run(library, "./predict", "成都", "origin").stdout)
    assert_agrees(chinese(), [("成都", ["origin"])], [answer])
    assert len(source.read_text().splitlines()) <= 20


def test_the_english_model_is_small(web):
    assert sum((web / name).stat().st_size for name in ("bot.wasm", "bot.mjs")) < 600_000


def test_names_stay_text_in_the_types(web):
    line = (web / "bot.d.mts").read_text("ascii").splitlines()[1]
    names = line.removeprefix("export type Intent = ").removesuffix(";").split(" | ")
    assert list(map(json.loads, names)) == english().intents


@needs_node
def test_the_loader_takes_what_python_does_and_refuses_the_rest(web):
    script = r"""
        const model = await load(), {predict} = model;
        const slots = (answer) => answer.slots.map((each) => each.slot);
        const refusal = (...given) => { try { predict(...given) } catch (e) { return `${e}` } };
        const answers = [slots(predict("Oslo", {asked: "origin"})),
            predict(["Oslo", ""], {asked: new Set(["destination"])}).map(slots),
            predict([]), predict("\ud800 to Oslo", {asked: null, now: undefined}).text,
            predict("😀".repeat(model.maxCharacters)).text.length,
            predict("-".repeat(5000)).text.length, model.intents];
        const refusals = [refusal(3), refusal([null]), refusal("a", "origin"),
            refusal("a", {lookups: {}}), refusal("a", {asked: "orign"}), refusal("a", {asked: 1}),
            refusal("a".repeat(20001)), refusal("a".repeat(1e7))];
        [answers, refusals]
    """
    answers, refusals = node(web, script)
    expected = [
        ["origin"],
        [["destination"], []],
        [],
        "\ufffd to Oslo",
        40_000,
        5000,
        english().intents,
    ]
    assert answers == expected
    starts = [
        "TypeError: Expected a text as a string, but got Number",
        "TypeError: Expected a text as a string, but got Null",
        "TypeError: Expected options such as",
        'TypeError: An export has no option "lookups"',
        'RangeError: Expected one of the model\'s slots, but got "orign". It has arrival_date, ',
        "RangeError: Expected one of the model's slots, but got 1",
        *["RangeError: Expected a text of at most 20000 characters"] * 2,
    ]
    assert [said[: len(start)] for said, start in zip(refusals, starts, strict=True)] == starts


@needs_node
def test_memory_stays_flat(web):
    script = """
        const model = await load(), {grow} = WebAssembly.Memory.prototype;
        model.predict(given);
        let grown = 0;
        WebAssembly.Memory.prototype.grow = function (pages) {
            grown++;
            return grow.call(this, pages);
        };
        for (let round = 0; round < 20; round++) model.predict(given);
        grown
    """
    assert node(web, script, AWKWARD[:-3]) == 0


def test_the_page_tags_what_is_typed_and_keeps_it_text(web, tab):
    page = tab.page
    page.set_viewport_size({"width": 360, "height": 700})
    with runtimes.served(web) as address:
        page.goto(address)
        page.get_by_role("button", name="order a pizza").click()
    assert page.is_visible("#outside")
    page.get_by_role("button", name="asked for origin").click()
    assert page.locator("mark").all_text_contents() == ["Osloorigin"]
    page.select_option("#asked", "")
    typed = "😀<img src=x onerror=alert(1)> fly to Tokyo"
    page.fill("#text", typed)
    assert page.locator("mark").last.text_content() == "Tokyodestination"
    assert page.locator("#sentence img").count() == 0
    page.context.new_cdp_session(page).send(
        "Input.imeSetComposition", {"text": "bei", "selectionStart": 3, "selectionEnd": 3}
    )
    assert json.loads(page.text_content("#json"))["text"] == typed
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.fill("#text", "a" * 20_001)
    assert "at most 20000 characters" in page.inner_text("#error")
    assert not page.is_visible("#result")
    assert not tab.problems
    assert all(request.startswith((address, "data:")) for request in tab.requests)


def test_the_page_opens_from_the_disk_once_it_is_packed(web, tab, tmp_path):
    tab.page.goto((web / "index.html").as_uri())
    assert "pack.py" in tab.page.inner_text("#missing")
    runpy.run_path(web / "pack.py")["pack"](tmp_path / "booking.html")
    tab.page.goto((tmp_path / "booking.html").as_uri())
    assert tab.page.locator("mark").first.text_content() == "Taipeiorigin"
    assert not tab.problems


def test_the_page_says_how_to_make_a_missing_model(tab, tmp_path):
    shutil.copy(ROOT / "examples/web/index.html", tmp_path)
    with runtimes.served(tmp_path) as address:
        tab.page.goto(address)
        tab.page.wait_for_selector("#missing")
    assert "recurra export" in tab.page.inner_text("#missing")


ANSWER = {
    "intent": "a",
    "confidence": 0.5,
    "in_scope": True,
    "slots": [{"start": 1, "confidence": 1.0}],
    "ranking": [{"intent": name, "confidence": 0.5 if name < "c" else 0.0} for name in "abc"],
}


@pytest.mark.parametrize(
    ("change", "differs"),
    [
        ({"confidence": 0.5009, "slots": [{"start": 1, "confidence": 1}]}, False),
        ({"intent": "b", "ranking": [ANSWER["ranking"][n] for n in (1, 0, 2)]}, False),
        ({"intent": "c"}, True),
        ({"confidence": 0.502}, True),
        ({"confidence": float("nan")}, True),
        ({"in_scope": 1}, True),
        ({"slots": []}, True),
        ({"slots": [{"start": 2, "confidence": 1.0}]}, True),
        ({"ranking": ANSWER["ranking"][::-1]}, True),
        ({"approximate": True}, True),
    ],
)
def test_the_comparison_allows_only_rounding(change, differs):
    assert bool(list(differences(ANSWER, ANSWER | change))) == differs
