"""The HTTP routes, and their description in OpenAPI."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal

from fastapi import Depends, FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field

from recurra import explain
from recurra.serve import rasa, schemas
from recurra.serve.access import Secret
from recurra.serve.batcher import Batcher, Query
from recurra.serve.metrics import Metrics
from recurra.serve.reload import Watcher
from recurra.serve.schemas import VERSION, Body, Failure, Record, RecordResponse, Refusal, encodable
from recurra.text.clock import moment

# Every release reads the files of all earlier ones.
_FIRST_RELEASE = "0.1.0"

SWAGGER_FOLDER = "static-offline-docs"
_STATIC = Path(__file__).with_name("static")
# Nothing comes from outside. Inline code is for the explanation, whose frame inherits this.
_POLICY = (
    "default-src 'none'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

_MEANINGS = {
    400: "The body is malformed.",
    401: "The token is missing or wrong.",
    403: "The Host header, or the calling page, is not allowed.",
    409: "The model is not a slot model.",
    413: f"The body has more than {schemas.MAX_BODY_BYTES:,} bytes.",
    422: "A field is wrong, or past its limit.",
    503: "Too many requests are waiting.",
}


class Health(BaseModel):
    status: Literal["ok"]


class Version(BaseModel):
    version: str = Field(description="Recurra's.")
    minimum_compatible_version: str = Field(description="The oldest whose models it opens.")


class Status(BaseModel):
    model_file: str = Field(description="The file's name, without its folder.")
    model_id: str = Field(description="The SHA-256 of the file that is being served.")
    num_active_training_jobs: int = Field(0, description="For Rasa's clients. Always 0.")
    task: str
    intents: list[str]
    slots: list[str]
    kinds: dict[str, str] = Field(description="Of the slots whose values are resolved.")
    loaded_at: datetime
    reload_error: str | None = Field(description="Why a newer file is not being served.")


def add_model_routes(
    app: FastAPI, watcher: Watcher, batcher: Batcher, token: Secret | None
) -> None:
    """Add the routes that ask the model."""
    task = watcher.current.task
    predict_body = schemas.with_options(
        schemas.PredictBody, task, "choices", "top", "asked", "lookups"
    )
    explain_body = schemas.with_options(schemas.ExplainBody, task, "choices", "asked")
    parse_body = schemas.with_options(schemas.ParseBody, task, "asked", "lookups")
    prediction = task.prediction_type()
    operation = partial(_operation, example={"text": task.sample_text})
    check_token = token.require if token else None

    def query(texts: list[str], body: Body) -> Query:
        if body.now is not None or body.timezone is not None:
            # A mistake is refused before the request waits, whatever the model.
            moment(body.now, body.timezone)
        given = {name: getattr(body, name, None) for name in task.prediction_options}
        options = {name: value for name, value in given.items() if value is not None}
        return Query(watcher.current, texts, options)

    @app.post(
        "/predict",
        tags=["Model"],
        response_model=prediction | list[prediction],  # type: ignore[valid-type]
        **operation(check_token, predict_body),
    )
    async def predict(request: Request) -> Response:
        """Read `text` and answer with one object, or read `texts` and answer with a list."""
        body = await schemas.read(request, predict_body)
        if body.text is None:
            return RecordResponse(await batcher.predict(request, query(body.texts or [], body)))
        (record,) = await batcher.predict(request, query([body.text], body))
        return RecordResponse(record)

    @app.post(
        "/model/parse",
        tags=["Rasa"],
        response_model=rasa.ParseResult,
        **operation(token.require_as_rasa if token else None, parse_body, also=409),
    )
    async def parse(request: Request) -> Response:
        """Read a message or a button's payload, and answer as Rasa does."""
        body = await schemas.read(request, parse_body, malformed=400)
        if not task.has_intents:
            raise Refusal(
                409, f"Expected a slot model, but this is a {task.noun} model. Use /predict."
            )
        if request.query_params.get("emulation_mode"):
            raise Refusal(400, "Only Rasa's own format is given. Leave out emulation_mode.")
        if pressed := rasa.from_payload(body.text, watcher.current.intents):
            return RecordResponse(pressed)
        loaded = watcher.current.for_rasa
        (record,) = await batcher.predict(request, query([body.text], body)._replace(loaded=loaded))
        return RecordResponse(rasa.from_prediction(record, loaded.model.fallback))

    @app.post(
        "/explain",
        tags=["Model"],
        **operation(check_token, explain_body, media_type="text/html"),
    )
    async def explanation(request: Request) -> Response:
        """The page that `recurra explain` writes."""
        body = await schemas.read(request, explain_body)
        now = moment(body.now, body.timezone)
        given = {name: getattr(body, name, None) for name in ("choices", "asked")}
        write = partial(explain.page, watcher.current.model, body.text, now=now, **given)
        (page,) = await batcher.long.run(request, [write])
        return HTMLResponse(page, headers={"content-security-policy": explain.policy()})


