"""The JSON of requests and of errors, and the limits on a request's body.

The routes call `read` instead of declaring a body to FastAPI, whose parsing would break what
docs/serving.md promises. It needs a JSON `Content-Type`, accepts NaN and half of a surrogate pair,
has no limit on nesting, and refuses a large body in plain text.
"""

import codecs
import reprlib
from collections.abc import Mapping
from http import HTTPStatus
from importlib.metadata import version
from typing import Annotated, Any, Literal, Self, TypeVar

from fastapi import Request, Response
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    create_model,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError, from_json, to_json

from recurra.tasks.base import Task
from recurra.text.tokens import MAX_CHARACTERS

VERSION = version("recurra")

MAX_BODY_BYTES = 2**20
MAX_TEXTS = 1000
MAX_CHOICES = 100
MAX_LOOKUPS = 10_000
MAX_NAME = 200
_MAX_FIELDS = 100

Record = dict[str, Any]
"""A JSON object."""

# Rasa's own name for 401, and names that Python 3.13 changed.
_REASONS = {401: "NotAuthenticated", 413: "ContentTooLarge", 422: "UnprocessableContent"}


class RecordResponse(Response):
    """JSON from dictionaries and lists as they are.

    Leaving predictions to FastAPI's encoder costs a quarter of the throughput. Its `response_model`
    would add a null for each field that a prediction leaves out.
    """

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return to_json(content, inf_nan_mode="null")


class Failure(BaseModel):
    """Why a request was refused. It has the shape of Rasa's errors."""

    version: str = VERSION
    status: Literal["failure"] = "failure"
    code: int = Field(description="The HTTP status.")
    reason: str = Field(description="The status as one word.")
    message: str = Field(description="What was expected, what arrived and what to do.")
    details: dict[str, Any] = {}


class Refusal(Exception):
    """Ends a request with an error. The message may quote the request, so it is never logged."""

    def __init__(self, code: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.code, self.message, self.headers = code, message, headers

    def response(self) -> Response:
        reason = _REASONS.get(self.code) or HTTPStatus(self.code).phrase.replace(" ", "")
        # A file's name may hold bytes that are not UTF-8.
        failure = Failure(code=self.code, reason=reason, message=encodable(self.message))
        return RecordResponse(failure, self.code, self.headers)


def encodable(text: str) -> str:
    """`text` with any lone surrogates written as escapes."""
    return text.encode(errors="backslashreplace").decode()


_Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]
_Brief = Annotated[str, Field(max_length=64)]


class Body(BaseModel):
    """Every route takes the caller's clock, whether or not the model reads dates."""

    model_config = ConfigDict(strict=True, extra="forbid")

    now: _Brief | None = Field(
        None, description="The time that dates count from.", examples=["2027-03-15T09:30"]
    )
    timezone: _Brief | None = Field(
        None, description="The speaker's time zone.", examples=["Asia/Shanghai"]
    )


class PredictBody(Body):
    """One text, or a list of texts."""

    model_config = ConfigDict(
        json_schema_extra={
            "oneOf": [
                {"required": ["text"], "properties": {"text": {"type": "string"}}},
                {"required": ["texts"], "properties": {"texts": {"type": "array"}}},
            ],
        }
    )

    text: _Text | None = None
    texts: Annotated[list[_Text], Field(max_length=MAX_TEXTS, fail_fast=True)] | None = None

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if (self.text is None) == (self.texts is None):
            found = "neither" if self.text is None else "both"
            raise PydanticCustomError("one", f'Expected "text" or "texts", but got {found}.')
        return self


_Choices = Annotated[list[_Text], Field(min_length=1, max_length=MAX_CHOICES, fail_fast=True)]
_Top = Annotated[int, Field(ge=1, le=MAX_CHOICES)]
_Asked = Annotated[list[_Text], Field(max_length=MAX_CHOICES, fail_fast=True)]
_Name = Annotated[str, Field(max_length=MAX_NAME)]


def _check_count(lookups: Any) -> Any:
    """Before the names are checked one by one, so that the refusal is quick."""
    lists = lookups.values() if isinstance(lookups, dict) else ()
    if (
        count := sum(len(own) or 1 if isinstance(own, list | dict) else 1 for own in lists)
    ) > MAX_LOOKUPS:
        message = f"Expected at most {MAX_LOOKUPS:,} names in all, but got {count:,}"
        raise PydanticCustomError("lookups_too_long", message)
    return lookups


