"""`faqserve backup` and `faqserve restore`."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from faqserve.cli.database import existing, new_or_existing
from faqserve_client.commands import JsonOption, flags_of, print_result

if TYPE_CHECKING:
    from faqserve.store.database import Database

FileArgument = Annotated[Path, typer.Argument(help="The backup.")]


def _report(counts: dict[str, int], as_json: bool) -> None:
    shown = {name: counts[name] for name in ("banks", "versions", "sessions", "jobs", "tokens")}
    print_result(as_json, shown, ", ".join(f"{name}: {count:,}" for name, count in shown.items()))


def _clean_up_on_sigterm() -> None:
    """As on Ctrl-C. Otherwise the process ends at once, and its temporary folder stays."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@flags_of(existing)
def backup(store: "Database", file: FileArgument, as_json: JsonOption = False) -> None:
    """Copy the whole database to one file, while servers go on using it."""
    from faqserve.store.backup import back_up

    _clean_up_on_sigterm()
    _report(back_up(store, file), as_json)


@flags_of(new_or_existing)
def restore(store: "Database", file: FileArgument, as_json: JsonOption = False) -> None:
    """Fill a new database, SQLite or PostgreSQL, from a backup of either."""
    from faqserve.store.backup import restore

    _clean_up_on_sigterm()
    _report(restore(file, store), as_json)
