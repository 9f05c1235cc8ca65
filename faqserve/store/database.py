"""Connections and transactions. What differs between SQLite and PostgreSQL is in this file."""

import re
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event, exc, make_url

from faqserve.errors import FaqserveError, InputError, MissingExtraError

BUSY_SECONDS = 30
_IDLE_TIMEOUT = "idle_in_transaction_session_timeout"


class StoreUnavailableError(FaqserveError):
    """The database is down, busy or out of space. The request may be sent again."""

    code = "store_unavailable"


class DuplicateError(FaqserveError):
    """Another transaction wrote the same key first, or removed a row that this one refers to."""

    code = "concurrent_change"


def sqlite_url(path: Path) -> URL:
    """The database URL of a SQLite file."""
    return URL.create("sqlite", database=str(path))


def _checked(url: str | URL) -> URL:
    forms = "give sqlite:///FILE or postgresql://USER@HOST/NAME"
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise InputError(f"the database URL cannot be read: {forms}") from None
    backend = parsed.get_backend_name()
    if backend in ("postgresql", "postgres"):
        # The rest of the password would be taken for the host, which messages show.
        if isinstance(url, str) and re.search(r"://[^:/]*:[^@]*@[^=]*@", url):
            raise InputError("the database URL cannot be read: write an @ in its password as %40")
        return parsed.set(drivername="postgresql+psycopg")
    if backend != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise InputError(f"this {backend} URL names no database that faqserve can use: {forms}")
    return parsed


def _prepare_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    # The driver would begin no transaction before a read, so we begin them all ourselves.
    connection.isolation_level = None
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            # A new file then shrinks when an archive or a fit is dropped. An older one reuses the space.
            if not connection.execute("PRAGMA page_count").fetchone()[0]:
                connection.execute("PRAGMA auto_vacuum = FULL")
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # Entering WAL mode ignores the busy timeout when two processes open a new file at once.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    for pragma in ("synchronous = FULL", "foreign_keys = ON", f"journal_size_limit = {64 << 20}"):
        connection.execute(f"PRAGMA {pragma}")


class Database:
    """A SQLite or PostgreSQL database, which hands out connections and transactions."""

    def __init__(self, url: str | URL) -> None:
        self.url = _checked(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.file = Path(self.url.database or "") if self.is_sqlite else None
        self.name = str(self.url.set(query={}))
        """For messages: the URL without its password, and without its query, which may hold one."""
        self._writer: AbstractContextManager[Any] = nullcontext()
        if self.is_sqlite:
            self._begin: str | None = "BEGIN IMMEDIATE"
            arguments: dict[str, Any] = {"timeout": BUSY_SECONDS, "check_same_thread": False}
            self._engine = create_engine(self.url, connect_args=arguments, pool_size=16, max_overflow=-1)
            event.listen(self._engine, "connect", _prepare_sqlite)
            # SQLite's own wait for the write lock sleeps and polls. This lock hands over at once.
            self._writer = threading.Lock()
            return
        # A pooler such as PgBouncer may give each transaction another connection, so nothing may outlast one:
        # no prepared statement, and no setting made at connection.
        arguments = {"prepare_threshold": None}
        if "connect_timeout" not in self.url.query:
            arguments["connect_timeout"] = 5
        # Without a timeout, a replica that hangs in a transaction holds its session for good.
        own_timeout = _IDLE_TIMEOUT in str(self.url.query.get("options"))
        self._begin = None if own_timeout else f"SET LOCAL {_IDLE_TIMEOUT} = '120s'"
        try:
            self._engine = create_engine(self.url, connect_args=arguments, pool_size=16, max_overflow=8)
        except ImportError:
            raise MissingExtraError(
                "PostgreSQL needs the `postgres` extra: pip install 'psycopg[binary]'"
            ) from None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection on which each statement sees all that is committed."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except exc.IntegrityError as error:
            raise DuplicateError("another request changed the same thing first; try again") from error
        except (exc.OperationalError, exc.InterfaceError, exc.InternalError) as error:
            cause = str(error.orig).partition("\n")[0]
            raise StoreUnavailableError(f"the database is unavailable: {cause}") from error
        except exc.TimeoutError as error:
            raise StoreUnavailableError("every database connection is busy") from error

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is on disk once the block ends. On SQLite it stops every other writer."""
        with self._writer, self.read() as connection:
            if self._begin is not None:
                connection.exec_driver_sql(self._begin)
            yield connection
            connection.commit()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A connection that sees one moment throughout, and holds up no writer."""
        with self.read() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def exclusive(self) -> Iterator[Connection]:
        """A write that waits for every other exclusive one, on any replica."""
        with self.write() as connection:
            if not self.is_sqlite:
                connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('faqserve'))")
            yield connection

    def close(self) -> None:
        """Close the idle connections. The next use opens new ones."""
        self._engine.dispose()
