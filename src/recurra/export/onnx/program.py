"""A slot model in ONNX, from the numbers of a text's features to its intent and slots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recurra.export.onnx.builder import FLOAT, INT64, Builder, Shape
from recurra.export.onnx.crf import Chain, Moves
from recurra.export.onnx.recurrent import recurrent
from recurra.tasks.slots.calibration import SURE, Calibration
from recurra.tasks.slots.labels import legal_moves, tag_count
from recurra.tasks.slots.model import SlotModel


def slot_graph(model: SlotModel) -> Builder:
    """What `Scorer` and the CRF's decoder compute. docs/export.md describes inputs and outputs."""
    g, calibration = Builder(), Calibration.restore(model.file)
    given = g.input(["batch", "time", "features"], INT64, "features")
    features = _by_token(g, given)
    real = g("GreaterOrEqual", g("Gather", features, 0, axis=2), 0)  # [time, batch]
    states = _states(g, model, features, real)
    scores = _linear(g, model, "tags", states)
    if model.intents:
        intents = _intents(g, model, states, real)
        share = g("MatMul", g("Softmax", intents), g.weight(model.file.tensors["intent_tags"]))
        scores = g("Add", scores, share)
        calibrated = g("Softmax", g("Mul", intents, float(calibration.intent_scale)))
        g.output(g.cut(calibrated, given, 1), ["batch", len(model.intents)], name="intents")
    slots, chances = _slots(g, Chain(g, slot_moves(model), scores, real), real)
    g.output(slots, ["slots", 4], INT64, "slots")
    g.output(_calibrated(g, chances, calibration), ["slots"], name="confidences")
    scores = g("Transpose", g("Where", g("Unsqueeze", real, [2]), scores, 0.0), perm=[1, 0, 2])
    shape: Shape = ["batch", "time", tag_count(len(model.labels))]
    g.output(g.cut(scores, given, 2), shape, name="scores")
    return g


def slot_moves(model: SlotModel) -> Moves:
    tensors, (moves, start) = model.file.tensors, legal_moves(len(model.labels))
    return Moves(
        np.where(moves, tensors["crf.transitions"], -np.inf),
        np.where(start, tensors["crf.start"], -np.inf),
        tensors["crf.end"],
    )


def slot_inputs(model: SlotModel, texts: Sequence[str]) -> dict[str, NDArray[np.int64]]:
    """The export's inputs, from the predictor's own reading of `texts`."""
    readings, scorer = list(map(model.read, texts)), model.scorer
    inputs = {"features": _padded([reading.rows for reading in readings])}
    if vectors := scorer.vectors:
        inputs["pieces"] = _padded([list(map(vectors.numbers, r.words)) for r in readings])
    if model.intents:
        inputs["terms"] = _padded([[scorer.bag.numbers(r.words) for r in readings]])[0]
    return inputs


def _padded(groups: Sequence[Sequence[Sequence[int]]]) -> NDArray[np.int64]:
    widest = max((len(row) for group in groups for row in group), default=0)
    array = np.full((len(groups), max(map(len, groups)), widest), -1, np.int64)
    for number, group in enumerate(groups):
        for position, row in enumerate(group):
            array[number, position, : len(row)] = row
    return array


def _by_token(g: Builder, given: str) -> str:
    """An input `[batch, time, n]` as `[time + 1, batch, n]`: the CRF needs a step of padding."""
    return g("Transpose", g.nonempty(g("Pad", given, [0, 0, 0, 0, 1, 0], -1), -1), perm=[1, 0, 2])


def _ending_in_zeros(table: NDArray[Any]) -> NDArray[Any]:
    """To `Gather`, padding of -1 is the last row."""
    return np.concatenate([table, np.zeros((1, *table.shape[1:]), table.dtype)])


def _rows(g: Builder, table: NDArray[Any], numbers: str) -> str:
    return g("Gather", g.weight(_ending_in_zeros(table)), numbers)


def _linear(g: Builder, model: SlotModel, name: str, x: str) -> str:
    weight, bias = (g.weight(model.file.tensors[f"{name}.{part}"]) for part in ("weight", "bias"))
    return g("Add", g("MatMul", x, weight), bias)


