"""The JSON of requests and errors, and the limits on a request.

FastAPI's own parsing is not used. It depends on a `Content-Type` that Rasa's clients may leave out,
and its errors repeat the whole input, which fails on a lone surrogate.
"""

import codecs
import reprlib
from collections.abc import Mapping
from http import HTTPStatus
from importlib.metadata import version
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError, from_json, to_json
from starlette.requests import Request
from starlette.responses import Response

from recurra.text.tokens import MAX_CHARACTERS

BODY_BYTES = 2**20
HEAD_BYTES = 2**16
TEXT_CHARACTERS = MAX_CHARACTERS
TEXTS = 1000
CHOICES = 100
PAYLOAD_VALUES = 256

ARRIVAL_SECONDS = 30.0
"""For a whole request to arrive."""

SHORT_CHARACTERS = 500
"""A request with no more text than this is short, and never waits for a long one."""

WAITING_SHORT = 256
WAITING_LONG = 32


VERSION = version("recurra")

Record = dict[str, Any]
"""A JSON object."""

# Rasa's own name for 401, and names that Python 3.13 changed.
_REASONS = {401: "NotAuthenticated", 413: "ContentTooLarge", 422: "UnprocessableContent"}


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
        return json_response(encode(failure), self.code, self.headers)


def encodable(text: str) -> str:
    """`text` with any lone surrogates written as escapes."""
    return text.encode(errors="backslashreplace").decode()


def encode(value: object) -> bytes:
    return to_json(value, inf_nan_mode="null")


def json_response(
    body: bytes, code: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(body, code, headers, "application/json")


Text = Annotated[str, Field(max_length=TEXT_CHARACTERS)]
_Brief = Annotated[str, Field(max_length=64)]
_EXAMPLE = "leave Taipei on November 2nd"
_MOST_FIELDS = 100


def _text_or_texts(example: str) -> ConfigDict:
    kinds = {"text": "string", "texts": "array"}
    either: list[Any] = [
        {"required": [name], "properties": {name: {"type": kind}}} for name, kind in kinds.items()
    ]
    return ConfigDict(json_schema_extra={"oneOf": either, "examples": [{"text": example}]})


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class _Clocked(Body):
    now: _Brief | None = Field(
        None, description="The time that dates count from.", examples=["2027-03-15T09:30"]
    )
    timezone: _Brief | None = Field(
        None, description="The speaker's time zone.", examples=["Asia/Shanghai"]
    )


class Question(_Clocked):
    """One text, or a list of texts."""

    model_config = _text_or_texts(_EXAMPLE)

    text: Text | None = None
    texts: Annotated[list[Text], Field(max_length=TEXTS, fail_fast=True)] | None = None

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if (self.text is None) == (self.texts is None):
            found = "neither" if self.text is None else "both"
            raise PydanticCustomError("one", f'Expected "text" or "texts", but got {found}.')
        return self


class BlankQuestion(Question):
    """One text, or a list of texts, with `___` where something is to be filled in."""

    model_config = _text_or_texts("I would like a cup of ___ please")

    choices: (
        Annotated[list[Text], Field(min_length=1, max_length=CHOICES, fail_fast=True)] | None
    ) = Field(None, description="Rank these, instead of the model's own tokens.")
    top: Annotated[int, Field(ge=1, le=CHOICES)] | None = Field(
        None, description="How many fillers to give."
    )


class Message(_Clocked):
    """What a Rasa client sends. As in Rasa, other fields are ignored."""

    model_config = ConfigDict(extra="ignore", json_schema_extra={"examples": [{"text": _EXAMPLE}]})

    text: Text
    message_id: Any = Field(None, description="Ignored.")


class Sentence(_Clocked):
    """The text to explain."""

    text: Text = Field(examples=[_EXAMPLE])


B = TypeVar("B", bound=Body)


async def read_object(request: Request) -> dict[str, Any]:
    """The body as a JSON object, whatever type the client says that it has."""
    if int(request.headers.get("content-length", 0)) > BODY_BYTES:
        raise _too_large()
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > BODY_BYTES:
            raise _too_large()
    try:
        value = parse(data.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        found = f"it has an error: {error}" if data else "it is empty"
        if "hex escape" in found:
            found += ". That is half of a surrogate pair, as when a text is cut inside an emoji"
        raise Refusal(400, f"Expected the body to be JSON in UTF-8, but {found}.") from None
    if not isinstance(value, dict):
        raise Refusal(400, 'Expected the body to be a JSON object, such as {"text": "hello"}.')
    if len(value) > _MOST_FIELDS:  # Each would become an error of its own.
        raise Refusal(422, f"Expected at most {_MOST_FIELDS} fields, but got {len(value):,}.")
    return value


def parse(data: str | bytearray) -> Any:
    """Strict JSON: NaN, a lone surrogate and nesting past 200 levels are a `ValueError`."""
    return from_json(data, allow_inf_nan=False, cache_strings=False)


def check(fields: dict[str, Any], shape: type[B], *, malformed: int = 422) -> B:
    """The fields as a `shape`. Passing a limit is a 422, and any other mistake is `malformed`."""
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
    code = 422 if first["type"].endswith("too_long") else malformed
    raise Refusal(code, _describe(first, shape))


def _describe(error: ErrorDetails, shape: type[Body]) -> str:
    if not error["loc"]:
        return error["msg"]
    field, *places = error["loc"]
    name, value = f"{field}{''.join(f'[{place}]' for place in places)}", error["input"]
    match error["type"]:
        case "extra_forbidden":
            known = ", ".join(sorted(shape.model_fields))
            return f"Expected only the fields {known}, but got {reprlib.repr(field)}."
        case "missing":
            return f"Expected the field {name}, but it is missing."
        case "string_too_long" | "too_long":
            unit, most = "characters" if isinstance(value, str) else "items", error["ctx"]
            return (
                f"Expected {name} to have at most {most['max_length']:,} {unit}, "
                f"but it has {len(value):,}."
            )
    return f"In {name}: {error['msg']}, but got {reprlib.repr(value)}."


def _too_large() -> Refusal:
    return Refusal(
        413, f"Expected a body of at most {BODY_BYTES:,} bytes. Send fewer texts at a time."
    )
