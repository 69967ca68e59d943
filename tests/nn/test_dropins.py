"""The drop-ins against `torch.nn`."""

import copy
import io
import pickle
import warnings
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn.utils import parametrizations, prune
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

import recurra.nn
from support.comparison import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections is not supported")

KINDS = ["RNN", "GRU", "LSTM"]


def twins(kind, *arguments, **options):
    """Ours and PyTorch's, from one seed."""
    layers = []
    for module in (recurra.nn, torch.nn):
        torch.manual_seed(0)
        layers.append(getattr(module, kind)(*arguments, **options))
    return layers


def flat(results):
    output, state = results
    output = output.data if isinstance(output, PackedSequence) else output
    return [output, *(state if isinstance(state, tuple) else [state])]


def everything(layer, results, *leaves):
    loss = sum(result.sin().sum() for result in flat(results))
    return [*flat(results), *torch.autograd.grad(loss, [*leaves, *layer.parameters()])]


def assert_alike(ours, stock, function):
    for actual, expected in zip(function(ours), function(stock), strict=True):
        assert actual.dtype == expected.dtype
        assert_close(actual, expected)


@settings(max_examples=20)
@given(data=st.data(), kind=st.sampled_from(KINDS))
def test_outputs_states_and_gradients(data, kind):
    def choose(*values):
        return data.draw(st.sampled_from(values))

    features, hidden = data.draw(st.integers(1, 40)), data.draw(st.integers(2, 70))
    options = {name: choose(False, True) for name in ("bias", "batch_first", "bidirectional")}
    options |= {"proj_size": choose(0, hidden // 2)} if kind == "LSTM" else {}
    options |= {"nonlinearity": choose("tanh", "relu")} if kind == "RNN" else {}
    ours, stock = twins(kind, features, hidden, choose(1, 1, 2, 3), **options)
    form = choose("packed", "padded", "unbatched")
    lengths = data.draw(st.lists(st.integers(1, 9), min_size=1, max_size=8))
    batch = [] if form == "unbatched" else [len(lengths)]
    axes = [*batch, max(lengths)] if options["batch_first"] else [max(lengths), *batch]
    x = torch.randn(*axes, features, requires_grad=True)
    widths = [ours.proj_size or hidden, hidden][: 1 + (kind == "LSTM")] * choose(0, 1)
    count = ours.num_layers * (1 + ours.bidirectional)
    states = [torch.randn(count, *batch, width, requires_grad=True) for width in widths]

    def run(layer):
        given = x
        if form == "packed":
            given = pack_padded_sequence(x, lengths, options["batch_first"], enforce_sorted=False)
        state = None if not states else states[0] if len(states) == 1 else tuple(states)
        return everything(layer, layer(given, state), x, *states)

    assert_alike(ours, stock, run)
    assert ours.last_path == "cpu kernels"


@pytest.mark.parametrize("kind", KINDS)
def test_state_dict_repr_and_copies(kind):
    ours, stock = twins(kind, 3, 4, 2, bidirectional=True)
    assert repr(ours) == repr(stock)
    assert list(ours.state_dict()) == list(stock.state_dict())
    x = torch.randn(5, 2, 3)
    expected = ours(x)[0]
    ours.flatten_parameters()
    for twin in (copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
        assert torch.equal(twin(x)[0], expected)
        twin.weight_hh_l0.data.mul_(2)  # no version counter sees this
        stock.load_state_dict(twin.state_dict())
        assert_close(twin(x)[0], stock(x)[0])
    assert torch.equal(ours(x)[0], expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "arguments",
    [
        [torch.zeros(5, 2, 7)],
        [torch.zeros(1, 5, 2, 3)],
        [torch.zeros(5, 2, 3, dtype=torch.float64)],
        [torch.zeros(5, 2, 3, dtype=torch.int64)],
        [torch.zeros(5, 2, 3), torch.zeros(1, 3, 4)],
        [torch.zeros(5, 3), torch.zeros(1, 1, 4)],
    ],
)
def test_mistakes_raise_what_pytorch_raises(kind, arguments):
    x, *states = arguments
    states = [(state, state) if kind == "LSTM" else state for state in states]
    errors = []
    for layer in twins(kind, 3, 4):
        with pytest.raises((ValueError, RuntimeError)) as caught:
            layer(x, *states)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]


@pytest.mark.parametrize("kind", KINDS)
def test_float64_goes_through_pytorch(kind):
    ours, stock = twins(kind, 3, 4, dtype=torch.float64)
    x = torch.randn(5, 2, 3, dtype=torch.float64)
    assert torch.equal(ours(x)[0], stock(x)[0])
    assert ours.last_path == "pytorch: no kernels for torch.float64"


@pytest.mark.parametrize("kind", KINDS)
def test_second_derivatives(kind):
    x = torch.randn(5, 2, 3, requires_grad=True)

    def penalty_gradients(layer):
        (slope,) = torch.autograd.grad(layer(x)[0].sin().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), [x, *layer.parameters()])

    assert_alike(*twins(kind, 3, 4, bidirectional=True), penalty_gradients)


def test_retained_graph_and_outputs_changed_in_place():
    x = torch.randn(5, 2, 3)

    def twice(layer):
        output, state = layer(x)
        output.mul_(2).sum().backward(retain_graph=True)
        state.sum().backward()
        return [parameter.grad for parameter in layer.parameters()]

    assert_alike(*twins("GRU", 3, 4), twice)


def test_a_frozen_layer_passes_gradients_on():
    x = torch.randn(5, 2, 3, requires_grad=True)
    layers = [layer.requires_grad_(False) for layer in twins("LSTM", 3, 4)]
    assert_alike(*layers, lambda layer: torch.autograd.grad(layer(x)[0].sin().sum(), x))


def test_dropout_acts_between_layers_in_training_only():
    ours, stock = twins("LSTM", 3, 4, 2, dropout=1.0)
    x = torch.randn(5, 2, 3)
    assert_alike(ours, stock, lambda layer: flat(layer.train()(x)) + flat(layer.eval()(x)))
    assert not torch.equal(ours.train()(x)[0], ours.eval()(x)[0])


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
@pytest.mark.parametrize("kind", KINDS)
def test_nan_and_infinity_spread_as_in_pytorch(kind, value):
    ours, stock = twins(kind, 3, 4)
    x = torch.randn(5, 2, 3)
    x[2, 0, 1] = value
    torch.testing.assert_close(ours(x)[0], stock.double()(x.double())[0].float(), equal_nan=True)


def test_autocast_stays_on_the_kernels():
    ours, stock = twins("LSTM", 3, 4)
    x = torch.randn(5, 2, 3).bfloat16().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        results = ours(x)
        found = everything(ours, results, x)
    assert ours.last_path == "cpu kernels"
    for actual, expected in zip(found, everything(stock, stock(x.float()), x), strict=True):
        assert_close(actual, expected, torch.bfloat16)


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_one_graph_under_torch_compile(kind):
    ours, stock = twins(kind, 3, 4, bidirectional=True, batch_first=True)
    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(ours, fullgraph=True, backend=counter)
    for shape in ((2, 5, 3), (4, 7, 3), (3, 2, 3)):
        x = torch.randn(shape, requires_grad=True)
        found = everything(ours, compiled(x), x)
        for actual, expected in zip(found, everything(stock, stock(x), x), strict=True):
            assert_close(actual, expected)
    with torch.no_grad():
        assert_close(compiled(x)[0], stock(x)[0])
    # Once for the first shape, once for all others, and once without gradients.
    assert ["recurra.forward" in graph.code for graph in counter.graphs] == [True] * 3


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_forward_mode_under_torch_compile():
    ours, stock = twins("GRU", 3, 4)
    x = torch.randn(3, 2, 3)

    def tangent(layer):
        return torch.func.jvp(lambda x: layer(x)[0], (x,), (torch.ones_like(x),))[1]

    assert_close(torch.compile(tangent, backend="aot_eager")(ours), tangent(stock))


def test_selective_checkpointing_sees_every_operation():
    x = torch.randn(5, 2, 3, requires_grad=True)
    keep_clones = partial(create_selective_checkpoint_contexts, [torch.ops.aten.clone.default])

    def run(layer):
        return everything(layer, checkpoint(layer, x, use_reentrant=False, context_fn=keep_clones))

    assert_alike(*twins("GRU", 3, 4), run)


def test_sizes_from_numpy_and_attributes_of_the_users_own():
    layer = torch.nn.LSTM(3, 4, bidirectional=True, proj_size=np.int64(2))
    layer.output_size = layer.directions = 7
    assert recurra.nn.accelerate(layer).swapped == ("",)
    assert (layer(torch.zeros(5, 3))[0].shape, layer.output_size) == ((5, 4), 7)
    with pytest.raises(ValueError, match="only supported for LSTM"):
        recurra.nn.GRU(3, 4, proj_size=2)


def test_function_transforms_and_batched_gradients():
    x = torch.randn(3, 2, 3)

    def jacobians(layer):
        def run(x):
            return layer(x)[0]

        batched = torch.autograd.functional.jacobian(run, x, vectorize=True)
        return batched, torch.func.jacrev(run)(x)

    assert_alike(*twins("GRU", 3, 4), jacobians)


def test_tracing_and_export_record_pytorchs_own_operator():
    ours, stock = twins("GRU", 3, 4)
    x, other = torch.randn(2, 5, 2, 3)
    with warnings.catch_warnings(action="ignore"):
        recorded = torch.jit.trace(ours, x), torch.export.export(ours, (x,)).module()
        torch.jit.save(recorded[0], io.BytesIO())
    for module in recorded:
        assert_close(module(other)[0], stock(other)[0])


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: prune.l1_unstructured(layer, "weight_hh_l0", 0.5),
        lambda layer: parametrizations.weight_norm(layer, "weight_hh_l0"),
    ],
)
def test_weights_that_are_computed(change):
    x, layers = torch.randn(5, 2, 3), twins("LSTM", 3, 4)
    for layer in layers:
        change(layer)
    assert_alike(*layers, lambda layer: everything(layer, layer(x)))


