"""WebAssembly modules and C libraries."""

from pathlib import Path
from typing import NamedTuple

SUFFIXES = (".wasm", ".so", ".a", ".dylib", ".dll")


class Written(NamedTuple):
    """What an export has done.

    Attributes:
        files: The module or library, and then its loader and types, or its header. A DLL
            also has an import library, for Microsoft's linker.
        prefix: The start of its functions' names.
        target: The triple that it was built for.
        unchecked: Why it could not be run here, or None if it repeated its source's results.
        warnings: What does not travel.
    """

    files: list[Path]
    prefix: str
    target: str
    unchecked: str | None
    warnings: list[str]
