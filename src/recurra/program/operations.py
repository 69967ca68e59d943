"""The operations of a program, each with the rule for the values and tensors that it takes.

A batch is sentences laid end to end. A value has one row for each token or for each sentence. An
operation's `name` is that of its result, and its other strings name values or tensors.

Generated code checks no bounds, so `check` must refuse whatever would lead it out of an array.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from recurra.graph.nodes import POINTWISE, Graph
from recurra.graph.stacks import MAX_LAYERS, check_stack, suffixes
from recurra.program.words import Template

LONGEST_ENTRY = 24
"""The most words in a gazetteer's entry, which bounds the work of matching."""
SURE = 1 - 1e-6
"""A float32 probability says nothing beyond this."""

_MOST_TEMPLATES, _LONGEST_TEMPLATE = 64, 64
_WIDEST = 2**20


class ProgramError(ValueError):
    """Operations that do not fit each other or their tensors."""


class ValueType(NamedTuple):
    """The type of a value.

    | `kind` | A row is | `size` |
    |---|---|---|
    | `floats` | that many float32 numbers | the width |
    | `words` | a word and its `WordKind` | 0 |
    | `id` | the number of a table's row | the table's rows |
    | `ids` | any count of those | the table's rows |
    | `spans` | the label, length and confidence of the span that begins here, or zeros | labels |
    """

    kind: str
    size: int
    per_sentence: bool = False


class Environment(Protocol):
    """What an operation is checked against. Each method raises if its subject does not fit."""

    graphs: Mapping[str, Graph]

    def value(self, name: str, *kinds: str, per_sentence: bool | None = None) -> ValueType: ...

    def operation(self, name: str) -> "Operation": ...

    def tensor(
        self, name: str, shape: Sequence[int | None], dtype: DTypeLike = np.float32
    ) -> NDArray[Any]: ...

    def keys(self, name: str) -> NDArray[np.uint64]: ...


def require(holds: object, reason: str) -> None:
    if not holds:
        raise ProgramError(reason)


@dataclass(frozen=True)
class Operation:
    name: str

    def check(self, env: Environment) -> dict[str, ValueType]:
        """The type of each result."""
        raise NotImplementedError


@dataclass(frozen=True)
class Input(Operation):
    """What the caller gives for each token, or as `state` the floats of each sentence.

    A state that is not given is zero.
    """

    kind: Literal["words", "id", "ids", "floats", "state"]
    size: int = 0

    def check(self, env: Environment) -> dict[str, ValueType]:
        require(0 <= self.size < 2**31, "its size is out of range")
        require(self.kind != "floats" or 0 < self.size <= _WIDEST, "its size is out of range")
        if self.kind == "state":
            return {self.name: ValueType("floats", self.size, per_sentence=True)}
        return {self.name: ValueType(self.kind, self.size)}


@dataclass(frozen=True)
class KeyTable:
    """A row for each of `keys`, which a word has if a template names it.

    With `unknown`, one more row comes first, for the names that are not among the keys.
    """

    keys: str
    templates: tuple[Template, ...]
    unknown: bool = False


@dataclass(frozen=True)
class Gazetteer:
    """Lists of known values. `keys[n]` is that of an entry of the list `lists[n]`.

    An entry is up to `longest` words joined by spaces. Each of the `count` lists has four rows:
    for the only, the first, an inner and the last word of a match.
    """

    keys: str
    lists: str
    count: int
    longest: int


ONLY, FIRST, INNER, LAST = range(4)


def places_in_span(length: int) -> list[int]:
    """The place of each token in a span of `length` tokens."""
    return [FIRST, *[INNER] * (length - 2), LAST] if length > 1 else [ONLY] * length


