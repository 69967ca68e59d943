"""What every task has: a `Task`, which reads a `Source` and trains a `Model` by its `Settings`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from inspect import get_annotations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, Self, TypeVar, get_args

from recurra import modelfile, tasks
from recurra.errors import ExportError, RecurraError
from recurra.graph import Cell
from recurra.modelfile import ModelFile
from recurra.tasks.options import ENCODING, Option, OptionTable, setting
from recurra.text.tokens import MAX_CHARACTERS

if TYPE_CHECKING:
    from recurra.program import Program
    from recurra.training import Run

Notify = Callable[[str], object]
"""Tells the user something about the data that does not stop the job."""

MAX_LAYERS = 16
MAX_HIDDEN = 4096


@dataclass(frozen=True)
class Source:
    """Files and folders, or examples that were made in Python.

    Attributes:
        items: What was given, as a list.
        encoding: Of the text files, if it is not to be detected.
        options: The values of the task's other `reading_options`.
    """

    items: list[Any]
    encoding: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: object, encoding: str | None = None) -> Self:
        """The source for one item, or for several."""
        if isinstance(data, cls):
            return data
        if isinstance(data, Iterable) and not isinstance(data, str | Mapping):
            return cls(list(data), encoding)
        return cls([data], encoding)

    @property
    def paths(self) -> list[Path]:
        """The items that name a file or a folder."""
        return [Path(item) for item in self.items if isinstance(item, str | os.PathLike)]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keyword arguments of `recurra.train`, and so the options of `recurra train TASK`.

    What is None is left to the task, which fits it to the data and the time. A subclass that only
    changes a default keeps the option.
    """

    cell: Annotated[
        str | Cell, setting("One of `recurra cells`, FILE.py:NAME, or for slots none.", "NAME")
    ] = "lstm"
    layers: Annotated[int | None, setting("The network's depth.", "N")] = None
    hidden: Annotated[int | None, setting("Units in each layer and direction.", "N")] = None
    epochs: Annotated[
        int | None, setting("Passes over the data; by default, fitted to its size.", "N")
    ] = None
    minutes: Annotated[float | None, setting("Fit the schedule into this time.", "M")] = None
    seed: Annotated[int, setting("Decides all that is random; 0 by default.", "N")] = 0
    learning_rate: Annotated[float | None, setting("The schedule's highest rate.", "RATE")] = None

    def __post_init__(self) -> None:
        check_whole("layers", self.layers, 1, MAX_LAYERS)
        check_whole("hidden", self.hidden, 1, MAX_HIDDEN)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """The settings that a caller named. An unknown name is refused."""
        names = [each.name for each in fields(cls)]
        if unknown := sorted(set(given) - set(names)):
            raise RecurraError(
                f"This task has no setting {unknown[0]!r}. It has {', '.join(names)}."
            )
        return cls(**given)

    @classmethod
    def options(cls) -> OptionTable:
        """The option of each setting that is annotated with one."""
        found = {}
        for owner in reversed(cls.__mro__):
            for name, annotation in get_annotations(owner, eval_str=True).items():
                match get_args(annotation):
                    case (kind, Option() as option):
                        found[name] = replace(option, type=option.type or _typed_as(kind))
        return found


def _typed_as(annotation: Any) -> type:
    """What the command line takes for a setting: a flag, a number, or else text."""
    members = get_args(annotation) or [annotation]
    return next((kind for kind in (bool, int, float) if kind in members), str)


def check_whole(name: str, value: object, least: int, most: int) -> None:
    """Refuse a setting that is given, and is not a whole number in the range."""
    if value is not None and not (isinstance(value, int) and least <= value <= most):
        raise RecurraError(
            f"{name} must be a whole number from {least:,} to {most:,}, but is {value!r}."
        )


def check_dropout(share: float | None) -> None:
    """Refuse a dropout that is given, and would leave nothing."""
    if share is not None and not 0 <= share < 1:
        raise RecurraError(f"dropout must be from 0 to below 1, but is {share!r}.")


