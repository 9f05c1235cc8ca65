"""Each route declares the role that it needs. One that does not cannot be added to the application."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from faqserve.api.problems import Refusal
from faqserve.service.access import Caller, Role

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
Needed = Role | Literal["anyone"]

_DECLARED: dict[Callable[..., Any], Needed] = {}


def needs(role: Needed) -> Callable[[Endpoint], Endpoint]:
    """Goes between a route's decorator and its function."""

    def declare(endpoint: Endpoint) -> Endpoint:
        _DECLARED[endpoint] = role
        return endpoint

    return declare


def role_of(endpoint: Callable[..., Any]) -> Needed:
    if endpoint not in _DECLARED:
        raise TypeError(f"the route {endpoint.__name__} declares no role: give it @needs(...)")
    return _DECLARED[endpoint]


def authorise(caller: Caller | None, role: Needed) -> None:
    if role == "anyone":
        return
    if caller is None:
        raise unauthorized("this server needs a token")
    caller.require(role)


def unauthorized(cause: str) -> Refusal:
    return Refusal(401, "unauthorized", cause, {"WWW-Authenticate": "Bearer"})
