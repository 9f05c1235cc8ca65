"""Models' replies and the paths of imported logs, kept in a data folder or in this machine's cache."""

import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from faqserve_client.formats.identity import digest
from faqserve_client.formats.redaction import without_keys

MAX_OUTPUT_LENGTH = 20_000
"""The most characters of one reply on a server, in the cache and in a report."""
KEPT_DAYS = 90
_FOLDERS = "replies/data-folders"
"""The cache's list of the data folders that hold replies."""
_data_folders: list[Path] = []


def clipped(text: str, most: int = MAX_OUTPUT_LENGTH) -> str:
    """Return a reply as it may be stored: without API keys, and at most `most` characters long.

    A long one loses its middle, since the answer comes last.
    """
    text = without_keys(text).replace("\0", "\ufffd").encode(errors="replace").decode()
    if len(text) <= most:
        return text
    half = (most - 40) // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"


def cache_folder() -> Path:
    """Return the folder of the cache: FAQSERVE_CACHE, or else the user's cache folder."""
    return Path(os.environ.get("FAQSERVE_CACHE") or platformdirs.user_cache_dir("faqserve")).expanduser()


@contextmanager
def keeping_in(data: Path) -> Iterator[None]:
    """During the block, keep replies in a data folder, so that they move with its database."""
    _data_folders.append(data.resolve())
    try:
        yield
    finally:
        _data_folders.pop()


def _file(key: str, suffix: str) -> Path:
    """Return the file for a key: where it is, or else where it is to be made.

    The key comes from a server, and must not lead out of the folder.
    """
    name = f"replies/{re.sub(r'[^0-9A-Za-z]', '_', key)[:100]}{suffix}"
    places = [folder / name for folder in (*_data_folders[-1:], cache_folder())]
    if found := next((place for place in places if place.exists()), None):
        return found
    # A command that talks to `faqserve serve` is not told which data folder a run has used.
    used = (Path(str(folder)) / name for folder, *_ in filter(None, _entries(cache_folder() / _FOLDERS)))
    return next((place for place in used if os.access(place, os.R_OK)), places[0])


def _note_data_folder() -> None:
    for folder in _data_folders[-1:]:
        if [str(folder)] not in _entries(index := cache_folder() / _FOLDERS):
            _append(index, [str(folder)])


def _append(file: Path, entry: object) -> None:
    """Add a line to a file of the cache. A cache that cannot be written stops no run."""
    with suppress(OSError):
        if not file.exists():
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            for old in file.parent.glob("*.replies") if file.suffix == ".replies" else ():
                if old.stat().st_mtime < time.time() - KEPT_DAYS * 86400:
                    old.unlink(missing_ok=True)
            file.touch(mode=0o600)
            if file.suffix == ".replies":
                _note_data_folder()
        with file.open("a", encoding="utf-8") as stream:
            # The break comes first, since a kill may have cut the last line short.
            stream.write(f"\n{json.dumps(entry)}")


def _entries(file: Path) -> list[list[object]]:
    found = []
    with suppress(OSError), file.open("rb") as stream:
        for line in stream:
            with suppress(ValueError):
                found.append(json.loads(line))
    return [entry for entry in found if isinstance(entry, list)]


def keep(session_id: str, side: int, question: str, reply: str) -> None:
    """Add a reply to the cache. `side` is 0 for the model, and 1 for the baseline or the reference."""
    _append(_file(session_id, ".replies"), [side, question, clipped(reply)])


def kept(session_id: str, side: int) -> dict[str, str]:
    """Return a session's cached replies by question id.

    Of two replies to a question the later stands, since the earlier one's score never reached the server.
    """
    entries = (entry for entry in _entries(_file(session_id, ".replies")) if len(entry) == 3)
    return {str(question): str(reply) for its_side, question, reply in entries if its_side == side}


class Judging(NamedTuple):
    """What a session's judge was shown, beside the replies that `kept` returns."""

    judge: str
    rubric: str
    scale: tuple[float, float] | None
    """The lowest and the highest mark, or None for a pass (1) or a fail (0)."""
    prompts: Mapping[str, str]
    """By question id."""
    references: Mapping[str, str]
    """The reference answers, for the questions that have one."""


def keep_judging(session_id: str, judging: Judging) -> None:
    """Record how a session is judged. Sessions that are judged alike share one copy."""
    prompts, references = ({id: clipped(text) for id, text in texts.items()} for texts in judging[3:])
    key = digest(
        entry := [judging.judge, without_keys(judging.rubric), judging.scale, prompts, references], 32
    )
    if _entries(shared := _file(key, ".judging.replies")):
        with suppress(OSError):
            shared.touch()
    else:
        _append(shared, entry)
    _append(_file(session_id, ".judged.replies"), [key])


def kept_judging(session_id: str) -> Judging | None:
    """Return how a session was judged, or None if it had no judge or ran on another machine."""
    for key, *_ in filter(None, reversed(_entries(_file(session_id, ".judged.replies")))):
        entries: list[Any] = _entries(_file(str(key), ".judging.replies"))
        for judge, rubric, scale, prompts, references in entries:
            return Judging(judge, rubric, scale and tuple(scale), prompts, references)
    return None


def renew(session_ids: Iterable[str]) -> None:
    """Count these sessions' replies as new, so that they outlast `KEPT_DAYS` while they are in use."""
    for id in session_ids:
        with suppress(OSError):
            os.utime(_file(id, ".replies"))


def keep_only_pairs(session_id: str) -> None:
    """Drop a session's replies to the questions for which it has no reply of a second model."""
    pairs, file = kept(session_id, 1), _file(session_id, ".replies")
    entries = [entry for entry in _entries(file) if len(entry) == 3 and entry[1] in pairs]
    with suppress(OSError), file.open("r+", encoding="utf-8") as stream:
        stream.write("".join(f"\n{json.dumps(entry)}" for entry in entries))
        stream.truncate()


def forget(session_ids: Iterable[str]) -> None:
    """Delete these sessions' replies."""
    for id in session_ids:
        _file(id, ".replies").unlink(missing_ok=True)


def keep_untold(session_id: str, lines: bytes) -> Path:
    """Save scores that did not reach the server in a file that only this user can read, and return it."""
    file = _file(session_id, f"-untold-{time.time_ns()}.jsonl")
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.touch(mode=0o600)
    file.write_bytes(lines)
    return file


def remember_logs(sources: Mapping[str, str]) -> None:
    """Record which log each run was read from. `sources` has the paths by the run's digest."""
    for run, source in sources.items():
        if log_of(run) != (path := Path(source).resolve()):
            _append(_file(run, ".log"), [str(path)])


def log_of(run: str) -> Path | None:
    """Return the log that the run with this digest was read from, if that was recorded."""
    entries = [entry for entry in _entries(_file(run, ".log")) if entry]
    return Path(str(entries[-1][0])) if entries else None
