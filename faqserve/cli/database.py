"""How commands find the database, and the two that copy it: `faqserve backup` and `faqserve restore`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from faqserve.errors import InputError
from faqserve_client._runner.flags import JsonOption, flags_of, option
from faqserve_client._views.messages import print_result

if TYPE_CHECKING:
    from faqserve.store.database import Database

DEFAULT_DATA = Path("faqserve-data")

DatabaseOption = Annotated[
    str | None,
    option("postgresql://USER@HOST/NAME or sqlite:///FILE.", envvar="FAQSERVE_DATABASE", metavar="URL"),
]
DataOption = Annotated[
    Path,
    option("The folder of the SQLite database, without --database.", envvar="FAQSERVE_DATA", metavar="DIR"),
]
FileArgument = Annotated[Path, typer.Argument(help="The backup.")]


def connect(url: str | None, data: Path, *, create: bool = True, as_it_is: bool = False) -> "Database":
    """Open the database at `url`, or else the SQLite file in the folder `data`.

    It is made if it is missing and `create` is set. It is migrated unless `as_it_is` is set.
    """
    from faqserve.store.database import Database, sqlite_url
    from faqserve.store.privacy import make_private
    from faqserve.store.schema import open_database

    target = Database(url or sqlite_url(data / "faqserve.db"))
    if (file := target.file) is not None:
        if not create and not file.exists():
            raise InputError(f"{file}: there is no database here. Name one with --data or --database")
        try:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{file.parent}: cannot be made: {error.strerror}") from None
        make_private(file)
    return open_database(target.url, data, as_it_is=as_it_is)


def _unchanged(database: DatabaseOption = None, data: DataOption = DEFAULT_DATA) -> "closing[Database]":
    return closing(connect(database, data, create=False, as_it_is=True))


def existing(database: DatabaseOption = None, data: DataOption = DEFAULT_DATA) -> "closing[Database]":
    """Open the database that the flags name, which must exist."""
    return closing(connect(database, data, create=False))


def new_or_existing(database: DatabaseOption = None, data: DataOption = DEFAULT_DATA) -> "closing[Database]":
    """Open the database that the flags name, and make it if it is missing."""
    return closing(connect(database, data))


def _report(counts: dict[str, int], as_json: bool) -> None:
    shown = {name: counts[name] for name in ("banks", "versions", "sessions", "jobs", "tokens")}
    print_result(as_json, shown, ", ".join(f"{name}: {count:,}" for name, count in shown.items()))


@flags_of(_unchanged)
def backup(store: "Database", file: FileArgument, as_json: JsonOption = False) -> None:
    """Copy the whole database to one file, while servers of any release go on using it."""
    from faqserve.store.backup import back_up

    _report(back_up(store, file), as_json)


@flags_of(new_or_existing)
def restore(store: "Database", file: FileArgument, as_json: JsonOption = False) -> None:
    """Fill a new database, SQLite or PostgreSQL, from a backup of either."""
    from faqserve.store.backup import restore

    _report(restore(file, store), as_json)
