"""Backups. One is a SQLite database whatever it was made from, so it also moves data between the two."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, MetaData, exc, insert, select

from faqserve.errors import FaqserveError, InputError
from faqserve.store.database import Database, sqlite_url
from faqserve.store.revisions import migrate, revision_of
from faqserve.store.scratch import scratch_folder
from faqserve.store.tables import metadata

SQLITE_HEADER = b"SQLite format 3\0"
_WITH_LARGE_ROWS = ("blobs", "packed_steps")


def _copy_rows(source: Connection, target: Connection, schema: MetaData) -> dict[str, int]:
    counts = {}
    for table in schema.sorted_tables:
        size, counts[table.name] = 4 if table.name in _WITH_LARGE_ROWS else 200, 0
        for batch in source.execute(select(table).execution_options(yield_per=size)).partitions():
            target.execute(insert(table), [row._asdict() for row in batch])
            counts[table.name] += len(batch)
    return counts


def write_backup(source: Connection, path: Path) -> dict[str, int]:
    """Copy what the connection sees, in the schema that it has, so that its own release can restore it."""
    # The file gets its name only when whole, so a backup that broke off cannot pass for one.
    with scratch_folder(path.parent) as folder:
        if path.exists():
            raise InputError(f"{path}: exists already, and a backup never overwrites a file")
        draft, schema = folder / "backup", MetaData()
        with closing(Database(sqlite_url(draft))) as copy:
            with copy.write() as target:
                migrate(target, revision_of(source) or "head")
                schema.reflect(target, only=lambda name, _: name != "alembic_version")
                counts = _copy_rows(source, target, schema)
            # Closing would do this too, but says nothing if the disk is full.
            with copy.read() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        draft.chmod(0o600)
        draft.rename(path)
    return counts


def back_up(database: Database, path: Path) -> dict[str, int]:
    """Copy one moment of a database that may be in use. Returns the number of rows in each table."""
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder does not exist")
    try:
        with database.snapshot() as source:
            return write_backup(source, path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    except exc.DatabaseError as error:
        raise FaqserveError(f"{database.name} cannot be copied: {error.orig}") from None


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: the backup is damaged or cut short ({cause}), and nothing was restored")


def _checked_copy(path: Path, folder: Path) -> Path:
    """Migrations run on a copy, which leaves the backup as it was."""
    with path.open("rb") as file:
        if file.read(len(SQLITE_HEADER)) != SQLITE_HEADER:
            raise InputError(f"{path}: not a faqserve backup")
    log = path.with_name(f"{path.name}-wal")
    if log.exists() and log.stat().st_size:
        raise InputError(
            f"{path}: a database whose latest changes are in {log.name}. Make a backup with `faqserve backup`"
        )
    copy = Path(shutil.copyfile(path, folder / "backup"))
    try:
        with closing(sqlite3.connect(copy)) as connection:
            [(finding,)] = connection.execute("PRAGMA quick_check(1)")
            [(size,)] = connection.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            )
    except sqlite3.DatabaseError as error:
        raise _damaged(path, error) from None
    # SQLite reads the missing end of a last page as zeros.
    if path.stat().st_size < size:
        raise _damaged(path, f"{path.stat().st_size:,} bytes of {size:,}")
    if finding != "ok":
        raise _damaged(path, " ".join(finding.split()))
    return copy


def restore(path: Path, database: Database) -> dict[str, int]:
    """Fill an empty database from a backup of this or an earlier release, in one transaction."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with scratch_folder() as folder, closing(Database(sqlite_url(_checked_copy(path, folder)))) as copy:
            with copy.write() as connection:
                if revision_of(connection) is None:
                    raise InputError(f"{path}: not a faqserve backup")
                migrate(connection)
            with copy.read() as source, database.exclusive() as target:
                for table in metadata.sorted_tables:
                    if target.execute(select(1).select_from(table).limit(1)).first():
                        raise InputError(f"{database.name} holds data already: restore into a new database")
                try:
                    return _copy_rows(source, target, metadata)
                except ValueError as error:
                    raise _damaged(path, error) from None
    except OSError as error:
        raise InputError(f"{path}: cannot be copied to the temporary folder: {error.strerror}") from None