@pytest.mark.parametrize(
    ("kind", "options"),
    [("LSTM", {}), ("GRU", {"bias": False}), ("RNN", {}), ("RNN", {"nonlinearity": "relu"})],
)
def test_a_layer_from_a_cell_shares_its_weights_and_repeats_its_loop(kind, options):
    cell, x = getattr(torch.nn, f"{kind}Cell")(3, 4, **options), torch.randn(2, 5, 3)
    layer = recurra.nn.from_cell(cell, batch_first=True)
    assert list(map(id, layer.parameters())) == list(map(id, cell.parameters()))
    state, outputs = None, []
    for row in x.unbind(1):
        state = cell(row, state)
        outputs.append(state[0] if kind == "LSTM" else state)
    last = tuple(item[None] for item in state) if kind == "LSTM" else state[None]
    expected = everything(cell, (torch.stack(outputs, 1), last))
    for pair in zip(everything(layer, layer(x)), expected, strict=True):
        assert_close(*pair)
    assert layer.last_path == "cpu kernels"
    cell.double()
    assert_close(layer(x.double())[0], expected[0])


def test_cells_that_no_layer_can_stand_for():
    class Own(torch.nn.GRUCell):
        def forward(self, x, h):
            return h + super().forward(x, h)

    for wrong in (Own(3, 4), torch.nn.GRU(3, 4), "gru"):
        with pytest.raises(TypeError, match="LSTMCell, GRUCell or RNNCell with PyTorch's forward"):
            recurra.nn.from_cell(wrong)
    with pytest.raises(ValueError, match="computes its weight_hh at each call"):
        recurra.nn.from_cell(parametrizations.weight_norm(torch.nn.GRUCell(3, 4), "weight_hh"))


@pytest.mark.parametrize("shape", [(4, 3), (2, 4, 3)], ids=["unbatched", "batched"])
def test_a_small_full_batch_is_one_node_of_autograd(shape):
    ours, stock = twins("GRU", 3, 4, 2, bidirectional=True, batch_first=True)
    x, h = torch.randn(shape), torch.randn(4, *shape[:-2], 4, requires_grad=True)
    assert ours(x, h)[0].grad_fn.name() == "_LayersBackward"
    for again in (False, True):  # which runs the layers once more, in PyTorch
        found, expected = (
            torch.autograd.grad(layer(x, h)[1].sum(), [h, *layer.parameters()], create_graph=again)
            for layer in (ours, stock)
        )
        for pair in zip(found, expected, strict=True):
            assert_close(*pair)
