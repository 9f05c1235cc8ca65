"""Declaring the flags that commands share."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from faqserve_client._clients.blocking import Client
from faqserve_client._http.transport import DEFAULT_URL
from faqserve_client.errors import InputError


def option(help: str, *flags: str, **more: Any) -> Any:
    """Declare a flag with its help text, for use in `Annotated`."""
    return typer.Option(*flags, help=help, **more)


UrlOption = Annotated[str, option("The server.", envvar="FAQSERVE_URL")]
TokenOption = Annotated[
    str | None, option("An access token, if the server needs one.", envvar="FAQSERVE_TOKEN")
]
JsonOption = Annotated[bool, option("Print the result as JSON.", "--json")]
Command = Callable[..., None]


def flags_of(make: Callable[..., Any], *left_out: str) -> Callable[[Command], Command]:
    """Return a decorator that gives a command the parameters of `make` as flags, except `left_out`.

    The command's first parameter gets what `make` returns.
    """
    shared = [p for p in inspect.signature(make).parameters.values() if p.name not in left_out]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(*outer: Any, **given: Any) -> None:
            made = make(**{parameter.name: given.pop(parameter.name) for parameter in shared})
            with made if isinstance(made, AbstractContextManager) else nullcontext(made) as entered:
                # Where these decorators are stacked, the one nearest the command fills the first parameter.
                command(entered, *outer, **given)

        flags = [*list(inspect.signature(command).parameters.values())[1:], *shared]
        wrapper.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flags])  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in flags}
        return wrapper

    return decorate


def connect(url: UrlOption = DEFAULT_URL, token: TokenOption = None) -> Client:
    """Return a client for the server that `--url` and `--token` name."""
    return Client(url, token)


def check_writable(path: str | Path) -> None:
    """Raise `InputError` unless the path names a file in a folder that exists."""
    if Path(path).is_dir() or not Path(path).parent.is_dir():
        raise InputError(f"{path}: cannot be written: name a file in a folder that exists")
