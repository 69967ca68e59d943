"""The chain of a PyTorch module, recorded while a copy of it runs on one sequence.

PyTorch reports each function that the module calls. A result that depends on the input is either a
value of the program, with a row for each frame, or else carries the reason why it cannot be one.
That reason is an error only if the output needs the result.
"""

import copy
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from recurra.errors import ExportError
from recurra.export.native.stream.chain import FRAMES, Chain, Signal, add_layer, columns, framewise
from recurra.export.native.stream.translation import (
    STEPS,
    Rows,
    Translation,
    UnsupportedError,
    tensors_in,
)
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.nn import CRF, Attentive, Recursive, accelerate
from recurra.nn.accelerate import engine_of
from recurra.nn.stack import Stack
from recurra.program import Input, ProgramBuilder

_CANNOT_STREAM: dict[Any, str] = {
    (Attentive, nn.MultiheadAttention): "attends to a whole sequence",
    Recursive: "runs over trees",
    CRF: "decodes a whole sequence",
    nn.modules.conv._ConvNd: "is a convolution, and only recurrent layers keep a state",
    nn.RNNCellBase: "runs one step a call. Make a layer of it with recurra.nn.from_cell",
    torch.jit.ScriptModule: "is compiled by TorchScript. Export the module that it was made from",
}
# Functions that read no number of a tensor. `get` reads an attribute, such as `shape`.
_OF_SHAPE = "get size dim len numel stride is_contiguous new_zeros zeros_like ones_like repr format"


def of_module(source: nn.Module | Sequence[Any]) -> Chain:
    source = getattr(source, "_orig_mod", source)  # what `torch.compile` was given
    module = _chained(source)
    for name, part in module.named_modules():
        for kind, reason in _CANNOT_STREAM.items():
            if isinstance(part, kind):
                raise _refusal(f"the {type(part).__name__} {name}".strip() + f" {reason}")
    if not _layers(module):
        raise _refusal("it has no recurrent layer")

    # A module does not say what it takes, so the shapes that its layers suggest are tried in turn.
    # A `Sequential` can run by itself if modules of its own take the layers' results apart.
    for each in [source, module] if isinstance(source, nn.Sequential) else [module]:
        misfits = []
        for shape in _input_shapes(each):
            try:
                builder, output = _Recorder().record(_fresh(each), shape)
            except ExportError:
                raise
            except Exception as error:  # The user's own code may raise anything.
                misfits.append((shape, error))
            else:
                return Chain(builder, output, partial(_run, each, shape))
    shape, cause = misfits[0]
    raise _refusal(
        f"its forward should take one tensor of features, but on the shape "
        f"{[STEPS if n < 0 else n for n in shape]} it raises {type(cause).__name__}: {cause}"
    ) from cause


def _refusal(reason: str) -> ExportError:
    return ExportError(f"This source cannot be exported as a stream: {reason.rstrip('.')}.")


class _Layer(nn.Module):
    """A `NumpyLayer` among modules."""

    def __init__(self, layer: NumpyLayer) -> None:
        super().__init__()
        self.layer, self.batch_first = framewise(layer), layer.batch_first

    def forward(self, x: Any) -> tuple[Tensor, None]:
        return torch.from_numpy(self.layer(x)[0]), None


