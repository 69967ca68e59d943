"""Join the markup, the style, the scripts and one page's content into a single file.

The content is JSON that the scripts only ever set as text. Everything else is the same on every
page, so the policy can name the style and the script by their hashes and forbid all the rest.
"""

import base64
import hashlib
import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from recurra.explain.limits import MAX_PAGE_BYTES, ExplainError

_SCRIPTS = ("elements", "heatmap", "gates", "influence", "alignment", "tree", "main")
_SIGNATURE = b'<meta name="generator" content="recurra explain">'


def render(content: Mapping[str, Any]) -> str:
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


def _packed(array: Any) -> dict[str, str]:
    return {"float32": base64.b64encode(np.asarray(array, "<f4").tobytes()).decode()}


@cache
def _asset(name: str) -> str:
    return (files("recurra.explain") / "assets" / name).read_text("utf-8")


def _script() -> str:
    return "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
