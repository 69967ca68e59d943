"""A PyTorch network into a model file and back.

Every network is stored as its cell's graphs and its named tensors. Slot and language networks add
a program, and predict with that. The others predict through PyTorch, and are rebuilt here.

Training and loading build the network with the same code. Training gives that code a `KeptCell`,
which notes the graphs that the layers ask for; loading gives it one that answers from the file.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Self, TypeVar

import torch
from numpy.typing import NDArray
from torch import nn
from torch.overrides import TorchFunctionMode

from recurra.cells import find_sequence_cell
from recurra.graph import Cell, CellError
from recurra.graph.nodes import Graph
from recurra.modelfile import ModelFile
from recurra.nn import Recurrent
from recurra.program.storage import ProgramBuilder, load_graphs, store_graphs
from recurra.tasks.base import MAX_HIDDEN, MAX_LAYERS

N = TypeVar("N", bound=nn.Module)


@dataclass(frozen=True, eq=False, repr=False)
class KeptCell(Cell):
    """A cell with its graph at each size that it was used at."""

    graphs: dict[str, Graph] = field(default_factory=dict)

    @classmethod
    def of(cls, cell: Cell | str, find: Callable[[Cell | str], Cell] = find_sequence_cell) -> Self:
        found = find(cell)
        return cls(**{each.name: getattr(found, each.name) for each in fields(Cell)})

    def trace(self, input_size: int, hidden_size: int, **sizes: int) -> Graph:
        graph = super().trace(input_size, hidden_size, **sizes)
        self.graphs[_key(input_size, hidden_size, sizes)] = graph
        return graph

    def to_json(self) -> dict[str, Any]:
        """The value of the setting `cell`, from which `restore` builds the layers."""
        return store_graphs(self.graphs)


class _StoredCell(KeptCell):
    """A cell of which only the graphs are left."""

    @property
    def name(self) -> str:
        return self.outline().name

    def trace(self, input_size: int, hidden_size: int, **sizes: int) -> Graph:
        graph = self.graphs.get(_key(input_size, hidden_size, sizes))
        if graph is None or graph.inputs[0][1] != input_size or graph.masks:
            raise CellError(f"it has no cell for {input_size} inputs and {hidden_size} units")
        return graph

    def outline(self) -> Graph:
        return next(iter(self.graphs.values()))


def emit_recurrent(b: ProgramBuilder, x: str, layer: Recurrent, **states: str) -> str:
    """Add a layer to a program."""
    own = layer.numpy()
    _, weights = own.export()
    return b.recurrent(
        "recurrent", x, own.graphs, weights, bidirectional=own.bidirectional, **states
    )


def tensors(network: nn.Module) -> dict[str, NDArray[Any]]:
    """A copy of the network's weights and buffers. One that two modules share stands once."""
    return {name: tensor.numpy(force=True).copy() for name, tensor in _state(network).items()}


def stored_size(file: ModelFile) -> tuple[int, int]:
    """The settings `layers` and `hidden`, within the limits of training."""
    return (
        file.setting("layers", int, minimum=1, maximum=MAX_LAYERS),
        file.setting("hidden", int, minimum=1, maximum=MAX_HIDDEN),
    )


def restore(file: ModelFile, build: Callable[[Cell], N]) -> N:
    """The network that `build` makes of the stored cell, with the file's tensors, in eval mode.

    It is built without memory, and then takes tensors of the shapes it expects. So sizes in the
    file's settings allocate nothing that the file does not hold. All that the network keeps must
    be a parameter or a persistent buffer.
    """
    try:
        with torch.device("meta"), _WithoutInitialising():
            network = build(_stored_cell(file))
    except (CellError, RuntimeError, ValueError, TypeError, OverflowError) as error:
        reason = str(error).partition("\n")[0]  # PyTorch may add a stack trace of its C++.
        raise file.invalid(f"its network cannot be built: {reason}") from None
    for name, empty in _state(network).items():
        dtype = torch.empty(0, dtype=empty.dtype).numpy().dtype
        loaded = torch.tensor(file.tensor(name, empty.shape, dtype))
        is_weight = isinstance(empty, nn.Parameter)
        torch.utils.swap_tensors(empty, nn.Parameter(loaded, False) if is_weight else loaded)

    def check_finite(_network: nn.Module, _inputs: Any, output: Any) -> None:
        """No check of stored weights and cells can tell what they will compute."""
        if isinstance(output, torch.Tensor) and not output.isfinite().all():
            raise file.invalid("its network gives NaN or overflows on this input")

    network.register_forward_hook(check_finite)
    return network.eval()


class _WithoutInitialising(TorchFunctionMode):
    """Drawing normal numbers on the meta device imports Dynamo, which takes seconds."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "") in ("normal_", "uniform_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


def _stored_cell(file: ModelFile) -> Cell:
    graphs = load_graphs(file)
    if not graphs:
        raise CellError("it has no cell")
    first = next(iter(graphs.values()))
    inputs = tuple(name for name, _ in first.inputs)
    return _StoredCell(first.pruned, inputs, dict(first.states), {}, graphs=graphs)


def _state(network: nn.Module) -> dict[str, torch.Tensor]:
    names = {tensor: name for name, tensor in reversed(network.state_dict(keep_vars=True).items())}
    return {name: tensor for tensor, name in names.items()}


def _key(input_size: int, hidden_size: int, sizes: dict[str, int]) -> str:
    named = {"input": input_size, "hidden": hidden_size, **dict(sorted(sizes.items()))}
    return " ".join(f"{name}={size}" for name, size in named.items())
