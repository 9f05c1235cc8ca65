"""`faqserve run`: the client's runners, on a server of their own unless a URL is set."""

import inspect
import os
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from faqserve.cli.database import DEFAULT_DATA, DatabaseOption, DataOption
from faqserve.cli.results import read_as_history
from faqserve.cli.run_server import OwnServer, own_server
from faqserve_client import InputError, UnreachableError, harnesses
from faqserve_client._http.transport import DEFAULT_URL
from faqserve_client._replies import kept
from faqserve_client._runner.flags import option
from faqserve_client._views.messages import note
from faqserve_client._views.terminal import kept_at
from faqserve_client._waves import results
from faqserve_client.cli import pipes
from faqserve_client.cli.flips import show_flips
from faqserve_client.cli.help import SectionedGroup
from faqserve_client.cli.pruning import prune
from faqserve_client.cli.runners import add_runners
from faqserve_client.formats.identity import LAST_PASS
from faqserve_client.formats.redaction import scrub

app = typer.Typer(
    cls=SectionedGroup,
    no_args_is_help=True,
    help="Evaluate a model, with no server to start.\n\nPut `faqserve run` before a command of lm-eval, "
    "Inspect or Harbor, and add when to stop, such as --width 0.05.",
)
race = typer.Typer(
    cls=SectionedGroup, no_args_is_help=True, help="Find the best of several models or prompts."
)

_Url = Annotated[str | None, option("A server to use, in place of one of its own.", envvar="FAQSERVE_URL")]
_Joins = Annotated[
    bool | None,
    option(
        "Let the scores improve the bank, as they do by default except in a series.",
        "--add-to-history/--no-add-to-history",
        show_default=False,
    ),
]
_EXTRA_FLAGS: dict[str, tuple[Any, Any]] = {
    "url": (_Url, None),
    "add_to_history": (_Joins, None),
    "data": (DataOption, DEFAULT_DATA),
    "database": (DatabaseOption, None),
    "named_data": (
        Annotated[Path | None, option("A data folder to use, with no server.", "--data", metavar="DIR")],
        None,
    ),
    "named_database": (
        Annotated[str | None, option("A database to use, with no server.", "--database", metavar="URL")],
        None,
    ),
}


@contextmanager
def _serving(database: str | None, data: Path) -> Iterator[OwnServer]:
    """Run a server during the block. Beside a data folder's database, that folder keeps the replies."""
    with (
        own_server(database, data) as server,
        nullcontext() if database else kept.keeping_in(data),
        kept_at(shlex.join(["--database", scrub(database)] if database else ["--data", str(data)])),
    ):
        yield server


def _served_at(url: str | None) -> AbstractContextManager[None]:
    """Name the user's server in a next step's command, unless the environment does."""
    is_known = url in (None, os.environ.get("FAQSERVE_URL"))
    return kept_at("" if is_known else shlex.join(["--url", scrub(str(url))]))


def _self_served(
    runner: Callable[..., None], needs_no_server: Callable[[Any], bool] | None = None
) -> Callable[..., None]:
    """Wrap a runner's command so that it starts a server if no URL is set, and has guided defaults."""

    def command(data: Path, database: str | None, **given: Any) -> None:
        if given["add_to_history"] is None:
            # A run that goes on keeps what it began with. A row for every night would only slow the fit.
            goes_on = any(given.get(name) for name in ("session", "study", "extend"))
            given["add_to_history"] = not goes_on and given.get("not_worse_than") != LAST_PASS
        with _served_at(given["url"]), ExitStack() as stack:
            if not given["url"] and not (needs_no_server and needs_no_server(given)):
                given["url"], given["token"] = stack.enter_context(_serving(database, data))
                stack.push(partial(_say_where, database, data))
            runner(**given, **guided)

    flags = dict(inspect.signature(runner).parameters)
    guided = {"guided": True} if flags.pop("guided", None) else {}
    flags["history"] = flags["history"].replace(default="auto")
    return _with_flags(command, runner, flags, ("url", "add_to_history", "data", "database"))


