"""Reporting a mistake in a cell at the user's own line."""

import inspect
import linecache
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import NoReturn

from recurra.graph.nodes import CellError

_PACKAGE = str(Path(__file__).parent)


def is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(_PACKAGE)


def error_at(file: str, line: int, message: str) -> CellError:
    source = linecache.getline(file, line).strip()
    return CellError(f"{file}:{line}: {message}" + (f"\n    {source}" if source else ""))


@contextmanager
def reporting_mistakes_in(file: str) -> Iterator[None]:
    """Turn whatever a user's code raises into a `CellError` at its line."""
    try:
        yield
    except CellError:
        raise
    except SyntaxError as error:
        raise error_at(error.filename or file, error.lineno or 1, error.msg) from error
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        line = lines[-1] if lines else None
        raise error_at(file, line or 1, f"{type(error).__name__}: {error}") from error


def _user_frame() -> FrameType:
    frame = inspect.currentframe()
    while frame and frame.f_back and not is_users(frame):
        frame = frame.f_back
    assert frame
    return frame


def fail(message: str) -> NoReturn:
    """Report a mistake at the line of the cell that is being traced."""
    frame = _user_frame()
    raise error_at(frame.f_code.co_filename, frame.f_lineno, message)
