"""Stopping a program, and all that it started, when its run is interrupted.

The processes are known by a variable that they inherit. A process group of their own would cut them off from
the terminal, and from whatever stops the run's group.
"""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from subprocess import Popen

import psutil

from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import note
from faqserve_client._waves.jobs import Job

_CTRL_C_SECONDS = 10
_SIGTERM_SECONDS = 30
_LOOK_SECONDS = 0.1
_MARK = "FAQSERVE_WAVE"


def environment_for(job: Job) -> dict[str, str]:
    """Return the environment that the job's program must be started with."""
    return {**os.environ, _MARK: _mark(job)}


def _mark(job: Job) -> str:
    # With our pid, since a run that waits for another run's program must not stop it.
    return f"{os.getpid()}:{job.folder}"


@contextmanager
def stopped_on_interrupt(job: Job, program: "Popen[bytes] | None" = None) -> Iterator[None]:
    """If the block is interrupted, stop the program and any other process that this run began for the job."""
    try:
        yield
    except BaseException as cause:
        processes = _Processes(job, set())
        if program is not None and program.poll() is None:
            processes.known.add(psutil.Process(program.pid))
        # The terminal has sent Ctrl-C to the program too, which may be saving its scores.
        if isinstance(cause, KeyboardInterrupt) and signal.SIGTERM not in cause.args:
            with suppress(KeyboardInterrupt):
                processes.wait(_CTRL_C_SECONDS, then="SIGTERM")
        with suppress(KeyboardInterrupt):
            processes.each(psutil.Process.terminate)
            processes.wait(_SIGTERM_SECONDS, then="SIGKILL")
        processes.each(psutil.Process.kill)
        raise


@dataclass
class _Processes:
    job: Job
    known: set[psutil.Process]

    def at_work(self) -> list[psutil.Process]:
        self.known.update(process for process in psutil.process_iter() if _has_mark(process, self.job))
        living = {process.pid: process for process in filter(_lives, self.known)}
        # A child may have been started with an empty environment. Each search reads every process on the
        # machine, so only the top of each tree is asked.
        for process in living.values():
            with suppress(psutil.Error):
                if process.ppid() not in living:
                    self.known.update(process.children(recursive=True))
        return list(filter(_lives, self.known))

    def each(self, stop: Callable[[psutil.Process], None]) -> None:
        # All at once, since a shell passes no signal on, and runs its trap only when its command has ended.
        for process in self.at_work():
            with suppress(psutil.Error):
                stop(process)

    def wait(self, seconds: int, then: str) -> None:
        deadline = time.monotonic() + seconds
        time.sleep(_LOOK_SECONDS)
        if left := self.at_work():
            waited_for = counted(len(left), "process", "processes")
            # Ctrl-C also ends a `tee` that reads our output.
            with suppress(OSError):
                note(f"waiting for {waited_for} of the program. {then} follows in {seconds} s, or on Ctrl-C")
        while self.at_work() and time.monotonic() < deadline:
            time.sleep(_LOOK_SECONDS)


def _has_mark(process: psutil.Process, job: Job) -> bool:
    with suppress(psutil.Error):
        return bool(process.environ().get(_MARK) == _mark(job))
    return False


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
