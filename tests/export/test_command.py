import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

import recurra
from recurra import modelfile
from recurra.cli import main
from support.exports import checked_session
from support.slot_models import ROOT, travel_model


@pytest.fixture
def export(tmp_path, monkeypatch, capsys):
    """Runs the command beside `m.recurra`, and gives its status and what it said."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["export", *arguments])
        printed = capsys.readouterr()
        assert not printed.out
        return ended.value.code, printed.err

    monkeypatch.chdir(tmp_path)
    travel_model().save("m.recurra")
    return run


def test_each_export_may_replace_an_earlier_one(export, tmp_path):
    for _ in range(2):
        assert export("m.recurra", "-o", "m.ONNX")[0] == 0
        status, said = export("m.recurra", "-o", "small.recurra", "--int8")
        assert (status, said[:20], said[-15:]) == (0, "Wrote small.recurra ", "times smaller.\n")
    assert recurra.load("small.recurra").predict("fly to oslo").slots[0].text == "oslo"
    assert export("m.recurra", "-o", "small.onnx", "--int8")[0] == 0
    checked_session("small.onnx")
    assert (tmp_path / "small.onnx").stat().st_size < (tmp_path / "m.ONNX").stat().st_size / 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("m.recurra -o m.recurra --int8", "would replace m.recurra, its source"),
        ("m.recurra -o link.onnx", "would replace m.recurra, its source"),
        ("m.recurra -o other.recurra --int8", "is not an earlier export"),
        ("m.recurra -o notes.recurra --int8", "is not an earlier export"),
        ("m.recurra -o data.csv --int8", "FILE.onnx, or SMALL.recurra with --int8"),
        ("m.recurra -o m.tflite --int8", "FILE.onnx, or SMALL.recurra with --int8"),
        ("m.recurra -o theirs.onnx", "is not an earlier export"),
        ("m.recurra -o new.recurra", "FILE.onnx, or SMALL.recurra with --int8"),
        ("m.recurra -o absent/m.onnx", "there is no folder"),
        ("small.recurra -o new.recurra --int8", "small.recurra is in int8 already"),
        (
            "other.recurra -o m.onnx",
            "Only slot and language models export to ONNX, but other.recurra is for tree",
        ),
        ("other.recurra -o m.wasm", "Only slot models export to WebAssembly or C, but other"),
        ("m.recurra -o m.onnx --target native", "--target is for a C library"),
        ("m.recurra -o libm.so --target vax-dec-vms", "cannot build for the target"),
        ("m.recurra -o link.wasm", "would replace m.recurra, its source"),
        ("regexes.recurra -o m.wasm --int8", "regexes.recurra has regexes, for"),
        ("data.csv -o m.onnx", "is not a Recurra model"),
    ],
)
def test_a_mistake_changes_no_file(export, tmp_path, arguments, message):
    modelfile.write("other.recurra", replace(travel_model().file, task="tree"))
    modelfile.write("small.recurra", replace(travel_model().file, int8=True))
    (tmp_path / "data.csv").write_text("text,intent\nhello there,greet\n")
    (tmp_path / "notes.recurra").write_text("not a model\n")
    (tmp_path / "theirs.onnx").write_bytes(b"\x08\x08\x12\x07pytorch")
    (tmp_path / "link.onnx").symlink_to("m.recurra")
    (tmp_path / "link.wasm").symlink_to("m.recurra")
    shutil.copy(ROOT / "tests/released/models/slots-full.format-1.recurra", "regexes.recurra")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, said = export(*arguments.split())
    assert status == 1
    assert message in said
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_only_onnx_needs_the_extra(export, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "recurra.export.onnx", raising=False)
    monkeypatch.delattr("recurra.export.onnx", raising=False)
    assert 'pip install ".[onnx]"' in export("m.recurra", "-o", "m.onnx")[1]
    assert export("m.recurra", "-o", "small.recurra", "--int8")[0] == 0


def test_onnx_runtimes_telemetry_is_off_before_it_loads(tmp_path):
    (tmp_path / "onnxruntime.py").write_text(
        "import os\nraise SystemExit(os.environ.get('ORT_DISABLE_TELEMETRY', 'on'))"
    )
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-c", "import recurra.export.onnx.check"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=False)
    assert done.stderr.split() == [b"1"]
