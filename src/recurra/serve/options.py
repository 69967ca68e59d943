"""What a server is told when it starts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recurra.errors import RecurraError

_TOKEN = re.compile(r"[!-~]([ -~]*[!-~])?")
_NAME = re.compile(r"\*|[\w-]+(\.[\w-]+)*\.?", re.ASCII)
_ORIGIN = re.compile(r"\*|[a-z][a-z+.-]*://[a-z\d_.:\[\]-]+")


@dataclass(frozen=True)
class Options:
    """The options of `recurra serve` that decide how requests are answered.

    Attributes:
        model: The model file, which is watched for a replacement.
        host: The address that the server listens on.
        token: What clients must send, if anything.
        allowed_hosts: Names besides `localhost` by which clients reach the server, or `*`.
        cors_origins: Other sites whose pages may call the server, or `*`.
        scope_threshold: Takes the place of a slot model's own.
        on_predictions: Is given every answer, as the objects that `/predict` sends.
    """

    model: Path | str
    host: str = "127.0.0.1"
    token: str | None = field(default=None, repr=False)
    allowed_hosts: Sequence[str] = ()
    cors_origins: Sequence[str] = ()
    scope_threshold: float | None = None
    on_predictions: Callable[[list[dict[str, Any]]], None] | None = None

    def __post_init__(self) -> None:
        # An empty token is most often a variable that was not set, and must not open the server.
        if self.token is not None and not _TOKEN.fullmatch(self.token):
            found = "holds other characters" if self.token else "is empty"
            raise RecurraError(
                f"Expected a token of ASCII letters, digits and signs, but it {found}. "
                "Set --token or RECURRA_TOKEN to a long random text, or leave both unset."
            )
        if not self.host:
            raise RecurraError("Expected an address such as 127.0.0.1 for --host, but it is empty.")
        for name in self.allowed_hosts:
            if not _NAME.fullmatch(name):
                raise RecurraError(
                    "Expected --allow-host to be a name such as nlu.example.com, with no port, "
                    f"or *, but got {name!r}."
                )
        for origin in self.cors_origins:
            if not _ORIGIN.fullmatch(origin):
                raise RecurraError(
                    "Expected --cors to be an origin such as https://app.example.com, in lower "
                    f"case and with no path or last slash, or *, but got {origin!r}."
                )
