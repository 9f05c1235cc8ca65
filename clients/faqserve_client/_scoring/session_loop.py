"""The loop that keeps a session's questions in flight. It does no I/O, so that both clients can drive it."""

import itertools
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from faqserve_client._http.session_handle import SessionHandle
from faqserve_client._http.steps import Steps
from faqserve_client._http.study_handle import StudyHandle
from faqserve_client._http.transport import segment
from faqserve_client._scoring.batches import MAX_BATCH, Batch, Scoring, UnexplainedError
from faqserve_client._scoring.call_clock import CallClock
from faqserve_client._scoring.failures import PROBES, Failure, Failures
from faqserve_client._scoring.spending import Bill, Meter, keep_to_caps
from faqserve_client._views.progress import LiveDisplay, Outlook, Progress
from faqserve_client.errors import CapError, ClientError, UnreachableError, what_is_kept
from faqserve_client.types import Observation, Question

LEAVING_SECONDS = 5.0
"""How long a run that is ending waits for its last tell, or for a cancelled call to return."""
_MOST_AHEAD = 256
_ENOUGH_REPEATS = 20
"""If this many repeats all equal their first sample, the user is told."""


@dataclass(frozen=True)
class Work:
    """Start these batches, each as soon as fewer than the scoring's `concurrency` are running.

    The driver sends back those that are done, after one or after `timeout`.
    """

    batches: Sequence[Batch]
    timeout: float | None


class Loop:
    """What a driver runs. Its steps are requests to the server, and `Work`."""

    session: SessionHandle | StudyHandle
    """The session or study whose leases the driver renews."""
    scoring: Scoring

    def steps(self) -> Steps[None]:
        """Yield the requests and the `Work` of the run, until it ends."""
        raise NotImplementedError

    def warnings(self) -> list[str]:
        """Return the warnings to show once the loop has ended."""
        raise NotImplementedError


