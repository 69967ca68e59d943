"""`Recurrent`'s stock cells through PyTorch's fused operators, which on a GPU are cuDNN's."""

import pytest
import torch

import recurra.nn
from recurra.cells import find
from recurra.graph import cell, sigmoid
from recurra.graph.layouts import Layout
from recurra.nn.backends import cudnn, eager
from recurra.nn.backends.base import Arrangement, Call
from support.comparison import assert_close, random_operands, results_and_gradients
from support.gpus import ON_GPU


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=ON_GPU)])
@pytest.mark.parametrize(("directions", "form"), [(1, "padded"), (2, "batch_first"), (2, "ragged")])
@pytest.mark.parametrize("name", ["lstm", "gru", "elman", "elman-relu"])
def test_weights_reach_their_gates(name, directions, form, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    full = Arrangement(form, 1 if form == "ragged" else 3, 12)
    call = Call(Layout.of(find(name).trace(5, 7)), directions, full.batch())
    operands = random_operands(call)
    shape = {"padded": (4, 3, 5), "batch_first": (3, 4, 5), "ragged": (12, 5)}[form]
    operands = operands._replace(inputs=[operands.inputs[0].view(shape)])

    expected = results_and_gradients(eager.run, call, operands, torch.float64)
    actual = results_and_gradients(cudnn.run, call, operands, torch.float32, device)
    for ours, truth in zip(actual, expected, strict=True):
        assert_close(ours, truth)


def test_a_cell_that_only_shares_a_stock_name_is_not_mistaken():
    @cell(state="h")
    def elman(w, x, h):
        return sigmoid(w.h(x, h))

    assert cudnn.recognise(Layout.of(elman.trace(2, 3)).key) is None


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=ON_GPU)])
def test_lengths_and_masks_keep_a_layer_from_cudnn(device):
    layer = recurra.nn.Recurrent("lstm", 128, 128, 2, recurrent_dropout=0.5, device=device)
    x = torch.randn(300, 2, 128, device=device)
    layer(x)
    assert layer.last_path != "cudnn"
    layer.eval()(x, lengths=[300, 2])
    assert layer.last_path != "cudnn"
    layer(x)[0].sum().backward()
    assert layer.last_path == "cudnn"
