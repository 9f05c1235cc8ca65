"""Signing a browser in and out."""

from typing import Any

from fastapi import Request, Response

from faqserve.api import answers
from faqserve.api.guard import COOKIE
from faqserve.api.problems import unauthorized
from faqserve.api.requests import SignInRequest
from faqserve.api.routing import Routes, service_of
from faqserve.service.access import Caller, sealed
from faqserve.service.views import View

router = Routes("access")

COOKIE_SECONDS = 30 * 86400


def _view(request: Request, caller: Caller | None) -> View:
    name, role = (caller.name, caller.role) if caller else (None, None)
    return {"required": request.state.token_required, "name": name, "role": role}


@router.get("/access", "anyone", answers.Access)
def get_access(request: Request) -> Any:
    """Whether this caller needs a token, and what the request may do."""
    return _view(request, request.state.caller)


@router.post("/access", "anyone", answers.Access)
def sign_in(request: Request, response: Response, body: SignInRequest) -> Any:
    """Keep a token in a cookie that scripts cannot read and other sites cannot use."""
    if not request.state.token_required:
        return get_access(request)
    keyring = service_of(request).keyring
    keyring.refresh()
    token = body.token.strip()
    caller = keyring.caller(token)
    if caller is None:
        raise unauthorized("the token is unknown or revoked")
    # Behind a proxy that ends TLS, only the browser's Origin tells.
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    cookie = sealed(token, request.state.user)
    response.set_cookie(COOKIE, cookie, COOKIE_SECONDS, secure=secure, httponly=True, samesite="strict")
    return _view(request, caller)


@router.delete("/access", "anyone", status_code=204)
def sign_out(response: Response) -> None:
    """Delete the cookie that holds the token."""
    response.delete_cookie(COOKIE, httponly=True, samesite="strict")
