"""What every trained model can do."""

import os
from collections.abc import Callable
from typing import Any

from recurra import modelfile
from recurra.modelfile import ModelFile
from recurra.text.tokens import MAX_CHARACTERS


class Model:
    """A predictor made from the contents of one file, which a subclass checks as it reads them.

    `predict` takes one input or a list of them, and gives a dataclass with `to_json` for each.
    """

    predict: Callable[..., Any]
    max_characters = MAX_CHARACTERS
    """The longest input that `predict` takes."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file

    @property
    def task(self) -> str:
        """The name that `recurra train` was given."""
        return self.file.task

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model's one file. If that fails, a file already there is left as it was."""
        modelfile.write(path, self.file)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.file,)
