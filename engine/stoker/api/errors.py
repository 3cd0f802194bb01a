"""Errors, in the shape that Heat's clients read."""

from __future__ import annotations

import json
from collections.abc import Mapping
from http import HTTPStatus

from starlette.responses import Response

from stoker import Conflict, InvalidInput, Missing, Rejected, StalePlan, StokerError
from stoker.plugin import Json

# Subclasses come before their bases.
_KINDS = (
    (InvalidInput, 400, "StackValidationFailed"),
    (Missing, 404, "EntityNotFound"),
    (StalePlan, 409, "ActionInProgress"),
    (Conflict, 400, "NotSupported"),
    (Rejected, 400, "Invalid"),
)


class Refusal(Exception):
    """Ends a request with an error. `kind` is the `error.type` that clients branch on."""

    def __init__(
        self, status: int, message: str, kind: str = "", headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.headers = HTTPStatus(status), headers
        self.kind = kind or "HTTP" + self.status.phrase.replace(" ", "")

    def response(self) -> Response:
        body = {
            "code": self.status.value,
            "title": self.status.phrase,
            "explanation": f"{self.status.description}.",
            "error": {"type": self.kind, "traceback": None, "message": str(self)},
        }
        return json_response(body, self.status, self.headers)


def unsupported(what: str, instead: str = "") -> Refusal:
    return Refusal(400, f"{what} is not supported" + (instead and f"; {instead}"), "NotSupported")


def not_found(message: str, kind: str = "NotFound") -> Refusal:
    return Refusal(404, message, kind)


def as_refusal(error: StokerError) -> Refusal:
    for cls, status, kind in _KINDS:
        if isinstance(error, cls):
            return Refusal(status, str(error), kind)
    # A store's own message may name its file or its host, so the caller does not get it.
    return Refusal(503, "the engine is closing, or cannot reach its state; try again")


def json_response(
    body: Json, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")