_Names = Annotated[
    Annotated[list[_Name], Field(fail_fast=True), Tag("names")]
    | Annotated[dict[_Name, _Name | int], Tag("ids")],
    Discriminator(lambda given: "ids" if isinstance(given, dict) else "names"),
]
_Lookups = Annotated[dict[_Name, _Names], BeforeValidator(_check_count)]
# The prediction options that a client may send, to a model whose task has them.
_OPTION_FIELDS: dict[str, Any] = {
    "choices": (_Choices | None, Field(None, description="The fillers of `___` to rank.")),
    "lookups": (
        _Lookups | None,
        Field(None, description="More of slots' known values: names, or each name with its id."),
    ),
    "asked": (_Asked | None, Field(None, description="The slots that the bot has just asked for.")),
    "top": (_Top | None, Field(None, description="How many fillers to give.")),
}


class ParseBody(Body):
    """What a Rasa client sends. As in Rasa, other fields are ignored."""

    model_config = ConfigDict(extra="ignore")

    text: _Text
    message_id: Any = Field(None, description="Ignored.")


class ExplainBody(Body):
    """The text to explain."""

    text: _Text


B = TypeVar("B", bound=Body)


def with_options(body: type[B], task: Task[Any], *names: str) -> type[B]:
    """`body` with those of these prediction options that the task has."""
    own = {name: _OPTION_FIELDS[name] for name in names if name in task.prediction_options}
    return create_model(body.__name__, __base__=body, __doc__=body.__doc__, **own)


async def read(request: Request, schema: type[B], *, malformed: int = 422) -> B:
    """The request's body. Passing a limit is a 422, and any other wrong field is `malformed`."""
    try:
        return schema.model_validate(await read_object(request))
    except ValidationError as error:
        first = error.errors()[0]
    code = 422 if first["type"].endswith("too_long") else malformed
    raise Refusal(code, _describe(first, schema))


async def read_object(request: Request) -> Record:
    """The body as a JSON object, whatever type the client says that it has."""
    if not hasattr(request.state, "fields"):  # Checking the token may have read it already.
        request.state.fields = _parse_object(await _receive(request))
    fields: Record = request.state.fields
    return fields


def parse_json(data: str | bytearray) -> Any:
    """Strict JSON: NaN, a lone surrogate and nesting past 200 levels are a `ValueError`."""
    return from_json(data, allow_inf_nan=False, cache_strings=False)


async def _receive(request: Request) -> bytearray:
    _check_size(int(request.headers.get("content-length", 0)))
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        _check_size(len(data))
    return data


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise Refusal(
            413, f"Expected a body of at most {MAX_BODY_BYTES:,} bytes. Send fewer texts at a time."
        )


def _parse_object(data: bytearray) -> Record:
    try:
        value = parse_json(data.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        found = f"it has an error: {error}" if data else "it is empty"
        if "hex escape" in found:
            found += ". That is half of a surrogate pair, as when a text is cut inside an emoji"
        raise Refusal(400, f"Expected the body to be JSON in UTF-8, but {found}.") from None
    if not isinstance(value, dict):
        raise Refusal(400, 'Expected the body to be a JSON object, such as {"text": "hello"}.')
    if len(value) > _MAX_FIELDS:  # Each would become an error of its own.
        raise Refusal(422, f"Expected at most {_MAX_FIELDS} fields, but got {len(value):,}.")
    return value


def _describe(error: ErrorDetails, schema: type[Body]) -> str:
    if not error["loc"]:
        return error["msg"]
    field, *places = error["loc"]
    name, value = f"{field}{''.join(f'[{place}]' for place in places)}", error["input"]
    match error["type"]:
        case "extra_forbidden":
            known = ", ".join(sorted(schema.model_fields))
            return f"Expected only the fields {known}, but got {reprlib.repr(field)}."
        case "lookups_too_long":
            return f"In {name}: {error['msg']}."
        case "missing":
            return f"Expected the field {name}, but it is missing."
        case "string_too_long" | "too_long":
            unit, most = "characters" if isinstance(value, str) else "items", error["ctx"]
            return (
                f"Expected {name} to have at most {most['max_length']:,} {unit}, "
                f"but it has {len(value):,}."
            )
    return f"In {name}: {error['msg']}, but got {reprlib.repr(value)}."
