"""Running an export on ONNX Runtime beside its source, on several shapes, before it is written."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

# ONNX Runtime's builds report to Microsoft unless this is set when they are first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike, NDArray

from recurra.errors import ExportError
from recurra.export.onnx.crf import Moves
from recurra.export.onnx.program import graph_inputs
from recurra.export.onnx.recurrent import named_inputs
from recurra.graph.stacks import as_tuple, bare
from recurra.kernels.cpu.crf_decoder import Decoder
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.program import Crf, Program, Recurrent
from recurra.program.interpreter import interpret, spans_of_rows
from recurra.program.words import TokenSpan, to_tags

Arrays = Mapping[str, NDArray[Any]]
Runner = Callable[[Arrays], Arrays]
Draw = Callable[..., NDArray[Any]]

# Of an array's scale. Rounding gives about a hundredth of this, and a wrong gate a hundred times.
TOLERANCE = 1e-3

# The lengths of each batch's sequences. They are short, since a cell may well be chaotic.
_BATCHES = ([1], [7, 3], [2, 9, 0, 9, 5], [0, 0])


def runner(content: bytes) -> Runner:
    """A function from the named inputs of an ONNX model to its named outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # ONNX Runtime's errors have no common base but Exception.
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise _failure(f"ONNX Runtime cannot load it: {error}") from error
    names = [output.name for output in session.get_outputs()]

    def run(inputs: Arrays) -> Arrays:
        try:
            return dict(zip(names, session.run(names, inputs), strict=True))
        except Exception as error:
            raise _failure(f"ONNX Runtime cannot run it: {error}") from error

    return run


def check_cases(run: Runner, case: Callable[[Draw, list[int]], tuple[Arrays, Arrays]]) -> None:
    """`case` draws inputs for sequences of some lengths, and gives the source's results too."""
    rng = np.random.default_rng(0)
    for lengths in _BATCHES:
        # A cell with a threshold can tip on a rounding error, and one with a logarithm needs
        # positive numbers. A wrong export fails on every draw.
        for draw in (rng.standard_normal, rng.random, rng.random):
            given, expected = case(draw, lengths)
            problem = next(_differences(run(given), expected), None)
            if not problem and all(np.isfinite(array).all() for array in expected.values()):
                break
        if problem:
            raise _failure(f"on sequences of the lengths {lengths}, {problem}")


def check_crf(run: Runner, moves: Moves) -> None:
    rng, decoder = np.random.default_rng(0), Decoder(*moves)
    for lengths in _BATCHES:
        emissions = rng.standard_normal((max(lengths), len(lengths), len(moves.start)), np.float32)
        tags = run({"emissions": emissions, "lengths": np.array(lengths, np.int64)})["tags"]
        for number, length in enumerate(lengths):
            own = emissions[:length, number]
            if not _is_as_good(moves, own, tags[:length, number], decoder.viterbi(own)):
                raise _failure(f"on sequences of the lengths {lengths}, it misses the best path")


def check_program(run: Runner, program: Program, outputs: Sequence[str], state: bool) -> None:
    """Compares with the interpreter on random ids, since a model has no words to make texts of."""
    rng, inputs = np.random.default_rng(0), graph_inputs(program, outputs)
    initial = {
        f"initial_{name}": np.zeros((len(graphs) * each.directions, 1, width), np.float32)
        for each in program.needed(outputs)
        if state and isinstance(each, Recurrent) and each.initial
        for graphs in [each.graphs(program)]
        for name, width in graphs[0].states
    }

    def drawn(name: str, length: int) -> list[Any]:
        kind, rows, per_sentence = program.values[name]
        if kind == "id":
            return list(rng.integers(rows, size=length))
        counts = rng.integers(1, 7, 1 if per_sentence else length)
        return [list(rng.permutation(rows)[:count]) for count in counts]

    for lengths in (*_BATCHES, [20, 1, 12]):
        sentences = [{name: drawn(name, length) for name in inputs} for length in lengths]
        found = run({**padded_inputs(program, inputs, sentences), **initial})
        for number, sentence in enumerate(sentences):
            values = interpret(program, sentence, outputs)
            for name in outputs:
                for problem in _value_differences(program, name, values, found, number):
                    raise _failure(f"on sentences of the lengths {lengths}, {problem}")


