"""What holds for every native export: its names, its check, and the files that it may replace."""

import errno
import os
import platform
import sys
from contextlib import contextmanager
from ctypes import CDLL
from pathlib import Path
from types import SimpleNamespace

import pytest

from recurra import modelfile
from recurra.errors import ExportError, ExportWarning
from recurra.export import to_native
from recurra.export.native import writing
from recurra.export.native.job import Output
from recurra.modelfile import ModelFileError
from support.runtimes import needs_node, node
from support.toy_export import Adding

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="loads .so files"),
    pytest.mark.filterwarnings("ignore::recurra.errors.ExportWarning"),
]


@pytest.fixture(autouse=True)
def _adding(monkeypatch, tmp_path):
    monkeypatch.setattr(writing, "_job", Adding)
    monkeypatch.chdir(tmp_path)


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("name", "header", "prefix"),
    [
        ("libbot.so", "bot.h", "bot"),
        ("Bot.DLL", "Bot.h", "Bot"),
        ("lib.a", "lib.h", "lib"),
        ("lib_my--bot v1.2.dylib", "_my--bot v1.2.h", "my_bot_v1_2"),
        ("2go.so", "2go.h", "model_2go"),
        ("lib订票.so", "订票.h", "dingpiao"),
        ("réservé.so", "réservé.h", "reserve"),
        ("бот#%'\".so", "бот#%'\".h", "model"),
    ],
)
def test_any_file_name_gives_a_c_identifier(name, header, prefix):
    output = Output(Path(name))
    assert (output.companion(".h").name, output.prefix) == (header, prefix)


def test_a_library_is_checked_and_says_what_it_lacks(tmp_path):
    with pytest.warns(ExportWarning, match="Subtraction does not travel"):
        written = to_native(1, "lib2 订票#.SO")
    assert [path.name for path in written.files] == ["lib2 订票#.SO", "2 订票#.h"]
    assert written.unchecked is None
    assert "\0lib2 订票#.SO\0".encode() in written.files[0].read_bytes()  # what programs look for
    assert CDLL(tmp_path / written.files[0]).model_2_dingpiao_add(2) == 3


@needs_node
def test_a_loader_finds_a_module_of_any_name():
    written = to_native(1, "a:b 订#%41?'\"\\`$.WASM")
    assert written.unchecked is None
    written.files[1].rename("bot.mjs")
    assert node(".", "(await load())(2)") == 3


@needs_node
def test_a_loader_takes_any_source_and_names_what_is_wrong(monkeypatch):
    monkeypatch.setattr(Adding, "interface", "adding 2")
    to_native(1, "other.wasm")
    monkeypatch.setattr(Adding, "interface", "adding 1")
    to_native(1, "bot.wasm")
    script = """
        const bytes = fs.readFileSync("bot.wasm"), url = new URL("bot.wasm", import.meta.url);
        const sources = ["bot.wasm", url, url.href, bytes, new Uint8Array(bytes).buffer,
            Buffer.concat([bytes, bytes]).subarray(bytes.length), new Blob([bytes]),
            Promise.resolve(new Response(bytes)), new WebAssembly.Module(bytes),
            `data:;base64,${bytes.toString("base64")}`,
            "other.wasm", "absent.wasm", "bot.mjs", bytes.subarray(0, 8), bytes.subarray(0, 50), {},
            new Response("", {status: 404})];
        await Promise.all(sources.map((each) => load(each).then((add) => add(2), (e) => e.message)))
    """
    answers = node(".", script)
    assert answers[:10] == [3] * 10
    causes = [
        'other.wasm: it has the interface "adding 2", and this loader needs "adding 1"',
        "absent.wasm: ENOENT",
        "bot.mjs: it is not a WebAssembly module",
        "Recurra did not export it",
        "Cannot load the module: WebAssembly",
        "expected a URL, a path, bytes",
        "the server answered with status 404",
    ]
    for cause, message in zip(causes, answers[10:], strict=True):
        assert cause in message


def test_an_export_says_why_it_could_not_be_run(monkeypatch):
    other = "x86_64" if platform.machine() == "aarch64" else "aarch64"
    written = to_native(2, "libbot.so", target=f"{other}-linux-gnu")
    assert written.unchecked == f"this machine cannot run code for {other}-unknown-linux-gnu"
    monkeypatch.setenv("PATH", "")
    assert to_native(2, "bot.wasm").unchecked == "Node is not on PATH"


@pytest.mark.parametrize(
    ("name", "number", "reason"),
    [
        ("libbot.a", 2, r"it gave \[2, 43\]"),
        ("libbot.so", None, "it ended with status -11"),
        pytest.param("bot.wasm", 2, r"it gave \[2, 43\]", marks=needs_node),
    ],
)
def test_an_export_that_fails_its_check_is_not_written(name, number, reason):
    with pytest.raises(ExportError, match=f"nothing was written: {reason}"):
        to_native(number, name)
    assert not contents()


@pytest.mark.parametrize("name", ["bot.wasm", "libbot.a", "bot.dll"])
def test_each_file_replaces_only_an_earlier_one_of_its_kind(name, monkeypatch):
    monkeypatch.setattr(writing, "check", lambda *_: None)
    files, first = to_native(1, name).files, contents()
    assert sorted(first) == sorted(path.name for path in files)
    for path in files:
        path.write_text("// The user's own.\n")
        before = contents()
        with pytest.raises(ModelFileError, match=f"{path} exists and is not an earlier export"):
            to_native(2, name)
        assert contents() == before
        path.write_bytes(first[path.name])
    files[1].write_bytes(first[files[1].name].replace(b"\n", b"\r\n"))
    to_native(2, name)
    assert contents()[name] != first[name]


def test_a_library_that_links_an_export_is_not_one(monkeypatch):
    monkeypatch.setattr(writing, "check", lambda *_: None)
    to_native(1, "libbot.a")
    Path("libbot.so").write_bytes(b"\x7fELF" + Path("libbot.a").read_bytes())
    with pytest.raises(ModelFileError, match="is not an earlier export"):
        to_native(1, "libbot.so")


def test_a_disk_that_fills_leaves_the_earlier_files(monkeypatch):
    monkeypatch.setattr(writing, "check", lambda *_: None)
    to_native(1, "bot.wasm")
    before, replacing = contents(), modelfile.replacing

    def refuse():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    @contextmanager
    def filling(path):
        with replacing(path) as stream:
            yield SimpleNamespace(write=len, flush=refuse) if path.suffix == ".mts" else stream

    monkeypatch.setattr(modelfile, "replacing", filling)
    with pytest.raises(ModelFileError, match=r"Cannot write bot\.d\.mts: No space left"):
        to_native(2, "bot.wasm")
    assert contents() == before


def test_another_suffix_is_refused():
    with pytest.raises(ExportError, match=r"ends in \.wasm, \.so, .* but got libbot\.so\.1"):
        to_native(1, "libbot.so.1")
