"""The loop that runs a study's members round by round. It does no I/O, so that both clients can drive it."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress

from faqserve_client._http.session_handle import SessionHandle
from faqserve_client._http.steps import Steps
from faqserve_client._http.study_handle import StudyHandle
from faqserve_client._http.transport import segment
from faqserve_client._scoring.batches import Scoring
from faqserve_client._scoring.call_clock import CallClock
from faqserve_client._scoring.calls import CallCancelledError
from faqserve_client._scoring.failures import PROBES, is_account_fault
from faqserve_client._scoring.session_loop import LEAVING_SECONDS, Loop, SessionLoop
from faqserve_client._scoring.shared_calls import SharedCalls
from faqserve_client._scoring.spending import Bill, keep_to_caps
from faqserve_client._views.progress import LiveDisplay, Outlook, Progress
from faqserve_client.errors import (
    CapError,
    ClientError,
    ModelError,
    ScoringError,
    UnreachableError,
    what_is_kept,
)
from faqserve_client.formats.identity import storable
from faqserve_client.types import Json, Result

_LONGEST_REASON = 500


def questions_at_once(scorings: Collection[Scoring]) -> int:
    """Return how many questions can be in flight, which is the study's `concurrency`."""
    return max(scoring.calls_at_once() * scoring.questions_per_call for scoring in scorings)


