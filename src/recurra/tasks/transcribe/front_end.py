"""What differs between reading and listening."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from recurra.modelfile import ModelFile
from recurra.tasks.transcribe.distortion import Dice, Sample
from recurra.tasks.transcribe.inputs import Input
from recurra.tasks.transcribe.picture import Picture
from recurra.tasks.transcribe.strip import Strip


class FrontEnd(Protocol):
    suffixes: ClassVar[Sequence[str]]
    """Of the files that a folder is searched for."""

    layers: ClassVar[int]
    """The network's depth by default."""

    @classmethod
    def for_files(cls, paths: Sequence[Path]) -> Self:
        """The front end that suits this training data."""

    @classmethod
    def restore(cls, file: ModelFile) -> Self: ...

    def to_json(self) -> dict[str, Any]:
        """The settings that `restore` reads."""

    def read(self, given: Input) -> Picture: ...

    def vocabulary(self, texts: Sequence[str]) -> list[str]:
        """The words that a model trained on `texts` should prefer, if any."""

    def joins(self, texts: Sequence[str]) -> bool:
        """Whether samples with these texts can be joined as words, without ambiguity."""

    def augment(self, samples: Sequence[Sample], dice: Dice, join: bool) -> tuple[Strip, list[str]]:
        """A batch, varied at random, and the text of each picture in it."""


def front_end(task: str) -> type[FrontEnd]:
    """Each is imported only when it is asked for, because each has libraries of its own."""
    if task == "ocr":
        from recurra.tasks.transcribe.ocr import Ocr

        return Ocr
    from recurra.tasks.transcribe.speech import Speech

    return Speech
