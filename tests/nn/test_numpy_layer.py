"""The layer for NumPy arrays."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import recurra.nn
from recurra.graph import CellError
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.nn.backends import cpu
from support.cells import OWN
from support.comparison import assert_close

LAYERS = {
    "projected": lambda **o: recurra.nn.LSTM(3, 5, 2, proj_size=2, **o),
    "gru": lambda **o: recurra.nn.GRU(3, 5, bias=False, **o),
    "own": lambda **o: recurra.nn.Recurrent(OWN["mogrifier"], 3, 5, 2, recurrent_dropout=0.5, **o),
}


def random(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("name", LAYERS)
def test_it_gives_what_its_source_gives(name):
    layer, x = LAYERS[name](bidirectional=True, batch_first=True).eval(), random(2, 6, 3)
    ours = layer.numpy()
    output, state = ours(x.astype(np.float64))
    expected, expected_state = layer(torch.tensor(x))
    assert_close(output, expected)
    assert_close(state[-1], expected_state[-1])
    short, _ = ours(x, lengths=[6, 2])
    assert not short[1, 2:].any()
    np.testing.assert_array_equal(ours.ragged(x.reshape(12, 3)[:8], [6, 2])[0][6:], short[1, :2])
    for parameter in layer.parameters():
        parameter.data.zero_()
    np.testing.assert_array_equal(ours(x)[0], output)


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_a_stream_carries_its_state(name, batch_first):
    layer, x = LAYERS[name](batch_first=batch_first).numpy(), random(6, 3)
    expected, stream = layer.ragged(x)[0], layer.stream()
    np.testing.assert_array_equal([stream.step(row) for row in x], expected)
    stream.reset()
    np.testing.assert_array_equal([stream.step([row, -row])[0] for row in x], expected)


def test_a_bidirectional_layer_cannot_stream():
    with pytest.raises(ValueError, match="needs the whole sequence"):
        LAYERS["gru"](bidirectional=True).numpy().stream()


def test_gates_and_states_at_every_step():
    layer = recurra.nn.LSTM(3, 5, 2, bidirectional=True)
    x = torch.tensor(random(6, 2, 3))
    found = layer.inspect(x, lengths=[6, 4])
    assert [list(each) for each in found] == [["i", "f", "g", "o", "c", "h"]] * 4
    assert set(LAYERS["projected"]().inspect(x)[0]) == {*"ifgoch", "m"}
    first = found[0]
    gate = x[0] @ layer.weight_ih_l0[5:10].T + layer.bias_ih_l0[5:10] + layer.bias_hh_l0[5:10]
    assert_close(first["f"][0], gate.sigmoid())
    assert_close(first["c"][1:], first["f"][1:] * first["c"][:-1] + (first["i"] * first["g"])[1:])
    assert_close(torch.cat([found[2]["h"], found[3]["h"]], dim=2)[:, 0], layer(x[:, 0])[0])


@pytest.mark.parametrize(
    ("x", "state", "message"),
    [
        (random(6, 3), None, r"expected x of shape \[time, batch, 3\], got \[6, 3\]"),
        (random(6, 2, 3) * 1j, None, "expected an array of real numbers"),
        (random(6, 2, 3), random(1, 3, 5), r"expected the state h of shape \[1, 2, 5\]"),
    ],
)
def test_mistakes_raise(x, state, message):
    with pytest.raises(ValueError, match=message):
        LAYERS["gru"]().numpy()(x, state)


def test_restoring_checks_the_weights():
    description, weights = LAYERS["gru"]().numpy().export()
    with pytest.raises(
        CellError, match=r"expected a weight W_r_l0 of shape \[5, 3\], got \[3, 5\]"
    ):
        NumpyLayer.restore(description, weights | {"W_r_l0": weights["W_r_l0"].T})
    with pytest.raises(CellError, match=r"W_r_l0_reverse of shape \[5, 3\], got none"):
        NumpyLayer.restore(description | {"bidirectional": True}, weights)
    with pytest.raises(CellError, match="the stored layer needs"):
        NumpyLayer.restore([], weights)


def test_it_runs_on_its_own_threads_without_pytorch():
    layer, x = (
        recurra.nn.Recurrent(OWN["mgu"], 32, 64, bidirectional=True).numpy(),
        random(40, 30, 32),
    )
    program = (
        "import pickle, sys; layer, x = pickle.load(sys.stdin.buffer); output = layer(x)[0];"
        "assert 'torch' not in sys.modules; pickle.dump(output, sys.stdout.buffer)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], input=pickle.dumps((layer, x)), capture_output=True
    )
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(pickle.loads(done.stdout), layer(x)[0])


def test_a_stream_takes_blocks_and_can_be_copied():
    layer, x = LAYERS["projected"]().numpy(), random(6, 2, 3)
    (expected, last), stream = layer(x), layer.stream()
    outputs = [stream.step(x[0])[None], stream.step(x[1:4]), stream.step(x[4])[None]]
    twin, before = copy.copy(stream), stream.state
    np.testing.assert_array_equal(np.concatenate([*outputs, stream.step(x[5])[None]]), expected)
    np.testing.assert_array_equal(stream.state[1], last[1])
    stream.state = before
    np.testing.assert_array_equal([twin.step(x[5]), stream.step(x[5])], [expected[5]] * 2)
    with pytest.raises(ValueError, match=r"expected the state h of shape \[2, 1, 2\]"):
        stream.step(x[0, 0])


@pytest.mark.parametrize(
    ("name", "dtype"), [("lstm", "int8"), ("mlstm", "int8"), ("gru", "bfloat16")]
)
def test_narrow_products_stay_close_for_ten_thousand_steps(name, dtype):
    torch.manual_seed(0)
    layer, x = recurra.nn.Recurrent(name, 9, 40), random(10_000, 1, 9)
    exact, narrow = layer.numpy()(x)[0], layer.numpy(dtype=dtype)(x)[0]
    first, *_, last = (error.std() for error in np.split(narrow - exact, 10))
    assert 0 < first < 0.01 * exact.std()
    assert last < 1.1 * first


def test_an_int8_row_does_not_depend_on_its_batch():
    layer = recurra.nn.Recurrent("lstm", 9, 40, bidirectional=True).numpy(np.int8)
    x = random(5, 8, 9) * np.float32([1, 0, 1e-30, 1e30, 100, np.nan, 1, 1])[:, None]
    output = pickle.loads(pickle.dumps(layer))(x)[0]
    for row in range(8):
        np.testing.assert_array_equal(output[:, row], layer(x[:, row : row + 1])[0][:, 0])
    assert np.isnan(output).any((0, 2)).tolist() == [row == 5 for row in range(8)]


def test_bfloat16_from_numpy_is_that_of_autocast(monkeypatch):
    monkeypatch.setattr(cpu, "HAS_BFLOAT16", True)
    layer, x = recurra.nn.Recurrent("gru", 9, 40), random(3, 2, 9)
    with torch.autocast("cpu"), torch.no_grad():
        np.testing.assert_array_equal(layer(torch.tensor(x))[0], layer.numpy("bfloat16")(x)[0])


def test_an_unknown_dtype_is_refused():
    with pytest.raises(ValueError, match="expected a dtype of float32, bfloat16, int8, got 'int4'"):
        LAYERS["gru"]().numpy("int4")
