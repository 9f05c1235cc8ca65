"""The loop that runs a study's members round by round. It does no I/O, so that both clients can drive it."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress

from faqserve_client.call_clock import CallClock
from faqserve_client.calls import CallCancelledError
from faqserve_client.errors import (
    CapError,
    ClientError,
    ModelError,
    ScoringError,
    UnreachableError,
    what_is_kept,
)
from faqserve_client.failures import PROBES, is_account_fault
from faqserve_client.formats.identity import storable
from faqserve_client.handle import Handle
from faqserve_client.models import Json, Result
from faqserve_client.run_loop import LEAVING_SECONDS, Loop, RunLoop
from faqserve_client.scoring import Scoring
from faqserve_client.spending import Bill, keep_to_caps
from faqserve_client.steps import Steps
from faqserve_client.study_calls import SharedCalls
from faqserve_client.study_handle import StudyHandle
from faqserve_client.study_words import StudyLine, StudyProgress
from faqserve_client.transport import segment

_LONGEST_REASON = 500


def questions_at_once(scorings: Collection[Scoring]) -> int:
    """The study's `concurrency`."""
    return max(scoring.calls_at_once() * scoring.questions_per_call for scoring in scorings)


class StudyLoop(Loop):
    """The members of a round share the calls in flight, except in a race whose models may have to be loaded.

    A member keeps its loop, so the rule for failed calls sees one run, however short the rounds are. A suite
    applies that rule to its tasks too: one is withdrawn only if it fails, the model answers a question of
    another task, it fails again, and the model answers once more.
    """

    session: StudyHandle

    def __init__(
        self,
        study: StudyHandle,
        scorings: Collection[Scoring],
        adapted: Callable[[str, Handle], Scoring],
        progress: StudyProgress,
        reclaim: bool,
        attend: Callable[[str], None] = lambda name: None,
    ) -> None:
        """`adapted` fits a member's scoring to its session, when that is first needed.

        `attend` is called before each of a member's rounds, and may load its model.
        """
        self.session, self.scoring = study, max(scorings, key=lambda one: one.concurrency)
        self._scorings, self._adapted, self._reclaim, self._attend = scorings, adapted, reclaim, attend
        self._in_turns = study.kind == "race" and study.info["settings"].get("load_calls") != 0
        self._line, self._clock = StudyLine(progress, study.id), CallClock()
        self._calls = SharedCalls(self._clock)
        self.loops: dict[str, RunLoop] = {}
        self._latest: str | None = None
        self._failed_once: set[str] = set()
        self._withdrawn: set[str] = set()

    def steps(self) -> Steps[None]:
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
            self._line.close(study.result)

    def _rounds(self) -> Steps[None]:
        study = self.session
        try:
            while (due := (yield from study._next(**self._pace()))) or not study.finished:
                self._line.update(study.result)
                yield from self._round(due)
        except CapError as error:
            if not any(loop.session.result.scored for loop in self.loops.values()):
                raise
            yield from self._calls.dismiss(error)
            yield from study._stop()
        else:
            yield from self._calls.dismiss(CallCancelledError())

    def warnings(self) -> list[str]:
        said = (
            (name, (loop.failures_in_words(), loop.copies_in_words())) for name, loop in self.loops.items()
        )
        return [f"{name}: {words}" for name, both in said for words in both if words]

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
        # A race cannot go on without a score, so none of its calls counts as stuck.
        yield from self._calls.work(self._clock.patience if self.session.kind == "suite" else None)

    def _join(self, name: str, loop: RunLoop) -> Steps[None]:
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

    def _loop_of(self, name: str) -> Steps[RunLoop]:
        if name in self.loops:
            yield from self.loops[name].session._refresh()
            return self.loops[name]
        study = self.session

        def show(result: Result) -> None:
            self._line.during(lambda: study.result, name, result)

        client, path = study._client, f"/v1/sessions/{segment(study.sessions[name])}"
        session = Handle(client, (yield from client._request("GET", path)))
        self.loops[name] = RunLoop(session, self._adapted(name, session), show, self._reclaim)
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
