"""Keras's recurrent layers, as tables of slices over the built-in cells. Keras is not imported."""

from typing import Any, NamedTuple

import numpy as np
import torch

from recurra.graph import CellError
from recurra.graph.stacks import suffixes
from recurra.nn.recurrent import Recurrent


class _Table(NamedTuple):
    """A cell, and the weights in each of Keras's arrays. A weight named twice is their sum."""

    cell: str
    kernel: str
    recurrent_kernel: str
    bias: str


_ELMAN = {"tanh": "elman", "relu": "elman-relu", "linear": "elman-linear"}
_LSTM = _Table("lstm", "W_i W_f W_g W_o", "U_i U_f U_g U_o", "b_i b_f b_g b_o")
_GRU_RESET_AFTER = _Table("gru", "W_z W_r W_n", "U_z U_r W_hn", "b_z b_r b_n b_z b_r b_hn")
_GRU_RESET_BEFORE = _Table("gru-original", "W_z W_r W_n", "U_z U_r U_n", "b_z b_r b_n")


def from_keras(layer: Any) -> Recurrent:
    """A copy of a built Keras `SimpleRNN`, `LSTM` or `GRU`, or of a `Bidirectional` one.

    It takes [batch, time, features], as Keras does, and always gives the whole sequence and the
    last state. A setting that would change the results raises a `CellError`.
    """
    sides = [layer]
    if type(layer).__name__ == "Bidirectional":
        _require(layer.get_config(), "merge_mode", "concat")
        sides = [layer.forward_layer, layer.backward_layer]
    tables = [_table(side, backwards=bool(number)) for number, side in enumerate(sides)]
    arrays = [side.get_weights() for side in sides]
    if not all(arrays):
        raise CellError("the Keras layer has no weights yet: build or call it first")
    if tables[0] != tables[-1] or arrays[0][1].shape != arrays[-1][1].shape:
        raise CellError("both directions of the Keras layer must have the same cell and size")

    (kernel, recurrent_kernel, *_), table = arrays[0], tables[0]
    sizes = len(kernel), len(recurrent_kernel)
    ours = Recurrent(table.cell, *sizes, bidirectional=len(sides) == 2, batch_first=True)
    weights = {name: torch.zeros_like(weight) for name, weight in ours.state_dict().items()}
    for suffix, side in zip(suffixes(0, len(sides)), arrays, strict=True):
        # Keras multiplies from the other side. Without `use_bias`, the biases stay zero.
        stacks = [side[0].T, side[1].T, *(bias.ravel() for bias in side[2:])]
        for names, stack in zip((names.split() for names in table[1:]), stacks, strict=False):
            for name, piece in zip(names, np.split(stack, len(names)), strict=True):
                weights[name + suffix] += torch.tensor(piece.astype(np.float32))
    ours.load_state_dict(weights)
    return ours


def _table(layer: Any, *, backwards: bool) -> _Table:
    kind = type(layer).__name__
    if kind not in ("SimpleRNN", "LSTM", "GRU"):
        raise CellError(f"expected a Keras SimpleRNN, LSTM, GRU or Bidirectional, got a {kind}")
    config = layer.get_config()
    _require(config, "go_backwards", backwards)
    _require(config, "stateful", False)
    if kind == "SimpleRNN":
        _require(config, "activation", *_ELMAN)
        return _Table(_ELMAN[config["activation"]], "W_h", "U_h", "b_h")
    _require(config, "activation", "tanh")
    _require(config, "recurrent_activation", "sigmoid")
    if kind == "LSTM":
        return _LSTM
    return _GRU_RESET_AFTER if config["reset_after"] else _GRU_RESET_BEFORE


def _require(config: dict[str, Any], setting: str, *allowed: object) -> None:
    if config[setting] not in allowed:
        raise CellError(
            f"the Keras layer has {setting}={config[setting]!r}; "
            f"only {' or '.join(map(repr, allowed))} can be loaded"
        )
