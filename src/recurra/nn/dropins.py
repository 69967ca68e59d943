"""Drop-ins for `torch.nn.RNN`, `LSTM` and `GRU`: the same arguments, results and `state_dict`."""

from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from recurra.cells import pytorch
from recurra.errors import ShapeError
from recurra.graph.layouts import Layout
from recurra.graph.stacks import bare
from recurra.nn.backends import cudnn, eager
from recurra.nn.backends.base import Arrangement, is_exporting, is_tracing
from recurra.nn.stack import Route, Stack

sizes_of = itemgetter(
    "mode", "input_size", "hidden_size", "num_layers", "bias", "bidirectional", "proj_size"
)


@lru_cache(maxsize=256)
def layouts_for(sizes: tuple[Any, ...]) -> tuple[Layout, ...]:
    """The layouts of a `torch.nn` layer, from `sizes_of` its `__dict__`."""
    mode, input_size, hidden_size, num_layers, bias, bidirectional, proj_size = sizes
    above = (2 if bidirectional else 1) * (proj_size or hidden_size)
    return tuple(
        pytorch.layout(mode, size, hidden_size, bias, proj_size)
        for size in [input_size] + [above] * (num_layers - 1)
    )


class DropIn(Stack, nn.RNNBase):
    """A layer with PyTorch's parameters, which leaves to PyTorch what the kernels do not cover.

    It is an `RNNBase` but not a `torch.nn.LSTM`, whose subclasses `torch.compile` refuses.
    """

    stock: ClassVar[type[nn.RNNBase]]
    _is_stock_on_cpu = False  # in its output's strides

    def lay_out(self) -> None:
        if self.proj_size and self.mode != "LSTM":
            raise ValueError("proj_size argument is only supported for LSTM, not RNN or GRU")
        self.layouts = layouts_for(sizes_of(vars(self)))

    # No argument is keyword-only, since TorchScript's ONNX exporter passes defaults by position.
    def forward(self, input: Any, hx: Any = None, resets: Any = None) -> tuple[Any, Any]:
        """See the `torch.nn` class of the same name, and `Recurrent` for `resets`."""
        if resets is not None:
            return self._run_own(input, hx, None, resets)
        if results := self._run_prepared(input, hx):
            return results
        data = input.data if isinstance(input, PackedSequence) else input
        has_cudnn = data.is_cuda and torch.backends.cudnn.enabled
        if not has_cudnn or self._beats_cudnn(input, data):
            route = self._route([data, *_listed(hx)])
            if route[0] is not eager:
                # PyTorch reports the mistakes too, so that programs see the errors they know.
                with suppress(ShapeError):
                    return self._run_own(input, hx, route, None)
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

    def _strided(self, output: Any) -> Any:
        # On a GPU, the strides must not depend on whether cuDNN is the faster.
        is_turned = self.batch_first and (self._is_stock_on_cpu or output.is_cuda)
        return time_major(output) if is_turned and not (is_tracing() or is_exporting()) else output

    def _run_stock(self, input: Any, hx: Any) -> tuple[Any, Any]:
        results: tuple[Any, Any] = self.stock.forward(self, input, hx)
        return results

    def _run_own(self, x: Any, hx: Any, route: Route | None, resets: Any) -> tuple[Any, Any]:
        if isinstance(x, PackedSequence) or x.dim() != 2:
            output, last = self._run_batch(x, hx, None, route, resets)
            return self._strided(output), last
        axis = 0 if self.batch_first else 1
        state = None if hx is None else bare([item.unsqueeze(1) for item in _listed(hx)])
        resets = None if resets is None else torch.as_tensor(resets).unsqueeze(axis)
        output, last = self._run_batch(x.unsqueeze(axis), state, None, route, resets)
        return output.squeeze(axis), bare([item.squeeze(1) for item in _listed(last)])


def _listed(states: Any) -> list[Tensor]:
    return [] if states is None else [states] if isinstance(states, Tensor) else list(states)


def time_major(output: Any) -> Any:
    """An output under `batch_first` with `torch.nn`'s strides, in which time is the outer axis."""
    if isinstance(output, PackedSequence) or len(shape := output.shape) != 3:
        return output
    size, steps, width = shape
    strides = width, size * width, 1
    if output.stride() == strides:
        return output
    if (size == 1 or steps == 1) and not output.requires_grad:
        return output.as_strided_(shape, strides)
    return output.new_empty_strided(shape, strides).copy_(output)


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


def from_cell(cell: nn.RNNCellBase, *, batch_first: bool = False) -> DropIn:
    """A layer that runs a `torch.nn.LSTMCell`, `GRUCell` or `RNNCell` over whole sequences.

    The two share their parameters, so training either trains both. The layer's state is
    [1, batch, hidden], where the cell's is [batch, hidden].
    """
    kinds: dict[Any, type[RNN | LSTM | GRU]] = {
        nn.LSTMCell.forward: LSTM,
        nn.GRUCell.forward: GRU,
        nn.RNNCell.forward: RNN,
    }
    name = type(cell).__name__
    kind = kinds.get(getattr(getattr(cell, "forward", None), "__func__", None))
    if kind is None:
        raise TypeError(
            f"expected a torch.nn.LSTMCell, GRUCell or RNNCell with PyTorch's forward, got a "
            f"{name}. Write any other cell as equations, and give it to recurra.nn.Recurrent"
        )
    options: dict[str, Any] = {"nonlinearity": cell.nonlinearity} if kind is RNN else {}
    options |= {"bias": bool(cell.bias), "batch_first": batch_first, "device": "meta"}
    layer = kind(cell.input_size, cell.hidden_size, **options)
    for weight in layer.layouts[0].shapes:
        if weight not in cell._parameters:
            raise ValueError(
                f"the {name} computes its {weight} at each call, so a layer cannot share it. "
                "Convert the plain cell, and then prune or parametrise the layer"
            )
        setattr(layer, f"{weight}_l0", cell._parameters[weight])
    layer._init_flat_weights()
    return layer.train(cell.training)
