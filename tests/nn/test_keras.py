"""Loaded Keras layers against Keras itself."""

import os

import numpy as np
import pytest
import torch

from recurra.graph import CellError
from recurra.nn import from_keras
from support.comparison import assert_close

os.environ["KERAS_BACKEND"] = "torch"
layers = pytest.importorskip("keras").layers

# Keras's PyTorch back end hands tensors to NumPy in a way that NumPy 2 deprecates.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

X = np.random.default_rng(0).normal(size=(2, 6, 3)).astype(np.float32)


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
    theirs = getattr(layers, kind)(4, return_sequences=True, return_state=True, **options)
    theirs = layers.Bidirectional(theirs) if bidirectional else theirs
    theirs.build(X.shape)
    rng = np.random.default_rng(1)
    theirs.set_weights([rng.uniform(-0.7, 0.7, w.shape) for w in theirs.get_weights()])
    expected, *expected_states = theirs(X)

    output, state = from_keras(theirs)(torch.tensor(X))
    states = state if kind == "LSTM" else [state]
    assert_close(output, expected)
    assert_close(torch.stack(states, dim=1).flatten(0, 1), torch.stack(expected_states))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.LSTM(4, activation="relu"), "activation='relu'; only 'tanh' can be"),
        (lambda: layers.GRU(4, recurrent_activation="hard_sigmoid"), "only 'sigmoid'"),
        (lambda: layers.GRU(4, go_backwards=True), "go_backwards=True"),
        (lambda: layers.GRU(4, stateful=True), "stateful=True"),
        (lambda: layers.Bidirectional(layers.GRU(4), merge_mode="sum"), "merge_mode='sum'"),
        (lambda: layers.Dense(4), "got a Dense"),
        (lambda: layers.GRU(4), "no weights yet"),
    ],
)
def test_what_would_give_other_results_is_refused(make, message):
    with pytest.raises(CellError, match=message):
        from_keras(make())
