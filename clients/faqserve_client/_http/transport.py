"""What the sync and the async client share about HTTP: addresses, retries and errors."""

import json
import math
import os
import secrets
import ssl
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx
import tenacity

from faqserve_client import errors
from faqserve_client._http.steps import Steps
from faqserve_client._views.exports import Export
from faqserve_client.errors import ApiError, InputError, InvalidRequestError, ServerError, UnreachableError
from faqserve_client.formats.redaction import public_url, register, scrub
from faqserve_client.types import without_none

API_HEADER, API_VERSION = "Faqserve-API", 3
"""Every answer states the server's API version. It grows when the client needs more of a server."""
DEFAULT_URL = "http://127.0.0.1:8000"
POLL_SECONDS = 0.25
FIRST_CONTACT_SECONDS = 3.0
"""A server that has never answered is more likely a wrong address than a restart."""

_NO_SERVER = (
    ". Is `faqserve serve` running? Start it in another terminal, in the folder where any `faqserve run` "
    "kept its results, or name a server with --url"
)
_PASSING = (429, 502, 503, 504)
_ERROR_OF: dict[int, type[ApiError]] = {
    401: errors.AccessError,
    403: errors.AccessError,
    404: errors.NotFoundError,
    409: errors.ConflictError,
    429: ServerError,
}
_exit_code_at: dict[str, Callable[[], int | None]] = {}


@contextmanager
def served_by(url: str, exit_code: Callable[[], int | None]) -> Iterator[None]:
    """Note that a child process serves `url`. Once `exit_code` returns a number, nothing is sent there."""
    _exit_code_at[url] = exit_code
    try:
        yield
    finally:
        del _exit_code_at[url]


def segment(name: str) -> str:
    """Quote a name or an id as one part of a URL's path."""
    if not name.strip("."):
        raise InputError(f"{name!r} names nothing")
    return quote(name, safe="")


def tls_for(url: httpx.URL) -> ssl.SSLContext | bool:
    """Return httpx's `verify` for an address. Plain HTTP skips the certificates, which load slowly."""
    return url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _plain(value: Any) -> Any:
    """Convert NumPy's and PyTorch's numbers for JSON, without importing either."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise InputError(f"a {type(value).__name__} cannot be sent as JSON")


def to_json(value: Any) -> str:
    """Serialise a request's body, which may hold NumPy's or PyTorch's numbers."""
    # NaN is sent as it is, because the server's refusal names the place.
    return json.dumps(value, default=_plain, separators=(",", ":"))


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, UnreachableError) or (isinstance(error, ApiError) and error.status in _PASSING)


@dataclass(frozen=True)
class Send:
    """A request to the server. The driver sends back the response."""

    method: str
    path: str
    options: Mapping[str, Any]
    """The arguments for httpx. All attempts share them, and so carry the same idempotency key."""
    stream: bool = False
    once: bool = False
    """Whether to give up at the first failure, as a run that is ending does."""


