"""Generated code stays inside its buffers, and is only called on buffers that fit."""

from functools import partial

import numpy as np
import pytest

from recurra.graph.layouts import Layout
from recurra.kernels import batches
from recurra.kernels.buffers import Kind
from recurra.kernels.cpu import kernel, memory, packing
from recurra.kernels.cpu.target import host
from support.allocation import Fenced
from support.cells import graphs


def buffers_for(compiled, batch, make):
    rows = {Kind.INPUT: (batch.rows,), Kind.TOKEN: (batch.rows, 2), Kind.SEQUENCE: (2, batch.size)}
    return [make((*rows[b.kind], b.width)) for b in compiled.buffers]


@pytest.fixture
def fenced(monkeypatch):
    fenced = Fenced()
    for module in (memory, packing):
        monkeypatch.setattr(module, "allocate", fenced.allocate)
    monkeypatch.setattr(memory, "borrow", lambda _, floats: fenced.allocate(floats))
    yield fenced
    assert fenced.are_intact()


BATCHES = [
    batches.end_to_end(sum(lengths), np.array(lengths))
    for lengths in ([1], [0, 0], [120], [3] * memory.SHARD_ROWS, [2, 7, 0] * 33)
]


@pytest.mark.parametrize(
    ("lanes", "dtype"), [(4, "float32"), (8, "float32"), (16, "float32"), (16, "bfloat16")]
)
@pytest.mark.parametrize(("name", "sizes"), [("gru", (1, 1)), ("mogrifier", (5, 19))])
def test_nothing_outside_a_buffer_is_touched(name, sizes, lanes, dtype, fenced):
    graph = graphs(*sizes)[name]
    layout = Layout.of(graph)
    forward, backward = kernel.for_training(graph, host(dtype).with_lanes(lanes), True)
    for batch in BATCHES:
        weights, gradients = (
            [fenced.array(shape, fill) for shape in [*graph.weights.values()] * 2]
            for fill in (0.01, np.nan)
        )
        _tape, tape = fenced.allocate(forward.tape_size(2, batch.tokens))
        ahead, back = (
            buffers_for(each, batch, partial(fenced.array, fill=0.1))
            for each in (forward, backward)
        )
        first = forward.prepare(batch, 2, layout)
        first(first.locate(ahead + weights), None, tape)
        second = backward.prepare(batch, 2, layout, first.shards)
        second(second.locate(back + weights), None, tape, list(map(memory.address, gradients)))
        # The kernels' own memory starts as NaN, so this also shows that none was read unwritten.
        assert all(np.isfinite(a).all() for a in (*ahead, *back, *gradients))


def infer(graph, target, weights, batch, make):
    compiled = kernel.for_inference(graph, target)
    arrays, prepared = buffers_for(compiled, batch, make), compiled.prepare(batch, 2)
    prepared(
        prepared.locate(arrays), compiled.pack([dict(zip(graph.weights, weights, strict=True))] * 2)
    )
    return arrays[-1]


@pytest.mark.parametrize("lanes", [4, 16])
def test_nothing_outside_a_buffer_is_touched_in_int8(lanes, fenced):
    graph, target = graphs(5, 19)["mogrifier"], host("int8").with_lanes(lanes)
    weights = [fenced.array(shape, 0.01) for shape in graph.weights.values()]
    for batch in BATCHES:
        output = infer(graph, target, weights, batch, partial(fenced.array, fill=0.1))
        assert np.isfinite(output).all()


@pytest.mark.parametrize(
    "wrong",
    [np.zeros((5, 3), np.float32), np.zeros((6, 3)), np.zeros((3, 6), np.float32).T],
    ids=["short", "float64", "transposed"],
)
def test_a_buffer_that_does_not_fit_is_refused(wrong):
    compiled = kernel.for_inference(graphs(3, 4)["elman"], host())
    batch = batches.padded(3, 2, None, batch_first=False)
    _, *others = buffers_for(compiled, batch, lambda shape: np.zeros(shape, np.float32))
    with pytest.raises(ValueError, match=r"input.x must be contiguous float32 of shape"):
        compiled.prepare(batch, 2).locate([wrong, *others])


def test_denormals_are_flushed_inside_and_only_inside():
    weights = [np.float32([[1e-20]]), np.float32([[1e-20]]), np.float32([0])]
    batch = batches.padded(1, 1, None, batch_first=False)
    tiny = partial(np.full, fill_value=1e-20, dtype=np.float32)
    assert not infer(graphs(1, 1)["elman-linear"], host(), weights, batch, tiny).any()
    assert np.float32(1e-20) * np.float32(1e-20) > 0
