"""The routes that ask the model."""

from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import Response

from recurra import explain
from recurra.serve import bodies, rasa
from recurra.serve.access import unauthenticated
from recurra.serve.openapi import operation
from recurra.serve.responses import Refusal, encode, json_response
from recurra.serve.service import Service
from recurra.tasks.lm.model import Prediction as Fillers
from recurra.tasks.slots.prediction import Prediction
from recurra.tasks.slots.values import moment


def add_routes(app: FastAPI, service: Service) -> None:
    access, has_slots = service.access, service.task == "slots"
    shape = bodies.Question if has_slots else bodies.BlankQuestion
    answers = Prediction | list[Prediction] if has_slots else Fillers | list[Fillers]
    guarded = partial(operation, locked=access.needs_token)

    @app.post("/predict", tags=["Model"], **guarded(takes=shape, gives=answers))
    async def predict(request: Request) -> Response:
        """Read `text` and answer with one object, or read `texts` and answer with a list."""
        access.require(request)
        question = bodies.check(await bodies.read_object(request), shape)
        options = _options(question)
        if question.text is not None:
            return json_response(await service.predict(request, [question.text], options))
        listed = await service.predict(request, question.texts or [], options)
        return json_response(b"[%b]" % listed)

    described = guarded(takes=bodies.Message, gives=rasa.ParseResult, also=409)

    @app.post("/model/parse", tags=["Rasa"], **described)
    async def parse(request: Request) -> Response:
        """Read a message or a button's payload, and answer as Rasa does."""
        message = bodies.check(await admitted_fields(request), bodies.Message, malformed=400)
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
            return await bodies.read_object(request)
        with suppress(Refusal):
            # Rasa's dialogue server, when its NLU is remote, puts the token in the body.
            fields = await bodies.read_object(request)
            if access.is_token(fields.get("token")):
                return fields
        raise unauthenticated()

    described = guarded(takes=bodies.Sentence)
    described["responses"][200] = {"content": {"text/html": {"schema": {"type": "string"}}}}

    @app.post("/explain", tags=["Model"], **described)
    async def explanation(request: Request) -> Response:
        """The page that `recurra explain` writes."""
        access.require(request)
        body = bodies.check(await bodies.read_object(request), bodies.Sentence)
        now = moment(body.now, body.timezone)
        job = partial(explain.page, service.watcher.current.model, body.text, now=now)
        (page,) = await service.long.run(request, [job])
        return Response(page, 200, {"content-security-policy": explain.policy()}, "text/html")


def _options(body: bodies.Question | bodies.Message) -> dict[str, Any]:
    """The keyword arguments of the model's `predict`."""
    clock = {"now": body.now, "timezone": body.timezone}
    if body.now is not None or body.timezone is not None:
        moment(**clock)  # A mistake is refused before the request waits, whatever the model.
    if isinstance(body, bodies.BlankQuestion):
        return body.model_dump(include={"choices", "top"}, exclude_none=True)
    return clock
