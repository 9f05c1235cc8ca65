"""How commands find the database."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from faqserve.errors import InputError
from faqserve_client.commands import option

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


def connect(url: str | None, data: Path, *, create: bool = True) -> "Database":
    from faqserve.store.database import Database, sqlite_url
    from faqserve.store.schema import open_database

    target = Database(url or sqlite_url(data / "faqserve.db")).url
    if target.get_backend_name() == "sqlite":
        file = Path(target.database or "")
        if not create and not file.exists():
            raise InputError(f"{file}: there is no database here. Name one with --data or --database")
        try:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{file.parent}: cannot be made: {error.strerror}") from None
    return open_database(target)


def existing(database: DatabaseOption = None, data: DataOption = DEFAULT_DATA) -> "closing[Database]":
    return closing(connect(database, data, create=False))


def new_or_existing(database: DatabaseOption = None, data: DataOption = DEFAULT_DATA) -> "closing[Database]":
    return closing(connect(database, data))
