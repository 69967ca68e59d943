"""Drop-ins for `torch.nn.RNN`, `LSTM` and `GRU`, and `accelerate`, which swaps them into a model.

They have the same arguments, results and `state_dict`.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from recurra.cells import pytorch
from recurra.errors import ShapeError
from recurra.graph.stacks import bare
from recurra.nn.backends import cudnn, eager
from recurra.nn.backends.base import Arrangement, is_tracing
from recurra.nn.recurrent import Route, Stack


class DropIn(Stack, nn.RNNBase):
    """A layer with PyTorch's parameters, which leaves to PyTorch what the kernels do not cover.

    It is an `RNNBase` but not a `torch.nn.LSTM`, whose subclasses `torch.compile` refuses.
    """

    stock: ClassVar[type[nn.RNNBase]]

    def lay_out(self) -> None:
        if self.proj_size and self.mode != "LSTM":
            raise ValueError("proj_size argument is only supported for LSTM, not RNN or GRU")
        above = self._directions * (self.proj_size or self.hidden_size)
        self.layouts = tuple(
            pytorch.layout(self.mode, size, self.hidden_size, self.bias, self.proj_size)
            for size in [self.input_size] + [above] * (self.num_layers - 1)
        )

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        """See the `torch.nn` class of the same name."""
        if results := self._run_prepared(input, hx):
            return results
        data = input.data if isinstance(input, PackedSequence) else input
        has_cudnn = data.is_cuda and torch.backends.cudnn.enabled
        if not has_cudnn or self._beats_cudnn(input, data):
            states = [] if hx is None else [hx] if isinstance(hx, Tensor) else list(hx)
            route = self._route([data, *states])
            if route[0] is not eager:
                # PyTorch reports the mistakes too, so that programs see the errors they know.
                with suppress(ShapeError):
                    if isinstance(input, PackedSequence) or input.dim() != 2:
                        return self._run_batch(input, hx, None, route)
                    return self._run_unbatched(input, states, route)
                self.last_path = "pytorch: the shapes do not fit the layer"
        if has_cudnn:
            self._note_path(cudnn.NAME)
        return self._run_stock(input, hx)

    def _beats_cudnn(self, input: Tensor | PackedSequence, data: Tensor) -> bool:
        # Under autocast, `torch.nn` gives its results a dtype that the kernels would not.
        is_recorded = torch.compiler.is_compiling() or is_tracing()
        if is_recorded or torch.is_autocast_enabled("cuda"):
            return False
        is_batch = data is not input or data.dim() == 3
        arrangement = self._arrangement(input) if is_batch else Arrangement("ragged", 1, len(data))
        return cudnn.is_slower(self.layouts[-1], arrangement, data.dtype)

    def _run_stock(self, input: Any, hx: Any) -> tuple[Any, Any]:
        results: tuple[Any, Any] = self.stock.forward(self, input, hx)
        return results

    def _run_unbatched(self, x: Tensor, states: list[Tensor], route: Route) -> tuple[Tensor, Any]:
        axis = 0 if self.batch_first else 1
        state = bare([item.unsqueeze(1) for item in states]) if states else None
        output, last = self._run_batch(x.unsqueeze(axis), state, None, route)
        finals = [last] if isinstance(last, Tensor) else last
        return output.squeeze(axis), bare([item.squeeze(1) for item in finals])


class RNN(DropIn):
    """`torch.nn.RNN` on generated kernels."""

    stock = nn.RNN

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"nonlinearity must be 'tanh' or 'relu', got {nonlinearity!r}")
        self.nonlinearity = nonlinearity
        mode = f"RNN_{nonlinearity.upper()}"
        super().__init__(mode, input_size, hidden_size, num_layers, *args, **kwargs)
        self.lay_out()


class GRU(DropIn):
    """`torch.nn.GRU` on generated kernels."""

    stock = nn.GRU

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)
        self.lay_out()


class LSTM(DropIn):
    """`torch.nn.LSTM` on generated kernels."""

    stock = nn.LSTM
    # What `torch.nn.LSTM.forward` needs beyond an `RNNBase`.
    check_forward_args = nn.LSTM.check_forward_args  # type: ignore[assignment]
    get_expected_cell_size = nn.LSTM.get_expected_cell_size
    permute_hidden = nn.LSTM.permute_hidden  # type: ignore[assignment]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)
        self.lay_out()


_REPLACEMENTS = {layer.stock: layer for layer in (RNN, LSTM, GRU)}


@dataclass(frozen=True)
class Report:
    """What `accelerate` did, by each module's name in the model. The model itself is ""."""

    swapped: tuple[str, ...]
    left: dict[str, str]  # the recurrent modules that were not swapped, and why

    def __str__(self) -> str:
        lines = [f"swapped {name or 'the model'}" for name in self.swapped]
        lines += [f"left {name or 'the model'}: {why}" for name, why in self.left.items()]
        return "\n".join(lines) or "found no recurrent layers to swap"


def accelerate(model: nn.Module) -> Report:
    """Turn each `torch.nn.RNN`, `LSTM` and `GRU` in `model` into Recurra's, in place.

    Each stays the same object with the same parameters, so optimisers, hooks and references hold.
    """
    swapped, left = [], {}
    for name, module in model.named_modules():
        kind = type(module)
        if kind in _REPLACEMENTS and "forward" not in vars(module):
            module.__class__ = _REPLACEMENTS[kind]
            assert isinstance(module, DropIn)
            module.lay_out()
            swapped.append(name)
        elif isinstance(module, nn.RNNBase) and not isinstance(module, DropIn):
            left[name] = f"this {kind.__name__} is customised, so it may compute something else"
        elif getattr(module, "original_name", None) in ("RNN", "LSTM", "GRU"):
            left[name] = "it is already compiled by TorchScript"
        elif isinstance(module, nn.RNNCellBase):
            left[name] = f"{kind.__name__} runs one step a call; use Recurrent for the whole loop"
    return Report(tuple(swapped), left)
