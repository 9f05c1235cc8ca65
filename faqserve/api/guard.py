"""What a request must pass before its body is read: host, origin, rate, and its token or its user."""

import hmac
import ipaddress
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.requests import cookie_parser
from starlette.types import ASGIApp, Receive, Scope, Send

from faqserve.api.peers import THIS_USER
from faqserve.api.problems import Refusal, problem_for, unauthorized
from faqserve.service.access import ANYONE, Caller
from faqserve.service.server import Service
from faqserve.store.database import StoreUnavailableError

COOKIE = "faqserve_token"
_MOST_CALLERS = 10_000
_FROM_A_PROXY = (b"forwarded", b"via", b"x-forwarded-", b"x-real-ip")
_ONLY_ITS_USER = (
    "this server lets in only the user who started it, on its own machine. "
    "That user can make a token for others with `faqserve token create`"
)


@dataclass(frozen=True)
class AccessPolicy:
    """Who may use a server, as its command line says."""

    loopback: bool = True
    """Whether the server listens on this machine alone."""
    no_auth: bool = False
    allowed_hosts: tuple[str, ...] = ()
    own_token: str | None = field(default=None, repr=False)
    """For the server of a single command, which sends this token. The user who gave the command then gets in
    whether or not the database has tokens."""


def is_loopback(host: str) -> bool:
    """Whether a host is `localhost` or a loopback address."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _is_closed(path: str) -> bool:
    """Whether even a 404 on this path needs a token. Each route checks its own role besides."""
    return path.startswith(("/v1", "/metrics")) and path.rstrip("/") != "/v1/access"


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _is_relayed(scope: Scope, headers: dict[bytes, bytes]) -> bool:
    """With a bare `proxy_pass`, nginx adds no header, but unlike any client it speaks HTTP/1.0."""
    return scope["http_version"] == "1.0" or any(name.startswith(_FROM_A_PROXY) for name in headers)


def _token(headers: dict[bytes, bytes]) -> str | None:
    scheme, _, token = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    # A browser's EventSource cannot send a header.
    return cookie_parser(headers[b"cookie"].decode("latin-1")).get(COOKIE) if b"cookie" in headers else None


class RateLimiter:
    """A token bucket for each caller, which holds two seconds' worth."""

    def __init__(self, per_second: int) -> None:
        self._rate = per_second
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def check(self, caller: str) -> None:
        """Count a request, and refuse it with 429 if the caller is over the limit."""
        now = time.monotonic()
        level, then = self._buckets.pop(caller, (2.0 * self._rate, now))
        level = min(2.0 * self._rate, level + (now - then) * self._rate)
        self._buckets[caller] = (level - 1 if level >= 1 else level, now)
        if len(self._buckets) > _MOST_CALLERS:
            self._buckets.popitem(last=False)
        if level < 1:
            raise Refusal(
                429, "rate_limited", f"more than {self._rate} requests a second, which is the limit"
            )


class Guard:
    """Middleware that checks each request's host, origin, rate and caller."""

    def __init__(self, app: ASGIApp, service: Service, policy: AccessPolicy) -> None:
        self._app = app
        self._keyring = service.keyring
        self._policy = policy
        self._hosts = {_host_name(host) for host in policy.allowed_hosts}
        self._rate = RateLimiter(service.limits.rate_limit)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = dict(scope["headers"])
            try:
                await self._admit(scope, headers)
            except (Refusal, StoreUnavailableError) as error:
                await problem_for(error)(scope, receive, send)
                return
        await self._app(scope, receive, send)

    async def _admit(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        path, token, state = scope["path"], _token(headers), scope.setdefault("state", {})
        # Whoever runs a proxy owns its socket, and is not the one who sent the request.
        is_direct = "peer" in state and not _is_relayed(scope, headers)
        needs_no_user = self._policy.no_auth or self._is_own(token)
        user = await state["peer"].user() if is_direct and not needs_no_user else None
        # Probes and static files must answer while the database is down.
        asks_store = path.startswith(("/v1", "/metrics"))
        unknown = token is not None and self._caller(token, user) is None
        if unknown:
            self._rate.check(user or _address(scope))
        if asks_store and not self._policy.no_auth and (unknown or self._keyring.stale):
            await run_in_threadpool(self._keyring.refresh)
        caller = self._caller(token, user)
        self._check_site(headers, token_required=caller is not ANYONE)
        state.update(caller=caller, token_required=caller is not ANYONE, user=user)
        state["is_still_admitted"] = lambda: self._caller(token, user) is not None
        if not unknown:
            name = f"token {caller.name}" if caller and caller.name else user
            self._rate.check(THIS_USER if self._is_own(token) else name or _address(scope))
        if caller is None and _is_closed(path):
            cause = "the token is unknown or revoked" if token else "this server needs a token"
            raise unauthorized(cause if self._keyring.in_use or not self._policy.loopback else _ONLY_ITS_USER)
        if "\0" in path or b"%00" in scope["query_string"]:
            raise Refusal(400, "invalid_request", "the URL contains a NUL character")

    def _is_own(self, token: str | None) -> bool:
        expected = self._policy.own_token
        return bool(expected and token and hmac.compare_digest(expected.encode(), token.encode()))

    def _caller(self, token: str | None, user: str | None) -> Caller | None:
        policy = self._policy
        trusts_its_user = policy.loopback and (policy.own_token is not None or not self._keyring.in_use)
        if policy.no_auth or self._is_own(token) or (trusts_its_user and user == THIS_USER):
            return ANYONE
        return None if token is None else self._keyring.caller(token, user)

    def _check_site(self, headers: dict[bytes, bytes], token_required: bool) -> None:
        """Stops a page from another site, also one that has pointed its own name at this machine."""
        host = headers.get(b"host", b"").decode("latin-1").lower()
        if self._hosts or (self._policy.loopback and not token_required):
            name = _host_name(host)
            if not is_loopback(name) and name not in self._hosts:
                raise Refusal(403, "foreign_host", f"the host {name!r} is not allowed: see --allowed-host")
        if b"origin" in headers:
            origin = headers[b"origin"].decode("latin-1").lower()
            if origin not in (f"http://{host}", f"https://{host}"):
                raise Refusal(403, "foreign_origin", f"requests from pages of {origin!r} are refused")


def _address(scope: Scope) -> str:
    return f"address {scope['client'][0]}" if scope.get("client") else "address"
