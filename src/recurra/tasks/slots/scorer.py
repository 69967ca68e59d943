"""The trained network in compiled kernels, with every shape checked on loading."""

from array import array
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from recurra.errors import RecurraError
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.kernels.cpu.memory import address
from recurra.kernels.cpu.target import host
from recurra.modelfile import ModelFile
from recurra.tasks.slots.bag import Bag
from recurra.tasks.slots.native import Sizes, compiled
from recurra.text.vectors import Vectors

Floats = NDArray[np.float32]

# Sums and products of weights within this size stay finite in float32.
_LARGEST_WEIGHT = 1e4


class Scores(NamedTuple):
    """What the weights say of some sentences, laid end to end."""

    tags: Floats  # [tokens, tags], with the intent's share
    intents: Floats  # [sentences, 2, intents]: probabilities, then the linear scorer's margins


class Scorer:
    """Computes what `SlotNetwork` and `Bag` do, and joins them. Threads may share it."""

    def __init__(self, file: ModelFile, rows: int, tags: int, intents: int, scale: float) -> None:
        self._invalid = file.invalid
        self._table = weight(file, "table", (rows, None))
        width = self._table.shape[1]
        self.vectors = Vectors.restore(file)
        if self.vectors:
            weight(file, "vectors.scales", (None,))
            self._projection = weight(file, "projection.weight", (self.vectors.width, width))
        self._dense = []
        for number in range(file.setting("encoder.dense_layers", int, minimum=0)):
            self._dense.append(_linear(file, f"dense.{number}", width, None))
            width = len(self._dense[-1][1])
        self.encoder = _recurrent(file, width)
        if self.encoder:
            width = self.encoder.output_size
        width += self._table.shape[1]
        terms = file.setting("terms", list[str])
        self.bag = Bag(
            terms,
            weight(file, "bag.rarity", (len(terms),)),
            *_linear(file, "bag", len(terms), intents),
        )
        # In the order that the kernel reads them. Its pointers are valid while these live.
        self._weights = [
            *_linear(file, "tags", width, tags),
            *_linear(file, "intents", width, intents),
            weight(file, "intent_tags", (intents, tags)),
            self.bag.rarity,
            self.bag.weights,
            self.bag.bias,
            np.array([scale], np.float32),
        ]
        self._pointers = array("q", [each.ctypes.data for each in self._weights])
        self._table_address = self._table.ctypes.data
        self._sizes = Sizes(self._table.shape[1], width, tags, intents)
        self._kernels = compiled(self._sizes, host())

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Scorer holds addresses, so copy or pickle its SlotModel instead")

    def __call__(self, words: Sequence[list[str]], rows: Sequence[tuple[int, ...]]) -> Scores:
        """Score sentences of `words`, given all their tokens' `rows` from `Features`."""
        lengths = list(map(len, words))
        if sum(lengths) != len(rows):
            raise ValueError(f"expected the rows of {sum(lengths)} tokens, got {len(rows)}")
        embedded, states = self.inputs(words, rows)
        if self.encoder:
            states, _ = self.encoder.ragged(states, lengths if len(lengths) != 1 else None)
        states = np.concatenate((states, embedded), 1)
        # No check of a stored cell can tell what it will compute. NaN fails the comparison too.
        if not np.vdot(states, states) < np.inf:
            raise self._invalid("its encoder gives NaN or overflows on this input")
        return self._heads(states, lengths, list(map(self.bag.numbers, words)))

    def inputs(
        self, words: Sequence[list[str]], rows: Sequence[tuple[int, ...]]
    ) -> tuple[Floats, Floats]:
        """The tokens' embeddings, and what the dense layers make of them for the encoder."""
        states = embedded = self._embed(rows)
        if self.vectors:
            embedded += self.vectors.lookup(list(chain.from_iterable(words))) @ self._projection
        for matrix, bias in self._dense:
            states = np.maximum(states @ matrix + bias, 0)
        return embedded, states

    def _embed(self, rows: Sequence[tuple[int, ...]]) -> Floats:
        numbers = array("q", [0, *accumulate(map(len, rows)), *chain.from_iterable(rows)])
        embedded = np.empty((len(rows), self._sizes.embedding), np.float32)
        self._kernels.embed(self._table_address, _start(numbers), len(rows), address(embedded))
        return embedded

    def _heads(self, states: Floats, lengths: list[int], terms: list[list[int]]) -> Scores:
        _, width, tags, intents = self._sizes
        bounds = [0, *accumulate(lengths), 0, *accumulate(map(len, terms))]
        numbers = array("q", [*bounds, *chain.from_iterable(terms)])
        cut = len(states) * tags
        end = cut + len(lengths) * 2 * intents
        output = np.empty(end + width + intents + tags, np.float32)
        start = address(output)
        inputs = _start(self._pointers), address(states), _start(numbers), len(lengths)
        self._kernels.heads(*inputs, start, start + 4 * cut)
        return Scores(
            output[:cut].reshape(-1, tags), output[cut:end].reshape(len(lengths), 2, intents)
        )


def weight(file: ModelFile, name: str, shape: Sequence[int | None]) -> Floats:
    """A float32 tensor of this shape, in which `None` is any size but zero."""
    tensor = file.tensor(name, shape)
    if any(wanted is None and not size for wanted, size in zip(shape, tensor.shape, strict=True)):
        raise file.invalid(f"the tensor {name!r} is empty")
    if max(tensor.max(initial=0), -tensor.min(initial=0)) > _LARGEST_WEIGHT:
        raise file.invalid(f"the tensor {name!r} holds weights above {_LARGEST_WEIGHT:g}")
    return np.ascontiguousarray(tensor)


def _linear(file: ModelFile, name: str, inputs: int, size: int | None) -> tuple[Floats, Floats]:
    matrix = weight(file, f"{name}.weight", (inputs, size))
    return matrix, weight(file, f"{name}.bias", matrix.shape[1:])


def _start(numbers: "array[int]") -> int:
    return numbers.buffer_info()[0]


def _recurrent(file: ModelFile, width: int) -> NumpyLayer | None:
    description = file.setting("encoder.recurrent", dict | None)
    if description is None:
        return None
    weights = {
        name.removeprefix("recurrent."): weight(file, name, tensor.shape)
        for name, tensor in file.tensors.items()
        if name.startswith("recurrent.")
    }
    try:
        layer = NumpyLayer.restore(description, weights)
    except RecurraError as error:
        raise file.invalid(f"in its encoder, {error}") from None
    if [size for _, size in layer.graphs[0].inputs] != [width]:
        raise file.invalid(f"its encoder should take one input of width {width}")
    return layer
