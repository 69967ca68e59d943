"""What every request passes through: the check of its caller, its count, and a last resort."""

import asyncio
import logging
import time
import traceback

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recurra.errors import RecurraError
from recurra.serve.responses import Refusal
from recurra.serve.service import Service

_CLIENT_LEFT = 499  # As nginx counts it.
_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]

_log = logging.getLogger(__name__)


class Gateway:
    """ASGI middleware. No exception passes it, because a server would log the message."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), _CLIENT_LEFT

        async def noting_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            self._service.access.check_caller(Request(scope))
            await self._app(scope, receive, noting_status)
        except ClientDisconnect:
            pass
        except (Exception, asyncio.CancelledError) as error:
            response = _refusal(error).response()
            if status == _CLIENT_LEFT:
                await response(scope, receive, noting_status)
        route = getattr(scope.get("route"), "path", "other")
        self._service.metrics.count_request(route, status, time.perf_counter() - started)


def _refusal(error: BaseException) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RecurraError):
        return Refusal(422, str(error))
    if isinstance(error, asyncio.CancelledError):
        return Refusal(503, "The server stopped before it could answer. Try again.")
    # The message is left out, since it may quote a sentence.
    frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    _log.error("A request failed with %s, raised at:\n%s", type(error).__name__, frames)
    return Refusal(500, "The server failed. Its log says where.")
