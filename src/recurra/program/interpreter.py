"""What a program means: its evaluation on one sentence, with NumPy in float64."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recurra.graph import interpreter
from recurra.graph.stacks import suffixes
from recurra.modelfile.hashing import KeySet
from recurra.program import operations as op
from recurra.program import words
from recurra.program.storage import Program
from recurra.program.words import TokenSpan, Words

Array = NDArray[np.float64]
Values = dict[str, Any]


def interpret(program: Program, given: Mapping[str, Any], outputs: Iterable[str]) -> Values:
    """Every value on the way to `outputs`. A sentence's own value has one row.

    Floats and spans are arrays, an `id` value is a list of numbers, and `ids` a list of lists.
    """
    values = dict(given)
    for operation in program.needed(outputs, given):
        values[operation.name] = _evaluate(program, operation, values)
    return values


def _evaluate(program: Program, operation: op.Operation, values: Values) -> Any:
    tensors = program.tensors
    match operation:
        case op.Input(kind="state"):
            return np.zeros((1, operation.size))
        case op.Lookup():
            return _lookup(program, operation, values)
        case op.Embed():
            return _embed(program, operation, values[operation.ids])
        case op.Linear(x=x, bias=bias):
            y = operation.scale * np.asarray(values[x], float) @ operation.matrix(program)
            y += tensors[bias] if bias else 0
            return np.maximum(y, 0) if operation.relu else y
        case op.Add(x=x, y=y):
            return values[x] + values[y]
        case op.Concat(x=x, y=y):
            return np.hstack([values[x], values[y]])
        case op.Slice(x=x):
            return values[x][:, operation.start : operation.stop]
        case op.Pointwise():
            rows = [(tensors if n in operation.tensors else values)[n] for n in operation.operands]
            with np.errstate(all="ignore"):
                return interpreter.NUMPY[operation.function](*(np.asarray(r, float) for r in rows))
        case op.Recurrent():
            return _recurrent(program, operation, values)
        case op.Pool(x=x, reduction="direction"):
            total = values[x].sum(0, keepdims=True)
            return total / np.sqrt(max(np.square(total).sum(), 1e-30))
        case op.Pool(x=x):
            return values[x].max(0, keepdims=True) if len(values[x]) else values[x].sum(0)[None]
        case op.Softmax(x=x, scale=scale):
            logs = values[x] * (tensors[scale] if scale else 1)
            logs = logs - np.logaddexp.reduce(logs, 1, keepdims=True)
            return logs if operation.log else np.exp(logs)
        case op.Crf():
            return _crf(program, operation, values)
        case op.Scope():
            return np.array([[_familiarity(program, operation, values)]])
    raise ValueError(f"the input {operation.name!r} is missing")


def _lookup(program: Program, lookup: op.Lookup, values: Values) -> list[list[int]]:
    sentence: Words = values[lookup.words]
    rows: list[list[int]] = [[] for _ in sentence.words]
    *firsts, first_listed, first_extra, _ = lookup.first_rows(program)
    for table, first in zip(lookup.tables, firsts, strict=True):
        keys = KeySet(program.tensors[table.keys])
        for template in table.templates:
            for own, name in zip(rows, template.names(sentence), strict=True):
                if name is not None:
                    found = [first + table.unknown + n for n in keys.positions(name)]
                    own += found or [first] * table.unknown
    if lookup.gazetteer:
        for token, row in _matches(program, lookup.gazetteer, sentence.words):
            rows[token].append(first_listed + row)
    if lookup.extra:
        for own, extra in zip(rows, values[lookup.extra], strict=True):
            own += [first_extra + row for row in extra]
    return [sorted({row for own in rows for row in own})] if lookup.per_sentence else rows


def _matches(
    program: Program, gazetteer: op.Gazetteer, sentence: Sequence[str]
) -> Iterator[tuple[int, int]]:
    """Each token of each match, with its row among the gazetteer's."""
    keys, lists = KeySet(program.tensors[gazetteer.keys]), program.tensors[gazetteer.lists]
    for first in range(len(sentence)):
        for stop in range(first + 1, min(first + gazetteer.longest, len(sentence)) + 1):
            for entry in keys.positions(" ".join(sentence[first:stop])):
                for token, place in enumerate(op.places_in_span(stop - first), first):
                    yield token, 4 * int(lists[entry]) + place


def _embed(program: Program, embed: op.Embed, ids: Sequence[Any]) -> Array:
    tensors = program.tensors
    result = np.zeros((len(ids), program.values[embed.name].size))
    for total, own in zip(result, ids, strict=True):
        rows = np.array(own, np.intp, ndmin=1)
        scales = tensors[embed.scales][rows].astype(float) if embed.scales else np.ones(len(rows))
        norm = {"sum": 1.0, "mean": len(rows), "l2": np.linalg.norm(scales)}[embed.norm]
        scaled = scales[:, None] * tensors[embed.table][rows] / (norm or 1)
        if embed.columns:
            np.add.at(total, tensors[embed.columns][rows], scaled)
        else:
            total += scaled.sum(0)
    return result + tensors[embed.bias] if embed.bias else result


