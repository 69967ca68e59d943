"""A recurrent layer, with what is around it, as functions to reset and to process a block."""

import ctypes
import sys
from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from recurra.errors import ExportError, needing
from recurra.export.native.job import Job, Output
from recurra.export.native.stream.chain import FRAMES, Chain, Signal, of_layer, stateful
from recurra.kernels.buffers import round_up
from recurra.kernels.cpu.emit import CInt, Code, Module, Size
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.kernels.cpu.program import CompiledProgram
from recurra.kernels.cpu.program.embedded import embed
from recurra.kernels.cpu.program.shard import SLOTS
from recurra.kernels.cpu.values import Condition, Int, Pointer
from recurra.modelfile import ModelFileError
from recurra.program.interpreter import interpret

# A block goes through the program so many frames at a time, which bounds the workspace.
_FRAMES_AT_ONCE = 64
_ALIGNMENT = 64

# Of the output's scale. In int8, one rounding that falls the other way is up to 1/127 of a number.
_TOLERANCE = {"float32": 1e-3, "int8": 3e-2}
# The check compares only the first frames with the source, since a cell may well be chaotic.
_COMPARED, _CUTS = 20, (0, 0, 1, 8, 2 * _FRAMES_AT_ONCE + 9)


class Status(IntEnum):
    """What `reset` and `process` give."""

    OK = 0
    INVALID_ARGUMENT = 1
    STATE_TOO_SMALL = 2
    WORKSPACE_TOO_SMALL = 3
    OVERLAP = 4


class Sizes(NamedTuple):
    input_size: int
    output_size: int
    state_size: int
    workspace_bytes: int = 0


def stream_job(source: Any, output: Output, int8: bool) -> Job | None:
    """None for anything that is neither a layer, a module nor a list."""
    if isinstance(source, NumpyLayer):
        return StreamJob(output, of_layer(source), int8)
    # Whoever has one of PyTorch's modules has imported it. Nobody else should have to.
    torch = sys.modules.get("torch")
    if isinstance(source, list | tuple) or (torch and isinstance(source, torch.nn.Module)):
        with needing("train", "Exporting a list of layers"):
            from recurra.export.native.stream.tracing import of_module

        return StreamJob(output, of_module(source), int8)
    return None


