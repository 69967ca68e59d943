"""The cells of recent papers against their equations, and what their notation needs of a layer."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import recurra.nn
from recurra import graph as g
from recurra.errors import ShapeError
from recurra.graph import CellError, cell
from recurra.kernels.cpu.layer import NumpyLayer
from support import cells
from support.comparison import assert_close


def mingru(w, x, h):
    z = torch.sigmoid(functional.linear(x, w["W_z"], w["b_z"]))
    h = (1 - z) * h + z * functional.linear(x, w["W_h"], w["b_h"])
    return h, h


def sru(w, x, c):
    f, r = (torch.sigmoid(x @ w[f"W_{n}"].T + w[f"v_{n}"] * c + w[f"b_{n}"]) for n in "fr")
    c = f * c + (1 - f) * (x @ w["W_c"].T)
    return r * c + (1 - r) * (x @ w["W_highway"].T if "W_highway" in w else x), c


def slstm_unstabilised(w, x, h, c, n):
    z, i, f, o = (
        x @ w[f"W_{k}"].T + h @ torch.block_diag(*w[f"W_h{k}"].chunk(4)).T + w[f"b_{k}"]
        for k in "zifo"
    )
    c, n = f.sigmoid() * c + i.exp() * z.tanh(), f.sigmoid() * n + i.exp()
    h = o.sigmoid() * c / n
    return h, h, c, n


def cfc(w, x, dt, h):
    both = functional.linear(torch.cat([x, h], 1), torch.cat([w["W_backbone"], w["U_backbone"]], 1))
    backbone = 1.7159 * torch.tanh(2 / 3 * (both + w["b_backbone"]))
    f, first, last = (functional.linear(backbone, w[f"W_{k}"], w[f"b_{k}"]) for k in "fgh")
    gate = torch.sigmoid(-f * dt)
    h = gate * first.tanh() + (1 - gate) * last.tanh()
    return h, h


def looped(step, count, layer, inputs):
    """In float64: the output, and the leaves whose gradients match those of the layer's."""
    w = {n[:-3]: p.detach().double().requires_grad_() for n, p in layer.named_parameters()}
    inputs = [x.detach().double().requires_grad_() for x in inputs]
    states, outputs = [torch.zeros(inputs[0].shape[1], layer.hidden_size).double()] * count, []
    for now in zip(*inputs, strict=True):
        output, *states = step(w, *now, *states)
        outputs.append(output)
    return torch.stack(outputs), [*inputs, *w.values()]


@pytest.mark.parametrize(
    ("name", "step", "states", "width"),
    [
        ("mingru", mingru, 1, 5),
        ("sru", sru, 1, 5),
        ("sru", sru, 1, 8),
        ("slstm", slstm_unstabilised, 3, 5),
        ("cfc", cfc, 1, 5),
    ],
)
def test_a_cell_follows_its_paper(name, step, states, width):
    torch.manual_seed(0)
    layer = recurra.nn.Recurrent(name, width, 8)
    inputs = [torch.randn(7, 3, width), *[3 * torch.rand(7, 3, 1)] * (name == "cfc")]
    inputs = [x.requires_grad_() for x in inputs]
    output = layer(tuple(inputs) if name == "cfc" else inputs[0])[0]
    assert layer.last_path == "cpu kernels"
    expected, leaves = looped(step, states, layer, inputs)
    assert_close(output, expected)
    seed = torch.randn_like(output)
    found = torch.autograd.grad(output, [*inputs, *layer.parameters()], seed)
    for ours, truth in zip(
        found, torch.autograd.grad(expected, leaves, seed.double()), strict=True
    ):
        assert_close(ours, truth, floor=0.1)


@pytest.mark.parametrize("bias", [-300.0, 300.0])
def test_the_stabiliser_keeps_extreme_input_gates_exact(bias):
    """A constant in the input gate's exponent cancels between the memory and its normaliser."""
    torch.manual_seed(0)
    layer, x = recurra.nn.Recurrent("slstm", 3, 4), torch.randn(6, 2, 3)
    expected = layer(x)[0]
    layer.b_i_l0.data += bias
    output = layer(x)[0]
    torch.testing.assert_close(output, expected, rtol=0, atol=1e-4)
    assert all(d.isfinite().all() for d in torch.autograd.grad(output.sum(), [*layer.parameters()]))