def padded_inputs(
    program: Program, inputs: Sequence[str], sentences: Sequence[Mapping[str, Any]]
) -> Arrays:
    """An export's inputs, from the interpreter's values for each sentence."""
    arrays = {}
    for name in inputs:
        rows = [[np.ravel(row) for row in sentence[name]] for sentence in sentences]
        widest = max((len(row) for own in rows for row in own), default=1)
        array = np.full((len(rows), max(map(len, rows)), widest), -1, np.int64)
        for number, own in enumerate(rows):
            for position, row in enumerate(own):
                array[number, position, : len(row)] = row
        kind, _, per_sentence = program.values[name]
        arrays[name] = array[:, 0] if per_sentence else array[..., 0] if kind == "id" else array
    return arrays


def layer_case(
    layer: NumpyLayer, with_lengths: bool, with_state: bool, draw: Draw, lengths: list[int]
) -> tuple[Arrays, Arrays]:
    """Random inputs of an export, and the layer's results for them."""
    graph, count = layer.graphs[0], len(layer.graphs) * (1 + layer.bidirectional)
    leading = (len(lengths), max(lengths)) if layer.batch_first else (max(lengths), len(lengths))
    inputs = {
        name: draw((len(lengths), width) if own in graph.static else (*leading, width), np.float32)
        for (own, width), (name, _) in zip(graph.inputs, named_inputs(graph), strict=True)
    }
    initial = {
        f"initial_{name}": draw((count, len(lengths), width), np.float32)
        for name, width in (graph.states if with_state else ())
    }
    ragged = {"lengths": np.array(lengths, np.int64)} if with_lengths else {}
    state = bare(list(initial.values())) if initial else None
    output, last = layer(bare(list(inputs.values())), state, **ragged)
    finals = zip(graph.states, as_tuple("states", last, graph.states), strict=True)
    expected = {"output": output} | {f"final_{name}": final for (name, _), final in finals}
    return inputs | initial | ragged, expected


def _value_differences(
    program: Program, name: str, values: Mapping[str, Any], found: Arrays, number: int
) -> Iterator[str]:
    maker, wanted = program.operation(name), values[name]
    if isinstance(maker, Crf):
        own, length = found[name][:, 0] == number, len(wanted)
        spans = [TokenSpan(label, first, stop) for _, first, stop, label in found[name][own]]
        path, best = to_tags(spans, length), to_tags(spans_of_rows(wanted), length)
        if path == best:
            confidences = wanted[wanted[:, 1] > 0, 2]
            yield from _differences({name: found["confidences"][own]}, {name: confidences})
        elif not _is_as_good(Moves(*maker.scores(program)), values[maker.x], path, best):
            yield f"it finds other {name}"
    elif isinstance(maker, Recurrent) and name == maker.final:
        states = maker.graphs(program)[0].states
        row = np.concatenate([found[f"final_{state}"][:, number].ravel() for state, _ in states])
        yield from _differences({name: row}, {name: wanted[0]})
    else:
        rows = np.atleast_2d(found[name][number])[: len(wanted)]
        yield from _differences({name: rows}, {name: wanted})


def _is_as_good(moves: Moves, scores: NDArray[Any], path: ArrayLike, best: ArrayLike) -> bool:
    """Whether two paths score the same. Rounding may break a tie either way."""

    def total(tags: NDArray[Any]) -> float:
        steps = moves.transitions[tags[:-1], tags[1:]], moves.start[tags[:1]], moves.end[tags[-1:]]
        return float(np.concatenate([scores[range(len(tags)), tags], *steps]).sum(dtype=float))

    return total(np.asarray(path, int)) >= total(np.asarray(best, int)) - TOLERANCE


def _differences(actual: Mapping[str, Any], expected: Mapping[str, Any]) -> Iterator[str]:
    for name, wanted in expected.items():
        if np.shape(actual[name]) != np.shape(wanted):
            yield f"{name} has the shape {np.shape(actual[name])} for {np.shape(wanted)}"
            continue
        scale = np.abs(wanted).max(initial=1, where=np.isfinite(wanted))
        if not np.allclose(actual[name], wanted, 0, TOLERANCE * scale, equal_nan=True):
            yield f"{name} differs from the source's by more than {TOLERANCE:g} of its scale"


def _failure(reason: str) -> ExportError:
    return ExportError(
        f"The export failed its check, so nothing was written: {reason}. If the source's own "
        "results are finite and steady, this is a fault in Recurra: please report it."
    )
