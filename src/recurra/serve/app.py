"""The ASGI application."""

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

from recurra.serve import answering, openapi, reporting
from recurra.serve.gateway import Gateway
from recurra.serve.options import Options
from recurra.serve.responses import VERSION, Refusal
from recurra.serve.service import Service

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
    answering.add_routes(app, service)
    reporting.add_routes(app, service)
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    async def page(request: Request) -> Response:
        return FileResponse(_STATIC / "index.html", headers={"content-security-policy": _POLICY})

    if service.access.needs_token:
        app.openapi()["components"]["securitySchemes"] = openapi.SECURITY_SCHEMES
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
