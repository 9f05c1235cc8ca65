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
class Role:
    """One model on one task, which makes one log."""

    task: Any
    feed: Feed
    session: Session
    size: int
    arguments: Json
    """For `inspect_ai.eval`."""


Casting = Callable[[Ledger], Sequence[Role]]


class Stage:
    """A session or a suite has one cast of roles from start to end. A race changes it with the entrant."""

    def __init__(self) -> None:
        self._ledger, self._lock = Ledger(), threading.Lock()
        self._wanted: queue.SimpleQueue[tuple[Casting, Future[None]] | None] = queue.SimpleQueue()
        self._roles: Sequence[Role] = ()
        self._waiting: Future[None] | None = None
        self._dismissed = self._ended = False
        self._logs: list[tuple[Role, Any]] = []

    def cast(self, casting: Casting) -> None:
        """From the loop's thread: ends the tasks that run, and waits until the new ones can be fed."""
        with self._lock:
            if self._ended:
                raise ModelError("Inspect was interrupted")
            self._dismiss()
            self._waiting = ready = Future[None]()
            self._wanted.put((casting, ready))
        ready.result()

    def is_running(self, session: Session) -> bool:
        """Whether the tasks that were cast last include this session's."""
        return any(role.session.id == session.id for role in self._roles)

    def run(self, score: Callable[[], None]) -> list[str]:
        """`score` must call `cast` before it asks anything. Gives the logs."""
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

    def _dismiss(self) -> None:
        self._dismissed = True
        for role in self._roles:
            role.feed.close()

    def _end(self) -> None:
        with self._lock:
            self._ended = True
            self._dismiss()
            self._wanted.put(None)
            if self._waiting is not None and not self._waiting.done():
                self._waiting.set_exception(ModelError("Inspect was interrupted"))

    def _perform(self, casting: Casting, ready: Future[None]) -> bool:
        """Whether to go on. Inspect takes Ctrl-C for itself, and then returns though nobody asked it to."""
        try:
            roles = casting(self._ledger)
        except ClientError as error:
            ready.set_exception(error)
            return False
        with self._lock:
            self._roles, self._dismissed = roles, False
            ready.set_result(None)
        by_key = {_key(role.task.metadata): role for role in roles}

        async def ended(log: Any) -> None:
            # Otherwise the loop would wait for a task that has failed, for as long as the others run.
            by_key[_key(log.eval.metadata)].feed.close(log.error and log.error.message)

        tasks = inspect_ai.TaskSource.from_tasks([role.task for role in roles], task_complete=ended)
        arguments = max((role.arguments for role in roles), key=lambda own: own.get("max_samples") or 0)
        with fresh_samples() if any(role.session.repeats for role in roles) else nullcontext():
            logs = inspect_ai.eval(tasks, model=roles[0].task.model, **arguments | {"max_tasks": len(roles)})
        found = {_key(log.eval.metadata): log for log in logs}
        self._logs += [(role, found[key]) for key, role in by_key.items() if key in found]
        return self._dismissed and all(log.status != "cancelled" for log in logs)

    def _write_headlines(self) -> None:
        with suppress(ClientError):
            for session in {role.session.id: role.session for role, _ in self._logs}.values():
                if session.id:
                    session.refresh()
        for role, log in self._logs:
            # A task that failed before it began has no log, though it may have a name for one.
            if not log.location:
                continue
            with suppress(FileNotFoundError) if log.status == "error" else nullcontext():
                write_headline(
                    log.location, role.session.info, role.size, [*role.feed.epochs_run], role.feed.scores
                )


def _key(metadata: Json) -> tuple[str, int]:
    return metadata[OURS]["session"], metadata[OURS]["side"]
