"""JSON answers, and the one shape of every error."""

from collections.abc import Mapping
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic_core import to_json
from starlette.responses import Response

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