@dataclass(frozen=True)
class Lookup(Operation):
    """The features of each word, as rows of a table.

    The rows are those of `tables`, of the `gazetteer`, and of the ids in `extra`, in that order.
    With `per_sentence`, a sentence has each row that any of its words has, once.
    """

    words: str
    tables: tuple[KeyTable, ...]
    gazetteer: Gazetteer | None = None
    extra: str | None = None
    per_sentence: bool = False

    def first_rows(self, env: Environment) -> list[int]:
        """Where the rows of each table, of the gazetteer and of `extra` begin, and their total."""
        sizes = [table.unknown + len(env.keys(table.keys)) for table in self.tables]
        sizes.append(4 * self.gazetteer.count if self.gazetteer else 0)
        sizes.append(env.value(self.extra, "ids", per_sentence=False).size if self.extra else 0)
        return list(accumulate(sizes, initial=0))

    def check(self, env: Environment) -> dict[str, ValueType]:
        env.value(self.words, "words")
        templates = [template for table in self.tables for template in table.templates]
        require(len(templates) <= _MOST_TEMPLATES, "it has too many templates")
        for template in templates:
            sizes = len(template.name), template.shortest
            require(0 <= min(sizes) <= max(sizes) <= _LONGEST_TEMPLATE, "a template is too long")
        if self.extra:
            require(isinstance(env.operation(self.extra), Input), "its extra ids are no input")
        if known := self.gazetteer:
            lists = env.tensor(known.lists, env.keys(known.keys).shape, np.int32)
            named = lists.min(initial=0) >= 0 and lists.max(initial=0) < known.count < 2**31
            require(named, "an entry of its gazetteer is on no list")
            require(0 < known.longest <= LONGEST_ENTRY, "its gazetteer's entries are too long")
        return {self.name: ValueType("ids", self.first_rows(env)[-1], self.per_sentence)}


@dataclass(frozen=True)
class Embed(Operation):
    """The sum of the rows `ids` of `table`, each times its entry in `scales`, plus `bias`.

    `mean` divides the sum by the number of rows, and `l2` by the length of their scales. With
    `columns`, the table is sparse: each of its numbers has its column there, among those of `bias`.
    """

    ids: str
    table: str
    scales: str | None = None
    norm: Literal["sum", "mean", "l2"] = "sum"
    bias: str | None = None
    dtype: Literal["float32", "int8"] = "float32"
    columns: str | None = None

    def check(self, env: Environment) -> dict[str, ValueType]:
        ids = env.value(self.ids, "id", "ids")
        width = env.tensor(self.table, (ids.size, None), self.dtype).shape[1]
        # A table without rows could claim any width.
        require(width and (ids.size or self.bias), f"the tensor {self.table!r} is empty")
        if self.scales:
            env.tensor(self.scales, (ids.size,))
        if self.columns:
            columns = env.tensor(self.columns, (ids.size, width), np.int32)
            width = len(env.tensor(self.bias or "", (None,)))
            fits = columns.min(initial=0) >= 0 and columns.max(initial=0) < width
            require(fits and self.dtype == "float32", "its columns do not fit")
        elif self.bias:
            env.tensor(self.bias, (width,))
        return {self.name: ValueType("floats", width, ids.per_sentence)}


@dataclass(frozen=True)
class Linear(Operation):
    """`scale * x @ weight + bias`, for `weight [inputs, outputs]` or else its transpose."""

    x: str
    weight: str
    bias: str | None = None
    transposed: bool = False
    scale: float = 1.0
    relu: bool = False

    def matrix(self, env: Environment) -> NDArray[np.float32]:
        """`[inputs, outputs]`"""
        inputs = env.value(self.x, "floats").size
        if self.transposed:
            return env.tensor(self.weight, (None, inputs)).T
        return env.tensor(self.weight, (inputs, None))

    def check(self, env: Environment) -> dict[str, ValueType]:
        matrix = self.matrix(env)
        require(matrix.size, f"the tensor {self.weight!r} is empty")
        require(0 < self.scale <= 1e20, "its scale should be above 0 and at most 1e+20")
        if self.bias:
            env.tensor(self.bias, matrix.shape[1:])
        return {self.name: env.value(self.x, "floats")._replace(size=matrix.shape[1])}


@dataclass(frozen=True)
class Add(Operation):
    """`x + y`. A sentence's row of `y` is added to each of its tokens' rows of `x`."""

    x: str
    y: str

    def check(self, env: Environment) -> dict[str, ValueType]:
        x = env.value(self.x, "floats")
        y = env.value(self.y, "floats", per_sentence=x.per_sentence or None)
        require(x.size == y.size, f"it adds rows of {x.size} and {y.size} numbers")
        return {self.name: x}


