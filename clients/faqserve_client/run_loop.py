"""The loop that keeps a session's questions in flight. It does no I/O, so that both clients can drive it."""

import itertools
import warnings
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

from faqserve_client.errors import ClientError, UnreachableError
from faqserve_client.failures import PROBES, Failure, Failures
from faqserve_client.handle import Handle, tell_body
from faqserve_client.models import Json, Question
from faqserve_client.progress import Progress, ProgressLine
from faqserve_client.scoring import MAX_BATCH, Batch, Plan
from faqserve_client.transport import segment


@dataclass(frozen=True)
class Send:
    """A request to the server. The driver sends back its JSON answer."""

    method: str
    path: str
    json: Json | None = None
    params: Json | None = None
    once: bool = False
    """One quick try, for a run that is leaving."""


@dataclass(frozen=True)
class Work:
    """Start these batches. The driver sends back those that are done, after one or after `timeout`."""

    batches: Sequence[Batch]
    timeout: float | None


Steps = Generator[Send | Work, Any, None]


class RunLoop:
    def __init__(self, session: Handle, plan: Plan, progress: Progress, reclaim: bool) -> None:
        self.plan = plan
        self._session, self._progress, self._reclaim = session, progress, reclaim
        self._failures = [Failures() for _ in plan.functions]
        self._clock = itertools.count()
        self._queued: deque[Batch] = deque()
        self._open: list[Batch] = []
        self._untold: tuple[dict[str, float], dict[str, float]] = ({}, {})
        self._error: ClientError | None = None

    @property
    def failed(self) -> list[Failure]:
        """The failures that got a score by the rule."""
        return [failure for failures in self._failures for failure in failures.counted]

    def failures_in_words(self) -> str | None:
        scores = " or ".join(f"{score:g}" for score in sorted({failure.score for failure in self.failed}))
        count = len({failure.question.id for failure in self.failed})
        words = "1 question failed, and was" if count == 1 else f"{count:,} questions failed, and were"
        return f"{words} scored {scores}" if count else None

    def warn_of_failures(self) -> None:
        if words := self.failures_in_words():
            warnings.warn(words, stacklevel=3)

    def steps(self) -> Steps:
        """The driver throws in whatever interrupts it, so that the scores so far are handed in."""
        session = self._session
        line = ProgressLine(self._progress, session.id)
        try:
            yield from self._run(line)
        except GeneratorExit:
            raise
        except BaseException as error:
            if isinstance(error, ClientError):
                error.session_id = session.id
            error.add_note(
                f"The scores that the server acknowledged are kept. Resume with session_id={session.id!r}."
            )
            if not isinstance(error, UnreachableError):
                yield from self._leave()
            raise
        finally:
            line.close(session.result)

    def _run(self, line: ProgressLine) -> Steps:
        session = self._session
        yield from self._turn("ask", {"count": self._wanted(), "reclaim": self._reclaim})
        while True:
            if not (self._ending or self._open or self._queued):
                yield from self._probe()
            # Calls that are under way at the end are paid for, so their scores are still told.
            if self._ending and not self._open:
                break
            starting = self._start()
            for batch in (yield Work(starting, session.retry_after if self._wanted() else None)):
                self._close(batch)
            yield from self._turn("tell", tell_body(*self._untold, (), (), self._wanted()))
            self._untold = ({}, {})
            line.update(session.result)
        if self._error is not None and not session.finished:
            raise self._error

    @property
    def _ending(self) -> bool:
        return self._session.finished or self._error is not None

    def _wanted(self) -> int:
        """How many new questions there is room for."""
        if self._ending or any(failures.too_many for failures in self._failures):
            return 0
        room = self.plan.concurrency - len(self._open) - len(self._queued)
        return min(max(room, 0) * self.plan.batch_size, MAX_BATCH)

    def _turn(self, action: str, body: Json) -> Steps:
        session, size = self._session, self.plan.batch_size
        questions = session._accept((yield Send("POST", session._path(action), body)), body)
        # A question comes again if its lease ran out while we were at it.
        busy = {question.id for batch in (*self._open, *self._queued) for question in batch.questions}
        busy.update(*(failures.held for failures in self._failures))
        fresh, sides = [question for question in questions if question.id not in busy], len(self._failures)
        for start in range(0, len(fresh), size):
            self._queued.append(Batch(fresh[start : start + size], range(sides), self.plan.attempts))

    def _start(self) -> list[Batch]:
        starting = []
        while self._queued and len(self._open) < self.plan.concurrency and not self._ending:
            starting.append(batch := self._queued.popleft())
            batch.opened_at = next(self._clock)
            self._open.append(batch)
        return starting

    def _close(self, batch: Batch) -> None:
        self._open.remove(batch)
        self._error = self._error or batch.error
        if not batch.probe:
            self._keep(batch)
            self._queued += [Batch([question], [side], batch.attempts) for side, question in batch.split]
            for side, question, error, score in batch.failures:
                self._failures[side].hold(Failure(question, error, score, next(self._clock)))
        for side in batch.sides:
            if answered := [question for question in batch.questions if question.id in batch.scores[side]]:
                again, counted = self._failures[side].answered(answered, batch.opened_at)
                self._queued += [Batch([question], [side], 1) for question in again]
                self._untold[side].update({failure.question.id: failure.score for failure in counted})
            elif batch.probe:
                self._failures[side].failed_probes += 1
            if self._failures[side].too_many and not self._open:
                self._error = self._error or self._failures[side].outage()

    def _keep(self, batch: Batch) -> None:
        for untold, scores in zip(self._untold, batch.scores, strict=True):
            untold.update(dict(scores))

    def _probe(self) -> Steps:
        """With nothing left to ask, held failures need some other call to show whether the model is up."""
        for side, failures in enumerate(self._failures):
            if not failures.held:
                continue
            if not failures.probes:
                info = self._session.info
                params = {"version": info["bank_version"], "limit": len(failures.held) + PROBES}
                page = yield Send("GET", f"/v1/banks/{segment(info['bank'])}/questions", params=params)
                failures.probes += [
                    Question.from_dict(q) for q in page["items"] if q["id"] not in failures.held
                ]
            if failures.too_many or failures.failed_probes >= len(failures.probes):
                self._error = failures.outage()
                return
            self._queued.append(Batch([failures.probes[-1 - failures.failed_probes]], [side], 1, probe=True))

    def _leave(self) -> Steps:
        """Hands in what there is, and frees the rest for other workers."""
        session = self._session
        for batch in self._open:
            if not batch.probe:
                self._keep(batch)
        body = tell_body(*self._untold, (), session.held, 0)
        try:
            session._accept((yield Send("POST", session._path("tell"), body, once=True)), body)
        except ClientError:
            return
