"""Who may ask: the token, and keeping other sites' pages away from a local server."""

import hashlib
import hmac
import ipaddress
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Annotated

from fastapi import Depends, Request
from fastapi.datastructures import Headers
from fastapi.security import APIKeyQuery, HTTPAuthorizationCredentials, HTTPBearer

from recurra.serve.schemas import Refusal, read_object

_Bearer = Annotated[
    HTTPAuthorizationCredentials | None, Depends(HTTPBearer(scheme_name="bearer", auto_error=False))
]
_InQuery = Annotated[
    str | None, Depends(APIKeyQuery(name="token", scheme_name="query", auto_error=False))
]

_log = logging.getLogger(__name__)


class Secret:
    """The server's secret. Its `require` methods are dependencies for FastAPI's routes."""

    def __init__(self, secret: str) -> None:
        self._digest = _digest(secret)

    async def require(self, bearer: _Bearer, query: _InQuery) -> None:
        """Refuse a request that has the token neither in its header nor in its address."""
        if not (self._matches(bearer and bearer.credentials) or self._matches(query)):
            raise Refusal(
                401,
                "Expected the server's token, as `Authorization: Bearer TOKEN` or `?token=TOKEN`.",
                {"www-authenticate": "Bearer"},
            )

    async def require_as_rasa(self, request: Request, bearer: _Bearer, query: _InQuery) -> None:
        """Also accept it in the body, where Rasa's dialogue server puts it for a remote NLU."""
        try:
            await self.require(bearer, query)
        except Refusal:
            with suppress(Refusal):
                if self._matches((await read_object(request)).get("token")):
                    return
            raise

    def _matches(self, offered: object) -> bool:
        # Digests have one length, so the time taken does not tell the token's either.
        return isinstance(offered, str) and hmac.compare_digest(_digest(offered), self._digest)


class Callers:
    """The host names that the server answers to, and the other sites whose pages may call it."""

    def __init__(
        self, host: str, *, has_token: bool, names: Sequence[str], origins: Sequence[str]
    ) -> None:
        """`host` is the address that the server listens on."""
        self._origins = set(origins)
        self._names = {name.lower().rstrip(".") for name in names}
        # A page that rebinds its name to this machine has no token. And a server that listens to
        # the network is called by names that only its owner knows.
        private = is_loopback(host) and not has_token
        self._checks_names = "*" not in self._names and (private or bool(self._names))
        self._has_warned = False

    def check(self, request: Request) -> None:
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

    def _knows(self, name: str) -> bool:
        return name in self._names or _cannot_be_rebound(name)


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