def test_heads_store_only_their_blocks_and_must_divide_the_sizes():
    assert recurra.nn.Recurrent("slstm", 3, 12).W_hi_l0.shape == (12, 3)
    assert recurra.nn.Recurrent("slstm", 3, 10, sizes={"heads": 2}).W_hi_l0.shape == (10, 5)
    with pytest.raises(CellError, match=r"builtin\.py:\d+: 4 heads cannot share 10 .* pass sizes"):
        recurra.nn.Recurrent("slstm", 3, 10)


@pytest.mark.parametrize(("steps", "size"), [(1, 1), (9, 7)])
def test_wide_heads_with_weights_in_place_and_packed(steps, size):
    torch.manual_seed(0)
    layer = recurra.nn.Recurrent("slstm", 3, 420, sizes={"heads": 2})
    x = torch.randn(steps, size, 3)
    state = tuple(torch.rand(1, size, 420) + 0.5 for _ in range(4))
    found = [layer(x, state)[0]]
    found += torch.autograd.grad(found[0].square().sum(), [*layer.parameters()])
    kept = {dtype: layer.numpy(dtype)(x, state)[0] for dtype in ("float32", "bfloat16", "int8")}
    expected = [layer.double()(x.double(), tuple(s.double() for s in state))[0]]
    expected += torch.autograd.grad(expected[0].square().sum(), [*layer.parameters()])
    for ours, truth in zip(found, expected, strict=True):
        assert_close(ours, truth)
    for dtype, output in kept.items():
        assert_close(output, expected[0], torch.float32 if dtype == "float32" else torch.bfloat16)


def test_detach_passes_numbers_and_no_gradient():
    @cell(state="h")
    def rounded(w, x, h):
        return h + x + g.detach((x > 0) - x)

    x = torch.randn(4, 2, 3, requires_grad=True)
    output, h = recurra.nn.Recurrent(rounded, 3, 3)(x)
    assert_close(output, (x > 0).cumsum(0))
    assert torch.autograd.grad(h.sum(), x)[0].eq(1).all()


def test_a_rows_maximum_shares_its_gradient_between_ties_and_shows_nan():
    @cell(state="h")
    def largest(w, x, h):
        return g.row_max(x)

    x = -torch.rand(1, 3, 19) - 1
    x[0, 0, [2, 18]], x[0, 2, 17] = -0.5, torch.nan
    output = recurra.nn.Recurrent(largest, 19, 1)(x.requires_grad_())[0]
    expected = x.amax(2, keepdim=True)
    torch.testing.assert_close(output, expected, equal_nan=True)
    ours, truth = (torch.autograd.grad(y.sum(), x)[0][0, :2] for y in (output, expected))
    assert_close(ours, truth)


def test_constant_arrays_are_buffers_that_survive_a_reset():
    layer = recurra.nn.Recurrent(cells.current, 3, 5, device="meta").to_empty(device="cpu")
    layer.reset_parameters()
    assert [name for name, _ in layer.named_buffers()] == ["constant1_l0", "constant2_l0"]
    assert_close(layer.constant1_l0, cells.MIXING.T)
    assert_close(layer.constant2_l0, np.linspace(1, 2, 5))
    assert layer.sharpness_l0.shape == (1,)


@pytest.fixture(scope="module")
def conditioned():
    """Two layers with a static input, their inputs, and the results of ordinary inputs."""

    def equations(w, x, dt, context, h):
        return h + dt * g.tanh(w.h(x, context, h))

    torch.manual_seed(0)
    sizes = {"dt": 1, "context": 2}
    layer = recurra.nn.Recurrent(cell(static="context")(equations), 3, 4, 2, sizes=sizes)
    x, dt, context = torch.randn(5, 3, 3), torch.rand(5, 3, 1), torch.randn(3, 2).requires_grad_()
    output = x
    for number, width in enumerate((3, 4)):
        single = recurra.nn.Recurrent(cell()(equations), width, 4, sizes=sizes)
        own = layer.state_dict().items()
        single.load_state_dict({k[:-1] + "0": v for k, v in own if k.endswith(str(number))})
        output = single((output, dt, context.expand(5, 3, 2)), lengths=LENGTHS)[0]
    return layer, x, dt, context, output, torch.autograd.grad(output.sum(), context)[0]


LENGTHS = [2, 5, 3]


def end_to_end(padded):
    return torch.cat([padded[:length, n] for n, length in enumerate(LENGTHS)])


