"""`Recurrent`: ragged batches, users' cells, dropout, mistakes, threads."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn.functional import layer_norm
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from recurra import RecurraError
from recurra.graph import CellError, cell, tanh
from recurra.nn import Recurrent
from support.cells import OWN, two_children
from support.comparison import assert_close

sigmoid = torch.sigmoid


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def affine(w, name, *operands):
    total = sum(x @ w[f"{letter}_{name}"].T for letter, x in zip("WU", operands, strict=False))
    return total + w.get(f"b_{name}", 0)


def lstm(w, x, h, c, gate=affine, squash=torch.tanh):
    i, f, g, o = (gate(w, name, x, h) for name in "ifgo")
    c = sigmoid(f + w.get("peep_f", 0) * c) * c + sigmoid(i + w.get("peep_i", 0) * c) * g.tanh()
    return sigmoid(o + w.get("peep_o", 0) * c) * squash(c), c


def normalised_lstm(w, x, h, c):
    def normalised(z, name):
        return layer_norm(z, z.shape[-1:], w[f"gain_{name}"], w[f"shift_{name}"])

    def gate(w, name, x, h):
        return normalised(affine(w, name, x, h), name)

    return lstm(w, x, h, c, gate, lambda c: normalised(c, "c").tanh())


def mogrifier(w, x, h, c):
    x = 2 * sigmoid(affine(w, "q1", h)) * x
    h = 2 * sigmoid(affine(w, "r2", x)) * h
    return lstm(w, 2 * sigmoid(affine(w, "q3", h)) * x, h, c)


def gru_original(w, x, h):
    candidate = affine(w, "n", x, sigmoid(affine(w, "r", x, h)) * h).tanh()
    return [torch.lerp(candidate, h, sigmoid(affine(w, "z", x, h)))]


def mgu(w, x, h):
    f = sigmoid(affine(w, "f", x, h))
    return [torch.lerp(h, affine(w, "n", x, f * h).tanh(), f)]


# The papers' equations in plain PyTorch, which owes nothing to the graph.
BY_HAND = {
    "jordan": lambda w, x, y: [affine(w, "y", affine(w, "h", x, y).tanh()).tanh()],
    "lstm": lstm,
    "peephole": lstm,
    "mlstm": lambda w, x, h, c: lstm(w, x, affine(w, "mx", x) * affine(w, "mh", h), c),
    "gru-original": gru_original,
    "mgu": mgu,
    "normalised_lstm": normalised_lstm,
    "mogrifier": mogrifier,
}


@pytest.mark.parametrize("name", BY_HAND)
def test_deep_bidirectional_cells_against_a_loop_by_hand(name):
    layer = Recurrent(OWN.get(name, name), 12, 6, num_layers=2, bidirectional=True)
    x = expected = torch.randn(5, 3, 12, requires_grad=True)
    for depth in range(2):
        sides = []
        for suffix, order in ((f"_l{depth}", 1), (f"_l{depth}_reverse", -1)):
            w = {n.removesuffix(suffix): p.double() for n, p in layer.named_parameters()}
            state, outputs = [torch.zeros(3, 6).double()] * len(layer.layouts[0].graph.states), []
            for row in expected.double().unbind()[::order]:
                state = BY_HAND[name](w, row, *state)
                outputs.append(state[0])
            sides.append(torch.stack(outputs[::order]))
        expected = torch.cat(sides, dim=2)
    found = [
        [output, *torch.autograd.grad(output.sin().sum(), [x, *layer.parameters()])]
        for output in (layer(x)[0], expected)
    ]
    for actual, truth in zip(*found, strict=True):
        assert_close(actual, truth)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_padding_is_never_read(dtype):
    layer = Recurrent("lstm", 3, 4, bidirectional=True, dtype=dtype)
    lengths, x = [2, 7, 0], torch.randn(7, 3, 3, dtype=dtype)
    x[2:, 0] = x[:, 2] = torch.nan
    state = tuple(torch.randn(2, 2, 3, 4, dtype=dtype))
    output, last = layer(x.requires_grad_(), state, lengths=lengths)
    assert not output[2:, 0].any()
    assert not output[:, 2].any()
    _, alone = layer(x[:2, :1], tuple(item[:, :1] for item in state))
    for initial, final, short in zip(state, last, alone, strict=True):
        assert torch.equal(final[:, 2], initial[:, 2])
        assert_close(final[:, :1], short, dtype)
    (output.sum() + last[1].sum()).backward()
    assert all(tensor.grad.isfinite().all() for tensor in (x, *layer.parameters()))


def test_every_form_of_batch_gives_the_same():
    layer, lengths = Recurrent("gru", 3, 4, bidirectional=True), [2, 5, 1]
    x = torch.randn(3, 3, 5).permute(2, 0, 1)  # not contiguous
    output, state = layer(x, lengths=torch.tensor(lengths))

    def end_to_end(padded):
        return torch.cat([padded[:length, b] for b, length in enumerate(lengths)])

    ragged, ragged_state = layer.ragged(end_to_end(x), lengths)
    packed, packed_state = layer(pack_padded_sequence(x, lengths, enforce_sorted=False))
    layer.batch_first = True
    first, first_state = layer(x.transpose(0, 1), lengths=lengths)
    assert torch.equal(ragged, end_to_end(output))
    assert torch.equal(pad_packed_sequence(packed)[0], output)
    assert torch.equal(first.transpose(0, 1), output)
    assert all(torch.equal(other, state) for other in (ragged_state, packed_state, first_state))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(0, 2, 3), (5, 0, 3)])
def test_empty_input(shape, dtype):
    layer = Recurrent("gru", 3, 4, dtype=dtype)
    output, state = layer(torch.zeros(shape, dtype=dtype))
    assert (output.shape, state.shape) == ((*shape[:2], 4), (1, shape[1], 4))
    output.sum().backward()
    assert not any(p.grad.any() for p in layer.parameters() if p.grad is not None)


def test_a_cell_with_several_inputs():
    layer = Recurrent(two_children, 3, 4)
    inputs = tuple(torch.randn(1, 6, width) for width in (3, 4, 4))
    assert_close(layer.numpy().stream().step([x[0].numpy() for x in inputs]), layer(inputs)[0][0])
    assert_close(layer(inputs)[0], layer.double()(tuple(x.double() for x in inputs))[0])

    @cell(state="h")
    def shifted(w, x, shift, h):
        return tanh(w.h(x + shift, h))

    with pytest.raises(CellError, match="cannot be stacked: all layers get the same further"):
        Recurrent(shifted, 3, 4, num_layers=2)


def test_sizes_and_initial_weights():
    @cell(state={"h": "narrow", "c": "hidden"}, init={"b_c": 1})
    def narrowing(w, x, h, c):
        c = tanh(w.c(x, h) + c)
        return w.h(c, bias=False), c

    layer = pickle.loads(pickle.dumps(Recurrent(narrowing, 3, 25, sizes={"narrow": 2})))
    shapes = {name: tuple(p.shape) for name, p in layer.named_parameters()}
    assert shapes == {"W_c_l0": (25, 3), "U_c_l0": (25, 2), "b_c_l0": (25,), "W_h_l0": (2, 25)}
    assert (layer.b_c_l0 == 1).all()
    assert 0.15 < layer.W_c_l0.abs().max() <= 0.2
    assert [s.shape for s in layer(torch.zeros(4, 5, 3))[1]] == [(1, 5, 2), (1, 5, 25)]


def test_recurrent_dropout_keeps_one_mask_for_a_sequence():
    layer = Recurrent("elman-linear", 1, 50, recurrent_dropout=0.5)
    with torch.no_grad():
        layer.U_h_l0.copy_(torch.eye(50))
        layer.b_h_l0.zero_()
    x, ones = torch.zeros(3, 40, 1), torch.ones(1, 40, 50)
    output, _ = layer(x, ones)
    assert layer.last_path == "cpu kernels"
    kept = output[0] != 0
    assert 0.45 < kept.float().mean() < 0.55
    assert not torch.equal(kept[0], kept[1])
    assert torch.equal(output, torch.tensor([2.0, 4, 8])[:, None, None] * kept)
    assert (layer.eval()(x, ones)[0] == 1).all()


def test_lengths_and_dropout_under_torch_compile():
    layer = Recurrent("peephole", 3, 4, num_layers=2, recurrent_dropout=0.5)
    x, lengths = torch.randn(5, 3, 3, requires_grad=True), torch.tensor([2, 5, 0])
    found = []
    for run in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager")):
        torch.manual_seed(1)
        output, _ = run(x, lengths=lengths)
        found.append([output, *torch.autograd.grad(output.sum(), [x, *layer.parameters()])])
    assert all(map(torch.equal, *found))


def test_recurrent_dropout_that_would_do_nothing_is_refused():
    independent = cell()(lambda w, x, h: tanh(w.a(x) + w.u * h))
    with pytest.raises(CellError, match="the state h of the cell '<lambda>' enters no matrix"):
        Recurrent(independent, 3, 4, recurrent_dropout=0.5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_recordings_that_would_freeze_the_lengths_are_refused():
    layer, x = Recurrent("gru", 3, 4), torch.randn(3, 2, 3)
    with pytest.raises(RecurraError, match="cannot be traced"):
        torch.jit.trace(layer, x)
    with pytest.raises(RecurraError, match="only at a fixed shape"):
        torch.export.export(layer, (x,), {"lengths": torch.tensor([1, 2])})
    assert_close(torch.export.export(layer, (x,)).module()(-x)[0], layer(-x)[0])


def test_the_pytorch_path_passes_finite_differences_twice():
    layer = Recurrent("peephole", 2, 3, bidirectional=True, dtype=torch.float64)
    x = torch.randn(3, 2, 2, dtype=torch.float64, requires_grad=True)
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda x: layer(x, lengths=[2, 3])[0], x, fast_mode=True)


X = torch.zeros(5, 2, 3)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X[0], {}, r"expected x of shape \[time, batch, 3\], got \[2, 3\]"),
        (X[..., :2], {}, r"got \[5, 2, 2\]"),
        (X.numpy(), {}, "expected x as a tensor, got a ndarray"),
        (X.long(), {}, "the weights are torch.float32 on cpu, but x is torch.int64"),
        (X.double(), {}, "but x is torch.float64"),
        (X, {"lengths": [1, 6]}, "lengths must be from 0 to 5, got 1 to 6"),
        (X, {"lengths": [-1, 2]}, "lengths must be from 0 to 5"),
        (X, {"lengths": [1]}, "expected 2 lengths, one for each sequence, got 1"),
        (X, {"lengths": [1.5, 2]}, "lengths must be a list of integers"),
        (X, {"lengths": [[1, 2]]}, "lengths must be a list of integers"),
        (X, {"state": torch.zeros(1, 2, 4)}, r"expected a tuple of the states \(h, c\)"),
        (X, {"state": (X, X)}, r"expected the state h of shape \[1, 2, 4\], got \[5, 2, 3\]"),
        (PackedSequence(X[:, 0], torch.tensor([2, 3])), {}, "batch sizes must not grow"),
        (PackedSequence(X[:, 0], torch.tensor([9, 1])), {}, "must be from 0 to 5"),
    ],
)
def test_mistakes_raise(x, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Recurrent("lstm", 3, 4)(x, **options)


def test_a_parameter_of_the_wrong_shape_raises():
    layer = Recurrent("lstm", 3, 4)
    layer.W_i_l0 = torch.nn.Parameter(torch.zeros(3, 4))
    with pytest.raises(ValueError, match=r"W_i must be contiguous float32 of shape \[4, 3\]"):
        layer(X)


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


def step(layer, x):
    output, _ = layer(x)
    return [output, *torch.autograd.grad(output.sum(), list(layer.parameters()))]


@pytest.mark.usefixtures("two_threads")
def test_threads_share_a_layer():
    layer, batches = Recurrent("lstm", 32, 64), torch.randn(8, 20, 16, 32)
    serial = [step(layer, x) for x in batches]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda x: step(layer, x), batches))
    assert all(all(map(torch.equal, *pair)) for pair in zip(serial, together, strict=True))


@pytest.mark.usefixtures("two_threads")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_runs_on_one_thread():
    layer, x = Recurrent("lstm", 32, 64), torch.randn(20, 16, 32)
    expected = layer(x)[0]

    def in_child():
        assert torch.equal(layer(x)[0], expected)

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