class StudyLoop(Loop):
    """Runs a suite or a race round by round, with a `SessionLoop` for each member.

    The members of a round share the calls in flight, except in a race whose models may have to be loaded.

    A member keeps its loop, so the rule for failed calls sees one run, however short the rounds are. A suite
    applies that rule to its tasks too: one is withdrawn only if it fails, the model answers a question of
    another task, it fails again, and the model answers once more.
    """

    session: StudyHandle

    def __init__(
        self,
        study: StudyHandle,
        scorings: Collection[Scoring],
        adapted: Callable[[str, SessionHandle], Scoring],
        progress: Progress,
        reclaim: bool,
        attend: Callable[[str], None] = lambda name: None,
    ) -> None:
        """`adapted` fits a member's scoring to its session, when that is first needed.

        `attend` is called before each of a member's rounds, and may load its model.
        """
        self.session, self.scoring = study, max(scorings, key=lambda one: one.concurrency)
        self._scorings, self._adapted, self._reclaim, self._attend = scorings, adapted, reclaim, attend
        self._in_turns = study.kind == "race" and study.info["settings"].get("load_calls") != 0
        self._progress, self._clock = progress, CallClock()
        self._line = LiveDisplay(progress is True, f"study {study.id}")
        self._calls, self._outlook = SharedCalls(self._clock), Outlook(study.result.calls)
        self.loops: dict[str, SessionLoop] = {}
        self._latest: str | None = None
        self._failed_once: set[str] = set()
        self._withdrawn: set[str] = set()

    def steps(self) -> Steps[None]:
        """Yield steps until the study finishes. On an error, the scores so far are told first."""
        study = self.session
        meters = [meter for scoring in self._scorings for meter in scoring.meters]
        keep_to_caps(meters, study.info["settings"], Bill(study.result.cost, study.result.tokens))
        try:
            yield from self._rounds()
        except GeneratorExit:
            raise
        except BaseException as error:
            yield from self._calls.dismiss(error)
            if isinstance(error, ClientError):
                error.session_id, error.study_id = None, study.id
            kept = what_is_kept(error, f"The scores so far are kept. Resume with study_id={study.id!r}.")
            notes = getattr(error, "__notes__", ())
            error.__notes__ = [*(note for note in notes if "session_id=" not in note and note != kept), kept]
            if not isinstance(error, UnreachableError):
                # The last line should count the round that was cut short.
                with suppress(ClientError):
                    study._update((yield from study._request("GET", once=True, timeout=LEAVING_SECONDS)))
            raise
        finally:
            if study.finished:
                self._show_the_round()
            self._line.close(study.line, study.finished)

    def _show_the_round(self) -> None:
        if callable(self._progress):
            self._progress(self.session.result)

    def _show(self) -> None:
        """The study's own line moves only between rounds, so the display adds how far this one is."""
        if self._line.is_due:
            sessions = [loop.session for loop in self.loops.values()]
            scored = sum(one.result.scored for one in sessions)
            left = sum(
                max(one.info["allowance"] - one.result.scored, 0) for one in sessions if not one.finished
            )
            in_flight = sum(loop.in_flight for loop in self.loops.values())
            flying, *rest = self._outlook.pieces(in_flight, scored, left)
            self._line.update(self.session.line, flying, *(f"{one} in this round" for one in rest))

    def _rounds(self) -> Steps[None]:
        study = self.session
        try:
            while (due := (yield from study._next(**self._pace()))) or not study.finished:
                self._show_the_round()
                yield from self._round(due)
        except CapError as error:
            if not any(loop.session.result.scored for loop in self.loops.values()):
                raise
            yield from self._calls.dismiss(error)
            yield from study._stop()
        else:
            yield from self._calls.dismiss(CallCancelledError())

    def warnings(self) -> list[str]:
        """Return the members' warnings, each with its member's name."""
        return [f"{name}: {words}" for name, loop in self.loops.items() for words in loop.warnings()]

    def _pace(self) -> Json:
        concurrency = questions_at_once(self._scorings)
        pace = {"concurrency": concurrency, "load_calls": self._clock.load_calls(concurrency)}
        return pace | {"wait": not self._calls.is_stuck}

    def _round(self, due: list[str]) -> Steps[None]:
        calls, joined = self._calls, []
        for name in due:
            loop = yield from self._loop_of(name)
            while calls.is_busy if self._in_turns else not calls.has_room_for(loop):
                yield from self._work()
            if calls.failed:
                break
            joined.append(name)
            yield from self._join(name, loop)
        if not calls.is_busy and not calls.failed and (calls.is_stuck or not due):
            yield from calls.work(self._clock.patience if calls.is_stuck else self.session.retry_after)
        while calls.is_busy:
            yield from self._work()
        failed = {name: calls.failed.pop(loop) for name, loop in self.loops.items() if loop in calls.failed}
        self._failed_once -= set(joined) - failed.keys()
        for name, error in failed.items():
            yield from self._after_failure(name, error)

    def _work(self) -> Steps[None]:
        self._show()
        # A race cannot go on without a score, so none of its calls counts as stuck.
        yield from self._calls.work(self._clock.patience if self.session.kind == "suite" else None)

    def _join(self, name: str, loop: SessionLoop) -> Steps[None]:
        start = time.monotonic()
        try:
            self._attend(name)
        except (ScoringError, ModelError) as error:
            self._calls.failed[loop] = error
            return
        if self._in_turns and name != self._latest:
            self._clock.turned(time.monotonic() - start)
        self._latest = name
        yield from self._calls.join(loop)

    def _loop_of(self, name: str) -> Steps[SessionLoop]:
        if name in self.loops:
            yield from self.loops[name].session._refresh()
            return self.loops[name]
        study = self.session

        def show(result: Result) -> None:
            # The study's own line is that of its last round.
            self._line.update(f"{study.line} | now {name}, at {result.scored:,}")

        client, path = study._client, f"/v1/sessions/{segment(study.sessions[name])}"
        session = SessionHandle(client, (yield from client._request("GET", path)))
        self.loops[name] = SessionLoop(session, self._adapted(name, session), show, self._reclaim)
        study._members.append(session)
        return self.loops[name]

    def _after_failure(self, name: str, error: ScoringError | ModelError) -> Steps[None]:
        if self.session.kind != "suite" or is_account_fault(error) or not (yield from self._is_up(name)):
            error.add_note(f"That was {name!r}.")
            raise error
        if name in self._failed_once:
            self._withdrawn.add(name)
            yield from self.session._withdraw(name, storable(str(error))[:_LONGEST_REASON])
        self._failed_once.add(name)

    def _is_up(self, failing: str) -> Steps[bool]:
        """Whether the model answers another task's question. Tasks that it has answered are tried first."""
        others = [name for name in self.session.sessions if name != failing and name not in self._withdrawn]
        others.sort(key=lambda name: not (name in self.loops and self.loops[name].has_answers))
        for name in others[:PROBES]:
            probe = (yield from self._loop_of(name)).as_probe()
            yield from self._join(name, probe)
            while self._calls.is_busy:
                yield from self._calls.work(None)
            self._calls.failed.pop(probe, None)
            if probe.has_answers:
                return True
        return False
