"""What a language model must compute, and how the recurrent one does, without PyTorch."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from recurra.kernels.cpu.memory import Floats
from recurra.kernels.cpu.program import CompiledProgram
from recurra.program import Program, Recurrent, ValueType
from recurra.tasks.lm.vocabulary import END, Ids

State = TypeVar("State")
LogProbabilities = NDArray[np.float32]

# Long texts and many continuations go through in pieces, which bound the memory.
_MOST_TOKENS, _MOST_LOGITS = 4096, 2**21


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

    def follow(self, state: State) -> Callable[[int], LogProbabilities]:
        """A function that reads on from `state`, a token a call, and gives `next` after each.

        A result lasts only until the following call.
        """


class RecurrentState(NamedTuple):
    """The layers' state after a text [1, state], and their last output [1, hidden]."""

    layers: Floats
    output: Floats


class RecurrentScorer:
    """Runs a network's program in two halves, since reading a prompt needs no softmax."""

    def __init__(self, program: Program, size: int) -> None:
        program.expect(
            {"ids": ValueType("id", size), "log_probabilities": ValueType("floats", size)}
        )
        match [each for each in program.operations if isinstance(each, Recurrent)]:
            case [Recurrent("recurrent", "embedded", _, False, "initial", "final") as layer]:
                self.layer = layer
            case _:
                raise program.file.invalid("it should have one layer, which reads forwards in time")
        self.program, self.compiled, self._size = program, CompiledProgram(program), size
        self._run = self.compiled.function(["ids", "initial"], ["recurrent", "final"])
        self._softmax = self.compiled.function(["recurrent"], ["log_probabilities"])
        self._step = self.compiled.function(["ids", "initial"], ["log_probabilities", "final"])
        nothing = np.zeros((1, program.values["initial"].size), np.float32)
        self._start = self._advance(nothing, np.array([END]))[1]

    def log_probabilities(self, outputs: Floats) -> LogProbabilities:
        """`[tokens, vocabulary]` for the layer's outputs `[tokens, hidden]`."""
        # As sentences of one token each, threads can share them.
        return self._softmax([1] * len(outputs), outputs)[0]

    def start(self) -> RecurrentState:
        return self._start

    def advance(self, state: RecurrentState, ids: Ids) -> RecurrentState:
        for start in range(0, len(ids), _MOST_TOKENS):
            state = self._advance(state.layers, ids[start : start + _MOST_TOKENS])[1]
        return state

    def next(self, state: RecurrentState) -> LogProbabilities:
        scores: LogProbabilities = self.log_probabilities(state.output)[0]
        return scores

    def read(self, state: RecurrentState, ids: Ids) -> tuple[LogProbabilities, RecurrentState]:
        scores = []
        for start in range(0, len(ids), _MOST_TOKENS):
            piece, before = ids[start : start + _MOST_TOKENS], state.output
            outputs, state = self._advance(state.layers, piece)
            scores.append(self._scores(np.vstack([before, outputs[:-1]]), piece))
        return np.concatenate(scores), state

    def compare(self, state: RecurrentState, rows: Ids) -> LogProbabilities:
        scores, steps = np.empty(rows.shape, np.float32), rows.shape[1] - 1
        scores[:, 0] = self.next(state)[rows[:, 0]]
        count = max(1, _MOST_TOKENS // rows.shape[1])
        for start in range(0, len(rows) if steps else 0, count):
            ids = rows[start : start + count]
            copies = state.layers.repeat(len(ids), axis=0)
            outputs, _ = self._run([steps] * len(ids), ids[:, :-1].ravel(), copies)
            found = self._scores(outputs, ids[:, 1:].ravel())
            scores[start : start + count, 1:] = found.reshape(len(ids), steps)
        return scores

    def follow(self, state: RecurrentState) -> Callable[[int], LogProbabilities]:
        return self._step.stepper(state.layers)

    def _advance(self, layers: Floats, ids: Ids) -> tuple[Floats, RecurrentState]:
        outputs, layers = self._run([len(ids)], ids, layers)
        return outputs, RecurrentState(layers, outputs[-1:])

    def _scores(self, outputs: Floats, targets: Ids) -> LogProbabilities:
        """The score of each of `targets` [tokens] after its row of `outputs`."""
        scores = np.empty(len(targets), np.float32)
        count = max(1, _MOST_LOGITS // self._size)
        for start in range(0, len(targets), count):
            rows = slice(start, start + count)
            every = self.log_probabilities(outputs[rows])
            scores[rows] = every[np.arange(len(every)), targets[rows]]
        return scores