def add_server_routes(
    app: FastAPI, watcher: Watcher, counts: Metrics, token: Secret | None
) -> None:
    """Add the routes that tell of the server."""
    check_token = token.require if token else None

    @app.get("/health", tags=["Server"], **_operation())
    async def health() -> Health:
        """Whether the server answers. It listens only while it has a model."""
        return Health(status="ok")

    @app.get("/version", tags=["Rasa"], **_operation())
    async def version() -> Version:
        """The server's version."""
        return Version(version=VERSION, minimum_compatible_version=_FIRST_RELEASE)

    @app.get("/status", tags=["Rasa"], **_operation(check_token))
    async def status() -> Status:
        """The model that is being served."""
        loaded, problem, name = watcher.current, watcher.problem, watcher.path.name
        return Status(
            model_file=encodable(name),
            model_id=loaded.sha256,
            num_active_training_jobs=0,
            task=loaded.task.name,
            intents=loaded.intents,
            slots=loaded.slots,
            kinds=loaded.kinds,
            loaded_at=loaded.time,
            reload_error=problem and encodable(problem.replace(str(watcher.path), name)),
        )

    @app.get("/metrics", tags=["Server"], **_operation(check_token, media_type="text/plain"))
    async def metrics() -> Response:
        """Counts for Prometheus, over all workers."""
        return Response(counts.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def add_pages(app: FastAPI, watcher: Watcher, batcher: Batcher, token: Secret | None) -> None:
    """Add the page on which to try the model, and the API's reference.

    Their addresses are relative, since a proxy may put the server below a prefix without a word.
    """
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_STATIC / "index.html", headers={"content-security-policy": _POLICY})

    @app.get("/examples", include_in_schema=False, **_operation(token.require if token else None))
    async def examples(request: Request) -> Response:
        loaded = watcher.current
        (texts,) = await batcher.long.run(request, [partial(loaded.task.examples, loaded.model)])
        return RecordResponse(texts)

    @app.get("/docs", include_in_schema=False)
    async def reference() -> Response:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title="Recurra's API",
            swagger_js_url=f"{SWAGGER_FOLDER}/swagger-ui-bundle.js",
            swagger_css_url=f"{SWAGGER_FOLDER}/swagger-ui.css",
            swagger_favicon_url="data:,",
        )


def _operation(
    check_token: Callable[..., Awaitable[None]] | None = None,
    body: type[Body] | None = None,
    *,
    also: int = 403,
    media_type: str | None = None,
    example: Record | None = None,
) -> dict[str, Any]:
    """The arguments of a route's decorator for its token, its body and the errors that follow.

    `also` is one more status of error, and `media_type` that of an answer which is not JSON.
    """
    codes, arguments = {403, also}, dict[str, Any]()
    if check_token:
        codes.add(401)
        arguments["dependencies"] = [Depends(check_token)]
    if body:  # FastAPI does not read it, so it has to be told.
        codes |= {400, 413, 422, 503}
        content = {"application/json": {"schema": body.model_json_schema(), "example": example}}
        arguments["openapi_extra"] = {"requestBody": {"required": True, "content": content}}
    responses: dict[int, Record] = {
        code: {"model": Failure, "description": _MEANINGS[code]} for code in sorted(codes)
    }
    if media_type:  # A `response_class` would have the errors described in that type too.
        responses[200] = {"content": {media_type: {"schema": {"type": "string"}}}}
    return {**arguments, "responses": responses}