class BaseClient:
    """What `Client` and `AsyncClient` share: the address, the token, retries and errors."""

    _http_class: type[httpx.Client | httpx.AsyncClient]

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 60,
        retry_seconds: float = 120,
        transport: httpx.BaseTransport | httpx.AsyncBaseTransport | None = None,
    ) -> None:
        url = (url or os.environ.get("FAQSERVE_URL") or DEFAULT_URL).rstrip("/")
        token = (token or os.environ.get("FAQSERVE_TOKEN") or "").strip()
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            # The cause would quote a part of it, which may be a password.
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InputError(f"the server's URL must be like {DEFAULT_URL}, not {public_url(url)!r}")
        # The path stays, since links to the dashboard need a proxy's prefix.
        self._url = str(address.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")
        register(token, str(address.copy_with(path="/")))
        if not (token.isascii() and token.isprintable()):
            raise InputError("the token has characters that no token has")
        self._http: Any = self._http_class(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            # A proxy from the environment cannot reach this machine's loopback.
            trust_env=address.host not in ("127.0.0.1", "localhost", "::1"),
            verify=tls_for(address),
            transport=transport,  # type: ignore[arg-type]
        )
        self._retry_seconds = retry_seconds
        self._answered = False
        self._first_contact_seconds = FIRST_CONTACT_SECONDS

    @property
    def url(self) -> str:
        """The server's address, without any user and password that it was given with."""
        return self._url

    def _perform(self, step: Any) -> Any:
        raise NotImplementedError

    def _request(
        self,
        method: str,
        path: str,
        *,
        json: Any = None,
        params: Mapping[str, Any] | None = None,
        **others: Any,
    ) -> Steps[Any]:
        """Send a request to any route, such as `/v1/banks`, with retries, and return its JSON answer.

        `json` is the body, and `params` the query. `others` go to httpx, such as `files`, `data` and
        `timeout`.
        """
        headers = {"Idempotency-Key": uuid.uuid4().hex} if method in ("POST", "PUT") else {}
        once, options = others.pop("once", False), {"params": without_none(params or {}), **others}
        if json is not None:
            options["content"], headers["Content-Type"] = to_json(json), "application/json"
        options["headers"] = headers | dict(others.get("headers", {}))
        response = yield Send(method, path, options, once=once)
        try:
            return None if response.status_code == 204 else response.json()
        except ValueError:
            raise ServerError(
                response.status_code, "http_error", f"{self.url} is no faqserve server"
            ) from None

    def _leaderboard(self, bank: str, average: str = "weighted", metric: str | None = None) -> Steps[Export]:
        """Fetch a table of the bank's full runs and sessions, the best first.

        `average` is `weighted`, or `macro` to give each group the same weight. Where several judges have
        scored the bank, `metric` names the one to rank by, as its runs give it.
        """
        params = {"average": average} | ({"metric": metric} if metric else {})
        path = f"/v1/banks/{segment(bank)}/leaderboard/export"
        return Export.from_dict((yield from self._request("GET", path, params=params)))

    def _retry_policy(self, send: Send) -> dict[str, Any]:
        def wait(state: tenacity.RetryCallState) -> float:
            error = state.outcome.exception() if state.outcome else None
            # Not from Python's own generator, from which a harness on another thread may be drawing prompts.
            backoff = secrets.SystemRandom().uniform(0, min(0.1 * 2.0 ** min(state.attempt_number - 1, 5), 3))
            return backoff + float(getattr(error, "retry_after", 0.05))

        def stop(state: tenacity.RetryCallState) -> bool:
            patience = min(self._retry_seconds, math.inf if self._answered else self._first_contact_seconds)
            return send.once or self._exit_code() is not None or (state.seconds_since_start or 0) >= patience

        return {"retry": tenacity.retry_if_exception(_may_pass), "wait": wait, "stop": stop, "reraise": True}

    def _expect_a_restart(self) -> None:
        """From now on, wait as long for a server that has never answered as for one that has."""
        self._first_contact_seconds = math.inf

    def _exit_code(self) -> int | None:
        """Return the server's exit code, if it was a child process and has ended."""
        exit_code = _exit_code_at.get(self.url)
        return None if exit_code is None else exit_code()

    def _check_alive(self) -> None:
        if (code := self._exit_code()) is not None:
            how = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
            raise UnreachableError(f"this command's own server has ended: it {how}")

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        # Anybody may have taken the port of a server that has ended.
        self._check_alive()
        try:
            yield
        except httpx.TransportError as error:
            self._check_alive()
            hint = "" if self._answered else _NO_SERVER
            cause = scrub(str(error)) or type(error).__name__
            raise UnreachableError(f"no answer from {self.url}: {cause}{hint}") from error

    def _checked(self, response: httpx.Response) -> httpx.Response:
        """Return a successful response, or raise its error. An error's body must have been read."""
        self._answered = True
        status = response.status_code
        if response.is_success:
            if not (stated := response.headers.get(API_HEADER, "")).isdecimal() or int(stated) < API_VERSION:
                advice = "is no faqserve server, or one that is older than this client: upgrade the server"
                raise ServerError(status, "old_server", f"{self.url} {advice}")
            return response
        try:
            problem = response.json()
            code, detail = problem["code"], problem["detail"]
        except (ValueError, KeyError, TypeError):
            code, detail = "http_error", f"{self.url} answered {status} {response.reason_phrase}"
        if status == 401:
            detail += ": pass one as `token`, or set FAQSERVE_TOKEN"
        kind = _ERROR_OF.get(status, InvalidRequestError if response.is_client_error else ServerError)
        error = kind(status, code, detail)
        if (retry_after := response.headers.get("retry-after", "")).isdigit():
            error.retry_after = min(float(retry_after), 30.0)
        raise error
