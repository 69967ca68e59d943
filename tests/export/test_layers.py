import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator

import recurra.nn
from recurra.cells import BUILT_IN
from recurra.export import ExportError, to_onnx
from recurra.export.onnx import recurrent
from recurra.export.onnx.standard_cells import recognise
from recurra.graph import cell, layer_norm, log, sigmoid, tanh
from recurra.graph.interpreter import interpret
from recurra.graph.stacks import bare
from recurra.nn import CRF, Attentive, Recurrent, Recursive
from support import cells
from support.exports import checked_session

OPERATORS = {
    **dict.fromkeys(["elman", "elman-relu"], "RNN"),
    "lstm": "LSTM",
    **dict.fromkeys(["gru", "gru-original"], "GRU"),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "layer.onnx"


def exported(layer, path, **options):
    """A function of the export's named inputs, and the recurrent operators that it uses."""
    to_onnx(layer, path, **options)
    session = checked_session(path)
    used = {node.op_type for node in onnx.load(path).graph.node} & {"RNN", "LSTM", "GRU", "Scan"}
    return lambda **given: session.run(None, {k: np.asarray(v) for k, v in given.items()}), used


def assert_same(actual, results):
    output, state = results
    for got, wanted in zip(actual, [output, *listed(state)], strict=True):
        np.testing.assert_allclose(got, wanted.detach().float(), rtol=2e-5, atol=2e-5, strict=True)


def listed(state):
    return list(state) if isinstance(state, tuple) else [state]


def assert_ragged_batches_agree(layer, run):
    """With initial states, an empty row and NaN in the padding, against PyTorch in float64."""
    graph = layer.layouts[0].graph
    lengths, count = torch.tensor([2, 7, 0]), layer.num_layers * (1 + layer.bidirectional)
    padding = (torch.arange(8)[:, None] >= lengths)[..., None]
    inputs = {
        name: torch.randn(8, 3, width).masked_fill(padding, torch.nan)
        for name, width in graph.inputs
    }
    inputs |= {name: torch.randn(3, dict(graph.inputs)[name]) for name in graph.static}
    states = {f"initial_{name}": torch.randn(count, 3, width) for name, width in graph.states}
    x, state = (tuple(t.double() for t in group.values()) for group in (inputs, states))
    expected = layer.double()(bare(x), bare(state), lengths=lengths)
    assert expected[0].isfinite().all()
    assert_same(run(**inputs, **states, lengths=lengths), expected)


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_cells_take_their_operator_and_any_shape(name, path):
    layer = Recurrent(name, 10, 5, 2, bidirectional=True, sizes={"heads": 5}).double()
    run, used = exported(layer, path)
    assert used == {OPERATORS.get(name, "Scan")}
    for steps, size in [(1, 1), (7, 2), (300, 5), (0, 2), (4, 0)]:
        inputs = {n: torch.randn(steps, size, width) for n, width in layer.layouts[0].graph.inputs}
        assert_same(run(**inputs), layer(bare([x.double() for x in inputs.values()])))
    assert_ragged_batches_agree(layer, exported(layer, path, lengths=True, state=True)[0])


@pytest.mark.parametrize(
    "own",
    [
        cells.OWN["normalised_lstm"],
        cells.OWN["mogrifier"],
        cells.two_children,
        cells.every_operation,
        cells.odd_wiring,
        cells.current,
    ]
    + [cells.random_cell(seed) for seed in range(3)],
    ids=lambda own: own.name,
)
def test_any_other_cell_becomes_a_scan(own, path):
    layer = Recurrent(own, 3, 4, bidirectional=True)
    run, used = exported(layer, path, lengths=True, state=True)
    assert used == {"Scan"}
    assert_ragged_batches_agree(layer, run)


@pytest.mark.parametrize(
    ("kind", "arguments", "operator"),
    [
        ("LSTM", {}, "LSTM"),
        ("LSTM", {"num_layers": 2, "bias": False, "batch_first": True, "dropout": 0.5}, "LSTM"),
        ("LSTM", {"num_layers": 2, "proj_size": 2, "bidirectional": True}, "Scan"),
        ("GRU", {"num_layers": 2, "bidirectional": True, "batch_first": True}, "GRU"),
        ("GRU", {"bias": False, "dtype": torch.float64}, "GRU"),
        ("RNN", {"bidirectional": True}, "RNN"),
        ("RNN", {"nonlinearity": "relu", "bias": False}, "RNN"),
    ],
)
def test_drop_ins_repeat_pytorch(kind, arguments, operator, path):
    stock = getattr(torch.nn, kind)(3, 5, **arguments).float().eval()
    ours = getattr(recurra.nn, kind)(3, 5, **arguments)
    ours.load_state_dict(stock.state_dict())
    run, used = exported(ours, path, state=True)
    assert used == {operator}
    assert ours.training
    x = torch.randn(6, 4, 3)
    with torch.no_grad(), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        state = stock(torch.randn_like(x))[1]
        initial = dict(zip(["initial_h", "initial_c"], listed(state), strict=False))
        assert_same(run(x=x, **initial), stock(x, state))


def test_an_lstms_memory_outlasts_any_padding(path):
    layer, x = Recurrent("lstm", 3, 4, bidirectional=True), torch.randn(20_000, 1, 3)
    run, _ = exported(layer, path, lengths=True)
    assert_same(run(x=x, lengths=[2]), layer.double()(x.double(), lengths=[2]))


@pytest.mark.parametrize("name", ["elman", "lstm", "gru", "mlstm"])
def test_nan_in_a_real_input_reaches_what_depends_on_it_and_nothing_else(name, path):
    layer, x = Recurrent(name, 10, 5, bidirectional=True), torch.randn(6, 3, 10)
    x[2, 0, 1], x[3, 1, 0] = torch.nan, torch.inf
    run, _ = exported(layer, path, lengths=True)
    assert_same(run(x=x, lengths=[5, 6, 6]), layer.double()(x.double(), lengths=[5, 6, 6]))
    x[4, 2] = torch.inf
    assert np.isnan(run(x=x, lengths=[5, 6, 6])[0][5, 2, :5]).all()


@pytest.mark.parametrize("name", ["elman", "lstm", "peephole", "gru-original", "jordan"])
def test_a_numpy_layer_on_onnxs_own_evaluator(name, path):
    layer, x = Recurrent(name, 10, 5).numpy(), np.random.default_rng(0).random((4, 2, 10), "f")
    to_onnx(layer, path)
    weights = {name.removesuffix("_l0"): weight for name, weight in layer.export()[1].items()}
    (output,) = ReferenceEvaluator(str(path)).run(["output"], {"x": x})
    expected, _ = interpret(layer.graphs[0], weights, {"x": x[:, 1]})
    np.testing.assert_allclose(output[:, 1], expected, atol=1e-5)


def lstm_like(change):
    """A cell that is called `lstm`, whatever `change` does to it."""

    @cell(state=("h", "c"))
    def lstm(w, x, h, c):
        i = sigmoid(w.i(x, h))
        f = sigmoid(w.f(x, h) + w.peep * c if change == "peephole" else w.f(x, h))
        g = tanh(w.g(x, h) + w.look * c if change == "candidate peeps" else w.g(x, h))
        new = f * c + (1 - f if change == "coupled" else i) * g
        o = w.o(layer_norm(x) if change == "normalised" else x, h)
        if change in ("partial peephole", "old memory"):
            o = o + w.peep_o * (c if change == "old memory" else f * c)
        squashed = new if change == "no tanh" else tanh(c if change == "late" else new)
        return (2 if change == "doubled" else 1) * sigmoid(o) * squashed, new

    return lstm


@pytest.mark.parametrize(
    "change",
    [
        *("peephole", "candidate peeps", "coupled", "partial peephole", "old memory"),
        *("normalised", "no tanh", "late", "doubled"),
    ],
)
def test_a_near_miss_is_not_taken_for_a_standard_cell(change):
    assert recognise(lstm_like(None).trace(3, 3)).op == "LSTM"
    assert recognise(lstm_like(change).trace(3, 3)) is None


def test_a_name_does_not_make_a_cell_standard(path):
    layer = Recurrent(lstm_like("old memory"), 3, 3)
    run, used = exported(layer, path, lengths=True, state=True)
    assert used == {"Scan"}
    assert_ragged_batches_agree(layer, run)


@cell(state=("out", "memory"))
def reworded_lstm(w, token, out, memory):
    keep = sigmoid(1 + w.keep(out, token))
    memory = tanh(w.new(token) - 2 * w.more(out)) * sigmoid(w.write(token)) + memory * keep
    return tanh(memory) * sigmoid(w.read(out, bias=False)), memory


@cell(state="h")
def chung_gru(w, x, h):
    z, r = sigmoid(w.z(x, h)), sigmoid(w.r(h, x))
    return h + z * (tanh(w.n(h * r, x)) - h)


@pytest.mark.parametrize(
    ("own", "operator"), [(reworded_lstm, "LSTM"), (chung_gru, "GRU"), (cells.OWN["mgu"], "GRU")]
)
def test_a_standard_cell_is_recognised_however_it_is_written(own, operator, path):
    layer = Recurrent(own, 3, 5, bidirectional=True)
    run, used = exported(layer, path, lengths=True, state=True)
    assert used == {operator}
    assert_ragged_batches_agree(layer, run)


def test_recognising_does_not_multiply_out_without_end():
    @cell(state="h")
    def squares(w, x, h):
        total = w.a(x, h)
        for _ in range(100):
            total = total * total + h
        return total

    assert recognise(squares.trace(2, 2)) is None


def test_a_cell_may_need_positive_inputs_and_use_any_names(path):
    @cell(state="h")
    def awkward(w, output, lengths, add_1, h):
        return tanh(w.h(log(output), lengths, add_1, h))

    layer, x = Recurrent(awkward, 3, 3), torch.rand(4, 2, 3)
    run, _ = exported(layer, path, lengths=True)
    results = run(input_output=x, input_lengths=x, add_1=x, lengths=[4, 1])
    assert_same(results, layer((x, x, x), lengths=[4, 1]))


def test_a_crf_gives_its_best_legal_paths(path):
    crf = CRF(4, ~np.eye(4, dtype=bool), allowed_end=[True, False, True, True])
    for weight in crf.parameters():
        torch.nn.init.normal_(weight)
    run, _ = exported(crf, path)
    emissions, lengths = torch.randn(300, 3, 4), [300, 0, 6]
    emissions[::3, :, 2], emissions[6:, 2] = -torch.inf, torch.nan
    (tags,) = run(emissions=emissions, lengths=lengths)
    for number, length in enumerate(lengths):
        best = crf.decode(emissions[:length, number], [length]).tolist()
        assert tags[:, number].tolist() == best + [-1] * (300 - length)


def test_a_crf_may_have_no_legal_path_for_some_lengths(path):
    run, _ = exported(CRF(2, np.array([[False, True], [False, False]])), path)
    (tags,) = run(emissions=torch.randn(5, 2, 2), lengths=[2, 5])
    assert tags[:, 0].tolist() == [0, 1, -1, -1, -1]
    assert set(tags[:, 1]) <= {0, 1}


@pytest.mark.parametrize("batch_first", [False, True])
def test_attention_over_a_ragged_memory(batch_first, path):
    def arranged(steps, width):
        tensor = torch.randn(steps, 3, width)
        tensor[2:, 1] = torch.nan
        return tensor.transpose(0, 1) if batch_first else tensor

    layer = Attentive("lstm", 10, 5, 6, batch_first=batch_first)
    run, used = exported(layer, path, lengths=True)
    assert used == {"LSTM"}
    for steps, rows in [(40, 11), (3, 0)]:
        x, memory = arranged(steps, 10), arranged(rows, 6)
        sizes = {"lengths": [steps, 2, 1], "memory_lengths": [rows, min(rows, 2), 0]}
        output, state, weights = layer.double()(x.double(), memory.double(), **sizes)
        assert_same(run(x=x, memory=memory, **sizes), (output, (*state, weights)))
    to_onnx(layer, path, state=True)


@pytest.mark.parametrize(("name", "depth"), [("recursive", 1), ("tree-lstm", 2)])
def test_trees_of_any_shape(name, depth, path):
    layer, rng = Recursive(name, 5, 5, depth, dropout=0.5), np.random.default_rng(0)
    run, _ = exported(layer, path)
    forests = [[-1], list(range(-1, 60)), *([-1] + [0] * count for count in range(2, 12))]
    forests += [[rng.integers(-1, node) for node in range(80)] for _ in range(3)]
    for parents in forests:
        x = torch.randn(len(parents), 5)
        assert_same(run(x=x, parents=parents), layer.double().eval()(x.double(), parents))


def test_a_wrong_export_fails_its_check_and_leaves_the_old_file(path, monkeypatch):
    def gates_reversed(graph):
        standard = recognise(graph)
        return standard._replace(gates=standard.gates[::-1])

    to_onnx(Recurrent("gru", 10, 5), path)
    before = path.read_bytes()
    monkeypatch.setattr(recurrent, "recognise", gates_reversed)
    with pytest.raises(ExportError, match=r"failed its check, so nothing was written.*differs"):
        to_onnx(Recurrent("lstm", 10, 5), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_other_modules_are_refused(path):
    with pytest.raises(ExportError, match=r"got torch.nn.modules.rnn.GRU. recurra.nn.accelerate"):
        to_onnx(torch.nn.GRU(2, 2), path)
    with pytest.raises(ExportError, match="A CRF takes no initial state"):
        to_onnx(CRF(2), path, state=True)
