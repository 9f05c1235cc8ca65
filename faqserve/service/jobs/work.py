"""What passes between the runner and a job's process. The process never sees the database."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from faqserve.progress import Progress


@dataclass(frozen=True)
class Task:
    """A function to call in a job's process, with its arguments."""

    function: str
    """`module:name` of a function `(options, inputs, progress) -> Output`."""
    options: Mapping[str, Any]
    inputs: Mapping[str, bytes]
    memory_mb: int | None = None
    """The most that the process may allocate. Only Linux enforces it."""
    awaited: bool = False
    """Whether a request waits for it. Other work runs at a lower priority than requests."""


@dataclass(frozen=True)
class Output:
    """What a task made."""

    result: Mapping[str, Any]
    """JSON."""
    report: str | None = None
    """A self-contained HTML page."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """For the kind's `on_end` to store."""


@dataclass(frozen=True)
class Failure:
    """Why a task did not finish."""

    code: str
    detail: str
    transient: bool = False
    """The machinery failed rather than the work, so another attempt may succeed."""


CANCELLED = Failure("cancelled", "the job was cancelled")


class Executor(Protocol):
    """Runs tasks, on this machine or on a cluster."""

    def run(self, task: Task, progress: Progress, cancelled: Callable[[], bool]) -> Output | Failure:
        """Do the task, and give up soon after `cancelled()` turns true."""

    def close(self) -> None: ...
