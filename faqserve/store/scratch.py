"""Temporary folders that outlast a killed process only until the next one is made beside them."""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

_PREFIX = ".faqserve-scratch-"
_LOCK = "lock"
_LOCKED = "locked"
# A folder that was never locked may belong to a process that has only just made it.
_STARTING_SECONDS = 60


def _lock(folder: Path, mode: str) -> sqlite3.Connection:
    """SQLite's file lock works on every system, and ends with its process."""
    connection = sqlite3.connect(f"{(folder / _LOCK).absolute().as_uri()}?mode={mode}", uri=True, timeout=0)
    try:
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError, sqlite3.Error):
            if (folder / _LOCKED).exists() and (folder / _LOCK).exists():
                _lock(folder, "rw").close()
            elif time.time() - folder.stat().st_mtime < _STARTING_SECONDS:
                continue
            shutil.rmtree(folder)


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Make a temporary folder in `parent`, or in the system's, and remove it afterwards."""
    parent = parent or Path(tempfile.gettempdir())
    _remove_abandoned(parent)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True) as name,
        closing(_lock(Path(name), "rwc")),
    ):
        Path(name, _LOCKED).touch()
        yield Path(name)