@dataclass(frozen=True)
class Concat(Operation):
    """Each token's row of `x`, then that of `y`."""

    x: str
    y: str

    def check(self, env: Environment) -> dict[str, ValueType]:
        sizes = [env.value(v, "floats", per_sentence=False).size for v in (self.x, self.y)]
        require(sum(sizes) <= _WIDEST, "its result is too wide")
        return {self.name: ValueType("floats", sum(sizes))}


@dataclass(frozen=True)
class Slice(Operation):
    """The columns from `start` to `stop` of each token's row of `x`."""

    x: str
    start: int
    stop: int

    def check(self, env: Environment) -> dict[str, ValueType]:
        x = env.value(self.x, "floats", per_sentence=False)
        require(0 <= self.start < self.stop <= x.size, "its columns are out of range")
        return {self.name: x._replace(size=self.stop - self.start)}


@dataclass(frozen=True)
class Pointwise(Operation):
    """One of a graph's pointwise operations, on each token's row of its `operands`.

    Those that are among `tensors` are one row for all tokens. A row of one number fits any width.
    """

    function: str
    operands: tuple[str, ...]
    tensors: tuple[str, ...] = ()

    def widths(self, env: Environment) -> list[int]:
        return [
            len(env.tensor(name, (None,)))
            if name in self.tensors
            else env.value(name, "floats", per_sentence=False).size
            for name in self.operands
        ]

    def check(self, env: Environment) -> dict[str, ValueType]:
        require(POINTWISE.get(self.function) == len(self.operands), "it is no such function")
        require(set(self.operands) - set(self.tensors), "it reads no value")
        widths = self.widths(env)
        require(min(widths) and set(widths) <= {1, max(widths)}, f"its widths {widths} differ")
        return {self.name: ValueType("floats", max(widths))}


@dataclass(frozen=True)
class Recurrent(Operation):
    """A layer for each of `cells`. A weight's tensor is named as in PyTorch, after `name.`.

    `initial` and `final` name the state before and after each sentence. Its row has the cell's
    states one after another, each for every layer and direction. Every layer gets `further`, the
    cell's inputs after its first.
    """

    x: str
    cells: tuple[str, ...]
    bidirectional: bool = False
    initial: str | None = None
    final: str | None = None
    further: tuple[str, ...] = ()

    @property
    def directions(self) -> int:
        return 1 + self.bidirectional

    def graphs(self, env: Environment) -> list[Graph]:
        return [env.graphs[cell] for cell in self.cells]

    def weights(self, env: Environment) -> dict[str, NDArray[np.float32]]:
        return {
            name + suffix: env.tensor(f"{self.name}.{name}{suffix}", shape)
            for number, graph in enumerate(self.graphs(env))
            for suffix in suffixes(number, self.directions)
            for name, shape in graph.weights.items()
        }

    def check(self, env: Environment) -> dict[str, ValueType]:
        require(0 < len(self.cells) <= MAX_LAYERS, f"it should have 1 to {MAX_LAYERS} layers")
        require(env.graphs.keys() >= set(self.cells), "one of its cells is missing")
        graphs, inputs = self.graphs(env), (self.x, *self.further)
        require(not any(graph.masks for graph in graphs), "a cell has dropout masks")
        widths = [size for _, size in graphs[0].inputs]
        given = [env.value(name, "floats", per_sentence=False).size for name in inputs]
        require(widths == given, f"it should read inputs of the widths {given}")
        check_stack(graphs, self.directions)
        self.weights(env)
        size = len(graphs) * self.directions * sum(size for _, size in graphs[0].states)
        state = ValueType("floats", size, per_sentence=True)
        if self.initial:
            require(env.value(self.initial, "floats") == state, "its state has another size")
        output = ValueType("floats", self.directions * graphs[-1].output_width)
        return {self.name: output} | ({self.final: state} if self.final else {})


@dataclass(frozen=True)
class Pool(Operation):
    """One row from those of a sentence's tokens, or zeros if it has none.

    `max` takes each column's maximum. `direction` is their sum, scaled to length 1.
    """

    x: str
    reduction: Literal["max", "direction"] = "max"

    def check(self, env: Environment) -> dict[str, ValueType]:
        x = env.value(self.x, "floats", per_sentence=False)
        return {self.name: x._replace(per_sentence=True)}