@pytest.mark.parametrize("form", ["padded", "batch_first", "packed", "ragged"])
def test_further_inputs_reach_every_layer_and_a_static_one_every_step(form, conditioned):
    layer, x, dt, context, expected, gradient = conditioned
    layer.batch_first = form == "batch_first"
    stored = NumpyLayer.restore(*layer.numpy().export())
    if form == "packed":
        packed = [pack_padded_sequence(t, LENGTHS, enforce_sorted=False) for t in (x, dt)]
        output = pad_packed_sequence(layer((*packed, context))[0])[0]
    elif form == "ragged":
        given, expected = (end_to_end(x), end_to_end(dt)), end_to_end(expected)
        output = layer.ragged((*given, context), LENGTHS)[0]
        assert_close(stored.ragged((*given, context.detach()), LENGTHS)[0], expected)
    else:
        x, dt, expected = (t.transpose(0, 1) if layer.batch_first else t for t in (x, dt, expected))
        output = layer((x, dt, context), lengths=LENGTHS)[0]
        assert_close(stored((x, dt, context.detach()), lengths=LENGTHS)[0], expected)
    assert_close(output, expected)
    assert_close(torch.autograd.grad(output.sum(), context)[0], gradient)


def test_mistakes_in_further_inputs_are_named(conditioned):
    layer, x, dt, context, *_ = conditioned
    layer.batch_first = False
    with pytest.raises(
        ShapeError, match=r"static input context of shape \[3, 2\], got \[5, 3, 2\]"
    ):
        layer((x, dt, context.expand(5, 3, 2)))
    packed = [pack_padded_sequence(x, [5, 3, 2]), pack_padded_sequence(dt, [4, 4, 2])]
    with pytest.raises(ShapeError, match="the same lengths"):
        layer((*packed, context))


@pytest.mark.parametrize(
    "equations",
    [lambda w, x, h: w.constant1 * h * np.ones(4), lambda w, x, h: np.ones(4) * h * w.constant1],
)
def test_a_learnt_weight_does_not_become_a_constant_by_its_name(equations):
    with pytest.raises(CellError, match="constant1 is the name of a constant array"):
        cell()(equations).trace(3, 4)


def test_the_outline_of_a_cell_that_divides_a_size():
    narrow = cell()(lambda w, x, h: w.up(w.down(x, h, size=g.size_of(h) // 8)))
    assert "W_down" in narrow.outline().weights


def test_a_tree_cell_has_no_output_of_its_own():
    @cell(state="h", output="y")
    def join(w, x, h, h_right):
        return w.y(h), g.tanh(w.h(x, h, h_right))

    with pytest.raises(CellError, match="a cell for trees has no `output`"):
        recurra.nn.Recursive(join, 3, 4)


def test_recurrent_dropout_on_a_chosen_state():
    @cell(state=("y", "m"))
    def two(w, x, y, m):
        return w.y(m, bias=False), g.tanh(w.m(x, y))

    layer = recurra.nn.Recurrent(two, 3, 4, recurrent_dropout=1.0, dropout_state="m")
    output, (_, m) = layer(torch.randn(5, 2, 3))
    assert m.any()
    assert not output.any()
    with pytest.raises(CellError, match="dropout_state is one of y, m, got 'c'"):
        recurra.nn.Recurrent(two, 3, 4, dropout_state="c")


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda v: v.chunk(4, -1), "a value has no .chunk. Give each gate its own map"),
        (lambda v: v.view(4, -1), r"write w.name\(h, heads=4\)"),
        (lambda v: v.sigmoid(), r"Write sigmoid\(value\)"),
        (lambda v: v.cumsum(1), "the functions of recurra.graph"),
        (lambda v: torch.cat([v, v]), r"as in w.name\(x, h\)"),
        (lambda v: nn.functional.gelu(v), r"Write gelu\(value\)"),
        (lambda v: v * torch.ones(4), "For constants, use a NumPy array"),
        (lambda v: v * np.ones((2, 2)), r"expected a vector of numbers, got float64 of shape"),
        (lambda v: np.ones((4, 3)) @ v, "the array takes 3 numbers, but the value has 4"),
        (lambda v: v * [], "expected a vector of numbers"),
        (lambda v: v % 2, "pass it as a further input"),
        (lambda v: (v > 0) & (v < 1), r"write a \* b"),
        (lambda v: 2**v, r"write exp\(value \* math.log\(2\)\)"),
    ],
)
def test_a_missing_operation_says_what_to_write(mistake, advice):
    @cell(state="h")
    def wrong(w, x, h):
        return mistake(h)

    with pytest.raises(CellError, match=advice) as caught:
        wrong.trace(3, 4)
    assert str(caught.value).startswith(f"{__file__}:{mistake.__code__.co_firstlineno}: ")
