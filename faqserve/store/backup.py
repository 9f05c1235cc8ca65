"""Backups. One is a SQLite database whatever it was made from, so it also moves data between the two."""

import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, insert, select

from faqserve.errors import InputError
from faqserve.store.database import Database, sqlite_url
from faqserve.store.schema import open_database, revision_of
from faqserve.store.tables import blobs, metadata

SQLITE_HEADER = b"SQLite format 3\0"


def _copy_rows(source: Connection, target: Connection) -> dict[str, int]:
    counts = dict.fromkeys(metadata.tables, 0)
    for table in metadata.sorted_tables:
        rows = source.execute(select(table).execution_options(yield_per=4 if table is blobs else 1000))
        for batch in rows.partitions():
            target.execute(insert(table), [row._asdict() for row in batch])
            counts[table.name] += len(batch)
    return counts


def back_up(database: Database, path: Path) -> dict[str, int]:
    """Copy one moment of a database that may be in use. Returns the number of rows in each table."""
    if path.exists():
        raise InputError(f"{path}: exists already, and a backup never overwrites a file")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder does not exist")
    # The file gets its name only when whole, so a backup that broke off cannot pass for one.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "backup")
        with (
            closing(open_database(sqlite_url(draft))) as copy,
            database.snapshot() as source,
            copy.write() as target,
        ):
            counts = _copy_rows(source, target)
        draft.chmod(0o600)
        draft.rename(path)
    return counts


def restore(path: Path, database: Database) -> dict[str, int]:
    """Fill an empty database from a backup of this or an earlier release, in one transaction."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    with path.open("rb") as file:
        if file.read(len(SQLITE_HEADER)) != SQLITE_HEADER:
            raise InputError(f"{path}: not a faqserve backup")
    # Migrations run on a copy, which leaves the backup as it was.
    with tempfile.TemporaryDirectory() as folder:
        url = sqlite_url(Path(shutil.copyfile(path, Path(folder, "backup"))))
        with closing(Database(url)) as unknown, unknown.read() as connection:
            if revision_of(connection) is None:
                raise InputError(f"{path}: not a faqserve backup")
        with closing(open_database(url)) as copy, copy.read() as source, database.exclusive() as target:
            for table in metadata.sorted_tables:
                if target.execute(select(1).select_from(table).limit(1)).first():
                    raise InputError(f"{database.url} holds data already: restore into a new database")
            return _copy_rows(source, target)
