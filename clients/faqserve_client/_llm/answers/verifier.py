"""Comparing two formulas with math-verify, in a process of its own.

The library times itself with signals, which fail outside the main thread and cannot stop every computation,
and it takes a second or more to import. So one worker serves all threads, and ends itself if a formula such
as 9^{9^{9^9}} takes too long.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from faqserve_client.errors import ScoringError

SECONDS = 10.0
"""The time limit of one comparison. Real ones take hundredths of a second."""
_TIMED_OUT = 1
_ENVIRONMENT = ("PATH", "PYTHON", "HOME", "SYSTEMROOT", "APPDATA", "LD_", "DYLD_")
"""How the names start that the worker inherits. It reads what a model wrote, so it gets no keys."""

_lock = threading.RLock()
_worker: subprocess.Popen[str] | None = None
_is_ready = False


def start() -> subprocess.Popen[str]:
    """Start the worker if none runs, and return it without waiting for it to be ready."""
    global _worker, _is_ready
    with _lock:
        if _worker is None:
            _is_ready = False
            _worker = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("verifier_process.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                env={name: value for name, value in os.environ.items() if name.startswith(_ENVIRONMENT)},
                # Ctrl-C is for the run, which then ends the worker.
                start_new_session=True,
            )
        return _worker


@atexit.register
def stop() -> None:
    """Kill the worker, if one runs."""
    global _worker
    worker, _worker = _worker, None
    if worker is not None:
        with suppress(OSError), worker:
            worker.kill()


@lru_cache(maxsize=4096)
def are_equal(reference: str, answer: str) -> bool:
    """Whether two formulas in LaTeX mean the same. An answer that cannot be worked out in time does not."""
    global _is_ready
    with _lock:
        worker = start()
        assert worker.stdin is not None and worker.stdout is not None
        try:
            if not _is_ready and (greeting := worker.stdout.readline().strip()) != "ready":
                raise ScoringError(f"math-verify, which compares formulas, does not load: {greeting}")
            _is_ready = True
            with suppress(BrokenPipeError):
                print(json.dumps([reference, answer, SECONDS]), file=worker.stdin, flush=True)
            if verdict := worker.stdout.readline():
                return verdict.strip() == "True"
            if worker.wait() != _TIMED_OUT:
                raise ScoringError(f"the process that compares formulas ended with {worker.returncode}")
        except BaseException:
            # Its late verdict would be taken for that of the next pair.
            stop()
            raise
        stop()
        return False
