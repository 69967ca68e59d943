import hashlib
import json
import os
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import safetensors.numpy

from recurra.modelfile import ModelFile, ModelFileError, read, write
from support.allocation import peak_bytes


def example():
    settings = {"tags": ["O", "台北", "\ud800"], "rate": 0.1, "cell": {"z": None, "a": 2**70}}
    tensors = {
        "transposed": np.arange(12, dtype=np.float32).reshape(3, 4).T,
        "strided": np.arange(10)[::-2],
        "big-endian": np.array([1.5, -2], ">f8"),
        "half": np.ones(300, np.float16),
        "mask": np.array([True, False]),
        "scalar": np.array(7, np.uint8),
        "empty": np.zeros((0, 3), np.float32),
    }
    return ModelFile("slots", settings, tensors)


@pytest.fixture
def path(tmp_path):
    write(tmp_path / "m.recurra", example())
    return tmp_path / "m.recurra"


def split(data):
    length = int.from_bytes(data[:8], "little")
    header = json.loads(data[8 : 8 + length])
    return json.loads(header.pop("__metadata__")["recurra"]), header, data[8 + length :]


def sealed(record, entries, body):
    """A file made by the recipe in docs/model-file.md, with a right checksum whatever it holds."""
    metadata = {"recurra": json.dumps({**record, "checksum": "0" * 64})}
    header = json.dumps({"__metadata__": metadata, **entries}).encode()
    data = len(header).to_bytes(8, "little") + header + body
    return data.replace(b"0" * 64, hashlib.sha256(data).hexdigest().encode(), 1)


def refusal(path, data):
    path.write_bytes(data)
    with pytest.raises(ModelFileError) as caught:
        read(path)
    assert str(caught.value).startswith(str(path))
    return str(caught.value)


def test_a_model_comes_back_as_it_was(path):
    model, expected = read(path), example()
    assert (model.task, model.settings) == ("slots", expected.settings)
    assert list(model.settings["cell"]) == ["z", "a"]
    assert model.tensors.keys() == expected.tensors.keys()
    for name, tensor in expected.tensors.items():
        native = tensor.astype(tensor.dtype.newbyteorder("="))
        np.testing.assert_array_equal(model.tensors[name], native, strict=True)
        assert model.tensors[name].flags.writeable


def test_a_model_may_have_no_tensors_and_a_setting_like_a_blank_checksum(path):
    write(path, ModelFile("lm", {"word": "0" * 64}, {}))
    assert read(path).settings == {"word": "0" * 64}


def test_other_programs_can_open_it(path):
    with safetensors.safe_open(path, "np") as file:
        assert list(file.metadata()) == ["recurra"]
        np.testing.assert_array_equal(file.get_tensor("strided"), [9, 7, 5, 3, 1])


def test_the_documented_recipe_makes_a_readable_file(path):
    path.write_bytes(sealed(*split(path.read_bytes())))
    assert read(path).settings == example().settings


def test_another_process_writes_the_same_bytes_without_pytorch(path):
    script = (
        "import sys; from recurra import modelfile as m; model = m.read(sys.argv[1]);"
        "tensors = {name: model.tensors[name] for name in set(model.tensors)};"
        "m.write(sys.argv[2], m.ModelFile(model.task, model.settings, tensors));"
        "assert 'torch' not in sys.modules"
    )
    copy = path.with_name("copy")
    subprocess.run([sys.executable, "-c", script, path, copy], check=True)
    assert copy.read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("settings", "tensor", "message"),
    [
        ({}, np.array([1, np.nan]), "the tensor 'w' holds NaN or infinity"),
        ({}, np.array([-np.inf], np.float16), "the tensor 'w' holds NaN or infinity"),
        ({}, np.array(["text"]), "the tensor 'w' should hold real numbers"),
        ({"loss": float("nan")}, np.zeros(1), "not JSON compliant"),
        ({"words": {"a"}}, np.zeros(1), "not JSON serializable"),
    ],
)
def test_what_cannot_be_stored_leaves_the_old_file(path, settings, tensor, message):
    before = path.read_bytes()
    with pytest.raises(ModelFileError, match=f"was not saved to .*{message}"):
        write(path, ModelFile("slots", settings, {"w": tensor}))
    assert path.read_bytes() == before


def test_a_file_cut_anywhere_is_called_cut_short(path):
    data = path.read_bytes()
    for size in [*range(60), *range(60, len(data), 7), len(data) - 1]:
        assert "is cut short" in refusal(path, data[:size])


def test_a_newer_format_asks_for_an_upgrade_whatever_else_changed(path):
    data = safetensors.numpy.save({}, {"recurra": '{"format": 4}'})
    assert refusal(path, data).endswith(
        "has model format 4, and this version of Recurra reads up to format 3. "
        "Upgrade it with `pip install --upgrade recurra`."
    )


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b'{"text": "leave Taipei"}\n', "some other kind"),
        (b"hello\n", "some other kind"),
        (pickle.dumps({"weights": [1.0]}), "some other kind"),
        (bytes(100), "some other kind"),
        (b"\xff" * 100, "some other kind"),
        ((100_000).to_bytes(8, "little") + b"[" * 100_000, "some other kind"),
        (safetensors.numpy.save({"w": np.ones(2)}), "another program"),
        (safetensors.numpy.save({"w": np.ones(2)}, {"format": "pt"}), "another program"),
    ],
    ids=["json", "tiny", "pickle", "zeros", "ones", "nested", "tensors", "metadata"],
)
def test_other_files_are_not_models(path, data, kind):
    message = refusal(path, data)
    assert "is not a Recurra model" in message
    assert kind in message


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(ModelFileError, match=r"There is no model file .*absent"):
        read(tmp_path / "absent")
    with pytest.raises(ModelFileError, match="is not a Recurra model: it is a folder"):
        read(tmp_path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ModelFileError, match="a device, pipe or socket"):
        read(tmp_path / "pipe")


def test_changed_weights_and_settings_fail_the_checksum(path):
    data = path.read_bytes()
    for changed in (data[:-1] + b"\x09", data.replace(b"0.1", b"0.2")):
        assert "is damaged: its contents do not match its checksum" in refusal(path, changed)
    assert "is damaged: it should have" in refusal(path, data + b"\n")


def test_random_damage_is_always_noticed_and_allocates_little(path):
    data, rng = path.read_bytes(), np.random.default_rng(0)
    places = [*range(40), *rng.integers(len(data), size=1000)]
    for place in places:
        changed = bytearray(data)
        changed[place] ^= 1 << rng.integers(8)
        if rng.random() < 0.2:
            changed[place : place + rng.integers(9)] = rng.bytes(rng.integers(9))
        if changed != data:
            assert peak_bytes(partial(refusal, path, changed)) < 2_000_000


@pytest.mark.parametrize(
    ("in_record", "in_entry"),
    [
        ({"format": 0}, {}),
        ({"format": "1"}, {}),
        ({"task": 3}, {}),
        ({"settings": []}, {}),
        ({}, {"shape": [2**40, 2**40]}),
        ({}, {"shape": [-300]}),
        ({}, {"shape": [300, *[1] * 100]}),
        ({}, {"dtype": "BF16"}),
        ({}, {"dtype": "F32"}),
        ({}, {"data_offsets": None}),
        ({}, {"data_offsets": [0, 600]}),
    ],
)
def test_a_right_checksum_does_not_excuse_a_wrong_header(path, in_record, in_entry):
    record, entries, body = split(path.read_bytes())
    entries["half"] |= in_entry
    assert "is damaged" in refusal(path, sealed(record | in_record, entries, body))
