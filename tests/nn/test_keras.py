"""Loaded Keras layers against Keras itself."""

import os

import numpy as np
import pytest
import torch

from recurra.errors import ShapeError
from recurra.graph import CellError
from recurra.nn import from_keras
from support.comparison import assert_close

os.environ["KERAS_BACKEND"] = "torch"
layers = pytest.importorskip("keras").layers

pytestmark = [
    # Keras's PyTorch back end hands tensors to NumPy in a way that NumPy 2 deprecates.
    pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning"),
    # Its recurrent layers obey a mask, and warn that they do not pass it on.
    pytest.mark.filterwarnings("ignore:.*was passed an input with a mask:UserWarning"),
]

X = np.random.default_rng(0).normal(size=(2, 6, 3)).astype(np.float32)


def built(kind, bidirectional=False, **options):
    layer = getattr(layers, kind)(4, return_sequences=True, return_state=True, **options)
    layer = layers.Bidirectional(layer) if bidirectional else layer
    layer.build(X.shape)
    rng = np.random.default_rng(1)
    layer.set_weights([rng.uniform(-0.7, 0.7, w.shape) for w in layer.get_weights()])
    return layer


def with_options(layer, **options):
    """The layer as a version of Keras with further options describes it."""
    config = layer.get_config() | options
    layer.get_config = lambda: config
    return layer


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("SimpleRNN", {}),
        ("SimpleRNN", {"activation": "relu"}),
        ("SimpleRNN", {"activation": None}),
        ("LSTM", {}),
        ("LSTM", {"use_bias": False}),
        ("GRU", {"reset_after": True}),
        ("GRU", {"reset_after": False}),
    ],
)
def test_outputs_and_states(kind, options, bidirectional):
    theirs = built(kind, bidirectional, **options)
    expected, *expected_states = theirs(X)

    output, state = from_keras(theirs)(torch.tensor(X))
    states = state if kind == "LSTM" else [state]
    assert_close(output, expected)
    assert_close(torch.stack(states, dim=1).flatten(0, 1), torch.stack(expected_states))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", {}),
        ("GRU", {"zero_output_for_mask": True}),
        ("SimpleRNN", {"unroll": True}),
        ("GRU", {"bidirectional": True}),
    ],
)
def test_a_mask_at_the_front_at_the_end_or_with_gaps(kind, options):
    ids = torch.tensor([[0, 0, 0, 1, 2, 3], [4, 2, 0, 0, 0, 0], [0, 1, 0, 0, 3, 0], [0] * 6])
    x, theirs = layers.Embedding(5, 3, mask_zero=True)(ids), built(kind, **options)
    expected, *expected_states = theirs(x)
    ours = from_keras(theirs)
    for output, state in ours(x), ours(x.clone(), mask=ids.numpy() != 0):
        states = state if kind == "LSTM" else [state]
        assert_close(output, expected)
        assert_close(torch.stack(states, dim=1).flatten(0, 1), torch.stack(expected_states))


@pytest.mark.parametrize(("padding", "lengths"), [(0, [5, 6]), (-1, [2, 4]), ([1, 2, 3], [3, 6])])
def test_lengths_are_refused_for_padding_at_the_front(padding, lengths):
    theirs, mask = built("GRU"), np.arange(6) < np.array(lengths)[:, None]
    ours, x = from_keras(theirs), torch.tensor(np.where(mask[..., None], X, np.float32(padding)))
    assert_close(ours(x, lengths=lengths)[1][0], theirs(x, mask=torch.tensor(mask))[1])
    with pytest.raises(ShapeError, match="padded at the front"):
        ours(x.flip(1), lengths=lengths)


def test_time_major_layers_of_keras_2():
    theirs, mask = built("LSTM"), torch.tensor(X[..., 0] > 0)
    expected = theirs(X)[0], theirs(X, mask=mask)[0]
    ours, x = from_keras(with_options(theirs, time_major=True)), torch.tensor(X).transpose(0, 1)
    assert_close(ours(x)[0].transpose(0, 1), expected[0])
    assert_close(ours(x, mask=mask.T)[0].transpose(0, 1), expected[1])


@pytest.mark.parametrize("option", ["dropout", "recurrent_dropout"])
def test_dropout_acts_only_in_training(option):
    torch.manual_seed(0)
    theirs, x = built("LSTM", **{option: 0.5}), torch.tensor(X)
    ours = from_keras(theirs)
    assert_close(ours(x)[0], theirs(X)[0])
    assert not torch.allclose(ours(x)[0], ours.train()(x)[0], atol=1e-3)


def test_what_keras_does_not_train_stays_frozen():
    def trained(**options):
        ours = from_keras(built("SimpleRNN", **options))
        return [name for name, weight in ours.named_parameters() if weight.requires_grad]

    assert trained(use_bias=False) == ["W_h_l0", "U_h_l0"]
    assert trained(trainable=False) == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.LSTM(4, activation="relu"), "activation='relu'; only 'tanh' can be"),
        (lambda: layers.GRU(4, recurrent_activation="hard_sigmoid"), "only 'sigmoid'"),
        (lambda: layers.GRU(4, go_backwards=True), "go_backwards=True"),
        (lambda: layers.GRU(4, stateful=True), "stateful=True"),
        (lambda: layers.Bidirectional(layers.GRU(4), merge_mode="sum"), "merge_mode='sum'"),
        (lambda: with_options(built("GRU"), peepholes=True), "peepholes=True"),
        (lambda: layers.Dense(4), "got a Dense"),
        (lambda: layers.GRU(4), "no weights yet"),
    ],
)
def test_what_would_give_other_results_is_refused(make, message):
    with pytest.raises(CellError, match=message):
        from_keras(make())
