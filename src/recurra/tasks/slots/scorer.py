"""The trained network in NumPy and compiled kernels, with every shape checked on loading."""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise

import numpy as np
from numpy.typing import NDArray

from recurra.errors import RecurraError
from recurra.kernels.cpu.layer import NumpyLayer
from recurra.modelfile import ModelFile
from recurra.text.vectors import Vectors

Floats = NDArray[np.float32]

# Sums and products of weights within this size stay finite in float32.
_LARGEST_WEIGHT = 1e4


class Scorer:
    """Computes what `SlotNetwork.forward` does. Threads may share it."""

    def __init__(self, file: ModelFile, rows: int, tags: int, intents: int) -> None:
        self._table = weight(file, "table", (rows, None))
        width = self._table.shape[1]
        self.vectors = Vectors.restore(file)
        if self.vectors:
            self._projection = weight(file, "projection.weight", (self.vectors.width, width))
        self._dense = []
        for number in range(file.setting("encoder.dense_layers", int, minimum=0)):
            self._dense.append(_Linear(file, f"dense.{number}", width))
            width = self._dense[-1].size
        self.encoder = _recurrent(file, width)
        if self.encoder:
            width = self.encoder.output_size
        self._tags = _Linear(file, "tags", width, tags)
        self._intents = _Linear(file, "intents", width, intents) if intents else None

    def embed(self, words: Sequence[str], rows: Sequence[tuple[int, ...]]) -> Floats:
        """`[tokens, width]`, from each token's word and its rows of the table."""
        # Sums along the first axis are the fast ones, so each token's rows become a column.
        counts = list(map(len, rows))
        read = self._table.take(np.fromiter(chain.from_iterable(rows), np.intp), 0)
        embedded: Floats = np.add.reduceat(read, [0, *accumulate(counts[:-1])])
        if self.vectors:
            embedded += self.vectors.lookup(words) @ self._projection
        return embedded

    def __call__(self, embedded: Floats, lengths: Sequence[int]) -> tuple[Floats, Floats]:
        """The scores `[tokens, tags]` and `[sentences, intents]` of sentences laid end to end."""
        states = embedded
        for layer in self._dense:
            states = np.maximum(layer(states), 0)
        if self.encoder:
            states, _ = self.encoder.ragged(states, lengths if len(lengths) > 1 else None)
        if not self._intents:
            return self._tags(states), np.zeros((len(lengths), 0), np.float32)
        pooled = np.zeros((len(lengths), states.shape[1]), np.float32)
        for number, (first, stop) in enumerate(pairwise([0, *accumulate(lengths)])):
            if first < stop:
                np.maximum.reduce(states[first:stop], out=pooled[number])
        return self._tags(states), self._intents(pooled)


def weight(file: ModelFile, name: str, shape: Sequence[int | None]) -> Floats:
    """A float32 tensor of this shape, in which `None` is any size but zero."""
    tensor = file.tensor(name, shape)
    if any(wanted is None and not size for wanted, size in zip(shape, tensor.shape, strict=True)):
        raise file.invalid(f"the tensor {name!r} is empty")
    if max(tensor.max(initial=0), -tensor.min(initial=0)) > _LARGEST_WEIGHT:
        raise file.invalid(f"the tensor {name!r} holds weights above {_LARGEST_WEIGHT:g}")
    return tensor


class _Linear:
    def __init__(self, file: ModelFile, name: str, inputs: int, size: int | None = None) -> None:
        self._weight = weight(file, f"{name}.weight", (inputs, size))
        self.size = self._weight.shape[1]
        self._bias = weight(file, f"{name}.bias", (self.size,))

    def __call__(self, inputs: Floats) -> Floats:
        outputs: Floats = inputs.dot(self._weight)
        outputs += self._bias
        return outputs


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