def _recurrent(program: Program, layer: op.Recurrent, values: Values) -> Array:
    graphs, weights, x = layer.graphs(program), layer.weights(program), values[layer.x]
    count, widths = len(graphs) * layer.directions, dict(graphs[0].states)
    row = np.zeros(count * sum(widths.values()))
    if layer.initial:
        row += values[layer.initial][0]
    parts = np.split(row, np.cumsum([count * width for width in widths.values()])[:-1])
    states = {name: part.reshape(count, -1) for name, part in zip(widths, parts, strict=True)}
    for number, graph in enumerate(graphs):
        outputs, inputs = [], [x, *(values[name] for name in layer.further)]
        for side, suffix in enumerate(suffixes(number, layer.directions)):
            order, place = slice(None, None, -1 if side else 1), number * layer.directions + side
            leaves = {n: rows[order] for (n, _), rows in zip(graph.inputs, inputs, strict=True)}
            leaves |= {n: s[place] for n, s in states.items()}
            own = {name: weights[name + suffix] for name in graph.weights}
            output, finals = interpreter.interpret(graph, own, leaves)
            outputs.append(output[order])
            for state, final in zip(states.values(), [f.copy() for f in finals], strict=True):
                state[place] = final
        x = np.hstack(outputs)
    if layer.final:
        values[layer.final] = row[None]
    return np.asarray(x)


def _crf(program: Program, crf: op.Crf, values: Values) -> Array:
    emissions, scores = values[crf.x], crf.scores(program)
    spans, marginals = np.zeros((len(emissions), 3)), np.zeros_like(emissions)
    if len(emissions):
        through = _through(emissions, *scores)
        total = np.logaddexp.reduce(through[0])
        marginals = np.exp(through - total)
        scale, shift = program.tensors[crf.calibration]
        for label, first, stop in spans_of_tags(_viterbi(emissions, *scores)):
            # Forbid every path that does not have exactly this span.
            allowed = np.zeros_like(emissions)
            allowed[first:stop] = allowed[stop : stop + 1, 2 * label + 2] = -np.inf
            allowed[first, 2 * label + 1] = allowed[first + 1 : stop, 2 * label + 2] = 0
            own = np.logaddexp.reduce(_through(emissions + allowed, *scores)[0])
            chance = np.clip(np.exp(own - total), 1 - op.SURE, op.SURE)
            log_odds = scale * np.log(chance / (1 - chance)) + shift
            spans[first] = label, stop - first, (1 + np.tanh(log_odds / 2)) / 2
    if crf.marginals:
        values[crf.marginals] = marginals
    return spans


def _through(emissions: Array, transitions: Any, start: Any, end: Any) -> Array:
    """`[tokens, tags]`: the log of the summed weight of the paths through each tag."""
    before, after = [start + emissions[0]], [end + np.zeros_like(emissions[0])]
    for early, late in zip(emissions[1:], emissions[:0:-1], strict=True):
        before.append(np.logaddexp.reduce(before[-1][:, None] + transitions, 0) + early)
        after.append(np.logaddexp.reduce(transitions + late + after[-1], 1))
    return np.asarray(np.add(before, after[::-1]))


def _viterbi(emissions: Array, transitions: Any, start: Any, end: Any) -> list[int]:
    best = [start + emissions[0]]
    for row in emissions[1:]:
        best.append((best[-1][:, None] + transitions).max(0) + row)
    tags = [int((best.pop() + end).argmax())]
    while best:
        tags.append(int((best.pop() + transitions[:, tags[-1]]).argmax()))
    return tags[::-1]


def spans_of_tags(tags: Sequence[int]) -> Iterator[TokenSpan]:
    """The spans of a legal sequence of BIO tags."""
    for first, tag in enumerate(tags):
        if tag % 2:
            stop = first + 1
            while stop < len(tags) and tags[stop] == tag + 1:
                stop += 1
            yield TokenSpan(tag // 2, first, stop)


def spans_of_rows(rows: Array) -> list[TokenSpan]:
    """The spans in a value of that kind."""
    found = enumerate(rows[:, :2].astype(int).tolist())
    return [TokenSpan(label, first, first + length) for first, (label, length) in found if length]


def _familiarity(program: Program, scope: op.Scope, values: Values) -> float:
    vocabulary, bigrams, unigrams = (
        KeySet(program.tensors[name]) for name in (scope.vocabulary, scope.bigrams, scope.unigrams)
    )
    lookup, spans = scope.lookup(program), spans_of_rows(values[scope.spans])
    sentence: Words = values[lookup.words]
    novelty = words.novelty(words.frame(sentence.words, spans), bigrams, unigrams)
    first_match = lookup.first_rows(program)[-3]
    matched = any(row >= first_match for own in values[scope.features] for row in own)
    if (
        words.is_strange(sentence, vocabulary, scope.knows_mashing)
        and not matched
        and (spans or novelty)
    ):
        return scope.strange_share
    margin = values[scope.margins][0].max() if scope.margins else 0
    evidence = values[scope.evidence][0, 0] if scope.evidence else 0
    fit = words.fit(scope.margin_weight * margin, novelty, evidence, scope.prior)
    fits = program.tensors[scope.fits]
    return float(((fits <= fit + words.SAME_FIT).sum() + 1) / (len(fits) + 1))
