"""Running a model's `torch.nn.RNN`, `LSTM` and `GRU` layers on the kernels, and undoing that.

A layer keeps its class, because PyTorch's quantisation and much other code test for the exact
type. It gets a `forward` of its own instead, in a `__dict__` that hides it from every copy.
"""

import copy
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import update_wrapper
from operator import attrgetter, is_
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch._C._dynamo.eval_frame import get_eval_frame_callback

from recurra.graph.stacks import bare
from recurra.nn.backends import cpu, dispatch, eager
from recurra.nn.dropins import DropIn, layouts_for, sizes_of, time_major
from recurra.nn.stack import Route

# PyTorch's `forward` and what it calls. The kernels would pass over a change to any of them.
_STOCK_METHODS = ("forward", "permute_hidden", "check_forward_args", "check_input")
_RECURRENT_OPERATOR = re.compile(r"aten(::|\.)(quantized_)?(lstm|gru|rnn_tanh|rnn_relu)")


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
    """Make each `torch.nn.RNN`, `LSTM` and `GRU` in `model` run on Recurra's kernels, in place.

    Each stays the same object, of the same class and with the same parameters. Saving, scripting
    and quantising give stock layers, and `copy.deepcopy` an accelerated one.
    """
    swapped, left = [], {}
    parts: set[nn.Module] = set()
    for name, module in model.named_modules():
        if module in parts:
            continue
        if _is_quantised(module):
            left[name] = "it is quantised; accelerate the float model instead"
            parts.update(module.modules())
        elif reason := _obstacle(module):
            left[name] = reason
        elif isinstance(module, nn.RNNBase) and not isinstance(module, DropIn):
            _attach(module)
            swapped.append(name)
    return Report(tuple(swapped), left)


def restore(model: nn.Module) -> tuple[str, ...]:
    """Undo `accelerate`, in place. Gives the names of the layers that it changed."""
    layers = {name: module for name, module in model.named_modules() if engine_of(module)}
    for layer in layers.values():
        object.__setattr__(layer, "__dict__", vars(layer).copy())
    return tuple(layers)


def engine_of(module: object) -> DropIn | None:
    """What runs an accelerated layer. None for anything else."""
    attributes = getattr(module, "__dict__", None)
    return attributes.engine if isinstance(attributes, _Attributes) else None


def _is_quantised(module: nn.Module) -> bool:
    # By name, since PyTorch has deprecated these modules, and would warn of an import.
    homes = (kind.__module__ for kind in type(module).__mro__)
    return any(home.startswith("torch.ao.") and home.endswith(".rnn") for home in homes)


def _obstacle(module: nn.Module) -> str | None:
    """Why a recurrent module cannot be accelerated."""
    name = type(module).__name__
    if isinstance(module, torch.jit.ScriptModule):
        is_recurrent = not any(module.children()) and _has_recurrent_operator(module)
        if is_recurrent or module.original_name in ("RNN", "LSTM", "GRU"):
            return "it is compiled by TorchScript; accelerate the model that it was made from"
    elif isinstance(module, torch.fx.GraphModule):
        if any(_RECURRENT_OPERATOR.match(str(node.target)) for node in module.graph.nodes):
            return "it is exported; accelerate the model that it was made from"
    elif isinstance(module, nn.RNNCellBase):
        return f"{name} runs one step a call; recurra.nn.from_cell makes a layer for the whole loop"
    elif engine_of(module):
        return "it is accelerated already"
    elif isinstance(module, nn.RNNBase) and not isinstance(module, DropIn):
        stock = _stock_class(module)
        for method in _STOCK_METHODS:
            own = getattr(getattr(module, method), "__func__", None)
            if stock is None or own is not getattr(stock, method):
                return f"this {name} has its own {method}, so it may compute something else"
    return None


def _has_recurrent_operator(module: torch.jit.ScriptModule) -> bool:
    methods = map(module._c._get_method, module._c._method_names())
    return any(_RECURRENT_OPERATOR.search(str(method.graph)) for method in methods)


def _stock_class(layer: nn.Module) -> type[nn.RNNBase] | None:
    return next((kind for kind in _FORWARDS if isinstance(layer, kind)), None)


def _of_layer(name: str) -> Any:
    return property(attrgetter(f"layer.{name}"))


def _has_plain_weights(attributes: dict[str, Any]) -> bool:
    """Whether the weights that PyTorch would use are the layer's parameters."""
    parameters = map(attributes["_parameters"].get, attributes["_flat_weights_names"])
    return all(map(is_, parameters, attributes["_flat_weights"]))


