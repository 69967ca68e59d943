"""OpenVINO ignores parts of ONNX's recurrent operators, and must still give the same answers."""

import sys

import numpy as np
import pytest
import torch

import recurra
from recurra.export import to_int8, to_onnx
from recurra.nn import Attentive, Recurrent
from support import cells
from support.exports import checked_session, rich_model
from support.programs import onnx_inputs

# Importing OpenVINO reports to Intel. Without this package it uses a stub that sends nothing.
sys.modules["openvino_telemetry"] = None
openvino = pytest.importorskip("openvino")

SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}


@pytest.fixture
def assert_runtimes_agree(tmp_path):
    def check(source, batches, **options):
        path = tmp_path / "export.onnx"
        to_onnx(source, path, **options)
        session, compiled = checked_session(path), openvino.compile_model(path, "CPU", SETTINGS)
        for given in batches:
            found = compiled(given)
            for output, wanted in zip(session.get_outputs(), session.run(None, given), strict=True):
                np.testing.assert_allclose(found[output.name], wanted, 2e-5, 2e-5, strict=True)

    torch.manual_seed(0)
    return check


def normal(*shape):
    return torch.randn(shape).numpy()


@pytest.mark.parametrize(
    "cell", ["elman", "lstm", "gru", "gru-original", "peephole", cells.odd_wiring], ids=str
)
def test_ragged_batches_in_both_directions_with_states(cell, assert_runtimes_agree):
    def batch(steps, lengths):
        given = {"x": normal(steps, len(lengths), 3), "lengths": np.array(lengths, np.int64)}
        given["x"][np.arange(steps)[:, None] >= given["lengths"]] = np.nan
        states, count = layer.layouts[0].graph.states, 2 * layer.num_layers
        return given | {f"initial_{name}": normal(count, len(lengths), n) for name, n in states}

    layer = Recurrent(cell, 3, 4, 2 if cell == "lstm" else 1, bidirectional=True)
    batches = [batch(8, [2, 7, 0, 8]), batch(500, [1]), batch(2, [0]), batch(0, [0]), batch(3, [])]
    batches[0]["x"][4, 3, 0] = np.nan
    assert_runtimes_agree(layer, batches, lengths=True, state=True)


def test_a_value_of_width_1(assert_runtimes_agree):
    given = {"x": normal(5, 2, 3), "dt": normal(5, 2, 1), "lengths": np.array([5, 2])}
    layer = Recurrent(cells.timed, 3, 4, bidirectional=True, sizes={"dt": 1})
    assert_runtimes_agree(layer, [given], lengths=True)


def test_attention(assert_runtimes_agree):
    given = {"x": normal(6, 3, 3), "memory": normal(4, 3, 5)}
    given |= {"lengths": np.array([6, 0, 3]), "memory_lengths": np.array([2, 4, 0])}
    assert_runtimes_agree(Attentive("lstm", 3, 4, 5), [given], lengths=True)


@pytest.mark.parametrize("int8", [False, True])
def test_a_slot_model(int8, assert_runtimes_agree, tmp_path):
    model = rich_model()
    if int8:
        to_int8(model, tmp_path / "small.recurra")
        model = recurra.load(tmp_path / "small.recurra")
    texts = ["leave rio de janeiro on may 3rd", "", "从北京到上海", "oslo", "cancel ab-123 now"]
    batches = [onnx_inputs(model, some) for some in (texts, *([text] for text in texts))]
    assert_runtimes_agree(model, batches)


def test_a_language_model_with_and_without_its_state(assert_runtimes_agree):
    model = recurra.train("lm", "one two three four\n" * 50, unit="word", hidden=8, epochs=1)
    given = {"ids": np.array([[0, 2, 3, 4], [0, 3, -1, -1], [-1] * 4])}
    assert_runtimes_agree(model, [given])
    given |= {"initial_h": normal(1, 3, 8), "initial_c": normal(1, 3, 8)}
    assert_runtimes_agree(model, [given], state=True)
