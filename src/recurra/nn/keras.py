"""Keras's recurrent layers, as tables of slices over the built-in cells. Keras is not imported."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recurra.errors import ShapeError
from recurra.graph import CellError
from recurra.graph.stacks import check_shape, suffixes
from recurra.nn import arguments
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

# Options that are read below, and those that only say how Keras starts, runs or returns a layer.
_KNOWN_OPTIONS = {
    *("activation", "recurrent_activation", "reset_after", "use_bias", "time_major"),
    *("zero_output_for_mask", "dropout", "recurrent_dropout", "trainable", "go_backwards"),
    *("name", "units", "dtype", "batch_input_shape", "return_sequences", "return_state"),
    *("unit_forget_bias", "seed", "unroll", "implementation", "use_cudnn", "enable_caching_device"),
}
_FOR_KERAS_TRAINING = ("_initializer", "_regularizer", "_constraint")


class KerasRecurrent(Recurrent):
    """A `Recurrent` that also takes Keras's masks, and has its dropout on the input."""

    zero_output_for_mask = False
    input_dropout = 0.0

    def forward(
        self,
        x: Any,
        state: Any = None,
        lengths: Any = None,
        resets: Any = None,
        mask: Any = None,
    ) -> tuple[Any, Any]:
        """Steps where `mask`, shaped like `x` less its features, is false are skipped, as in Keras.

        Without `mask` or `lengths`, the mask that a Keras layer has attached to `x` counts.
        """
        if mask is not None and lengths is not None:
            raise ShapeError("pass either a mask or lengths, not both")
        if mask is None and lengths is None:
            mask = getattr(x, "_keras_mask", None)
        if isinstance(x, Tensor) and self.training and self.input_dropout:
            one_step = x[:, :1] if self.batch_first else x[:1]
            x = x * functional.dropout(torch.ones_like(one_step), self.input_dropout)
        if mask is not None:
            return self._run_masked(x, state, mask, resets)
        results = super().forward(x, state, lengths=lengths, resets=resets)
        if lengths is not None and not torch.compiler.is_compiling():
            _check_padding(self._turned(x), torch.as_tensor(lengths, device=x.device))
        return results

    def _run_masked(self, x: Any, state: Any, mask: Any, resets: Any) -> tuple[Tensor, Any]:
        if resets is not None:
            raise ShapeError("pass either a mask or resets, not both")
        (x,) = arguments.padded(self.layouts[0].graph, x, self.batch_first, None)
        mask = torch.as_tensor(mask, device=x.device).bool()
        check_shape("mask", mask.shape, x.shape[:2])
        x, mask = self._turned(x), self._turned(mask)
        tokens, state = self.ragged(x[mask], mask.sum(1), state)
        # Each step's latest token, counted from 1. Row 0 has zeros.
        latest = mask.flatten().cumsum(0).view(mask.shape)
        shown = mask if self.zero_output_for_mask else mask.cumsum(1) > 0
        return self._turned(functional.pad(tokens, (0, 0, 1, 0))[latest * shown]), state

    def _turned(self, tensor: Tensor) -> Tensor:
        """From the layer's order of axes to [batch, time, ...], or back."""
        return tensor if self.batch_first else tensor.transpose(0, 1)


def _check_padding(x: Tensor, lengths: Tensor) -> None:
    """Refuse `x` [batch, time, features] if it is padded at the front, as Keras does by default."""

    def is_padding(rows: Tensor) -> bool:
        """Whether they repeat one row, such as an embedding's, or one number."""
        rows = rows.nan_to_num()
        return bool((rows == (rows[:1] if len(rows) > 1 else rows[:, :1])).all())

    behind = torch.arange(x.shape[1], device=x.device) >= lengths[:, None]
    if is_padding(x[behind.flip(1)]) and not is_padding(x[behind]):
        raise ShapeError(
            "lengths mean padding at the end, but this batch is padded at the front. "
            "Pass Keras's mask instead, as in layer(x, mask=ids != 0)"
        )


def from_keras(layer: Any) -> KerasRecurrent:
    """A copy of a built Keras `SimpleRNN`, `LSTM` or `GRU`, or of a `Bidirectional` one.

    It takes what the Keras layer takes, and always gives the whole sequence and the last state. It
    is in eval mode. A setting that would change the results raises a `CellError`.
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
    config = sides[0].get_config()
    for setting in ("time_major", "dropout", "recurrent_dropout"):
        _require(sides[-1].get_config(), setting, config.get(setting))

    (kernel, recurrent_kernel, *_), table = arrays[0], tables[0]
    sizes = len(kernel), len(recurrent_kernel)
    ours = KerasRecurrent(
        table.cell,
        *sizes,
        bidirectional=len(sides) == 2,
        batch_first=not config.get("time_major"),
        recurrent_dropout=config["recurrent_dropout"],
    )
    ours.input_dropout = config["dropout"]
    ours.zero_output_for_mask = len(sides) == 2 or bool(config.get("zero_output_for_mask"))
    weights = {name: torch.zeros_like(weight) for name, weight in ours.state_dict().items()}
    for suffix, side in zip(suffixes(0, len(sides)), arrays, strict=True):
        # Keras multiplies from the other side. Without `use_bias`, the biases stay zero.
        stacks = [side[0].T, side[1].T, *(bias.ravel() for bias in side[2:])]
        for names, stack in zip((names.split() for names in table[1:]), stacks, strict=False):
            for name, piece in zip(names, np.split(stack, len(names)), strict=True):
                weights[name + suffix] += torch.tensor(piece.astype(np.float32))
    ours.load_state_dict(weights)
    for name, weight in ours.named_parameters():
        side = sides[name.endswith("_reverse")]
        weight.requires_grad_(side.trainable and (side.use_bias or weight.ndim > 1))
    return ours.eval()


def _table(layer: Any, *, backwards: bool) -> _Table:
    kind = type(layer).__name__
    if kind not in ("SimpleRNN", "LSTM", "GRU"):
        raise CellError(f"expected a Keras SimpleRNN, LSTM, GRU or Bidirectional, got a {kind}")
    config = layer.get_config()
    _require(config, "go_backwards", backwards)
    for setting in config.keys() - _KNOWN_OPTIONS:
        if config[setting] and not setting.endswith(_FOR_KERAS_TRAINING):
            _require(config, setting, False)
    if kind == "SimpleRNN":
        _require(config, "activation", *_ELMAN)
        return _Table(_ELMAN[config["activation"]], "W_h", "U_h", "b_h")
    _require(config, "activation", "tanh")
    _require(config, "recurrent_activation", "sigmoid")
    if kind == "LSTM":
        return _LSTM
    return _GRU_RESET_AFTER if config["reset_after"] else _GRU_RESET_BEFORE


def _require(config: dict[str, Any], setting: str, *allowed: object) -> None:
    if config.get(setting) not in allowed:
        raise CellError(
            f"the Keras layer has {setting}={config.get(setting)!r}; "
            f"only {' or '.join(map(repr, allowed))} can be loaded"
        )
