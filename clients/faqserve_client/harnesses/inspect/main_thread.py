"""Runs Inspect on the main thread, which it needs for its signals, and a run's loop beside it."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import inspect_ai

from faqserve_client._clients.blocking import Session
from faqserve_client.errors import ClientError, ModelError
from faqserve_client.formats.inspect_scores import OURS
from faqserve_client.harnesses.inspect.feed import Feed
from faqserve_client.harnesses.inspect.headline import write_headline
from faqserve_client.harnesses.inspect.sampling import fresh_samples
from faqserve_client.harnesses.inspect.usage import Ledger
from faqserve_client.types import Json


@dataclass(frozen=True)
class TaskRun:
    """One model on one task, which makes one log."""

    task: Any
    feed: Feed
    session: Session
    size: int
    arguments: Json
    """For `inspect_ai.eval`."""


MakeRuns = Callable[[Ledger], Sequence[TaskRun]]
"""Builds the tasks to run next. It is called on the main thread, where their models load."""


class InspectRunner:
    """Calls `inspect_ai.eval` on the main thread, for the tasks that the run's loop starts.

    A session or a suite starts its tasks once. A race starts one anew whenever the entrant changes.
    """

    def __init__(self) -> None:
        self._ledger, self._lock = Ledger(), threading.Lock()
        self._wanted: queue.SimpleQueue[tuple[MakeRuns, Future[None]] | None] = queue.SimpleQueue()
        self._runs: Sequence[TaskRun] = ()
        self._waiting: Future[None] | None = None
        self._stopping = self._ended = False
        self._logs: list[tuple[TaskRun, Any]] = []

    def start(self, make_runs: MakeRuns) -> None:
        """End the tasks that run, and wait until the new ones can be fed. Call it from the loop's thread."""
        with self._lock:
            if self._ended:
                raise ModelError("Inspect was interrupted")
            self._close_feeds()
            self._waiting = ready = Future[None]()
            self._wanted.put((make_runs, ready))
        ready.result()

    def is_running(self, session: Session) -> bool:
        """Whether the tasks that were started last include this session's."""
        return any(run.session.id == session.id for run in self._runs)

    def run(self, score: Callable[[], None]) -> list[str]:
        """Run `score` on another thread and Inspect on this one, and return the places of the logs.

        `score` must call `start` before it asks anything.
        """
        with self._ledger.recording(), ThreadPoolExecutor(1, "faqserve-session") as beside:
            scoring = beside.submit(score)
            scoring.add_done_callback(lambda _: self._end())
            try:
                while (wanted := self._wanted.get()) is not None and self._perform(*wanted):
                    pass
            finally:
                self._end()
        self._write_headlines()
        for _, log in self._logs:
            if (error := scoring.exception()) and log.error is not None:
                error.add_note(f"Inspect's task failed: {log.error.message}")
        scoring.result()
        return [log.location for _, log in self._logs if log.location]

    def _close_feeds(self) -> None:
        self._stopping = True
        for run in self._runs:
            run.feed.close()

    def _end(self) -> None:
        with self._lock:
            self._ended = True
            self._close_feeds()
            self._wanted.put(None)
            if self._waiting is not None and not self._waiting.done():
                self._waiting.set_exception(ModelError("Inspect was interrupted"))

    def _perform(self, make_runs: MakeRuns, ready: Future[None]) -> bool:
        """Run one set of tasks to its end, and return whether to go on.

        Inspect takes Ctrl-C for itself, and then returns though nobody asked it to.
        """
        try:
            runs = make_runs(self._ledger)
        except ClientError as error:
            ready.set_exception(error)
            return False
        with self._lock:
            self._runs, self._stopping = runs, False
            ready.set_result(None)
        by_key = {_key(run.task.metadata): run for run in runs}

        async def ended(log: Any) -> None:
            # Otherwise the loop would wait for a task that has failed, for as long as the others run.
            by_key[_key(log.eval.metadata)].feed.close(log.error and log.error.message)

        tasks = inspect_ai.TaskSource.from_tasks([run.task for run in runs], task_complete=ended)
        arguments = max((run.arguments for run in runs), key=lambda given: given.get("max_samples") or 0)
        with fresh_samples() if any(run.session.repeats for run in runs) else nullcontext():
            logs = inspect_ai.eval(tasks, model=runs[0].task.model, **arguments | {"max_tasks": len(runs)})
        found = {_key(log.eval.metadata): log for log in logs}
        self._logs += [(run, found[key]) for key, run in by_key.items() if key in found]
        return self._stopping and all(log.status != "cancelled" for log in logs)

    def _write_headlines(self) -> None:
        with suppress(ClientError):
            for session in {run.session.id: run.session for run, _ in self._logs}.values():
                if session.id:
                    session.refresh()
        for run, log in self._logs:
            # A task that failed before it began has no log, though it may have a name for one.
            if not log.location:
                continue
            with suppress(FileNotFoundError) if log.status == "error" else nullcontext():
                write_headline(
                    log.location, run.session.info, run.size, [*run.feed.epochs_run], run.feed.scores
                )


def _key(metadata: Json) -> tuple[str, int]:
    return metadata[OURS]["session"], metadata[OURS]["side"]
