"""Resets within the kernels, against a loop that clears the state of `torch.nn`'s layers."""

import runpy
from pathlib import Path

import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import recurra.nn
from recurra.errors import RecurraError, ShapeError
from support.comparison import assert_close
from support.gpus import ON_GPU


def looped(layer, x, state, resets):
    outputs = []
    for row, reset in zip(x, resets, strict=True):
        cleared = [torch.where(reset[:, None], 0, item) for item in state]
        output, state = layer(row[None], tuple(cleared) if cleared[1:] else cleared[0])
        state = [state] if torch.is_tensor(state) else state
        outputs.append(output)
    return torch.cat(outputs), state


@pytest.mark.parametrize(
    ("device", "hidden"),
    [("cpu", 6), *(pytest.param("cuda", hidden, marks=ON_GPU) for hidden in (6, 200))],
)
@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_values_and_gradients(name, device, hidden):
    torch.manual_seed(0)
    ours, stock = (getattr(nn, name)(4, hidden, 2, device=device) for nn in (recurra.nn, torch.nn))
    stock.double().load_state_dict(ours.state_dict())
    given = [torch.randn(9, 3, 4), *torch.randn(1 + (name == "LSTM"), 2, 3, hidden)]
    resets = (torch.rand(9, 3) < 0.3).to(device)
    resets[0] = torch.tensor([True, False, False])

    def with_gradients(layer, dtype, run):
        x, *state = (tensor.to(device, dtype).requires_grad_() for tensor in given)
        output, finals = run(x, state)
        loss = output.square().sum() + finals[-1].sum()
        return output, *torch.autograd.grad(loss, [x, *state, *layer.parameters()])

    def in_kernels(x, state):
        output, finals = ours(x, tuple(state) if state[1:] else state[0], resets=resets)
        return output, [finals] if torch.is_tensor(finals) else finals

    found = with_gradients(ours, torch.float32, in_kernels)
    assert ours.last_path == ("cpu kernels" if device == "cpu" else "gpu kernels")
    expected = with_gradients(stock, torch.float64, lambda *args: looped(stock, *args, resets))
    for actual, truth in zip(found, expected, strict=True):
        assert_close(actual, truth)


@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")
def test_every_arrangement_and_back_end():
    torch.manual_seed(0)
    layer, x = recurra.nn.GRU(4, 6), torch.randn(5, 2, 4)
    resets = torch.tensor([[0, 0], [1, 0], [0, 0], [0, 1], [1, 0]]).bool()
    expected = looped(layer, x, [torch.zeros(1, 2, 6)], resets)[0]
    assert_close(layer(x[:, 1], resets=resets[:, 1])[0], expected[:, 1])
    assert_close(torch.compile(layer, backend="eager")(x, resets=resets)[0], expected)
    stock = torch.nn.GRU(4, 6)
    stock.load_state_dict(layer.state_dict())
    recurra.nn.accelerate(stock)
    assert_close(stock(x, resets=resets)[0], expected)
    packed = [pack_padded_sequence(t, [2, 5], enforce_sorted=False) for t in (x, resets)]
    assert_close(
        pad_packed_sequence(layer(packed[0], resets=packed[1])[0])[0][:, 1], expected[:, 1]
    )
    layer.batch_first = True
    assert_close(layer(x.transpose(0, 1), resets=resets.T)[0].transpose(0, 1), expected)
    layer.batch_first = False
    assert_close(layer.double()(x.double(), resets=resets)[0], expected)


def test_a_reset_starts_a_new_sequence_even_after_nan():
    layer, x = recurra.nn.Recurrent("sru", 4, 4, 2), torch.randn(6, 4)
    x[1] = torch.nan
    output = layer.ragged(x, [5, 1], resets=torch.arange(6) == 3)[0]
    assert_close(output[3:], layer.ragged(x[3:], [2, 1])[0])


def test_the_example_policy_learns_to_remember_its_cue():
    torch.manual_seed(0)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/recurrent_policy.py"))
    assert example["train"](rounds=12) > 0.9


def test_torch_export_keeps_the_resets_as_an_input():
    layer, x = recurra.nn.Recurrent("gru", 2, 3), torch.randn(3, 2, 2)
    resets = torch.tensor([[False, True], [True, False], [False, False]])
    exported = torch.export.export(layer, (x,), {"resets": resets}).module()
    assert_close(exported(x, resets=~resets)[0], layer.double()(x.double(), resets=~resets)[0])


def test_mistakes_are_named():
    x, resets = torch.randn(5, 2, 4), torch.zeros(5, 2, dtype=torch.bool)
    with pytest.raises(RecurraError, match="a bidirectional layer takes no resets"):
        recurra.nn.GRU(4, 6, bidirectional=True)(x, resets=resets)
    with pytest.raises(ShapeError, match=r"expected resets of shape \[5, 2\], got \[2, 5\]"):
        recurra.nn.GRU(4, 6)(x, resets=resets.T)
    with pytest.raises(TypeError, match="expected resets of dtype bool"):
        recurra.nn.GRU(4, 6)(x, resets=resets.float())
