"""Who may ask: the token, and keeping other sites' pages away from a local server."""

import hashlib
import hmac
import ipaddress
import logging
from functools import lru_cache

from starlette.datastructures import Headers
from starlette.requests import Request

from recurra.serve.options import Options
from recurra.serve.responses import Refusal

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
