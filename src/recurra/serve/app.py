"""The ASGI application: its options, its parts, and what every request passes through."""

import asyncio
import logging
import re
import time
import traceback
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recurra.errors import RecurraError
from recurra.serve import routes
from recurra.serve.access import Callers, Secret
from recurra.serve.batcher import Batcher
from recurra.serve.logs import PredictionLog
from recurra.serve.metrics import Metrics
from recurra.serve.reload import Watcher
from recurra.serve.schemas import VERSION, Record, Refusal

_TOKEN = re.compile(r"[!-~]([ -~]*[!-~])?")
_HOST_NAME = re.compile(r"\*|[\w-]+(\.[\w-]+)*\.?", re.ASCII)
_ORIGIN = re.compile(r"\*|[a-z][a-z+.-]*://[a-z\d_.:\[\]-]+")

_CLIENT_LEFT = 499  # As nginx counts it.
_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]

_log = logging.getLogger(__name__)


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
        log_predictions: Whether to print every prediction on standard output, as a JSON line.
    """

    model: Path | str
    host: str = "127.0.0.1"
    token: str | None = field(default=None, repr=False)
    allowed_hosts: Sequence[str] = ()
    cors_origins: Sequence[str] = ()
    scope_threshold: float | None = None
    log_predictions: bool = False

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


def create_app(options: Options, spare: Path | None = None) -> FastAPI:
    """Load the model and give an application that serves it. Its lifespan watches the file.

    `spare` is a path at which several workers keep the last good model.
    """
    metrics = Metrics()
    watcher = Watcher(Path(options.model), options.scope_threshold, metrics.count_reload, spare)
    token = None if options.token is None else Secret(options.token)
    callers = Callers(
        options.host,
        has_token=token is not None,
        names=options.allowed_hosts,
        origins=options.cors_origins,
    )

    printed = PredictionLog(metrics.count_lost_lines)

    def report(records: list[Record]) -> None:
        metrics.count_predictions(records)
        if options.log_predictions:
            printed.write(records)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with watcher.watching():
            yield
        printed.close()

    app = FastAPIOffline(
        title="Recurra",
        version=VERSION,
        docs_url=None,  # `add_pages` gives one with relative addresses, as this server's is.
        redoc_url=None,
        static_url=f"/{routes.SWAGGER_FOLDER}",
        servers=[{"url": "."}],
        lifespan=lifespan,
        redirect_slashes=False,  # The new address would be wrong behind a proxy.
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _no_such_route},
        # OpenTelemetry's traces and logs would carry `?token=` and the messages of errors.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.watcher = watcher
    batcher = Batcher(report)
    routes.add_model_routes(app, watcher, batcher, token)
    routes.add_server_routes(app, watcher, metrics, token)
    routes.add_pages(app, watcher, batcher, token)
    app.add_middleware(_Gateway, callers, metrics)
    if options.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=options.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["authorization"],
        )
    return app


class _Gateway:
    """Checks each request's caller, counts the request, and turns any exception into an answer.

    No exception passes it, because the ASGI server would log the message. It is plain ASGI
    middleware, since FastAPI's `@app.middleware` costs two thirds of the throughput.
    """

    def __init__(self, app: ASGIApp, callers: Callers, metrics: Metrics) -> None:
        self._app, self._callers, self._metrics = app, callers, metrics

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
            self._callers.check(Request(scope))
            await self._app(scope, receive, noting_status)
        except ClientDisconnect:
            pass
        except (Exception, asyncio.CancelledError) as error:
            response = _refusal(error).response()
            if status == _CLIENT_LEFT:
                await response(scope, receive, noting_status)
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.count_request(route, status, time.perf_counter() - started)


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


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    message = f"{error.detail}. The routes and their methods are listed at /docs."
    return Refusal(error.status_code, message, error.headers).response()
