"""One self-contained HTML page that shows what a model makes of one input, and why.

A task fills the page, with the help of `gates` and `influence`. Its content is JSON that the
scripts only ever set as text. Everything else is the same on every page, so the policy can name
the style and the script by their hashes and forbid all the rest.
"""

import base64
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, Protocol, runtime_checkable

import numpy as np

from recurra.errors import RecurraError

__all__ = ["ExplainError", "check_tokens", "is_page", "page", "policy"]

MAX_CHARACTERS = 10_000
MAX_TOKENS = 300
MAX_PAGE_BYTES = 10_000_000
# Hiding each token in turn reads the text once for each of its tokens. This many multiplications
# take a few seconds on one core.
_MAX_WORK = 10**11

_SCRIPTS = ("elements", "heatmap", "gates", "influence", "alignment", "tree", "main")
_SIGNATURE = b'<meta name="generator" content="recurra explain">'


class ExplainError(RecurraError):
    """A model or an input that no page can be made for."""


@runtime_checkable
class _Explainable(Protocol):
    """What a page asks of a model from `recurra.load`."""

    def explanation(self, text: str, **options: Any) -> dict[str, Any]: ...


def page(
    model: _Explainable,
    text: str,
    *,
    now: datetime | str | None = None,
    choices: Sequence[str] | None = None,
    asked: str | Sequence[str] | None = None,
) -> str:
    """The page for `text`. It needs PyTorch only if the model does, and threads may share a model.

    `now`, `choices` and `asked` are those of the model's `predict`. A text that is empty, or too
    long to explain in a few seconds, raises an `ExplainError`.
    """
    if not isinstance(model, _Explainable):
        raise ExplainError(f"Expected a model from recurra.load, but got {type(model).__name__}.")
    _check_text(text)
    content = model.explanation(text, now=now, choices=choices, asked=asked)
    return _render({"text": text, **content})


@cache
def policy() -> str:
    """The Content-Security-Policy that every page carries, for a server to send as well."""
    return (
        f"default-src 'none'; script-src {_hash(_script())}; "
        f"style-src {_hash(_asset('page.css'))}; img-src data:; base-uri 'none'; "
        "form-action 'none'; require-trusted-types-for 'script'"
    )


def is_page(path: Path) -> bool:
    """Whether a file is one of these pages."""
    with path.open("rb") as stream:
        return _SIGNATURE in stream.read(200)


def check_tokens(count: int, weights: int = 1) -> None:
    """Refuse too few or too many tokens, when each pair of them costs `weights` multiplications."""
    if not count:
        raise ExplainError("Expected an input to explain, but the model finds no token in it.")
    most = min(MAX_TOKENS, math.isqrt(_MAX_WORK // weights))
    if count > most:
        reason = " with a model this large" if most < MAX_TOKENS else ""
        raise ExplainError(
            f"Expected at most {most} tokens to explain{reason}, but got {count:,}. "
            "Give a shorter input."
        )


def _check_text(text: str) -> None:
    if not isinstance(text, str):
        raise ExplainError(f"Expected a text as a str, but got {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise ExplainError(
            f"Expected at most {MAX_CHARACTERS:,} characters to explain, but got {len(text):,}. "
            "Give a shorter input."
        )
    if not text.strip():
        raise ExplainError("Expected an input to explain, but it is empty.")


def _render(content: Mapping[str, Any]) -> str:
    """The page for `content`, which is JSON data and NumPy arrays."""
    data = json.dumps(content, default=_packed, allow_nan=False, separators=(",", ":"))
    # Only a `<` could end the data's element, and in JSON it stands only inside strings.
    data = data.replace("<", "\\u003c")
    html = Template(_asset("page.html")).substitute(
        policy=policy(), style=_asset("page.css"), script=_script(), data=data
    )
    if (size := len(html.encode())) > MAX_PAGE_BYTES:
        raise ExplainError(
            f"Expected a page of at most {MAX_PAGE_BYTES / 1e6:.0f} MB, but this one would take "
            f"{size / 1e6:.1f} MB. Give a shorter input."
        )
    return html


def _packed(array: Any) -> dict[str, str]:
    return {"float32": base64.b64encode(np.asarray(array, "<f4").tobytes()).decode()}


@cache
def _asset(name: str) -> str:
    return (files("recurra.explain") / "assets" / name).read_text("utf-8")


def _script() -> str:
    return "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
