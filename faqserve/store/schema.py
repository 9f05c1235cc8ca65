"""Opening a database: make its schema, bring an older one up to this release's, or refuse it."""

import logging
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, exc, inspect

from faqserve.errors import InputError
from faqserve.store.backup import write_backup
from faqserve.store.database import Database
from faqserve.store.revisions import latest_revision, migrate, revision_of
from faqserve.store.tables import metadata

log = logging.getLogger("faqserve.store")

_PATIENCE_SECONDS = 5.0
"""How long others get to leave. One that started with this process is only looking at the revision."""
_WATCH_SECONDS = 2.0


class _InUseError(Exception):
    """Another process has the database open."""


def _is_served(connection: Connection) -> bool:
    """On PostgreSQL, where an idle connection may be a pooler's, and so says nothing.

    A server of any release reads the tokens three times a second, and PostgreSQL counts the reads.
    """

    def reads() -> object:
        connection.exec_driver_sql("SELECT pg_stat_clear_snapshot()")
        return connection.exec_driver_sql("SELECT pg_stat_get_numscans('tokens'::regclass)").scalar()

    before = reads()
    time.sleep(_WATCH_SECONDS)
    return reads() != before


@contextmanager
def _alone(database: Database) -> Iterator[Connection]:
    """A transaction on a database that no server is using, or else `_InUseError`."""
    if not database.is_sqlite:
        with database.exclusive() as connection:
            if revision_of(connection) != latest_revision() and _is_served(connection):
                raise _InUseError
            yield connection
        return
    try:
        with database.read() as connection:
            # In WAL mode every open connection holds a shared lock, even while it is idle.
            for pragma in ("busy_timeout = 0", "locking_mode = EXCLUSIVE"):
                connection.exec_driver_sql(f"PRAGMA {pragma}")
            try:
                connection.exec_driver_sql("BEGIN EXCLUSIVE")
            except exc.OperationalError as error:
                if getattr(error.orig, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
                    raise _InUseError from None
                raise
            yield connection
            connection.commit()
    finally:
        # The lock lasts as long as its connection.
        database.close()


def _copy_and_migrate(database: Database, connection: Connection, folder: Path) -> None:
    if (revision := revision_of(connection)) == latest_revision():
        return
    stem = database.file.stem if database.file else "faqserve"
    copy = folder / f"{stem}-schema-{revision}-{time.strftime('%Y%m%d-%H%M%S')}.backup"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_backup(connection, copy)
    except (OSError, InputError) as error:
        raise InputError(f"{database.name} was not upgraded, since no copy could be kept: {error}") from None
    migrate(connection)
    log.warning("upgraded the database from schema %s, and kept the old one as %s", revision, copy)


def _made_if_empty(database: Database) -> str:
    """The database's revision."""
    with database.exclusive() as connection:
        if (revision := revision_of(connection)) is not None:
            return revision
        if clashes := sorted(set(inspect(connection).get_table_names()) & set(metadata.tables)):
            raise InputError(f"{database.name} belongs to another program: it has a table {clashes[0]!r}")
        migrate(connection)
        return latest_revision()


def upgrade(database: Database, copies: Path) -> None:
    """Make or migrate the schema. An older one is backed up first, and refused while a server uses it."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (revision := _made_if_empty(database)) != latest_revision():
        try:
            with _alone(database) as connection:
                _copy_and_migrate(database, connection, database.file.parent if database.file else copies)
        except _InUseError:
            if time.monotonic() > deadline:
                raise InputError(
                    f"{database.name} has the older schema {revision} and is in use. An upgrade would break "
                    "the server that runs on it: stop that server first, or use it with --url"
                ) from None
            time.sleep(secrets.SystemRandom().uniform(0.05, 0.3))


def open_database(url: str | URL, copies: Path = Path(), *, as_it_is: bool = False) -> Database:
    """A database with this release's schema. One of an earlier release is copied, and then migrated.

    Args:
        copies: The folder for the copy of a PostgreSQL database. That of a SQLite file lies beside it.
        as_it_is: Leave an older schema alone.
    """
    database = Database(url)
    try:
        if as_it_is:
            _made_if_empty(database)
        else:
            upgrade(database, copies)
    except exc.DatabaseError as error:
        database.close()
        raise InputError(f"{database.name} cannot be opened: {error.orig}") from error
    except BaseException:
        database.close()
        raise
    return database
