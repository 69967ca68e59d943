"""The HTTP routes."""

from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, Literal

from fastapi import FastAPI, Request
from fastapi.responses import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field

from recurra import explain
from recurra.serve import rasa, schemas
from recurra.serve.access import unauthenticated
from recurra.serve.batcher import Service
from recurra.serve.schemas import VERSION, Body, Failure, Refusal, encodable, encode, json_response
from recurra.tasks.lm.model import Prediction as Fillers
from recurra.tasks.slots.model import SlotModel
from recurra.tasks.slots.prediction import Prediction
from recurra.tasks.slots.values import moment

_MEANINGS = {
    400: "The body is malformed.",
    401: "The token is missing or wrong.",
    403: "The Host header, or the calling page, is not allowed.",
    409: "The model is not a slot model.",
    413: f"The body has more than {schemas.BODY_BYTES:,} bytes.",
    422: "A field is wrong, or past its limit.",
    503: "Too many requests are waiting.",
}

SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "query": {"type": "apiKey", "in": "query", "name": "token"},
}


def operation(
    *, takes: type[Body] | None = None, gives: Any = None, locked: bool = False, also: int = 403
) -> dict[str, Any]:
    """The arguments of FastAPI's route decorators. `also` is one more status of refusal."""
    codes, extra = {403, also}, dict[str, Any]()
    if takes:
        codes |= {400, 413, 422, 503}
        content = {"application/json": {"schema": takes.model_json_schema()}}
        extra["requestBody"] = {"required": True, "content": content}
    if locked:
        codes.add(401)
        extra["security"] = [{scheme: []} for scheme in SECURITY_SCHEMES]
    return {
        "response_model": gives,
        "responses": {c: {"model": Failure, "description": _MEANINGS[c]} for c in sorted(codes)},
        "openapi_extra": extra,
    }


def add_model_routes(app: FastAPI, service: Service) -> None:
    access, has_slots = service.access, service.task == "slots"
    shape = schemas.Question if has_slots else schemas.BlankQuestion
    answers = Prediction | list[Prediction] if has_slots else Fillers | list[Fillers]
    guarded = partial(operation, locked=access.needs_token)

    @app.post("/predict", tags=["Model"], **guarded(takes=shape, gives=answers))
    async def predict(request: Request) -> Response:
        """Read `text` and answer with one object, or read `texts` and answer with a list."""
        access.require(request)
        question = schemas.check(await schemas.read_object(request), shape)
        options = _options(question)
        if question.text is not None:
            return json_response(await service.predict(request, [question.text], options))
        listed = await service.predict(request, question.texts or [], options)
        return json_response(b"[%b]" % listed)

    described = guarded(takes=schemas.Message, gives=rasa.ParseResult, also=409)

    @app.post("/model/parse", tags=["Rasa"], **described)
    async def parse(request: Request) -> Response:
        """Read a message or a button's payload, and answer as Rasa does."""
        message = schemas.check(await admitted_fields(request), schemas.Message, malformed=400)
        if not has_slots:
            raise Refusal(409, "Expected a slot model, but this is a language model. Use /predict.")
        if request.query_params.get("emulation_mode"):
            raise Refusal(400, "Only Rasa's own format is given. Leave out emulation_mode.")
        if pressed := rasa.from_payload(message.text, service.watcher.current.model.intents):
            return json_response(encode(pressed))
        texts, options = [message.text], _options(message)
        return json_response(await service.predict(request, texts, options, rasa.from_prediction))

    async def admitted_fields(request: Request) -> dict[str, Any]:
        if access.admits(request):
            return await schemas.read_object(request)
        with suppress(Refusal):
            # Rasa's dialogue server, when its NLU is remote, puts the token in the body.
            fields = await schemas.read_object(request)
            if access.is_token(fields.get("token")):
                return fields
        raise unauthenticated()

    described = guarded(takes=schemas.Sentence)
    described["responses"][200] = {"content": {"text/html": {"schema": {"type": "string"}}}}

    @app.post("/explain", tags=["Model"], **described)
    async def explanation(request: Request) -> Response:
        """The page that `recurra explain` writes."""
        access.require(request)
        body = schemas.check(await schemas.read_object(request), schemas.Sentence)
        now = moment(body.now, body.timezone)
        job = partial(explain.page, service.watcher.current.model, body.text, now=now)
        (page,) = await service.long.run(request, [job])
        return Response(page, 200, {"content-security-policy": explain.policy()}, "text/html")


def _options(body: schemas.Question | schemas.Message) -> dict[str, Any]:
    """The keyword arguments of the model's `predict`."""
    clock = {"now": body.now, "timezone": body.timezone}
    if body.now is not None or body.timezone is not None:
        moment(**clock)  # A mistake is refused before the request waits, whatever the model.
    if isinstance(body, schemas.BlankQuestion):
        return body.model_dump(include={"choices", "top"}, exclude_none=True)
    return clock


# Every release reads the files of all earlier ones.
_FIRST_RELEASE = "0.1.0"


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
    loaded_at: datetime
    reload_error: str | None = Field(description="Why a newer file is not being served.")


def add_server_routes(app: FastAPI, service: Service) -> None:
    access, watcher = service.access, service.watcher

    @app.get("/health", tags=["Server"], **operation(gives=Health))
    async def health(request: Request) -> Response:
        """Whether the server answers. It listens only while it has a model."""
        return json_response(encode(Health(status="ok")))

    @app.get("/version", tags=["Rasa"], **operation(gives=Version))
    async def version(request: Request) -> Response:
        """The server's version."""
        versions = Version(version=VERSION, minimum_compatible_version=_FIRST_RELEASE)
        return json_response(encode(versions))

    @app.get("/status", tags=["Rasa"], **operation(gives=Status, locked=access.needs_token))
    async def status(request: Request) -> Response:
        """The model that is being served."""
        access.require(request)
        loaded, problem = watcher.current, watcher.problem
        name, model = watcher.path.name, loaded.model
        has_slots = isinstance(model, SlotModel)
        report = Status(
            model_file=encodable(name),
            model_id=loaded.sha256,
            num_active_training_jobs=0,
            task=model.task,
            intents=model.intents if has_slots else [],
            slots=sorted({label.slot for label in model.labels}) if has_slots else [],
            loaded_at=loaded.time,
            reload_error=problem and encodable(problem.replace(str(watcher.path), name)),
        )
        return json_response(encode(report))

    described = operation(locked=access.needs_token)
    described["responses"][200] = {"content": {"text/plain": {"schema": {"type": "string"}}}}

    @app.get("/metrics", tags=["Server"], **described)
    async def metrics(request: Request) -> Response:
        """Counts for Prometheus, over all workers."""
        access.require(request)
        return Response(service.metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