class _Engine(DropIn):
    """A drop-in with nothing of its own: it reads the weights and settings of a stock layer."""

    _is_stock_on_cpu = True
    layer: Any
    attributes: dict[str, Any]  # the layer's
    training = _of_layer("training")
    dropout = _of_layer("dropout")
    batch_first = _of_layer("batch_first")
    bidirectional = _of_layer("bidirectional")
    last_path = _of_layer("last_path")

    def __init__(self, layer: nn.RNNBase, attributes: dict[str, Any]) -> None:
        vars(self).update(layer=layer, attributes=attributes, stock=_stock_class(layer))

    def __setattr__(self, name: str, value: Any) -> None:
        self.attributes[name] = value

    @property
    def layouts(self) -> Any:  # type: ignore[override]
        # Structured pruning changes a layer's sizes.
        return layouts_for(sizes_of(self.attributes))

    def _run_prepared(self, x: Any, state: Any) -> tuple[Tensor, Any] | None:
        # From the dictionary, since each attribute of a module would add to a short call's time.
        own = self.attributes
        weights, batch_first = own["_flat_weights"], own["batch_first"]
        is_dropping = own["dropout"] and own["training"] and own["num_layers"] > 1
        if type(x) is not Tensor or not x.is_cpu or is_dropping or not _has_plain_weights(own):
            return None
        tensors = [x.contiguous(), *weights]
        if state is not None:
            tensors += state if type(state) is tuple and len(state) > 1 else [state]
        layouts, directions = layouts_for(sizes_of(own)), 2 if own["bidirectional"] else 1
        results = dispatch.shortcut(layouts, directions, batch_first, tensors)
        if results is None:
            return None
        own["last_path"] = cpu.NAME
        return time_major(results[0]) if batch_first else results[0], bare(results[1:])

    def _layer_parameters(self, number: int) -> list[Tensor]:
        # As often as in PyTorch, since a parametrisation may draw numbers or advance an iteration.
        if number == 0 and not _has_plain_weights(self.attributes):
            self.layer._update_flat_weights()
        count = self._directions * len(self.layouts[0].shapes)
        return list(self.layer._flat_weights[number * count : (number + 1) * count])

    def _route(self, *request: Any, **options: Any) -> Route:
        backend, parameters = super()._route(*request, **options)
        for layout, weights in zip(self.layouts, parameters, strict=True):
            shapes = [getattr(weight, "shape", None) for weight in weights]
            if shapes != [*layout.shapes.values()] * self._directions:
                self.last_path = f"{eager.NAME}: the weights do not fit the layer's sizes"
                return eager, parameters
        return backend, parameters

    def _run_stock(self, input: Any, hx: Any) -> Any:
        return self.stock.forward(self.layer, input, hx)


class _Attributes(dict[str, Any]):
    """An accelerated layer's `__dict__`. Whoever lists or copies it gets only the stock layer's.

    Pickling, TorchScript and libraries that clone modules all do so. A clone that kept this
    `forward` would compute with the original's weights.
    """

    engine: _Engine
    additions: dict[str, Any]

    def copy(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in dict.items(self)
            # A method that was wrapped or replaced since then belongs to whoever did that.
            if name != "last_path"
            and (name not in self.additions or value is not self.additions[name])
        }

    def __iter__(self) -> Iterator[str]:
        return iter(self.copy())

    def __len__(self) -> int:
        return len(self.copy())

    def keys(self) -> Any:
        return self.copy().keys()

    def values(self) -> Any:
        return self.copy().values()

    def items(self) -> Any:
        return self.copy().items()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (), None, None, iter(self.items())


def _attach(layer: nn.RNNBase) -> None:
    attributes = _Attributes(vars(layer))
    engine = attributes.engine = _Engine(layer, attributes)
    attributes["last_path"] = None
    extras = {"numpy": engine.numpy, "inspect": engine.inspect}
    attributes.additions = {
        **{name: value for name, value in extras.items() if not hasattr(layer, name)},
        "forward": MethodType(_FORWARDS[engine.stock], layer),
        "__deepcopy__": MethodType(_deepcopy, layer),
        "_replicate_for_data_parallel": MethodType(_replicate, layer),
    }
    wrapped = attributes.keys() & {"forward"}
    attributes.update({n: v for n, v in attributes.additions.items() if n not in wrapped})
    object.__setattr__(layer, "__dict__", attributes)


def _deepcopy(layer: Any, memo: dict[int, Any]) -> Any:
    if hasattr(type(layer), "__deepcopy__"):  # as a parametrised layer's class has
        twin = type(layer).__deepcopy__(layer, memo)
    else:
        twin = copy._reconstruct(layer, memo, *layer.__reduce_ex__(4))  # type: ignore[attr-defined]
    _attach(twin)
    return twin


def _replicate(layer: nn.RNNBase) -> nn.RNNBase:
    replica: nn.RNNBase = type(layer)._replicate_for_data_parallel(layer)
    _attach(replica)
    return replica


def _forward_for(stock: type[nn.RNNBase]) -> Callable[..., Any]:
    """A `forward` on the kernels, in which compilers that read source code see PyTorch's own."""
    theirs: Any = stock.forward
    is_compiling, is_tracing = torch.compiler.is_compiling, torch._C._is_tracing
    dynamo, run = get_eval_frame_callback, DropIn.forward
    disable: Callable[[Any], Any] = torch.compiler.disable

    def forward(self: Any, input: Any, hx: Any = None, resets: Any = None) -> Any:
        if resets is None and (is_compiling() or is_tracing()):
            return theirs(self, input, hx)
        engine = getattr(self.__dict__, "engine", None)
        if engine is None:  # someone kept this method, and the layer has been restored
            return theirs(self, input, hx, **({} if resets is None else {"resets": resets}))
        # After its graph break at the layer, Dynamo would go on to compile each function within.
        return (disable(run) if dynamo() else run)(engine, input, hx, resets)

    # TorchScript finds the source through `__wrapped__`, but its names in `__globals__`.
    code, defaults, closure = forward.__code__, forward.__defaults__, forward.__closure__
    return update_wrapper(FunctionType(code, theirs.__globals__, None, defaults, closure), theirs)


_FORWARDS: dict[Any, Any] = {stock: _forward_for(stock) for stock in (nn.RNN, nn.LSTM, nn.GRU)}
