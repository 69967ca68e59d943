"""What a language model must compute. Evaluating, generating and filling blanks are built on it."""

from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from recurra.tasks.lm.vocabulary import Ids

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
