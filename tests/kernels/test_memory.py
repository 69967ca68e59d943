"""Generated code stays inside its buffers, and is only called on buffers that fit."""

import numpy as np
import pytest

from recurra.graph.layouts import Layout
from recurra.kernels import batches
from recurra.kernels.buffers import Kind
from recurra.kernels.cpu import kernel, memory
from recurra.kernels.cpu.target import host
from support.allocation import Fenced
from support.cells import graphs


def buffers_for(compiled, batch, make):
    rows = {Kind.INPUT: (batch.rows,), Kind.TOKEN: (batch.rows, 2), Kind.SEQUENCE: (2, batch.size)}
    return {b.name: make((*rows[b.kind], b.width)) for b in compiled.buffers}


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize(("name", "sizes"), [("gru", (1, 1)), ("mogrifier", (5, 19))])
def test_nothing_outside_a_buffer_is_touched(name, sizes, lanes, monkeypatch):
    fenced = Fenced()
    monkeypatch.setattr(memory, "allocate", fenced.allocate)
    monkeypatch.setattr(memory, "borrow", lambda _, floats: fenced.allocate(floats))
    graph = graphs(*sizes)[name]
    layout = Layout.of(graph)
    forward, backward = kernel.for_training(graph, host().with_lanes(lanes), True)

    def filled(shape):
        return fenced.array(shape, 0.1)

    for lengths in ([1], [0, 0], [120], [3] * memory.SHARD_ROWS, [2, 7, 0] * 33):
        batch = batches.end_to_end(sum(lengths), np.array(lengths))
        weights, gradients = (
            [fenced.array(shape, fill) for shape in [*graph.weights.values()] * 2]
            for fill in (0.01, np.nan)
        )
        tape, _ = fenced.allocate(forward.tape_size(2, batch.tokens))
        ahead, back = (buffers_for(each, batch, filled) for each in (forward, backward))
        shards = forward(forward.pack(layout, weights, 2), batch, ahead, tape)
        backward(backward.pack(layout, weights, 2), batch, back, tape, shards, layout, gradients)
        # The kernels' own memory starts as NaN, so this also shows that none was read unwritten.
        assert all(np.isfinite(a).all() for a in (*ahead.values(), *back.values(), *gradients))
    assert fenced.are_intact()


@pytest.mark.parametrize(
    "wrong",
    [np.zeros((5, 3), np.float32), np.zeros((6, 3)), np.zeros((3, 6), np.float32).T],
    ids=["short", "float64", "transposed"],
)
def test_a_buffer_that_does_not_fit_is_refused(wrong):
    graph = graphs(3, 4)["elman"]
    compiled = kernel.for_inference(graph, host())
    weights = [np.zeros(shape, np.float32) for shape in graph.weights.values()]
    batch = batches.padded(3, 2, None, batch_first=False)
    buffers = buffers_for(compiled, batch, lambda shape: np.zeros(shape, np.float32))
    with pytest.raises(ValueError, match=r"input.x must be contiguous float32 of shape"):
        compiled(
            compiled.pack(Layout.of(graph), weights * 2, 2), batch, buffers | {"input.x": wrong}
        )


def test_denormals_are_flushed_inside_and_only_inside():
    graph = graphs(1, 1)["elman-linear"]
    compiled = kernel.for_inference(graph, host())
    weights = [np.float32([[1e-20]]), np.float32([[1e-20]]), np.float32([0])]
    batch = batches.padded(1, 1, None, batch_first=False)
    buffers = buffers_for(compiled, batch, lambda shape: np.full(shape, 1e-20, np.float32))
    compiled(compiled.pack(Layout.of(graph), weights * 2, 2), batch, buffers)
    assert not buffers["output"].any()
    assert np.float32(1e-20) * np.float32(1e-20) > 0