class _Chained(nn.Module):
    """Modules in turn. A recurrent one passes on only its output, with its own order of axes."""

    def __init__(self, items: Sequence[nn.Module]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(items)

    def forward(self, x: Any) -> Any:
        batch_first = _layers(self)[0].batch_first
        for number, part in enumerate(self.parts):
            if number == 0 and isinstance(part, _Layer) and len(part.layer.graphs[0].inputs) > 1:
                x = tuple(x[..., own] for own in columns(part.layer))
            if (layers := _layers(part)) and layers[0].batch_first != batch_first:
                x, batch_first = x.transpose(0, 1), not batch_first
            x = _first(part(x))
        return x


def _chained(source: Any) -> nn.Module:
    """A module that can be called, which a `Sequential` with a recurrent layer cannot."""

    def flat(item: Any) -> Iterator[nn.Module]:
        is_plain = getattr(type(item), "forward", None) in (
            nn.Sequential.forward,
            nn.Module.forward,
        )
        if isinstance(item, list | tuple) or (
            is_plain and isinstance(item, nn.Sequential | nn.ModuleList)
        ):
            for each in item:
                yield from flat(each)
        elif isinstance(item, NumpyLayer):
            yield _Layer(item)
        elif isinstance(item, Stack) and len(item.layouts[0].graph.inputs) > 1:
            yield _Layer(item.numpy())
        elif isinstance(item, nn.Module):
            yield item
        else:
            raise _refusal(f"it holds a {type(item).__name__}, which is no module or layer")

    items = list(flat(source))
    return items[0] if items == [source] else _Chained(items)


def _layers(module: nn.Module) -> list[Any]:
    return [part for part in module.modules() if isinstance(part, Stack | nn.RNNBase | _Layer)]


def _forward(module: nn.Module, x: Tensor) -> Any:
    """Any further argument that it must have is taken for a state, which starts as None."""
    _, *others = inspect.signature(module.forward).parameters.values()
    states = [None for p in others if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
    return _first(module(x, *states))


def _first(results: Any) -> Any:
    return results[0] if isinstance(results, tuple | list) else results


def _input_shapes(module: nn.Module) -> Iterator[tuple[int, ...]]:
    """With -1 for time. The likeliest come first."""
    widths = []
    for part in module.modules():
        if isinstance(part, _Layer | Stack):
            graph = part.layer.graphs[0] if isinstance(part, _Layer) else part.layouts[0].graph
            widths.append(sum(width for _, width in graph.inputs))
        elif isinstance(part, nn.Linear | nn.RNNBase):
            widths.append(part.in_features if isinstance(part, nn.Linear) else part.input_size)
    for width in dict.fromkeys(widths):
        first, second = [(-1, 1, width), (1, -1, width)][:: 1 - 2 * _layers(module)[0].batch_first]
        yield first
        if not isinstance(module, _Chained):
            yield from [second, (-1, width), *([(1, -1), (-1,)] if width == 1 else [])]


def _fresh(module: nn.Module) -> nn.Module:
    """A copy for one run, since a module may keep its state in an attribute."""
    # PyTorch copies no tensor that was computed, such as a pruned weight.
    computed = (
        each for part in module.modules() for each in tensors_in(vars(part)) if each.grad_fn
    )
    try:
        twin = copy.deepcopy(module, {id(each): each.detach().clone() for each in computed})
        return twin.to("cpu", torch.float32).eval().requires_grad_(False)
    except (TypeError, RuntimeError) as error:
        raise _refusal(f"it cannot be copied to the processor: {error}") from error


def _run(module: nn.Module, shape: tuple[int, ...], signal: Signal) -> Signal:
    with torch.no_grad():
        output: Tensor = _forward(_fresh(module), torch.tensor(signal).reshape(shape))
    return output.reshape(len(signal), -1).numpy()


class _Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._own, self._is_paused = Translation(), False

    def record(self, module: nn.Module, shape: tuple[int, ...]) -> tuple[ProgramBuilder, str]:
        accelerate(module)
        for part in module.modules():
            if isinstance(part, Stack | _Layer) or engine_of(part):
                vars(part)["forward"] = partial(self._call_layer, part, part.forward)
        own, width = self._own, math.prod(map(abs, shape))
        x = torch.linspace(0.1, 1, STEPS * width).reshape(shape)
        own.note(x, Rows(own.builder(Input(FRAMES, "floats", width)), width))
        with torch.no_grad(), self:
            output = _forward(module, x)
        found = (
            own.meaning(output) or "its first result is no tensor that PyTorch made of the input"
        )
        if isinstance(found, str):
            raise _refusal(found)
        return own.builder, found.name

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        versions = [(each, each._version) for each in tensors_in([args, kwargs])]
        result = func(*args, **kwargs)
        if self._is_paused or not self._own.depends([args, kwargs]):
            return result
        name, results = func.__name__.strip("_"), list(tensors_in(result))
        if name in _OF_SHAPE.split() and not (name == "get" and results):
            return result
        if not results:
            raise _refusal(f"it calls {func.__name__} on a tensor that depends on the input")
        self._note(results, [args, kwargs], partial(self._own.call, func, args, kwargs))
        for tensor, version in versions:
            if tensor._version != version:
                self._own.note_change(tensor)
        return result

    def _note(
        self, results: list[Tensor], arguments: Any, translate: Callable[[], list[Rows]]
    ) -> None:
        earlier = map(self._own.meaning, tensors_in(arguments))
        try:
            if reason := next((each for each in earlier if isinstance(each, str)), None):
                raise UnsupportedError(reason)
            meanings: Sequence[Rows | str] = translate()
        except UnsupportedError as error:
            meanings = [str(error)] * len(results)
        for tensor, meaning in zip(results, meanings, strict=True):
            self._own.note(tensor, meaning)

    def _call_layer(self, module: Any, forward: Any, *args: Any, **kwargs: Any) -> Any:
        own, given = self._own, inspect.signature(forward).bind(*args, **kwargs)
        x, *rest = given.arguments.values()
        inputs, self._is_paused = list(tensors_in(x)), True
        output, final = forward(*args, **kwargs)
        layer = (
            module.layer if isinstance(module, _Layer) else (engine_of(module) or module).numpy()
        )

        def translate() -> list[Rows]:
            if inputs[0].shape[module.batch_first and inputs[0].dim() == 3] != STEPS:
                raise ValueError("a recurrent layer takes the steps for a batch")
            names = [own.rows(each).name for each in inputs]
            if own.depends(rest) or any(each.any() for each in tensors_in(rest)):
                raise UnsupportedError(
                    "a recurrent layer is given lengths, resets or a state other than zeros. "
                    "If the module has kept a state from an earlier call, clear it first. Write a "
                    "learnt start into the stream's state after each reset instead"
                )
            return [Rows(add_layer(own.builder, own.name(), layer, names), layer.output_size)]

        self._note([output], [inputs, rest], translate)
        for state in tensors_in(final):
            own.note(state, "it reads a layer's last state. Use its output, which has every step")
        self._is_paused = False
        return output, final
