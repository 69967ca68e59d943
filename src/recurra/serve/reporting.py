"""The routes that tell of the server."""

from datetime import datetime
from typing import Literal

from fastapi import FastAPI, Request
from fastapi.responses import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field

from recurra.serve.openapi import operation
from recurra.serve.responses import VERSION, encodable, encode, json_response
from recurra.serve.service import Service
from recurra.tasks.slots.model import SlotModel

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


def add_routes(app: FastAPI, service: Service) -> None:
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