@dataclass(frozen=True)
class Softmax(Operation):
    """The softmax of each row of `x`, after multiplying by `scale [1]`, or its logarithm."""

    x: str
    scale: str | None = None
    log: bool = False

    def check(self, env: Environment) -> dict[str, ValueType]:
        if self.scale:
            require(env.tensor(self.scale, (1,))[0] > 0, "its scale should be above 0")
        x = env.value(self.x, "floats")
        require(x.size, "it has no scores")
        return {self.name: x}


@dataclass(frozen=True)
class Crf(Operation):
    """The spans of the best path through a linear-chain CRF over the BIO tags that `x` scores.

    Tag 0 is outside every span. Label `n` begins with tag `2n + 1` and goes on with `2n + 2`. A
    confidence is the probability of exactly that span, with its log-odds scaled and shifted by
    `calibration [2]`. `marginals` names each tag's probability at each token.
    """

    x: str
    transitions: str
    start: str
    end: str
    calibration: str
    marginals: str | None = None

    def scores(self, env: Environment) -> tuple[NDArray[np.float32], ...]:
        """`transitions [from, to]`, `start` and `end`, with -inf for what BIO forbids."""
        tags = env.value(self.x, "floats", per_sentence=False).size
        transitions = env.tensor(self.transitions, (tags, tags))
        moves, start = legal_moves(tags // 2)
        return (
            np.where(moves, transitions, -np.inf),
            np.where(start, env.tensor(self.start, (tags,)), -np.inf),
            env.tensor(self.end, (tags,)),
        )

    def check(self, env: Environment) -> dict[str, ValueType]:
        x = env.value(self.x, "floats")
        require(x.size % 2, "BIO tags are an odd number")
        self.scores(env)
        require(env.tensor(self.calibration, (2,))[0] > 0, "its scale should be above 0")
        spans = {self.name: ValueType("spans", x.size // 2)}
        return spans | ({self.marginals: x} if self.marginals else {})


def legal_moves(labels: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which BIO tag may follow which `[from, to]`, and which may start a sentence `[tags]`."""
    start = np.ones(2 * labels + 1, np.bool_)
    start[2::2] = False
    moves = np.tile(start, (len(start), 1))
    inside = np.flatnonzero(~start)
    moves[inside - 1, inside] = moves[inside, inside] = True
    return moves, start


@dataclass(frozen=True)
class Scope(Operation):
    """The share of `fits` that are no better than a sentence's own: a conformal p-value.

    A fit comes from `margins`, from the keys `bigrams` and `unigrams` of the frames that training
    saw, and from any `evidence` with its `prior`. A sentence that is strange by the keys
    `vocabulary` gets `strange_share` instead, unless training saw it, or it has a row from the
    gazetteer or the extra ids of `features`. `recurra.program.words` defines these terms.
    """

    features: str
    spans: str
    margins: str | None
    vocabulary: str
    bigrams: str
    unigrams: str
    fits: str
    strange_share: float
    evidence: str | None = None
    prior: float = 0.0
    margin_weight: float = 0.7
    knows_mashing: bool = False

    def lookup(self, env: Environment) -> Lookup:
        found = env.operation(self.features)
        if not isinstance(found, Lookup):
            raise ProgramError("its features are not looked up")
        return found

    def check(self, env: Environment) -> dict[str, ValueType]:
        env.value(self.features, "ids", per_sentence=False)
        self.lookup(env)
        env.value(self.spans, "spans")
        if self.margins:
            env.value(self.margins, "floats", per_sentence=True)
        if self.evidence:
            evidence = env.value(self.evidence, "floats", per_sentence=True)
            require(evidence.size == 1, "its evidence should be one number")
        for keys in (self.vocabulary, self.bigrams, self.unigrams):
            env.keys(keys)
        env.tensor(self.fits, (None,))
        require(0 <= self.strange_share <= 1, "its share should be from 0 to 1")
        require(abs(self.prior) + abs(self.margin_weight) < 1e20, "its weights are out of range")
        return {self.name: ValueType("floats", 1, per_sentence=True)}