class StreamJob(Job):
    interface = "stream 1"
    node_probe = """(model, samples) => samples.map((blocks) => {
      const stream = model.stream();
      return blocks.flatMap((block) => [...stream.process(new Float32Array(block))]);
    })"""

    def __init__(self, output: Output, chain: Chain, int8: bool) -> None:
        super().__init__(output)
        self._chain, exact = chain, chain.program()
        self._program = program = chain.program("int8") if int8 or chain.int8 else exact
        self._layers = stateful(program, chain.output)
        if not self._layers:
            raise ExportError("The source's output does not depend on any recurrent layer.")
        widths = [program.values[str(layer.initial)].size for layer in self._layers]
        *self._state_starts, state_size = accumulate(widths, initial=0)
        taken, given = (program.values[name].size for name in (FRAMES, chain.output))
        self._sizes = Sizes(taken, given, state_size)

        rng, shape = np.random.default_rng(0), (_CUTS[-1], self._sizes.input_size)
        draws = rng.standard_normal, rng.standard_normal, rng.random
        self._signals = [draw(shape, np.float32) for draw in draws]

        def interpreted(signal: Signal) -> Any:
            return interpret(exact, {FRAMES: signal}, [chain.output])[chain.output]

        # This is checked even where the export cannot be run.
        found = [interpreted(signal[:_COMPARED]) for signal in self._signals]
        if not self._agrees(found, chain.source, "float32"):
            raise ExportError(
                "This source cannot be exported as a stream: its forward gives other results than "
                "the calls that it makes. It may depend on the length, or change a tensor in place."
            )

    def _agrees(self, found: list[Signal], truth: Callable[[Signal], Signal], dtype: str) -> bool:
        """On either signed signal, since a cell with a threshold can tip on a rounding error.

        The positive one decides if only it gives finite results, as with a logarithm.
        """

        def verdicts() -> Iterator[tuple[Any, ...]]:
            for signal, own in zip(self._signals, found, strict=True):
                wanted = truth(signal)[:_COMPARED]
                is_finite = np.isfinite(wanted)
                margin = _TOLERANCE[dtype] * np.abs(wanted).max(initial=0.01, where=is_finite)
                near = np.abs(own[:_COMPARED] - wanted, where=is_finite, out=np.zeros(wanted.shape))
                yield is_finite.all(), signal.min() < 0, (near <= margin).all()

        return bool(max(verdicts())[-1])

    def emit(self, module: Module) -> Mapping[str, Code]:
        functions = {"process": self._process(module)}
        with module.function("reset", Pointer, Size, result=CInt) as functions["reset"]:
            code = functions["reset"]
            state, state_size = code.arguments
            code.result = _status(code, self._state_faults(state, state_size))
            with code.when(code.result.equals(0)):
                state.clear(code.integer(self._sizes.state_size))
        for name, size in self._sizes._asdict().items():
            with module.function(name, result=Size) as functions[name]:
                functions[name].result = functions[name].integer(size)
        return {f"{self.output.prefix}_{name}": code for name, code in functions.items()}

    def _state_faults(self, state: Pointer, size: Int) -> list[tuple[Condition, Status]]:
        return [
            (state.as_integer().equals(0), Status.INVALID_ARGUMENT),
            (_is_below(size, self._sizes.state_size), Status.STATE_TOO_SMALL),
        ]

    def _process(self, module: Module) -> Code:
        inputs = [FRAMES, *(str(layer.initial) for layer in self._layers)]
        outputs = [self._chain.output, *(str(layer.final) for layer in self._layers)]
        entry = embed(module, self._program, inputs, outputs)
        # The program's own workspace, and then its output, so that a caller may work in place.
        own = round_up(entry.fixed_bytes + entry.bytes_per_token * _FRAMES_AT_ONCE, _ALIGNMENT)
        needed = _ALIGNMENT + own + 4 * _FRAMES_AT_ONCE * self._sizes.output_size
        self._sizes = self._sizes._replace(workspace_bytes=needed)
        taken, given = self._sizes.input_size, self._sizes.output_size

        parameters = Pointer, Size, Pointer, Pointer, Size, Pointer, Size
        with module.function("process", *parameters, result=CInt) as code:
            state, state_size, x, y, frames, workspace, workspace_bytes = code.arguments
            first, second, unaligned = (each.as_integer() for each in (x, y, workspace))
            is_null = unaligned.equals(0) | ((first.equals(0) | second.equals(0)) & (frames > 0))
            most = 2 ** (module.target.pointer_bits - 3) // max(taken, given)
            overlap = (first < second + frames * (4 * given)) & (
                second < first + frames * (4 * taken)
            )
            if given <= taken:  # then no frame's output lands on an input that is still unread
                overlap &= ~first.equals(second)
            faults = [
                *self._state_faults(state, state_size),
                (is_null | ~_is_below(frames, most), Status.INVALID_ARGUMENT),
                (_is_below(workspace_bytes, needed), Status.WORKSPACE_TOO_SMALL),
                (overlap, Status.OVERLAP),
            ]
            code.result = _status(code, faults)
            aligned = ((unaligned + (_ALIGNMENT - 1)) & -_ALIGNMENT).as_pointer()
            staged, states = aligned + own // 4, [state + start for start in self._state_starts]
            with code.when(code.result.equals(0)), code.loop(0, frames, _FRAMES_AT_ONCE) as done:
                count = (frames - done).at_most(_FRAMES_AT_ONCE)
                places = x + done * taken, *states, staged, *states
                slots = code.array([e for place in places for e in (place, *[0] * (SLOTS - 1))])
                # Its report of an overflow is left out, so that NaN passes as it does in PyTorch.
                code.call(entry.code, count, aligned, slots)
                (y + done * given).copy_from(staged, count * given)
        return code

    def about(self) -> dict[str, Any]:
        return {**self._sizes._asdict(), "products": self._program.dtype}

    def companions(self) -> Mapping[str, str]:
        values = self._sizes._asdict() | {status.name: status.value for status in Status}
        suffixes = (".mjs", ".d.mts") if self.output.is_wasm else (".h",)
        return {suffix: self.filled(f"stream{suffix}", **values) for suffix in suffixes}

    def samples(self) -> Any:
        """Each signal as one block, and then cut into several."""
        return [
            [signal[start:stop].ravel().tolist() for start, stop in pairwise(cuts)]
            for signal in self._signals
            for cuts in ((0, len(signal)), _CUTS)
        ]

    @staticmethod
    def library_probe(library: ctypes.CDLL, prefix: str, samples: Any) -> Any:
        def call(name: str, *arguments: Any) -> int:
            function = library[f"{prefix}_{name}"]
            function.argtypes = [ctypes.c_size_t] * len(arguments)
            return int(function(*(a.ctypes.data if hasattr(a, "ctypes") else a for a in arguments)))

        sizes, results = Sizes(*map(call, Sizes._fields)), []
        state, workspace = np.ones(sizes.state_size, "f"), np.ones(sizes.workspace_bytes, np.uint8)
        for blocks in samples:
            statuses, outputs = [call("reset", state, state.size)], []
            for x in (np.array(block, "f") for block in blocks):
                frames = x.size // sizes.input_size
                y = np.empty(frames * sizes.output_size, "f")
                statuses.append(
                    call("process", state, state.size, x, y, frames, workspace, len(workspace))
                )
                outputs += y.tolist()
            assert not any(statuses), statuses
            results.append(outputs)
        return results

    def difference(self, results: Any) -> str | None:
        outputs = np.array(results, float).reshape(len(results), -1, self._sizes.output_size)
        if not np.array_equal(outputs[::2], outputs[1::2], equal_nan=True):
            return "its output depends on how the signal is cut into blocks."
        dtype, truth = self._program.dtype, self._chain.source
        if dtype == "int8":
            function = CompiledProgram(self._program).function([FRAMES], [self._chain.output])

            def truth(signal: Signal) -> Signal:
                try:
                    return function([len(signal)], signal)[0]
                except ModelFileError:  # it overflows
                    return self._chain.source(signal)

        if not self._agrees(list(outputs[::2]), truth, dtype):
            return f"its output differs by more than {_TOLERANCE[dtype]:g} of its scale."
        return None


def _is_below(size: Int, limit: int) -> Condition:
    """For a `size_t`, whose upper half is negative as an `Int`."""
    return (size > -1) & (size < limit)


def _status(code: Code, faults: list[tuple[Condition, Status]]) -> Int:
    """That of the first fault that holds."""
    status = code.integer(int(Status.OK))
    for holds, fault in reversed(faults):
        status = holds.select(int(fault), status)
    return status
