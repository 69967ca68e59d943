import pickle

import pytest
import torch

from recurra.errors import ShapeError
from recurra.nn import Attentive
from support.comparison import assert_close

LENGTHS, MEMORY_LENGTHS = [2, 5, 0, 3], [4, 1, 2, 0]


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return Attentive("lstm", 6, 8, 5)


def batch():
    """Inputs and a memory, with NaN in their padding."""
    x, memory = torch.randn(5, 4, 6), torch.randn(4, 4, 5)
    for row, (length, rows) in enumerate(zip(LENGTHS, MEMORY_LENGTHS, strict=True)):
        x[length:, row], memory[rows:, row] = torch.nan, torch.nan
    return x.requires_grad_(), memory.requires_grad_()


def end_to_end(padded, lengths):
    return torch.cat([padded[:length, row] for row, length in enumerate(lengths)])


def by_hand(layer, x, memory):
    """One sequence, a step at a time in float64, with PyTorch's own cell and attention."""
    own = {name: weight.double() for name, weight in layer.named_parameters()}
    w, u, b = (torch.cat([own[f"recurrent.{k}_{gate}_l0"] for gate in "ifgo"]) for k in "WUb")
    h = c = torch.zeros(1, 8, dtype=torch.float64)
    outputs = []
    for row in x.double():
        h, c = torch.lstm_cell(row[None], (h, c), w, u, b, torch.zeros_like(b))
        query = h @ own["query.weight"].T + own["query.bias"]
        found = torch.nn.functional.scaled_dot_product_attention(query, *[memory.double()] * 2)
        both = torch.cat([h, found], dim=1)
        outputs.append(torch.tanh(both @ own["combine.weight"].T + own["combine.bias"]))
    return outputs


@pytest.mark.parametrize("form", ["padded", "ragged"])
def test_values_and_gradients_are_those_of_a_loop_over_each_sequence(layer, form):
    x, memory = batch()
    if form == "padded":
        output = layer(x, memory, lengths=LENGTHS, memory_lengths=MEMORY_LENGTHS).output
        output = end_to_end(output, LENGTHS)
    else:
        rows = end_to_end(memory, MEMORY_LENGTHS)
        output = layer.ragged(end_to_end(x, LENGTHS), LENGTHS, rows, MEMORY_LENGTHS).output
    assert layer.recurrent.last_path == "cpu kernels"
    sizes = enumerate(zip(LENGTHS, MEMORY_LENGTHS, strict=True))
    steps = [by_hand(layer, x[:length, row], memory[:rows, row]) for row, (length, rows) in sizes]
    expected = torch.cat([step for sequence in steps for step in sequence])
    assert_close(output, expected)
    leaves, seed = [x, memory, *layer.parameters()], torch.randn_like(output)
    gradients = (torch.autograd.grad(y, leaves, seed.to(y.dtype)) for y in (output, expected))
    for actual, wanted in zip(*gradients, strict=True):
        assert_close(actual, wanted)


def test_weights_add_up_to_one_and_padding_is_zero(layer):
    x, memory = batch()
    output, _, weights = layer(x, memory, lengths=LENGTHS, memory_lengths=MEMORY_LENGTHS)
    for row, (length, rows) in enumerate(zip(LENGTHS, MEMORY_LENGTHS, strict=True)):
        assert_close(weights[:length, row].sum(-1), torch.full((length,), float(rows > 0)))
        assert not weights[length:, row].any()
        assert not weights[:, row, rows:].any()
        assert not output[length:, row].any()
    rows = end_to_end(memory, MEMORY_LENGTHS)
    ragged = layer.ragged(end_to_end(x, LENGTHS), LENGTHS, rows, MEMORY_LENGTHS)
    assert_close(ragged.weights, end_to_end(weights, LENGTHS))


def test_steps_from_a_state_give_the_whole_sequence_also_batch_first_and_pickled():
    layer = Attentive("gru", 6, 8, 5, batch_first=True)
    x, memory = torch.randn(2, 4, 6), torch.randn(2, 3, 5)
    whole, copy, state = layer(x, memory), pickle.loads(pickle.dumps(layer)), None
    for time in range(4):
        output, state, weights = copy(x[:, time, None], memory, state)
        assert_close(output[:, 0], whole.output[:, time])
        assert_close(weights[:, 0], whole.weights[:, time])
    assert_close(state, whole.state)


@pytest.mark.parametrize(
    ("shape", "lengths", "message"),
    [
        ((3, 2, 4), None, r"3 axes, the last of size 5, got \[3, 2, 4\]"),
        ((3, 1, 5), None, "a memory for each of 2 sequences, got 1"),
        ((3, 2, 5), [4, 1], "2 whole numbers from 0 to 3"),
        ((3, 2, 5), [1], "2 whole numbers from 0 to 3"),
        ((3, 2, 5), [1.5, 1], "2 whole numbers from 0 to 3"),
    ],
)
def test_a_memory_that_does_not_fit_is_refused(layer, shape, lengths, message):
    with pytest.raises(ShapeError, match=message):
        layer(torch.zeros(4, 2, 6), torch.zeros(shape), memory_lengths=lengths)


def test_ragged_lengths_must_cover_the_memory(layer):
    with pytest.raises(ShapeError, match="add up to the memory's 4 rows, got 3"):
        layer.ragged(torch.zeros(2, 6), [1, 1], torch.zeros(4, 5), [1, 2])
