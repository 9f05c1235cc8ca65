"""The loop that keeps a session's questions in flight, on threads."""

import queue
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from faqserve_client.errors import ClientError, UnreachableError
from faqserve_client.models import Json, Result
from faqserve_client.progress import Progress, ProgressLine
from faqserve_client.scoring import Call, Ledger, Outcome, Plan, mark_resumable, score_steps

if TYPE_CHECKING:
    from faqserve_client.client import Session


def _score(plan: Plan, info: Json, outcome: Outcome) -> None:
    steps, reply = score_steps(plan, info, outcome), None
    while True:
        try:
            step = steps.send(reply)
        except StopIteration:
            return
        if not isinstance(step, Call):
            time.sleep(step)
            continue
        try:
            reply = step.function(step.argument)
        except Exception as error:
            reply = error


class _Workers:
    """Daemon threads, so that Ctrl-C need not wait for a slow model. A lone call stays on the caller's."""

    def __init__(self, plan: Plan, info: Json) -> None:
        self._plan, self._info = plan, info
        self._todo: queue.SimpleQueue[Outcome | None] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[Outcome | BaseException] = queue.SimpleQueue()
        self._threads = 0
        self.busy = 0

    def start(self, outcome: Outcome) -> None:
        self.busy += 1
        if self._plan.concurrency == 1:
            _score(self._plan, self._info, outcome)
            self._done.put(outcome)
            return
        if self._threads < self.busy:
            self._threads += 1
            threading.Thread(target=self._work, name="faqserve-score", daemon=True).start()
        self._todo.put(outcome)

    def _work(self) -> None:
        while (outcome := self._todo.get()) is not None:
            try:
                _score(self._plan, self._info, outcome)
                self._done.put(outcome)
            except BaseException as error:
                self._done.put(error)

    def collect(self, ledger: Ledger, timeout: float | None) -> None:
        """Waits for one outcome, and takes all the others that are there."""
        with suppress(queue.Empty):
            outcome = self._done.get(timeout=timeout)
            while True:
                if isinstance(outcome, BaseException):
                    raise outcome
                self.busy -= 1
                ledger.close(outcome)
                outcome = self._done.get_nowait()

    def close(self) -> None:
        for _ in range(self._threads):
            self._todo.put(None)


def run(session: "Session", plan: Plan, progress: Progress, reclaim: bool) -> Result:
    ledger, workers, line = Ledger(plan), _Workers(plan, session.info), ProgressLine(progress, session.id)
    try:
        with session.keep_leases():
            questions = session.ask(ledger.wanted(), reclaim=reclaim)
            while True:
                for outcome in ledger.open(questions):
                    workers.start(outcome)
                # Calls that are under way at the end are paid for, so their scores are still told.
                ending = session.finished or ledger.error is not None
                if ending and not workers.busy:
                    break
                starved = not ending and ledger.wanted() > 0
                workers.collect(ledger, session.retry_after if starved else None)
                questions = session.tell(**ledger.news(), ask=ledger.wanted())
                ledger.told()
                line.update(session.result)
        if ledger.error is not None and not session.finished:
            raise ledger.error
    except BaseException as error:
        if not isinstance(error, UnreachableError):
            with suppress(ClientError):
                session._leave(ledger.news(unfinished_too=True))
        mark_resumable(error, session.id)
        raise
    finally:
        workers.close()
        line.close(session.result)
    return session.result
