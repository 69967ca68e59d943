"""Who may ask: the token, and keeping other sites' pages away from a local server."""

import hashlib
import hmac
import ipaddress
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import Request

from recurra.errors import RecurraError
from recurra.serve.schemas import Refusal

_TOKEN = re.compile(r"[!-~]([ -~]*[!-~])?")
_HOST_NAME = re.compile(r"\*|[\w-]+(\.[\w-]+)*\.?", re.ASCII)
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
            if not _HOST_NAME.fullmatch(name):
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


_log = logging.getLogger(__name__)


class Access:
    """Decides which requests are answered."""

    def __init__(self, options: Options) -> None:
        self.needs_token = options.token is not None
        self._digest = None if options.token is None else _digest(options.token)
        self._origins = set(options.cors_origins)
        self._names = {name.lower().rstrip(".") for name in options.allowed_hosts}
        # A page that rebinds its name to this machine has no token. And a server that listens to
        # the network is called by names that only its owner knows.
        private = is_loopback(options.host) and options.token is None
        self._checks_names = "*" not in self._names and (private or bool(self._names))
        self._has_warned = False

    def check_caller(self, request: Request) -> None:
        """Refuse a request that a page of another site may have made a browser send."""
        headers = request.headers
        if self._checks_names and not self._knows(name := _name(headers.get("host", "localhost"))):
            message = (
                f"Expected to be called as localhost, but the Host header says {_quote(name)}. "
                "If a proxy of yours sends that name, give it to `recurra serve --allow-host`."
            )
            if not self._has_warned:
                self._has_warned = True
                _log.warning("A request was refused. %s", message)
            raise Refusal(403, message)
        if request.method == "POST" and _is_from_another_site(headers):
            origin = headers.get("origin", "")
            if self._origins.isdisjoint((origin, "*")):
                raise Refusal(
                    403,
                    f"A page at {_quote(origin)} may not call this server. "
                    "If it is yours, give it to `recurra serve --cors`.",
                )

    def admits(self, request: Request) -> bool:
        """Whether the request's header or address has the token, or none is needed."""
        if self._digest is None:
            return True
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.is_token(bearer.strip()):
            return True
        return self.is_token(request.query_params.get("token"))

    def is_token(self, offered: object) -> bool:
        if self._digest is None or not isinstance(offered, str):
            return False
        # Digests have one length, so the time taken does not tell the token's either.
        return hmac.compare_digest(_digest(offered), self._digest)

    def require(self, request: Request) -> None:
        if not self.admits(request):
            raise unauthenticated()

    def _knows(self, name: str) -> bool:
        return name in self._names or _cannot_be_rebound(name)


def unauthenticated() -> Refusal:
    return Refusal(
        401,
        "Expected the server's token, as `Authorization: Bearer TOKEN` or `?token=TOKEN`.",
        {"www-authenticate": "Bearer"},
    )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _is_from_another_site(headers: Headers) -> bool:
    origin = headers.get("origin")
    if origin is None:
        return False
    if site := headers.get("sec-fetch-site"):
        return site in ("cross-site", "same-site")
    # Browsers send that header only over HTTPS and to localhost. A proxy may change Host, but our
    # own pages send JSON, for which another site's page has to ask first.
    is_json = headers.get("content-type", "").lower().startswith("application/json")
    return not is_json and origin.partition("://")[2] != headers.get("host")


@lru_cache(maxsize=16)
def _cannot_be_rebound(name: str) -> bool:
    """Whether `name` leads to one machine whatever a stranger's DNS server says."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
    return True


def _name(host: str) -> str:
    """A Host header without its port."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower().rstrip(".")


def _quote(text: str) -> str:
    return repr(text[:100])


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="surrogatepass")).digest()
