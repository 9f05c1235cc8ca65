"""Running a task in a process of its own, which can be killed and may start workers."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from faqserve.progress import Progress
from faqserve.service.jobs.work import CANCELLED, Failure, Output, Task

# One thread gives the same sums on every machine, and leaves cores for requests.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def _converse(
    child: subprocess.Popen[bytes], task: Task, progress: Progress, outcomes: queue.Queue[Output | Failure]
) -> None:
    assert child.stdin is not None and child.stdout is not None
    # A broken pipe means that the child died, which the caller sees for itself.
    with suppress(OSError, EOFError, ValueError, pickle.UnpicklingError), child.stdout:
        pickle.dump(task, child.stdin)
        child.stdin.flush()
        while isinstance(message := pickle.load(child.stdout), tuple):
            progress(*message)
        outcomes.put(message)


def _kill(child: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            child.kill()
        else:
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()
    with suppress(OSError):
        assert child.stdin is not None
        child.stdin.close()


def _start_child(*modules: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "faqserve.service.jobs.child", *modules],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | ONE_THREAD,
        process_group=None if sys.platform == "win32" else 0,
    )


class Spare:
    """One process that imports a module now, for the first task to come. It ends with its parent."""

    def __init__(self, module: str) -> None:
        self._children = [_start_child(module)]

    def take(self) -> subprocess.Popen[bytes] | None:
        """Hand over the process, or None if it has been taken or has died."""
        with suppress(IndexError):
            child = self._children.pop()
            return child if child.poll() is None else None
        return None


@dataclass(frozen=True)
class ProcessExecutor:
    """Runs each task in a new process on this machine."""

    awaited: bool = False
    """Whether someone waits for every task, so that none should yield to the machine's other work."""
    spare: Spare | None = None

    def run(self, task: Task, progress: Progress, cancelled: Callable[[], bool]) -> Output | Failure:
        task = replace(task, awaited=task.awaited or self.awaited)
        child = (self.spare and self.spare.take()) or _start_child()
        outcomes: queue.Queue[Output | Failure] = queue.Queue()
        reader = threading.Thread(target=_converse, args=(child, task, progress, outcomes), daemon=True)
        reader.start()
        try:
            while not cancelled():
                with suppress(queue.Empty):
                    return outcomes.get(timeout=0.2)
                if child.poll() is not None:
                    reader.join(timeout=5)
                    if outcomes.empty():
                        detail = f"the job's process died with status {child.returncode}; is memory short?"
                        return Failure("job_died", detail, transient=True)
            return CANCELLED
        finally:
            # A child that is done gets a moment to clean up after its workers.
            if not reader.is_alive():
                with suppress(subprocess.TimeoutExpired):
                    child.wait(timeout=1)
            _kill(child)

    def close(self) -> None:
        if child := self.spare and self.spare.take():
            _kill(child)