class SessionLoop(Loop):
    """Asks a session for questions, has them scored and tells the scores, until it finishes."""

    session: SessionHandle

    def __init__(self, session: SessionHandle, scoring: Scoring, progress: Progress, reclaim: bool) -> None:
        self.session, self.scoring, self._progress, self._reclaim = session, scoring, progress, reclaim
        session.send_outputs |= scoring.send_outputs
        self._failures = [Failures() for _ in scoring.functions]
        self._clock = itertools.count()
        self._times = CallClock()
        self._outlook = Outlook(session.result.scored if session.id else 0)
        self._queued: deque[Batch] = deque()
        self._open: list[Batch] = []
        self._untold: list[dict[Question, Observation]] = [{} for _ in scoring.functions]
        self._meters = scoring.meters or [Meter() for _ in scoring.functions]
        self._first_samples: dict[tuple[int, str], int] = {}
        self._repeats_differed: Counter[bool] = Counter()
        self._error: ClientError | None = None
        self.undrawn: dict[int | None, str] = {}
        """By draw, the adopted questions that the session has not yet asked for. Their scores must wait."""
        self._ahead = 0
        """Batches that wait with the driver, for the slots that come free while the server is being told."""

    @property
    def failed(self) -> list[Failure]:
        """The failures that got a score by the rule."""
        return [failure for failures in self._failures for failure in failures.counted]

    @property
    def has_answers(self) -> bool:
        """Whether every model has answered some question, or has spare ones to be tried with."""
        return all(failures.probes for failures in self._failures)

    def adopt(self, batches: Sequence[Batch]) -> None:
        """Take over the calls that the driver has already begun for the session's first draws."""
        self._open += batches
        self.undrawn |= {question.draw: question.id for batch in batches for question in batch.questions}

    def as_probe(self) -> "SessionLoop":
        """Return a loop that only checks whether the models are up. Its `has_answers` then says so."""
        return _Probe(self)

    @property
    def failed_questions(self) -> set[Question]:
        """The questions that got a score by the failure rule."""
        return {failure.question for failure in self.failed}

    def warnings(self) -> list[str]:
        """Return warnings about failed questions, and about repeats that never differed."""
        return list(filter(None, (self._failures_in_words(), self._copies_in_words())))

    def _failures_in_words(self) -> str | None:
        scores = " or ".join(f"{score:g}" for score in sorted({failure.score for failure in self.failed}))
        count = len(self.failed_questions)
        words = "1 question failed, and was" if count == 1 else f"{count:,} questions failed, and were"
        return f"{words} scored {scores}" if count else None

    def _copies_in_words(self) -> str | None:
        copies = self._repeats_differed[False]
        if self._repeats_differed[True] or copies < _ENOUGH_REPEATS:
            return None
        return (
            f"all {copies:,} repeats equalled their question's first sample. If the model does sample, "
            "a cache or a fixed seed is in the way, and the interval is too narrow"
        )

    def steps(self) -> Steps[None]:
        """Yield steps until the session finishes or, in a study, has done its part of the round.

        The driver throws in whatever interrupts them, so that the scores so far are handed in.
        """
        session = self.session
        line = LiveDisplay(bool(self._progress) and not callable(self._progress), f"session {session.id}")
        try:
            yield from self._run(line)
        except GeneratorExit:
            raise
        except BaseException as error:
            if isinstance(error, ClientError):
                error.session_id = session.id
            kept = f"The scores that the server acknowledged are kept. Resume with session_id={session.id!r}."
            error.add_note(what_is_kept(error, kept))
            self._cancel()
            if not isinstance(error, UnreachableError):
                yield from self._leave()
            self._forget()
            raise
        finally:
            line.close(session.line, session.finished)

    def _run(self, line: LiveDisplay) -> Steps[None]:
        session = self.session
        alone = not session.info["study"]
        if alone:
            keep_to_caps(self.scoring.meters, session.info, Bill(session.result.cost, session.result.tokens))
        yield from self._begin(line)
        while not session.finished:
            if not (self._ending or self._open or self._queued):
                yield from self._probe()
            # After an error, the scores of the calls under way are still needed.
            if self._ending and not self._open:
                break
            starting, polling = self._start(), self._patience()
            self._show(line)
            # A study keeps its own clock for all its members.
            times_calls = polling is None and not session.info["study"]
            done = yield Work(starting, self._times.patience if times_calls else polling)
            for batch in done:
                self._close(batch)
            self._ahead = max(sum(not (b.error or b.failures or b.split) for b in done) - 1, 0)
            yield from self._tell(line, wait=bool(done) or not times_calls)
        if isinstance(self._error, CapError) and alone and session.result.scored and not session.finished:
            yield from session._stop()
        if session.finished:
            yield from self._finish(line)
        elif self._error is not None:
            if isinstance(self._error, UnexplainedError):
                self._error.explain(self.has_answers or session.result.scored > 0)
            raise self._error
        self._forget()

    def _begin(self, line: LiveDisplay) -> Steps[None]:
        if self._open:
            # The scores that are in go first, since they say how many more questions are needed, and which.
            for batch in (yield Work([], 0.0)):
                self._close(batch)
            yield from self._tell(line)
        else:
            # Even a session that seems to have ended is asked, since that view of it may be old.
            self._queue((yield from self.session._ask(self._wanted() or 1, reclaim=self._reclaim)))

    def _patience(self) -> float | None:
        """How long to wait for a call before asking again. What a session allows changes only with a tell."""
        session = self.session
        others_may_tell = len(session.info["pending"]) > len(session.held)
        return session.retry_after if self._wanted() and (others_may_tell or not self._open) else None

    def _tell(self, line: LiveDisplay, wait: bool = True) -> Steps[None]:
        while True:
            early, ready = len(self.undrawn), self._ready_to_tell()
            asked = yield from self.session._report(ready, ask=early or self._wanted(), wait=wait)
            self._untold = [
                {q: seen for q, seen in untold.items() if q.draw in self.undrawn} for untold in self._untold
            ]
            self._queue(asked)
            if len(self.undrawn) == early:
                break
        if callable(self._progress):
            self._progress(self.session.result)

    def _show(self, line: LiveDisplay) -> None:
        if line.is_due:
            result = self.session.result
            most = result.labels_for_a_verdict or (result.questions if result.target == "run" else None)
            left = result.labels_needed or (most and max(most - result.scored, 0))
            line.update(
                self.session.line, *self._outlook.pieces(self.in_flight, result.scored, left, result.cost)
            )

    @property
    def in_flight(self) -> int:
        """The questions whose calls are under way."""
        return len({question for batch in self._open for question in batch.questions})

    def _ready_to_tell(self) -> list[dict[Question, Observation]]:
        return [
            {q: seen for q, seen in untold.items() if q.draw not in self.undrawn} for untold in self._untold
        ]

    def _cancel(self) -> None:
        for batch in self._open:
            batch.control.cancel()

    def _finish(self, line: LiveDisplay) -> Steps[None]:
        """Cancels the calls that are still out, and tells the scores that have come back meanwhile."""
        self._cancel()
        patience: float | None = LEAVING_SECONDS if self.scoring.interruptible else 0.0
        if self.session.info["study"]:
            # The next member's calls may need another model in this one's place.
            patience = None
        while self._open and (done := (yield Work([], patience))):
            for batch in done:
                self._close(batch)
        while self._open:
            self._keep(self._open.pop())
        if any(self._untold):
            yield from self._tell(line)

    def _forget(self) -> None:
        """Drop the calls that were under way at a stop. The next run asks those questions again."""
        self._error, self._open, self._queued, self._ahead = None, [], deque(), 0
        self._untold = [{} for _ in self._untold]
        for failures in self._failures:
            failures.forget()

    @property
    def _ending(self) -> bool:
        return self.session.finished or self.session.resting or self._error is not None

    def _most_open(self) -> int:
        return self.scoring.calls_at_once() + (
            min(self._ahead, _MOST_AHEAD) if self.scoring.concurrency > 1 else 0
        )

    def _wanted(self) -> int:
        """How many new questions there is room for."""
        if self._ending or any(failures.too_many for failures in self._failures):
            return 0
        if self.session.info["waves"]:
            # A wave is asked whole, however few of its calls can run at once.
            return 0 if self._open or self._queued else MAX_BATCH
        room = self._most_open() - len(self._open) - len(self._queued)
        return min(max(room, 0) * self.scoring.questions_per_call, MAX_BATCH)

    def _queue(self, questions: Sequence[Question]) -> None:
        size = self.scoring.questions_per_call
        # A question comes again if its lease ran out while we were at it.
        batches = [batch for batch in (*self._open, *self._queued) if not batch.probe]
        groups = [*(batch.questions for batch in batches), *(failures.held for failures in self._failures)]
        busy = {(question.id, question.draw) for group in groups for question in group}
        # No batch holds a question twice, since scores by id, or a harness, would merge the two samples.
        parts: list[dict[str, Question]] = []
        with_room: list[dict[str, Question]] = []
        for question in questions:
            if question.draw in self.undrawn:
                if self.undrawn.pop(question.draw) != question.id:
                    raise ClientError("the session did not draw the questions that the run began with")
            elif (question.id, question.draw) not in busy:
                part = next((part for part in with_room if question.id not in part), None)
                if part is None:
                    parts.append(part := {})
                    with_room.append(part)
                part[question.id] = question
                with_room = [part for part in with_room if len(part) < size]
        sides = range(len(self._failures))
        self._queued += [Batch(list(part.values()), sides, self.scoring.attempts) for part in parts]

    def _start(self) -> list[Batch]:
        starting, most = [], self._most_open()
        while self._queued and len(self._open) < most and not self._ending:
            starting.append(batch := self._queued.popleft())
            batch.opened_at = next(self._clock)
            self._times.started(batch)
            self._open.append(batch)
        return starting

    def _close(self, batch: Batch) -> None:
        self._open.remove(batch)
        self._times.ended(batch)
        self._error = self._error or batch.error
        self._keep(batch)
        if not batch.probe:
            self._queued += [Batch([question], [side], batch.attempts) for side, question in batch.split]
            for side, question, error, score in batch.failures:
                self._failures[side].hold(Failure(question, error, score, next(self._clock)))
        for side in batch.sides:
            if answered := [q for q in batch.questions if q in batch.observations[side]]:
                again, counted = self._failures[side].answered(answered, batch.opened_at)
                self._queued += [Batch([question], [side], 1) for question in again]
                for failure in counted:
                    ruled = self.scoring.ruled(failure)
                    self._untold[side][failure.question] = self._meters[side].settle(ruled)
            elif batch.probe:
                self._failures[side].failed_probes += 1
            if self._failures[side].too_many and not self._open:
                self._error = self._error or self._failures[side].outage()

    def _keep(self, batch: Batch) -> None:
        for side, meter in enumerate(self._meters):
            for question, observation in dict(batch.observations[side]).items():
                if batch.probe:
                    meter.carry(observation)
                    continue
                self._untold[side][question] = meter.settle(observation)
                if self.scoring.keep_reply and observation.output is not None:
                    self.scoring.keep_reply(self.session.id, side, question.id, observation.output)
                sample, key = hash((observation.score, observation.output)), (side, question.id)
                if key in self._first_samples:
                    self._repeats_differed[self._first_samples[key] != sample] += 1
                self._first_samples.setdefault(key, sample)

    def _probe(self) -> Steps[None]:
        """Queue a spare question to show whether the model is up, when only failed ones are left."""
        for side, failures in enumerate(self._failures):
            if not failures.held:
                continue
            if not failures.probes:
                spares = yield from self._spares(len(failures.held) + PROBES)
                failing = {question.id for question in failures.held}
                failures.probes += (question for question in spares if question.id not in failing)
            if failures.too_many or failures.failed_probes >= len(failures.probes):
                self._error = failures.outage()
                return
            self._queued.append(Batch([failures.probes[-1 - failures.failed_probes]], [side], 1, probe=True))

    def _spares(self, count: int) -> Steps[Sequence[Question]]:
        if self.scoring.spares:
            return self.scoring.spares[:count]
        info = self.session.info
        path, params = f"/v1/banks/{segment(info['bank'])}/questions", {"version": info["bank_version"]}
        page = yield from self.session._client._request("GET", path, params=params | {"limit": count})
        return list(map(Question.from_dict, page["items"]))

    def _leave(self) -> Steps[None]:
        """Tell the scores so far, and release the other questions for other workers."""
        session = self.session
        for batch in self._open:
            self._keep(batch)
        with suppress(ClientError):
            yield from session._report(
                self._ready_to_tell(), release=session._holding(), once=True, timeout=LEAVING_SECONDS
            )


class _Probe(SessionLoop):
    def __init__(self, loop: SessionLoop) -> None:
        super().__init__(loop.session, loop.scoring, False, False)
        self._meters, self._known = loop._meters, list(loop._failures[0].probes)

    def steps(self) -> Steps[None]:
        questions = self._known or (yield from self._spares(1))
        batch = Batch(questions[-1:], range(len(self._failures)), 1, probe=True)
        self._open.append(batch)
        done = yield Work([batch], None)
        while not done:
            done = yield Work([], None)
        self._close(batch)