@dataclass(frozen=True)
class Standalone:
    """What a WebAssembly module or a C library of a model does.

    Attributes:
        answer: From a text and the names that were asked for to a JSON object. It is compiled with
            all that it calls, so that must keep to the subset in docs/architecture.md.
        askable: The names that may be asked for.
        warnings: Where `answer` differs from `predict`, and how its result shows that.
        samples: Texts and names on which an export is checked.
        answer_bytes: The JSON has at most the first number, and the second for each byte of text.
        working_bytes: Likewise for what `answer` allocates, besides the program.
        passes: The most times that `answer` runs the program on a text.
    """

    answer: Callable[[str, list[str]], dict[str, Any]]
    askable: list[str]
    warnings: list[str]
    samples: list[tuple[str, list[str]]]
    answer_bytes: tuple[int, int]
    working_bytes: tuple[int, int]
    passes: int


class Model:
    """A predictor made from the contents of one file, which a subclass checks as it reads them.

    `predict` takes one input or a list of them, and gives a dataclass with `to_json` for each.
    """

    predict: Callable[..., Any]
    max_characters = MAX_CHARACTERS
    """The longest input that `predict` takes."""
    program: "Program | None" = None
    """What the model computes, if it does so without PyTorch. Then it exports to ONNX."""
    exported: Sequence[str] = ()
    """The values of `program` that an export gives."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file

    def export_metadata(self) -> dict[str, Any]:
        """What the caller of an export needs besides the program: names and tokens, say."""
        return {}

    def export_warnings(self) -> list[str]:
        """Where an export of this very model will answer otherwise than `predict`."""
        return []

    def standalone(self) -> Standalone:
        """The model as it runs without Python. Raises `ExportError` if it cannot."""
        raise ExportError(
            f"Only slot models export to WebAssembly and C, but {self.file.source} is for "
            f"{self.task}."
        )

    @property
    def task(self) -> str:
        """The name that `recurra train` was given."""
        return self.file.task

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model's one file. If that fails, a file already there is left as it was."""
        modelfile.write(path, self.file)

    def explanation(self, text: str, **options: Any) -> dict[str, Any]:
        """The content of the page that `recurra.explain.page` makes for a text."""
        return tasks.find(self.task).explain(self, text, **options)

    def __copy__(self) -> Self:
        """A copy shares the compiled code, which `__reduce__` would have built again."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.file,)


M = TypeVar("M", bound=Model)


class Task(ABC, Generic[M]):
    """All that the library, the commands and the server know about one kind of model.

    `--help` imports every task's module. So that module and its settings import no optional
    library, and each method imports what it needs.
    """

    noun: ClassVar[str]
    """Names its models in messages: "a slot model"."""
    summary: ClassVar[str]
    """What `recurra train TASK` does."""
    data_help: ClassVar[str]
    """What its DATA is."""

    training_extra: ClassVar[str | None] = "train"
    """The extra of the package that installs what training needs."""
    predicting_extra: ClassVar[str | None] = None
    """The one for loading and scoring, if the package alone does not do."""

    settings: ClassVar[type[Settings]] = Settings
    reading_options: ClassVar[OptionTable] = {"encoding": ENCODING}
    """They reach `read` in the `Source`."""
    model_options: ClassVar[OptionTable] = {}
    """The keyword arguments of `adjust`."""
    prediction_options: ClassVar[OptionTable] = {}
    """Those of the model's `predict`."""
    report_options: ClassVar[OptionTable] = {}
    """Those of `format_scores`, and of the scores' `to_json`."""
    conversion_options: ClassVar[OptionTable] = {}
    """Those of `convert`."""

    can_compare: ClassVar[bool] = False
    """Whether it has `compare`."""
    can_convert: ClassVar[bool] = False
    """Whether it has `check`, `format_report` and `convert`. Their commands name no task, and go
    to the first that has them."""
    can_cross_validate: ClassVar[bool] = False
    """Whether it has `cross_validate`."""
    can_explain: ClassVar[bool] = False
    """Whether it has `explain`."""
    can_export: ClassVar[bool] = False
    """Whether its models export to ONNX. Any model can be rounded to eight bits."""
    can_stand_alone: ClassVar[bool] = False
    """Whether its models have `standalone`, and so export to WebAssembly and C."""
    can_generate: ClassVar[bool] = False
    """Whether its models have `generate`."""
    can_serve: ClassVar[bool] = False
    """Whether its models answer texts over HTTP. Then it has `prediction_type`."""
    has_intents: ClassVar[bool] = False
    """Whether its models have `intents`, `labels` and `with_scope_threshold`, and its predictions
    an intent and slots, as Rasa's protocol needs."""

    sample_text: ClassVar[str] = "hello"
    """An input for the server's API reference."""
    aligned_output: ClassVar[bool] = False
    """Whether the lines that are printed must match the input's, even where one is refused."""
    least_characters: ClassVar[int] = 500
    """However short a text is, answering it takes as long as this many characters of a long one."""

    def __init__(self, name: str) -> None:
        self.name = name

    # Training and scoring

    def read(self, source: Source, notify: Notify) -> Any:
        """The data, as `train` and `evaluate` take it. By default they read the source."""
        return source

    @abstractmethod
    def train(self, data: Any, valid: Any, settings: Any, run: "Run", notify: Notify) -> M:
        """A new model, which is also written to `run.output`, if any. `valid` may be None."""

    @abstractmethod
    def load(self, file: ModelFile) -> M:
        """The model for a file's contents."""

    def adjust(self, model: M, **options: Any) -> M:
        """The model with the `model_options` that were given."""
        return model

    @abstractmethod
    def evaluate(self, model: M, data: Any, notify: Notify) -> Any:
        """The model's scores, as a dataclass with `to_json`."""

    def compare(self, model: M, old: M, data: Any, notify: Notify) -> Any:
        """The model's scores, with what changed since the `old` one."""
        raise NotImplementedError

    def cross_validate(
        self, data: Any, folds: int, settings: Any, run: "Run", notify: Notify
    ) -> Any:
        """The pooled scores of models that were each trained on all but one fold."""
        raise NotImplementedError

    # Checking and converting data

    def check(self, source: Source) -> Any:
        """What the data holds, as a dataclass with a list of `errors`."""
        raise NotImplementedError

    def format_report(self, report: Any) -> Iterable[str]:
        """What `check` gave, as lines for people."""
        raise NotImplementedError

    def convert(self, source: Source, suffix: str, notify: Notify, **options: Any) -> bytes:
        """The data as a file in UTF-8. `suffix` is that of the file's name, or empty."""
        raise NotImplementedError

    # Printing

    def inputs(self, batches: Iterable[list[str]], longest: int) -> Iterable[list[str]]:
        """Batches of standard input's lines as batches of inputs. By default a line is one."""
        return batches

    @abstractmethod
    def format_prediction(self, prediction: Any) -> list[str]:
        """A prediction as lines for people."""

    @abstractmethod
    def format_scores(self, scores: Any) -> list[str]:
        """What `evaluate` gave, as lines for people."""

    def explain(self, model: M, text: str, **options: Any) -> dict[str, Any]:
        """The content of the page for a text, whose `view` is one of those in the page's main.js.

        `options` are the `now` and `choices` of the prediction that is explained, or None.
        """
        from recurra.explain import ExplainError

        able = ", ".join(task.name for task in tasks.every() if task.can_explain)
        raise ExplainError(
            f"Expected a model for one of {able}, but this one is for {self.name}, "
            "which has no page. `recurra predict` gives its answer and confidence."
        )

    # Serving

    def prediction_type(self) -> type:
        """The dataclass that the model's `predict` gives, for the server's schema."""
        raise NotImplementedError

    def warm_up(self, model: M) -> None:
        """Import and compile now whatever the first predictions would wait for."""
        model.predict(["hello"])

    def examples(self, model: M) -> list[str]:
        """A few texts with which a newcomer can try the model on the server's page."""
        return []

    def is_quick(self, model: M) -> bool:
        """Whether a short text is sure to take very little time."""
        return False
