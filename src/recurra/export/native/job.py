"""What a kind of source gives its export: functions, the files beside them, and a check."""

import os
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from ctypes import CDLL
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote

from recurra.kernels.cpu.emit import Code, Module

BANNER = "// Exported by Recurra. The next export replaces this file, so do not edit it.\n"
"""The first line of every companion, by which an export knows its own."""


@dataclass(frozen=True)
class Output:
    """The module or library that is to be written, and the names that follow from its own."""

    path: Path

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def is_wasm(self) -> bool:
        return self.suffix == ".wasm"

    @property
    def stem(self) -> str:
        """That of its companions: `bot` for bot.wasm and for libbot.so."""
        stem = self.path.stem
        return stem if self.suffix in (".wasm", ".dll") else stem.removeprefix("lib") or stem

    @cached_property
    def prefix(self) -> str:
        """The C identifier with which the name of each exported function starts."""
        return "recurra" if self.is_wasm else _identifier(self.stem)

    def companion(self, suffix: str) -> Path:
        return self.path.with_name(self.stem + suffix)


class Job(ABC):
    """The export of one source to one output."""

    interface: ClassVar[str]
    """Names the functions and their version. A loader refuses a module with any other."""
    warnings: Sequence[str] = ()
    """What does not travel."""

    node_probe: ClassVar[str]
    """A JavaScript function from what the loader's `load` gives, and `samples`, to JSON values."""

    def __init__(self, output: Output) -> None:
        self.output = output

    @abstractmethod
    def emit(self, module: Module) -> Mapping[str, Code]:
        """Add the functions to export, and give them by their whole names."""

    def about(self) -> dict[str, Any]:
        """Facts for the JSON object that `PREFIX_about` gives. Called after `emit`."""
        return {}

    @abstractmethod
    def companions(self) -> Mapping[str, str]:
        """The texts of `.mjs` and `.d.mts`, or of `.h`, by suffix. Called after `emit`."""

    @abstractmethod
    def samples(self) -> Any:
        """The check's inputs, as JSON values."""

    @staticmethod
    @abstractmethod
    def library_probe(library: CDLL, prefix: str, samples: Any) -> Any:
        """What `node_probe` gives, but from a library. Another process imports this by name."""

    @abstractmethod
    def difference(self, results: Any) -> str | None:
        """How a probe's results differ from the source's own, if they do."""

    def filled(self, template: str, **values: object) -> str:
        """A file of `templates/`, with each `@name@` replaced by its value.

        Every template has `prefix`, its capitals `PREFIX`, `interface`, and the module's relative
        `url`. `@name.suffix@` includes another template.
        """
        prefix = self.output.prefix
        known = {
            "prefix": prefix,
            "PREFIX": prefix.upper(),
            "interface": self.interface,
            "url": "./" + quote(os.fsencode(self.output.path.name)),
            **values,
        }

        def value(match: re.Match[str]) -> str:
            name = match[1]
            return self.filled(name, **values).rstrip() if "." in name else str(known[name])

        text = files(__package__).joinpath("templates", template).read_text("utf-8")
        return re.sub(r"@([\w.]+)@", value, text)


def _identifier(stem: str) -> str:
    if not stem.isascii():
        from pypinyin import lazy_pinyin

        stem = unicodedata.normalize("NFKD", "".join(lazy_pinyin(stem)))
        stem = "".join(each for each in stem if not unicodedata.combining(each))
    # C and C++ reserve names that start with an underscore, or have two in a row.
    words = re.findall("[A-Za-z0-9]+", stem)
    # With one letter, a status would be a system's own, as `X_OK` and `S_OK` are.
    is_usable = len("".join(words)) > 1 and words[0][0].isalpha()
    return "_".join(words if is_usable else ["model", *words])
