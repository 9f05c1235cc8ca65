"""What the sync and the async client share about HTTP: addresses, retries and errors."""

import json
import os
import uuid
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import httpx
import tenacity

from faqserve_client.errors import (
    AccessError,
    ApiError,
    ConflictError,
    InputError,
    InvalidRequestError,
    NotFoundError,
    ServerError,
    UnreachableError,
)

DEFAULT_URL = "http://127.0.0.1:8000"
FIRST_CONTACT_SECONDS = 3.0
"""A server that has never answered is more likely a wrong address than a restart."""

LEAVING_SECONDS = 5.0
"""How long an interrupted run waits for its last tell."""

_PASSING = (429, 502, 503, 504)
_ERROR_OF: dict[int, type[ApiError]] = {
    401: AccessError,
    403: AccessError,
    404: NotFoundError,
    409: ConflictError,
    429: ServerError,
}


def segment(name: str) -> str:
    """A name or an id as one part of a path."""
    if not name.strip("."):
        raise InputError(f"{name!r} names nothing")
    return quote(name, safe="")


def _plain(value: Any) -> Any:
    """NumPy's and PyTorch's numbers, without importing either."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise InputError(f"a {type(value).__name__} cannot be sent as JSON")


def to_json(value: Any) -> str:
    # NaN is sent as it is, because the server's refusal names the place.
    return json.dumps(value, default=_plain, separators=(",", ":"))


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, UnreachableError) or (isinstance(error, ApiError) and error.status in _PASSING)


class Transport:
    def __init__(self, url: str | None, token: str | None, timeout: float, retry_seconds: float) -> None:
        self.url = (url or os.environ.get("FAQSERVE_URL") or DEFAULT_URL).rstrip("/")
        token = (token or os.environ.get("FAQSERVE_TOKEN") or "").strip()
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL as error:
            raise InputError(f"{self.url!r} is no URL: {error}") from None
        if address.scheme not in ("http", "https") or not address.host:
            raise InputError(f"the server's URL must be like {DEFAULT_URL}, not {self.url!r}")
        if not (token.isascii() and token.isprintable()):
            raise InputError("the token has characters that no token has")
        self.http_options: dict[str, Any] = {
            "base_url": self.url,
            "headers": {"Authorization": f"Bearer {token}"} if token else {},
            "timeout": httpx.Timeout(timeout, connect=min(timeout, 10)),
            # A proxy from the environment cannot reach this machine's loopback.
            "trust_env": address.host not in ("127.0.0.1", "localhost", "::1"),
        }
        self._retry_seconds = retry_seconds
        self._answered = False

    def request_options(
        self, method: str, json: Any, params: Mapping[str, Any] | None, others: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Made once for all attempts, so that each carries the same idempotency key."""
        headers = {"Idempotency-Key": uuid.uuid4().hex} if method in ("POST", "PUT") else {}
        given = {name: value for name, value in (params or {}).items() if value is not None}
        options = {"params": given, **others}
        if json is not None:
            options["content"], headers["Content-Type"] = to_json(json), "application/json"
        return options | {"headers": headers | dict(others.get("headers", {}))}

    def retry_policy(self) -> dict[str, Any]:
        backoff = tenacity.wait_random_exponential(multiplier=0.1, max=3)

        def wait(state: tenacity.RetryCallState) -> float:
            error = state.outcome.exception() if state.outcome else None
            return backoff(state) + float(getattr(error, "retry_after", 0.05))

        def stop(state: tenacity.RetryCallState) -> bool:
            patience = (
                self._retry_seconds if self._answered else min(self._retry_seconds, FIRST_CONTACT_SECONDS)
            )
            return (state.seconds_since_start or 0) >= patience

        return {"retry": tenacity.retry_if_exception(_may_pass), "wait": wait, "stop": stop, "reraise": True}

    def unreachable(self, error: httpx.TransportError) -> UnreachableError:
        hint = "" if self._answered else ". Is `faqserve serve` running?"
        return UnreachableError(f"no answer from {self.url}: {str(error) or type(error).__name__}{hint}")

    def checked(self, response: httpx.Response) -> httpx.Response:
        """Raises for an error. The body of one must have been read."""
        self._answered = True
        status = response.status_code
        if response.is_success:
            return response
        try:
            problem = response.json()
            code, detail = problem["code"], problem["detail"]
        except (ValueError, KeyError, TypeError):
            code, detail = "http_error", f"{self.url} answered {status} {response.reason_phrase}"
        if status == 401:
            detail += ": pass one as `token`, or set FAQSERVE_TOKEN"
        error = _ERROR_OF.get(status, InvalidRequestError if response.is_client_error else ServerError)(
            status, code, detail
        )
        if (retry_after := response.headers.get("retry-after", "")).isdigit():
            error.retry_after = min(float(retry_after), 30.0)
        raise error

    def json_of(self, response: httpx.Response) -> Any:
        try:
            return None if response.status_code == 204 else response.json()
        except ValueError:
            raise ServerError(
                response.status_code, "http_error", f"{self.url} is no faqserve server"
            ) from None
