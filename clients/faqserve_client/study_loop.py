"""The loop that runs a study's members round by round. It does no I/O, so that both clients can drive it."""

from collections.abc import Callable
from contextlib import suppress

from faqserve_client.errors import ClientError, ModelError, ScoringError, UnreachableError
from faqserve_client.failures import PROBES, is_account_fault
from faqserve_client.formats.identity import storable
from faqserve_client.handle import Handle
from faqserve_client.models import Result
from faqserve_client.run_loop import LEAVING_SECONDS, RunLoop
from faqserve_client.scoring import Scoring
from faqserve_client.steps import Steps
from faqserve_client.study_handle import StudyHandle
from faqserve_client.study_words import StudyLine, StudyProgress
from faqserve_client.transport import segment

_LONGEST_REASON = 500


class StudyLoop:
    """Yields each member's `RunLoop` for the driver to run, or seconds to wait.

    A member keeps its loop, so the rule for failed calls sees one run, however short the rounds are. A suite
    applies that rule to its tasks too: one is withdrawn only if it fails, the model answers a question of
    another task, it fails again, and the model answers once more.
    """

    def __init__(
        self,
        study: StudyHandle,
        scoring_for: Callable[[str, Handle], Scoring],
        progress: StudyProgress,
        reclaim: bool,
    ) -> None:
        """`scoring_for` is called once for each member, when it is first needed."""
        self.study, self._scoring_for, self._reclaim = study, scoring_for, reclaim
        self._line = StudyLine(progress, study.id)
        self.loops: dict[str, RunLoop] = {}
        self._failed: set[str] = set()

    def steps(self) -> Steps[None]:
        study = self.study
        try:
            while (due := (yield from study._next())) or not study.finished:
                self._line.update(study.result)
                for name in due:
                    yield from self._run(name)
                if not due:
                    yield study.retry_after
        except GeneratorExit:
            raise
        except BaseException as error:
            if isinstance(error, ClientError):
                error.session_id, error.study_id = None, study.id
            error.__notes__ = [note for note in getattr(error, "__notes__", ()) if "session_id=" not in note]
            error.add_note(f"The scores so far are kept. Resume with study_id={study.id!r}.")
            if not isinstance(error, UnreachableError):
                # The last line should count the round that was cut short.
                with suppress(ClientError):
                    study._update((yield from study._request("GET", once=True, timeout=LEAVING_SECONDS)))
            raise
        finally:
            self._line.close(study.result)

    def warnings(self) -> list[str]:
        said = (
            (name, (loop.failures_in_words(), loop.copies_in_words())) for name, loop in self.loops.items()
        )
        return [f"{name}: {words}" for name, own in said for words in own if words]

    def _loop_of(self, name: str) -> Steps[RunLoop]:
        if name in self.loops:
            yield from self.loops[name].session._refresh()
            return self.loops[name]

        def show(result: Result) -> None:
            self._line.during(lambda: self.study.result, name, result)

        client, path = self.study._client, f"/v1/sessions/{segment(self.study.sessions[name])}"
        session = Handle(client, (yield from client._request("GET", path)))
        self.loops[name] = RunLoop(session, self._scoring_for(name, session), show, self._reclaim)
        return self.loops[name]

    def _run(self, name: str) -> Steps[None]:
        for last in (False, True):
            try:
                yield (yield from self._loop_of(name))
                return
            except (ScoringError, ModelError) as error:
                if (
                    self.study.kind != "suite"
                    or is_account_fault(error)
                    or not (yield from self._is_up(name))
                ):
                    error.add_note(f"That was {name!r}.")
                    raise
                if last:
                    self._failed.add(name)
                    yield from self.study._withdraw(name, storable(str(error))[:_LONGEST_REASON])

    def _is_up(self, failing: str) -> Steps[bool]:
        """Whether the model answers another task's question. Tasks that it has answered are tried first."""
        others = [name for name in self.study.sessions if name != failing and name not in self._failed]
        others.sort(key=lambda name: not (name in self.loops and self.loops[name].has_answers))
        for name in others[:PROBES]:
            probe = (yield from self._loop_of(name)).as_probe()
            with suppress(ScoringError, ModelError):
                yield probe
            if probe.has_answers:
                return True
        return False
