"""A job's process: reads a task on standard input, and writes progress and the outcome to standard output."""

import gc
import os
import pickle
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import BinaryIO

from faqserve.errors import FaqserveError
from faqserve.progress import Progress
from faqserve.service.jobs.work import Failure, Output, Task


def perform(task: Task, progress: Progress) -> Output | Failure:
    """Call the task's function. Any error becomes a `Failure`."""
    try:
        output: Output = resolve_name(task.function)(task.options, task.inputs, progress)
    except FaqserveError as error:
        return Failure(error.code, str(error))
    except MemoryError:
        return Failure("out_of_memory", "the job ran out of memory")
    except Exception as error:
        traceback.print_exc()
        return Failure("internal_error", f"the job failed with {type(error).__name__}: see the server's log")
    return output


def _exit_with_parent(lifeline: int) -> None:
    """The pipe closes however the parent ends. Take along any workers that the job has started."""
    os.read(lifeline, 1)
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _take_pipes() -> tuple[int, BinaryIO]:
    """Move the pipes off the standard streams, where a stray print or read would break the protocol."""
    incoming, outgoing = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return incoming, os.fdopen(outgoing, "wb")


def _spare_the_server(memory_mb: int | None) -> None:
    """When memory runs out, this process is the one that should end."""
    if sys.platform == "linux":
        import resource

        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if memory_mb is not None and (soft == resource.RLIM_INFINITY or soft > memory_mb << 20):
            resource.setrlimit(resource.RLIMIT_DATA, (memory_mb << 20, hard))
        # An abort for lack of memory is foreseen, and its core file would be as large as the limit.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def main() -> None:
    """Import the modules that the arguments name, then wait for one task and perform it."""
    # Collecting less often shortens the imports, which are most of a small job.
    gc.set_threshold(50_000)
    incoming, outgoing = _take_pipes()
    for module in sys.argv[1:]:
        resolve_name(module)
    with os.fdopen(incoming, "rb", closefd=False) as pipe:
        try:
            task = pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError):
            # The parent has ended before it sent a whole task.
            return
    threading.Thread(target=_exit_with_parent, args=(incoming,), daemon=True).start()
    if sys.platform != "win32" and not task.awaited:
        os.nice(10)
    _spare_the_server(task.memory_mb)
    writing = threading.Lock()

    def send(message: object) -> None:
        with writing:
            pickle.dump(message, outgoing)
            outgoing.flush()

    send(perform(task, lambda fraction, step: send((float(fraction), step))))


if __name__ == "__main__":
    main()
