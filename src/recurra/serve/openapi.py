"""Describing routes that read their own bodies and tokens."""

from typing import Any

from recurra.serve import limits
from recurra.serve.bodies import Body
from recurra.serve.responses import Failure

_MEANINGS = {
    400: "The body is malformed.",
    401: "The token is missing or wrong.",
    403: "The Host header, or the calling page, is not allowed.",
    409: "The model is not a slot model.",
    413: f"The body has more than {limits.BODY_BYTES:,} bytes.",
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