def _with_flags(
    command: Callable[..., None],
    runner: Callable[..., None],
    flags: dict[str, inspect.Parameter],
    extra: Iterable[str],
) -> Callable[..., None]:
    """Give `command` the runner's help and these flags, and add the `extra` ones of `_EXTRA_FLAGS`."""
    for name in extra:
        annotation, default = _EXTRA_FLAGS[name]
        flags[name] = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
        )
    command.__signature__ = inspect.Signature(list(flags.values()))  # type: ignore[attr-defined]
    command.__annotations__ = {name: flag.annotation for name, flag in flags.items()}
    command.__doc__ = runner.__doc__
    return command


def _on_the_data(client_command: Callable[..., None], **defaults: Any) -> Callable[..., None]:
    """Wrap a command about an earlier run so that it serves the data folder if no URL is set."""

    def command(data: Path, database: str | None, **given: Any) -> None:
        with _served_at(given["url"]), ExitStack() as stack:
            if not given["url"]:
                # Where no run has kept anything, the session can only be on a server that is running.
                given["url"] = DEFAULT_URL
                if database or data != DEFAULT_DATA or data.is_dir():
                    given["url"], given["token"] = stack.enter_context(_serving(database, data))
            client_command(**given)

    flags = dict(inspect.signature(client_command).parameters)
    flags |= {name: flags[name].replace(default=value) for name, value in defaults.items()}
    return _with_flags(command, client_command, flags, ("url", "data", "database"))


commands = {
    "start": _self_served(pipes.start),
    # Between commands that are days apart, nobody is about to tell.
    "ask": _on_the_data(pipes.ask, wait=0),
    "tell": _on_the_data(pipes.tell),
    "gate": _on_the_data(pipes.gate),
    "flips": _on_the_data(show_flips),
    "prune": _on_the_data(prune),
}
"""The client's other commands that need no running server, by name."""
results.OTHER_READERS.append(read_as_history)


def also_on_the_data(group: typer.Typer) -> typer.Typer:
    """Let the group's commands for a server work on a data folder or a database instead, if one is named."""
    for registered in group.registered_commands:
        if registered.callback and "url" in inspect.signature(registered.callback).parameters:
            registered.name = registered.name or registered.callback.__name__.replace("_", "-")
            registered.callback = _also_on_the_data(registered.callback)
    return group


def _also_on_the_data(client_command: Callable[..., None]) -> Callable[..., None]:
    def command(named_data: Path | None, named_database: str | None, **given: Any) -> None:
        with ExitStack() as stack:
            if named_data or named_database:
                server = _serving(named_database, named_data or DEFAULT_DATA)
                given["url"], given["token"] = stack.enter_context(server)
            try:
                client_command(**given)
            except UnreachableError as error:
                if given["url"] == DEFAULT_URL:
                    error.add_note(f"To work without a server, add --data {DEFAULT_DATA}")
                raise

    flags = dict(inspect.signature(client_command).parameters)
    return _with_flags(command, client_command, flags, ["named_data", "named_database"])


def _say_where(database: str | None, data: Path, kind: type[BaseException] | None, *_: object) -> None:
    """After a run that was not refused, say how to see it again."""
    if kind is not None and issubclass(kind, InputError):
        return
    # A database's URL may hold a password.
    place, flag = ("the database", " --database URL") if database else (f"{data}", "")
    if not database and data != DEFAULT_DATA:
        flag = f" --data {shlex.quote(str(data))}"
    note(f"results are kept in {place}: `faqserve serve{flag}` shows them in a browser")


def _wrapped(harness: str, runner: Callable[..., None]) -> Callable[..., None]:
    return _self_served(runner, harnesses.commands("needs_no_server").get(harness))


add_runners(app, "evaluate", _wrapped)
add_runners(race, "race", _wrapped)
app.add_typer(race, name="race")