def _states(g: Builder, model: SlotModel, features: str, real: str) -> str:
    """`[time, batch, width]`: the encoder's outputs beside its inputs."""
    embedded = g("ReduceSum", _rows(g, model.file.tensors["table"], features), [2], keepdims=0)
    if model.scorer.vectors:
        embedded = g("Add", embedded, _projected_vectors(g, model))
    states = embedded
    for number in range(model.file.setting("encoder.dense_layers", int)):
        states = g("Relu", _linear(g, model, f"dense.{number}", states))
    if model.scorer.encoder:
        lengths = g("ReduceSum", g("Cast", real, to=INT64), [0], keepdims=0)
        states, _ = recurrent(g, model.scorer.encoder, [states], lengths, finite=True)
    return g("Concat", states, embedded, axis=2)


def _projected_vectors(g: Builder, model: SlotModel) -> str:
    tensors = model.file.tensors
    pieces = _by_token(g, g.input(["batch", "time", "pieces"], INT64, "pieces"))
    table = g.constant(_ending_in_zeros(tensors["vectors.rows"]), np.int8)
    rows = g("Cast", g("Gather", table, pieces), to=FLOAT)
    scales = _rows(g, tensors["vectors.scales"][:, None], pieces)
    total = g("ReduceSum", g("Mul", rows, scales), [2], keepdims=0)
    count = g("ReduceSum", g("Cast", g("GreaterOrEqual", pieces, 0), to=FLOAT), [2])
    mean = g("Div", total, g("Max", count, 1.0))
    return g("MatMul", mean, g.weight(tensors["projection.weight"]))


def _intents(g: Builder, model: SlotModel, states: str, real: str) -> str:
    """`[batch, intents]`: the network's scores plus the linear scorer's margins."""
    bag, real = model.scorer.bag, g("Unsqueeze", real, [2])
    maxima = g("ReduceMax", g("Where", real, states, -np.inf), axes=[0], keepdims=0)
    pooled = g("Where", g("Gather", real, 0), maxima, 0.0)
    terms = g.nonempty(g.input(["batch", "terms"], INT64, "terms"), -1)
    rarity = _rows(g, bag.rarity[:, None], terms)
    total = g("ReduceSum", g("Mul", rarity, _rows(g, bag.weights, terms)), [1], keepdims=0)
    length = g("Max", g("ReduceL2", rarity, axes=[1], keepdims=0), 1e-15)
    margins = g("Add", g("Div", total, length), g.weight(bag.bias))
    return g("Add", _linear(g, model, "intents", pooled), margins)


def _slots(g: Builder, chain: Chain, real: str) -> tuple[str, str]:
    """`[slots, 4]`: each slot's sentence, first token, stop and label; and its probability."""
    tags = g("Where", real, chain.viterbi(), 0)
    odd = g("Mod", tags, 2)
    inside = g("Add", tags, odd)
    chances = chain.chances(tags, inside)

    def flat(values: str) -> str:
        """Sentence after sentence. Each ends in padding, so no slot runs on into the next."""
        return g("Reshape", g("Transpose", values), [-1])

    tags, odd, inside, marginal, goes_on = map(flat, (tags, odd, inside, *chances))
    in_slot = g("Greater", tags, 0)
    following = g("Pad", g("Slice", tags, [1], [2**62]), [0, 1])
    is_last = g("And", in_slot, g("Not", g("Equal", following, inside)))
    firsts, lasts = (g("Squeeze", g("NonZero", marks), [0]) for marks in (odd, is_last))

    # A slot's probability is that of its first tag, of each step within it, and of then stopping.
    factors = g("Where", in_slot, g("Where", is_last, g("Sub", 1.0, goes_on), goes_on), 1.0)
    begun = g("Pad", g("Gather", marginal, firsts), [1, 0])
    products = g("ScatterElements", begun, g("CumSum", odd, 0), factors, reduction="mul")

    steps = g.size(real, 0)
    columns = [
        g("Div", firsts, steps),
        g("Mod", firsts, steps),
        g("Add", g("Mod", lasts, steps), 1),
        g("Div", g("Gather", tags, firsts), 2),
    ]
    slots = g("Concat", *(g("Unsqueeze", column, [1]) for column in columns), axis=1)
    return slots, g("Slice", products, [1], [2**62])


def _calibrated(g: Builder, chances: str, calibration: Calibration) -> str:
    chances = g("Clip", chances, 1 - SURE, SURE)
    log_odds = g("Log", g("Div", chances, g("Sub", 1.0, chances)))
    scaled = g("Mul", log_odds, float(calibration.slot_scale))
    return g("Sigmoid", g("Add", scaled, float(calibration.slot_shift)))
