"""Every error is an RFC 9457 problem document with a stable `code`."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from faqserve.adaptive.sessions.settings import Options
from faqserve.checks import settings_error
from faqserve.errors import FaqserveError, InputError, LimitError
from faqserve.service.errors import BusyError, ConflictError, ForbiddenError, NotFoundError
from faqserve.service.views import describe_errors
from faqserve.store.database import DuplicateError, StoreUnavailableError

log = logging.getLogger("faqserve.api")

MEDIA_TYPE = "application/problem+json"

_STATUS_OF: dict[type[FaqserveError], int] = {
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    LimitError: 413,
    InputError: 422,
    BusyError: 429,
    DuplicateError: 429,
    StoreUnavailableError: 503,
}
_CODE_OF = {400: "invalid_request", 404: "not_found", 405: "method_not_allowed"}


class Problem(BaseModel):
    """The body of every error."""

    type: str
    title: str
    status: int
    code: str = Field(description="Stable across releases. Programs should test this, not `detail`.")
    detail: str = Field(description="The cause, for people.")


class Refusal(HTTPException):
    """An error of HTTP itself. As an `HTTPException`, it passes through FastAPI's reading of a body."""

    def __init__(self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None):
        super().__init__(status, detail, headers)
        self.code = code


def unauthorized(cause: str) -> Refusal:
    """Make the 401 that asks for a bearer token."""
    return Refusal(401, "unauthorized", cause, {"WWW-Authenticate": "Bearer"})


def problem(status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    """Make the response for a problem."""
    document = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": code,
        "detail": detail[:2000].encode(errors="replace").decode(),
    }
    retry = {"Retry-After": "1"} if status in (429, 503) else {}
    return Response(to_json(document), status, retry | dict(headers or {}), MEDIA_TYPE)


def problem_for(error: Exception) -> Response:
    """Make the response for an exception, with the status and the code of its kind."""
    # FastAPI calls any failure while it reads a body a bad request.
    if isinstance(error, HTTPException) and isinstance(error.__cause__, MemoryError):
        error = error.__cause__
    if isinstance(error, HTTPException):
        code = getattr(error, "code", _CODE_OF.get(error.status_code, "error"))
        return problem(error.status_code, code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return problem(422, "invalid_request", describe_errors(error.errors()))
    for kind, status in _STATUS_OF.items():
        if isinstance(error, kind):
            return problem(status, error.code, str(error))
    log.error("request failed", exc_info=error)
    if isinstance(error, MemoryError):
        return problem(503, "out_of_memory", "the server has too little memory for this request just now")
    return problem(500, "internal_error", "the server failed: its log has the cause")


def install(app: FastAPI) -> None:
    """Make the application answer errors with problem documents."""

    async def handle(request: Request, error: Exception) -> Response:
        if isinstance(error, RequestValidationError) and request.scope["route"].name == "create_session":
            # A setting out of its range has the same code whether the engine or its declaration refuses it.
            first = error.errors()[0]
            if first["type"].startswith(("greater_", "less_")) and first["loc"][-1] in Options.model_fields:
                error = settings_error(first)
        return problem_for(error)

    # FastAPI's own handler for validation echoes the input, and fails on a NaN in it.
    for kind in (FaqserveError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, handle)
