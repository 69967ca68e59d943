"""What a language model must compute, and how the recurrent one does, without PyTorch."""

from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from recurra.errors import RecurraError
from recurra.graph.stacks import bare
from recurra.kernels.cpu import layer
from recurra.kernels.cpu.memory import Floats
from recurra.modelfile import ModelFile
from recurra.tasks.lm.vocabulary import END, Ids

State = TypeVar("State")
LogProbabilities = NDArray[np.float32]


class Scorer(Protocol[State]):
    """Natural logarithms of the probabilities of tokens, given the tokens before them.

    A `State` stands for all the text so far. No method changes it or the scorer, so a state can
    be continued in several ways, and threads can share a scorer. `ids` is never empty.
    """

    def start(self) -> State:
        """The state before a text, which is taken to follow a line end."""

    def advance(self, state: State, ids: Ids) -> State:
        """The state after `ids` [time]."""

    def next(self, state: State) -> LogProbabilities:
        """The score of every token as the next: [vocabulary], finite, and a distribution."""

    def read(self, state: State, ids: Ids) -> tuple[LogProbabilities, State]:
        """The score of each of `ids` [time] in turn, and the state after them."""

    def compare(self, state: State, rows: Ids) -> LogProbabilities:
        """What `read` gives for each row of `rows` [continuations, time], all from `state`."""


# Long texts and many continuations go through in pieces, which bound the memory.
_MOST_TOKENS, _MOST_LOGITS = 4096, 2**21
_LARGEST = 1e20


class RecurrentState(NamedTuple):
    """The layers' state for one sequence, and their last output [hidden]."""

    layers: layer.State
    output: Floats


class RecurrentScorer:
    """`embedding` [vocabulary, width] is both the input of `layer` and the softmax's matrix."""

    def __init__(self, file: ModelFile, size: int) -> None:
        self._file = file
        self.embedding = file.tensor("embedding", (size, None))
        self.bias = file.tensor("bias", (size,))
        self.scale = file.setting("scale", float)
        if not 0 < self.scale <= _LARGEST:
            raise file.invalid(f"the setting 'scale' should be above 0 and at most {_LARGEST:g}")
        self.layer = _layer(file, self.embedding.shape[1])
        shape = self.embedding.shape[1], self.layer.output_size
        self.projection = file.tensor("projection", shape) if shape[0] != shape[1] else None
        self._start = self._advance(None, np.array([END]))[1]

    def logits(self, outputs: Floats) -> Floats:
        """The unnormalised scores [..., vocabulary] for the layer's outputs [..., hidden]."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.projection is not None:
                outputs = outputs @ self.projection.T
            logits: Floats = (outputs * self.scale) @ self.embedding.T
            logits += self.bias
        return logits

    def start(self) -> RecurrentState:
        return self._start

    def advance(self, state: RecurrentState, ids: Ids) -> RecurrentState:
        for start in range(0, len(ids), _MOST_TOKENS):
            state = self._advance(state.layers, ids[start : start + _MOST_TOKENS])[1]
        return state

    def next(self, state: RecurrentState) -> LogProbabilities:
        logits = self._shifted_logits(state.output)
        logits -= np.log(np.exp(logits).sum())
        return logits

    def read(self, state: RecurrentState, ids: Ids) -> tuple[LogProbabilities, RecurrentState]:
        scores = []
        for start in range(0, len(ids), _MOST_TOKENS):
            piece, before = ids[start : start + _MOST_TOKENS], state.output
            outputs, state = self._advance(state.layers, piece)
            scores.append(self._scores(np.vstack([before, outputs[:-1]]), piece))
        return np.concatenate(scores), state

    def compare(self, state: RecurrentState, rows: Ids) -> LogProbabilities:
        scores = np.empty(rows.shape, np.float32)
        scores[:, 0] = self.next(state)[rows[:, 0]]
        each = state.layers if isinstance(state.layers, tuple) else (state.layers,)
        count = max(1, _MOST_TOKENS // rows.shape[1])
        for start in range(0, len(rows) if rows.shape[1] > 1 else 0, count):
            ids = rows[start : start + count].T  # [time, batch]
            copies = bare([item.repeat(ids.shape[1], axis=1) for item in each])
            outputs, _ = self.layer(self.embedding[ids[:-1]], copies)
            found = self._scores(outputs.reshape(-1, outputs.shape[2]), ids[1:].ravel())
            scores[start : start + count, 1:] = found.reshape(-1, ids.shape[1]).T
        return scores

    def _advance(self, layers: layer.State | None, ids: Ids) -> tuple[Floats, RecurrentState]:
        outputs, layers = self.layer.ragged(self.embedding[ids], state=layers)
        return outputs, RecurrentState(layers, outputs[-1])

    def _scores(self, outputs: Floats, targets: Ids) -> LogProbabilities:
        """The score of each of `targets` [tokens] after its row of `outputs`."""
        scores = np.empty(len(targets), np.float32)
        count = max(1, _MOST_LOGITS // len(self.bias))
        for start in range(0, len(targets), count):
            rows = slice(start, start + count)
            logits = self._shifted_logits(outputs[rows])
            chosen = logits[np.arange(len(logits)), targets[rows]]
            scores[rows] = chosen - np.log(np.exp(logits, out=logits).sum(1))
        return scores

    def _shifted_logits(self, outputs: Floats) -> Floats:
        """Logits whose largest is zero, so that their exponentials cannot overflow."""
        logits = self.logits(outputs)
        largest = logits.max(-1, keepdims=True)
        if not -_LARGEST < logits.min() <= largest.max() < _LARGEST:
            raise self._file.invalid("its state grows without bound on this text")
        logits -= largest
        return logits


def _layer(file: ModelFile, width: int) -> layer.NumpyLayer:
    description = file.setting("recurrent", dict)
    weights = {
        name.removeprefix("recurrent."): file.tensor(name, tensor.shape)
        for name, tensor in file.tensors.items()
        if name.startswith("recurrent.")
    }
    try:
        found = layer.NumpyLayer.restore(description, weights)
    except RecurraError as error:
        raise file.invalid(f"in its recurrent layer, {error}") from None
    widths = [size for _, size in found.graphs[0].inputs]
    if found.bidirectional or found.batch_first or widths != [width]:
        raise file.invalid(f"its layer should read one input of width {width}, forwards in time")
    return found
