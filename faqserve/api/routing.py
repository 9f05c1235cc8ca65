"""What every module of routes needs: a router, the service, idempotency keys and uploads."""

import hashlib
from collections.abc import Callable, Collection, Coroutine
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query, Request, Response, params
from fastapi.routing import APIRoute
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile

from faqserve.api import strict_json
from faqserve.api.bodies import Bodies
from faqserve.api.problems import Refusal, unauthorized
from faqserve.service.access import Role
from faqserve.service.idempotency import NO_KEY, IdempotencyKey
from faqserve.service.limits import MAX_INTEGER, MAX_UPLOAD_FILES
from faqserve.service.server import Service
from faqserve.tables.sources import Upload

MAX_KEY_LENGTH = 255
_INLINE_JSON_BYTES = 100_000

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on a page.")]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]
Position = Annotated[int, Query(ge=0, le=MAX_INTEGER, description="The `next` of the page before.")]
BankName = Annotated[str, Path(description="Matches `[a-z0-9][a-z0-9._-]*`.", examples=["starter"])]
Version = Annotated[int | None, Query(ge=1, le=MAX_INTEGER, description="The latest, if left out.")]


class _StrictRequest(Request):
    async def json(self) -> Any:
        body = await self.body()
        if len(body) < _INLINE_JSON_BYTES:
            return strict_json.parse(body)
        return await run_in_threadpool(strict_json.parse, body)


class Route(APIRoute):
    """Checks the caller's role and the body's size before the body is parsed."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Wrap FastAPI's handler in the checks."""
        handler, role = super().get_route_handler(), (self.openapi_extra or {})["x-role"]
        takes_json = self.body_field is not None and not isinstance(self.body_field.field_info, params.Form)
        # A route that describes its own body takes a table, as a file or as JSON.
        takes_files = "requestBody" in (self.openapi_extra or {}) or not (
            takes_json or self.body_field is None
        )

        async def handle(request: Request) -> Response:
            if role != "anyone":
                if request.state.caller is None:
                    raise unauthorized("this server needs a token")
                request.state.caller.require(role)
            if not (takes_json or takes_files):
                return await handler(request)
            bodies: Bodies = request.app.state.bodies
            async with bodies.admitted(request, takes_files) as receive:
                if takes_json:
                    # `curl -d` calls JSON a form. Requests from other sites are the guard's to refuse.
                    request.scope["headers"] = [
                        one for one in request.scope["headers"] if one[0] != b"content-type"
                    ]
                return await handler(_StrictRequest(request.scope, receive))

        return handle


class Routes:
    """A router of the API's routes.

    Each route states the role that it needs, so that none is open by oversight.
    """

    def __init__(self, tag: str, prefix: str = "/v1") -> None:
        limits: Any = {"max_files": MAX_UPLOAD_FILES}
        self.router = APIRouter(
            prefix=prefix, tags=[tag], route_class=Route, form_limits=limits, strict_content_type=False
        )
        self.get, self.post, self.put, self.delete = map(self._declarer, ("GET", "POST", "PUT", "DELETE"))

    def _declarer(self, method: str) -> Callable[..., Callable[[Callable[..., Any]], Callable[..., Any]]]:
        def declare(path: str, role: Role | Literal["anyone"], answer: Any = None, **options: Any) -> Any:
            options["openapi_extra"] = options.get("openapi_extra", {}) | {"x-role": role}
            return self.router.api_route(path, methods=[method], response_model=answer, **options)

        return declare


def service_of(request: Request) -> Service:
    """Return the service that a request's application serves."""
    service: Service = request.app.state.service
    return service


def idempotency_key(request: Request, *content: object, session: str | None = None) -> IdempotencyKey:
    """Pair a request's idempotency key with a digest of its content.

    `content` is what the request asks for: uploads, pydantic models and JSON values.
    """
    given = request.headers.get("idempotency-key")
    if not given:
        return NO_KEY
    if len(given) > MAX_KEY_LENGTH:
        raise Refusal(422, "invalid_request", f"an Idempotency-Key has at most {MAX_KEY_LENGTH} characters")
    digest, fingerprint = (
        hashlib.blake2b(to_json(parts), digest_size=16).hexdigest()
        for parts in ([request.method, request.scope["path"], given], list(map(_lasting_form, content)))
    )
    return IdempotencyKey(digest, fingerprint, session)


def _lasting_form(part: object) -> object:
    """Without fields at their defaults, so that a retry still matches after a release has added one."""
    if isinstance(part, BaseModel):
        return sorted(part.model_dump(exclude_defaults=True).items())
    return [part.name, hashlib.sha256(part.content).hexdigest()] if isinstance(part, Upload) else part


def check_fields(form: FormData, known: Collection[str], repeatable: Collection[str] = ()) -> None:
    """Refuse a form that has an unknown or a repeated field.

    FastAPI ignores a misspelt field, and all but the last of a repeated one. Either loses data.
    """
    for name in form:
        if name not in known:
            raise Refusal(422, "invalid_request", f"the form has no field {name!r}: use {', '.join(known)}")
        if name not in repeatable and len(form.getlist(name)) > 1:
            raise Refusal(422, "invalid_request", f"the field {name!r} comes more than once")


def read_upload(file: UploadFile) -> Upload:
    """Read an uploaded file's name and bytes."""
    return Upload((file.filename or "upload")[-500:], file.file.read())


def json_response(answer: object, status: int = 200) -> Response:
    """Answer with JSON that is not validated again, as the busiest routes do."""
    return Response(to_json(answer, inf_nan_mode="null"), status, media_type="application/json")


def download(name: str, content: bytes, media_type: str = "application/octet-stream") -> Response:
    """Answer with a file that a browser saves under this name."""
    return Response(
        content, media_type=media_type, headers={"Content-Disposition": f'attachment; filename="{name}"'}
    )
