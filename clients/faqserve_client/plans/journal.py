"""Every answer that was paid for, on disk, so that a rerun asks only for what is missing."""

import hashlib
import json
import os
import threading
from pathlib import Path
from typing import Any

from faqserve_client.errors import InputError

_VERSION = 1


class Journal:
    """A JSON Lines file of answers, keyed by a hash of the request.

    After a plan is edited, only the runs that changed are asked again.
    """

    def __init__(self, path: Path) -> None:
        self._answers: dict[str, Any] = {}
        self._lock = threading.Lock()
        content = path.read_bytes() if path.exists() else b""
        for line in content.splitlines():
            try:
                entry = json.loads(line)
                version, key, answer = int(entry["version"]), str(entry["request"]), entry["answer"]
            except (ValueError, LookupError, TypeError):
                # A line cut short by a crash. Its request is simply made again.
                continue
            if version > _VERSION:
                raise InputError(f"{path}: a later release wrote this: upgrade")
            self._answers[key] = answer
        self._file = path.open("ab")
        if content and not content.endswith(b"\n"):
            self._file.write(b"\n")

    def close(self) -> None:
        """Close the file."""
        self._file.close()

    def get(self, request: Any) -> Any:
        """Return the stored answer to a request, or None."""
        return self._answers.get(_key(request))

    def put(self, request: Any, answer: Any) -> None:
        """Store the answer to a request, and flush it to disk."""
        line = json.dumps({"version": _VERSION, "request": _key(request), "answer": answer})
        with self._lock:
            self._answers[_key(request)] = answer
            self._file.write(line.encode() + b"\n")
            self._file.flush()
        os.fsync(self._file.fileno())


def _key(request: Any) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
