"""Keeping a SQLite database from the machine's other users."""

import stat
from contextlib import suppress
from pathlib import Path


def make_private(database: Path) -> None:
    """Makes the file if it is missing, for its owner alone. SQLite gives its journals the file's mode.

    A file of an earlier release is closed to others, and so is a folder that holds nothing else. SQLite never
    lets a group write, so a file that its group may write was shared on purpose, and stays so.
    """
    file = database.resolve()
    # Not `exist_ok`: closing a file would drop the locks that SQLite holds on it in this process.
    with suppress(OSError):
        file.touch(mode=0o600, exist_ok=False)
    with suppress(OSError):
        if not file.is_file():
            return
        closed = stat.S_IRWXO if file.stat().st_mode & stat.S_IWGRP else stat.S_IRWXO | stat.S_IRWXG
        paths = [file, *(file.with_name(file.name + end) for end in ("-wal", "-shm", "-journal"))]
        with suppress(OSError):
            others = [one for one in file.parent.iterdir() if one not in paths and one.suffix != ".backup"]
            if not others and not file.parent.stat().st_mode & stat.S_ISVTX:
                paths.append(file.parent)
        for path in paths:
            with suppress(OSError):
                path.chmod(stat.S_IMODE(path.stat().st_mode) & ~closed)
