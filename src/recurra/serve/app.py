"""The ASGI application."""

import asyncio
import logging
import time
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, Response
from fastapi.routing import APIRoute
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recurra.errors import RecurraError
from recurra.serve import routes
from recurra.serve.access import Options
from recurra.serve.batcher import Service
from recurra.serve.schemas import VERSION, Refusal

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


_STATIC = Path(__file__).with_name("static")
# Nothing comes from outside. Inline code is for the explanation, whose frame inherits this.
_POLICY = (
    "default-src 'none'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


class _DirectRoute(APIRoute):
    """Its function takes the request and gives the response.

    FastAPI's search for other arguments would take a tenth of the time of a request.
    """

    def get_route_handler(self) -> Callable[..., Any]:
        return self.endpoint


def create_app(options: Options, spare: Path | None = None) -> FastAPI:
    """Load the model and give an application that serves it. Its lifespan watches the file.

    `spare` is a path at which several workers keep the last good model.
    """
    service = Service(options, spare)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with service.watcher.watching():
            yield

    app = FastAPIOffline(
        title="Recurra",
        version=VERSION,
        redoc_url=None,
        lifespan=lifespan,
        redirect_slashes=False,  # The new address would be wrong behind a proxy.
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _no_such_route},
        # OpenTelemetry's traces and logs would carry `?token=` and the messages of errors.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    app.router.route_class = _DirectRoute
    routes.add_model_routes(app, service)
    routes.add_server_routes(app, service)
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    async def page(request: Request) -> Response:
        return FileResponse(_STATIC / "index.html", headers={"content-security-policy": _POLICY})

    if service.access.needs_token:
        app.openapi()["components"]["securitySchemes"] = routes.SECURITY_SCHEMES
    app.add_middleware(Gateway, service)
    if options.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=options.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["authorization"],
        )
    return app


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    message = f"{error.detail}. The routes and their methods are listed at /docs."
    return Refusal(error.status_code, message, error.headers).response()
