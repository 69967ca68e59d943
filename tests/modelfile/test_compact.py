import json
import zlib

import numpy as np
import pytest
import safetensors.numpy

from recurra.modelfile import ModelFile, ModelFileError, read, write
from support.allocation import peak_bytes
from support.corruptions import sealed


def example():
    rng = np.random.default_rng(0)
    wide = rng.standard_normal((40, 64), np.float32) * np.logspace(-30, 30, 40, dtype="f")[:, None]
    wide[3], wide[4] = 0, 1e-42
    rounded = {
        "wide": wide,
        "narrow": rng.standard_normal((500, 3), np.float32) * np.float32([1e-3, 1, 1e3]),
        "filters": rng.standard_normal((8, 4, 3, 3), np.float32).swapaxes(1, 2),
    }
    exact = {
        "bias": rng.standard_normal(900, np.float32),
        "small": rng.standard_normal((9, 9), np.float32),
        "counts": np.arange(6000, dtype=np.uint32).reshape(3, -1).T,
        "zeros": np.zeros(100_000, np.int64),
        "mask": np.arange(999) % 7 == 0,
        "scalar": np.array(7, np.uint8),
        "empty": np.zeros((0, 3), np.float32),
    }
    settings = {"words": ["台北", "\ud800", *map(str, range(999))], "same": "x" * 100_000}
    return ModelFile("demo", settings, rounded | exact, int8=True), rounded, exact


@pytest.fixture
def path(tmp_path):
    write(tmp_path / "m.recurra", example()[0])
    return tmp_path / "m.recurra"


def test_matrices_come_back_within_half_a_step_and_the_rest_exactly(path):
    (model, rounded, exact), file = example(), read(path)
    assert (file.settings, file.int8, set(file.tensors)) == (model.settings, True, {*model.tensors})
    for name, tensor in exact.items():
        np.testing.assert_array_equal(file.tensors[name], tensor, strict=True)
        assert file.tensors[name].flags.writeable
    for name, axes in {"wide": 1, "narrow": 0, "filters": (1, 2, 3)}.items():
        largest = np.abs(rounded[name]).max(axes, keepdims=True)
        error = np.abs(file.tensor(name, rounded[name].shape) - rounded[name])
        assert (error <= largest / 253.9 + 1e-38).all()


def test_saving_again_loses_nothing_more(path):
    before = path.read_bytes()
    write(path, read(path))
    assert path.read_bytes() == before


def test_other_programs_read_the_matrices_as_int8(path):
    def record():
        with safetensors.safe_open(path, "np") as file:
            return json.loads(file.metadata()["recurra"])

    assert (record()["format"], "deflated" in record()) == (3, True)
    assert safetensors.numpy.load_file(path)["wide"].dtype == np.int8
    write(path, ModelFile("demo", {}, {}))
    assert (record()["format"], "deflated" in record()) == (3, False)


@pytest.mark.parametrize("shape", [[20_000_000], [1000], [-1, -1000], [0, 2**62], [True]])
def test_inflating_is_bounded_whatever_the_file_claims(path, shape):
    bomb = np.frombuffer(zlib.compress(bytes(20_000_000), 1), np.uint8)
    record = {"format": 2, "task": "demo", "deflated": {"w": ["uint8", shape]}}
    path.write_bytes(sealed(record, {":settings": np.frombuffer(b"{}", np.uint8), "w": bomb}))

    def refuse():
        with pytest.raises(ModelFileError, match="is damaged"):
            read(path)

    assert peak_bytes(refuse) < 1_000_000


def test_scales_cannot_broadcast_a_matrix_to_a_larger_one(path):
    tensors = {"w": np.ones((1, 9000), np.int8), "w:scales": np.ones((9000, 1), np.float32)}
    record = {"format": 2, "task": "demo", "deflated": {}}
    path.write_bytes(sealed(record, {":settings": np.frombuffer(b"{}", np.uint8), **tensors}))
    with pytest.raises(ModelFileError, match="is damaged"):
        read(path)


def test_a_tensor_may_not_pass_for_scales(path):
    with pytest.raises(ModelFileError, match="'w:scales' is reserved"):
        write(path, ModelFile("demo", {}, {"w:scales": np.ones(2)}, int8=True))
