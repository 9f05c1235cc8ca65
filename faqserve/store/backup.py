"""Backups. One is a SQLite database whatever it was made from, so it also moves data between the two."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, exc, insert, select

from faqserve.errors import FaqserveError, InputError
from faqserve.store.database import Database, sqlite_url
from faqserve.store.schema import open_database, revision_of
from faqserve.store.scratch import scratch_folder
from faqserve.store.tables import blobs, metadata, packed_steps

SQLITE_HEADER = b"SQLite format 3\0"


def _copy_rows(source: Connection, target: Connection) -> dict[str, int]:
    counts = dict.fromkeys(metadata.tables, 0)
    for table in metadata.sorted_tables:
        rows = source.execute(
            select(table).execution_options(yield_per=4 if table in (blobs, packed_steps) else 200)
        )
        for batch in rows.partitions():
            target.execute(insert(table), [row._asdict() for row in batch])
            counts[table.name] += len(batch)
    return counts


def back_up(database: Database, path: Path) -> dict[str, int]:
    """Copy one moment of a database that may be in use. Returns the number of rows in each table."""
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder does not exist")
    # The file gets its name only when whole, so a backup that broke off cannot pass for one.
    try:
        with scratch_folder(path.parent) as folder:
            if path.exists():
                raise InputError(f"{path}: exists already, and a backup never overwrites a file")
            draft = folder / "backup"
            with closing(open_database(sqlite_url(draft))) as copy:
                with database.snapshot() as source, copy.write() as target:
                    counts = _copy_rows(source, target)
                # Closing would do this too, but says nothing if the disk is full.
                with copy.read() as connection:
                    connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
            draft.chmod(0o600)
            draft.rename(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    except exc.DatabaseError as error:
        raise FaqserveError(f"{database.url} cannot be copied: {error.orig}") from None
    return counts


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
        with scratch_folder() as folder:
            url = sqlite_url(_checked_copy(path, folder))
            with closing(Database(url)) as unknown, unknown.read() as connection:
                if revision_of(connection) is None:
                    raise InputError(f"{path}: not a faqserve backup")
            with closing(open_database(url)) as copy, copy.read() as source, database.exclusive() as target:
                for table in metadata.sorted_tables:
                    if target.execute(select(1).select_from(table).limit(1)).first():
                        raise InputError(f"{database.url} holds data already: restore into a new database")
                try:
                    return _copy_rows(source, target)
                except ValueError as error:
                    raise _damaged(path, error) from None
    except OSError as error:
        raise InputError(f"{path}: cannot be copied to the temporary folder: {error.strerror}") from None
