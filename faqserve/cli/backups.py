"""`faqserve backup` and `faqserve restore`."""

import signal
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from faqserve.cli.database import DEFAULT_DATA, DatabaseOption, DataOption, connect
from faqserve_client.commands import JsonOption, print_json

FileArgument = Annotated[Path, typer.Argument(help="The backup.")]


def _report(counts: dict[str, int], as_json: bool) -> None:
    shown = {name: counts[name] for name in ("banks", "versions", "sessions", "jobs", "tokens")}
    if as_json:
        print_json(shown)
    else:
        print(", ".join(f"{name}: {count:,}" for name, count in shown.items()))


def _clean_up_on_sigterm() -> None:
    """As on Ctrl-C. Otherwise the process ends at once, and its temporary folder stays."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def backup(
    file: FileArgument,
    database: DatabaseOption = None,
    data: DataOption = DEFAULT_DATA,
    as_json: JsonOption = False,
) -> None:
    """Copy the whole database to one file, while servers go on using it."""
    from faqserve.store.backup import back_up

    _clean_up_on_sigterm()
    with closing(connect(database, data, create=False)) as store:
        _report(back_up(store, file), as_json)


def restore(
    file: FileArgument,
    database: DatabaseOption = None,
    data: DataOption = DEFAULT_DATA,
    as_json: JsonOption = False,
) -> None:
    """Fill a new database, SQLite or PostgreSQL, from a backup of either."""
    from faqserve.store.backup import restore

    _clean_up_on_sigterm()
    with closing(connect(database, data)) as store:
        _report(restore(file, store), as_json)
