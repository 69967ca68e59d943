"""`torch.onnx.export` of whole models, run by ONNX Runtime at other sizes than the example's."""

import onnx
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

import recurra.nn
from recurra.export import ExportError
from recurra.nn import Recurrent
from support.comparison import assert_close
from support.exports import checked_session

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore:.*The axis name:UserWarning"),
]
each_exporter = pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])


def export(model, path, dynamo, example, axes, **options):
    """`example` has the inputs by name, and `axes` the names of those of their axes that vary."""
    sizes = {"dynamic_shapes" if dynamo else "dynamic_axes": axes}
    arguments = tuple(example.values())
    options |= {"dynamo": dynamo, "input_names": list(example), "verbose": False}
    torch.onnx.export(model.eval(), arguments, path, **options, **sizes)
    session = checked_session(path)
    return lambda **given: session.run(None, {k: v.numpy() for k, v in given.items()})


class Tagger(nn.Module):
    """A standard operator, then a cell that needs a loop, with sizes that are read after each."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(9, 3)
        self.first = Recurrent("lstm", 3, 4, batch_first=True)
        self.second = Recurrent("peephole", 4, 2, bidirectional=True, batch_first=True)
        parametrizations.weight_norm(self.second, "U_f_l0")
        self.head = nn.Linear(4, 5)

    def forward(self, ids, lengths):
        x, (_, c) = self.first(self.embed(ids), lengths=lengths)
        state = c.view(-1, 2, 2).transpose(0, 1)
        x, (h, _) = self.second(x, (state, state), lengths=lengths)
        scores = self.head(x.reshape(x.shape[0] * x.shape[1], -1))
        return scores.view(x.shape[0], -1, 5), h


@each_exporter
def test_length_batch_and_lengths_are_dynamic(dynamo, tmp_path):
    model, path = Tagger(), tmp_path / "model.onnx"
    example = {"ids": torch.randint(9, (2, 5)), "lengths": torch.tensor([5, 3], dtype=torch.int32)}
    axes = {"ids": {0: "batch", 1: "time"}, "lengths": {0: "batch"}}
    run = export(model, path, dynamo, example, axes)
    for lengths in ([11, 0, 4], [1]):
        ids = torch.randint(9, (len(lengths), max(lengths)))
        given = {"ids": ids, "lengths": torch.tensor(lengths, dtype=torch.int32)}
        for pair in zip(run(**given), model(**given), strict=True):
            assert_close(*pair)
    operators = [node.op_type for node in onnx.load(path).graph.node]
    assert (operators.count("LSTM"), operators.count("Scan" if dynamo else "Loop")) == (1, 2)


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("cell", ["gru", "elman-relu", "slstm"])
def test_a_deep_layer_by_itself(cell, is_dynamic, tmp_path):
    layer, x = Recurrent(cell, 3, 4, 2), torch.randn(7, 2, 3)
    example, axes = ({"x": x[:2]}, {"x": {0: "time"}}) if is_dynamic else ({"x": x}, {})
    run = export(layer, tmp_path / "layer.onnx", False, example, axes, opset_version=17)
    assert_close(run(x=x)[0], layer(x)[0])


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_attention_over_a_ragged_memory(tmp_path):
    class Reader(recurra.nn.Attentive):
        def forward(self, x, lengths):
            return super().forward(x, x, lengths=lengths, memory_lengths=lengths).output

    model, axes = Reader("gru", 3, 4, 3), {"x": {0: "time", 1: "batch"}, "lengths": {0: "batch"}}
    example, given = (
        {"x": torch.randn(max(lengths), len(lengths), 3), "lengths": torch.tensor(lengths)}
        for lengths in ([2, 1], [3, 0, 7])
    )
    run = export(model, tmp_path / "model.onnx", False, example, axes)
    assert_close(run(**given)[0], model(**given))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_resets_and_further_inputs(tmp_path):
    class Policy(nn.Module):
        def __init__(self):
            super().__init__()
            self.timed = Recurrent("cfc", 3, 4, batch_first=True)
            self.memory = nn.GRU(4, 4, batch_first=True)

        def forward(self, x, done):
            x, _ = self.timed((x, x[..., :1].abs()), resets=done)
            return self.memory(x, resets=done)[0]

    model = Policy()
    recurra.nn.accelerate(model)
    example, given = (
        {"x": torch.randn(*sizes, 3), "done": torch.rand(sizes) < 0.3} for sizes in ((2, 2), (3, 9))
    )
    axes = {name: {0: "batch", 1: "time"} for name in example}
    run = export(model, tmp_path / "model.onnx", False, example, axes)
    assert_close(run(**given)[0], model(**given))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:Exporting a model to ONNX")
def test_a_drop_in_by_itself(tmp_path):
    layer, x = recurra.nn.GRU(3, 4), torch.randn(7, 1, 3)
    run = export(layer, tmp_path / "layer.onnx", False, {"x": x[:2]}, {"x": {0: "time"}})
    assert_close(run(x=x)[0], layer(x)[0])


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:Exporting a model to ONNX")
def test_an_accelerated_model_exports_as_the_stock_one(tmp_path):
    layer, example, files = nn.GRU(3, 4), {"x": torch.randn(2, 1, 3)}, []
    for name in ("stock.onnx", "accelerated.onnx"):
        export(layer, tmp_path / name, False, example, {"x": {0: "time"}})
        files.append((tmp_path / name).read_bytes())
        recurra.nn.accelerate(layer)
    assert files[0] == files[1]


def test_what_cannot_be_exported_is_refused(tmp_path):
    layer, x, path = Recurrent("gru", 3, 4), torch.randn(2, 2, 3), tmp_path / "layer.onnx"
    with pytest.raises(ExportError, match="opset_version of 17 or more, got 14"):
        export(layer, path, False, {"x": x}, {}, opset_version=14)
    with pytest.raises(ExportError, match=r"float32, got torch\.float64"):
        export(layer.double(), path, False, {"x": x.double()}, {})
    assert not path.exists()
