"""Running tasks on a Dask cluster. A worker runs the very process that a server would run itself."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import uuid4

from faqserve.errors import MissingExtraError
from faqserve.progress import Progress
from faqserve.service.jobs.process import ProcessExecutor
from faqserve.service.jobs.work import CANCELLED, Failure, Output, Task

POLL_SECONDS = 0.3


def _run_on_worker(task: Task, name: str) -> Output | Failure:
    from distributed import Event, Variable, get_client

    client = get_client()
    stop, report = Event(name, client), Variable(name, client)
    latest = (0.0, "")

    def note(fraction: float, step: str) -> None:
        nonlocal latest
        latest = (fraction, step)

    def cancelled() -> bool:
        report.set(latest)
        return bool(stop.is_set())

    try:
        return ProcessExecutor().run(task, note, cancelled)
    finally:
        stop.clear()
        report.delete()


class ClusterExecutor:
    """Runs tasks on the Dask cluster whose scheduler is at this address."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise MissingExtraError(
                "--scheduler needs the `dask` extra: pip install 'dask[distributed]'"
            ) from None
        self._dask: Any = distributed
        self._address = address
        self._client: Any = None
        self._connecting = threading.Lock()

    def _connected(self) -> Any:
        """Connects at the first job and after a loss, so that sessions never depend on the cluster."""
        with self._connecting:
            if self._client is None or self._client.status != "running":
                self.close()
                self._client = self._dask.Client(self._address, timeout=10, set_as_default=False)
            return self._client

    def run(self, task: Task, progress: Progress, cancelled: Callable[[], bool]) -> Output | Failure:
        try:
            return self._follow(self._connected(), task, progress, cancelled)
        except Exception as error:
            # Dask reports a lost scheduler or worker by many types. Errors of the work itself are values.
            return Failure("cluster_failed", f"the Dask cluster failed: {error}", transient=True)

    def _follow(
        self, client: Any, task: Task, progress: Progress, cancelled: Callable[[], bool]
    ) -> Output | Failure:
        name = f"faqserve-{uuid4().hex}"
        report = self._dask.Variable(name, client)
        progress(0.0, "waiting for a Dask worker")
        future = client.submit(_run_on_worker, task, name, key=name, pure=False)
        try:
            while not future.done():
                if cancelled():
                    # Dask cannot interrupt a task that has begun, so the task watches this event.
                    self._dask.Event(name, client).set()
                    return CANCELLED
                with suppress(TimeoutError):
                    progress(*report.get(timeout=POLL_SECONDS))
                with suppress(TimeoutError):
                    future.exception(timeout=POLL_SECONDS)
            outcome: Output | Failure = future.result()
            return outcome
        finally:
            future.release()

    def close(self) -> None:
        if self._client is not None:
            with suppress(Exception):
                self._client.close(timeout=2)
            self._client = None
