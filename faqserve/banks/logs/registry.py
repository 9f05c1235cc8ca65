"""The log formats that there are, and which of them a file is in."""

import os
import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path

from faqserve.banks.logs import formats
from faqserve.banks.logs.runs import LogFormat
from faqserve_client.formats.sniffing import HEAD_BYTES, head_of


@cache
def log_formats() -> tuple[LogFormat, ...]:
    """The format that each module in `formats/` defines."""
    names = (module.name for module in pkgutil.iter_modules(formats.__path__))
    return tuple(import_module(f"{formats.__name__}.{name}").FORMAT for name in names if name[0] != "_")


def format_of(name: str, content: bytes) -> LogFormat | None:
    """The log format of a file with this name and content, or None if it is no log."""
    return next((each for each in log_formats() if each.recognises(name, content[:HEAD_BYTES])), None)


def format_at(path: Path) -> LogFormat | None:
    """The log format of the file at this path, or None if it is no log or no file."""
    return None if (head := head_of(path)) is None else format_of(path.name, head)


def is_log(source: object) -> bool:
    """Whether this is the path of a log, or of a folder, which can only be one of logs."""
    return isinstance(source, str | os.PathLike) and (Path(source).is_dir() or bool(format_at(Path(source))))
