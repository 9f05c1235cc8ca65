"""A program's jobs: what came of each, and what to tell the user about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from faqserve_client._scoring.batches import checked_observation
from faqserve_client._scoring.failures import Halt
from faqserve_client._scoring.spending import Bill, Meter
from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import note, warn
from faqserve_client._waves import results
from faqserve_client._waves.jobs import Job, jobs_in
from faqserve_client._waves.results import Line, bill_of, has_failed, unclear_failure
from faqserve_client._waves.scorer import Outcomes, Runner
from faqserve_client.errors import ModelError, ScoringError
from faqserve_client.harnesses.command.program import (
    Program,
    ending_in_words,
    result_paths,
    wait_for_any_survivor,
)
from faqserve_client.types import CAPS, Json, Observation, Question, capped_amounts

_MOST_FAULTS_SHOWN = 3
_TOO_MANY_TO_BE_STRAY = 10
_REMEDY = "Mend that file, or the question is asked again"


class ProgramError(Exception):
    """The program gave no score for a question."""


@dataclass
class ProgramRunner(Runner):
    """Runs one model's program on a job, and reads what it wrote.

    Attributes:
        names: The values of `{model}` and `{task}`.
        metric: Which of the results' scores to take, if not the usual one.
        has_a_failure_rule: Whether the user gave a score for questions that cannot be asked.
    """

    program: Program
    names: Mapping[str, str]
    metric: str | None
    meter: Meter
    has_a_failure_rule: bool
    session: Json = field(default_factory=dict)
    _objection: ModelError | None = None
    _has_costs: bool = False
    _without_a_cost: list[str] = field(default_factory=list)

    def attend(self, session: Json) -> None:
        """Note the description of the session that is being scored."""
        self.session = session
        self.names = {**self.names, "task": self.names["task"] or session["bank"]}
        self.has_a_failure_rule |= session["failure_score"] is not None
        self.meter.has_answered |= session["result"]["scored"] > 0

    def check(self) -> None:
        """Refuse to go on with a program that has not kept to its questions."""
        if self._objection is not None:
            raise self._objection

    def start(self, job: Job, questions: Sequence[Question]) -> None:
        """Run the program to its end."""
        task = f"{self.names['task']}: " if self.session["study"] else ""
        note(f"{task}wave {job.wave}: {counted(len(questions), 'question')}, in {job.folder}")
        job.note(exit=self.program.run(job, questions, self.names))

    def collect(self, job: Job, questions: Sequence[Question]) -> Outcomes:
        """Read the job's results. A question without a valid score gets an exception that says why."""
        if (code := job.state.get("exit")) is None:
            wait_for_any_survivor(job)
        found = self._read(job)
        # What is missing may still come from a process that the program left in the background.
        if code == 0 and not job.draws.keys() <= {str(record["id"]) for _, record in found.lines}:
            wait_for_any_survivor(job)
            found = self._read(job)
        lines: dict[str, list[Line]] = {}
        for place, record in found.lines:
            lines.setdefault(str(record["id"]), []).append((place, record))
        ending = f"the program {ending_in_words(code)}"
        outcomes = {one.id: self._outcome(lines.get(one.id, []), ending) for one in questions}
        # Many harnesses report the earlier waves' questions again.
        asked = {id for each in jobs_in(job.folder.parent) for id in each.draws}
        unasked = [id for id in lines if id not in asked]
        self._charge(job, outcomes, lines, unasked)
        self._warn_of_missing_costs(outcomes)
        if code is None or job.was_collected:
            return outcomes
        for fault in found.faults[:_MOST_FAULTS_SHOWN] if found.lines else ():
            warn(fault)
        if unasked:
            warn(f"left out {counted(len(unasked), 'score')} that nobody asked for, such as {unasked[0]!r}")
        if stop := self._reason_to_stop(job, outcomes, found, unasked, ending):
            return {id: one if isinstance(one, Observation) else Halt(stop) for id, one in outcomes.items()}
        if missing := [id for id, one in outcomes.items() if isinstance(one, ProgramError)]:
            lacking = f"{len(missing):,} of {counted(len(questions), 'question')} got no score"
            warn(f"{lacking}, such as {missing[0]!r}: {outcomes[missing[0]]}")
        elif code:
            warn(f"{ending}, but it scored every question")
        return outcomes

    def _read(self, job: Job) -> results.Results:
        is_whole = job.state.get("exit") == 0
        return results.read(result_paths(job), self.metric, self.session["scale"], is_whole)

    def _outcome(self, lines: Sequence[Line], ending: str) -> Observation | Exception:
        """Judge one question's lines. A failure may come before a score, and both are paid for."""
        scored = [(place, r) for place, r in lines if not has_failed(r)]
        if not scored:
            causes = [record.get("error") or "no cause is given" for _, record in lines]
            return ProgramError(f"it failed: {str(causes[-1])[:300]}" if lines else f"{ending} without it")
        if unclear := unclear_failure(scored):
            return Halt(ScoringError(f"{unclear}. {_REMEDY}"))
        place, record = scored[-1]
        if any(other["score"] != record["score"] for _, other in scored):
            return Halt(ScoringError(f"{place}: question {record['id']!r} already has another score"))
        told: Json = {name: record.get(name) for name in ("score", "metrics", "margin", *CAPS)}
        session = self.session
        try:
            return checked_observation(
                Observation(**told), session["scale"], capped_amounts(session), session["metrics"]
            )
        except ValueError as fault:
            return Halt(ScoringError(f"{place}: {fault}. {_REMEDY}"))

    def _charge(self, job: Job, outcomes: Outcomes, lines: Mapping[str, list[Line]], more: list[str]) -> None:
        """Count what the scores cost. What failed or was not asked for is counted once, with the next one."""
        for outcome in outcomes.values():
            if isinstance(outcome, Observation):
                self.meter.spend(Bill() + outcome)
        if not job.was_collected:
            wasted = [r for id in outcomes for _, r in lines.get(id, ()) if has_failed(r)]
            bill = bill_of([*wasted, *(record for id in more for _, record in lines[id])])
            self.meter.spend(bill)
            self.meter.carry(bill)
            job.note(wasted=vars(bill))

    def _warn_of_missing_costs(self, outcomes: Outcomes) -> None:
        """A sum of only some costs would pass for the whole."""
        scored = {id: one for id, one in outcomes.items() if isinstance(one, Observation)}
        self._without_a_cost += [id for id, one in scored.items() if one.cost is None]
        self._has_costs |= any(one.cost is not None for one in scored.values())
        if self._has_costs and (ids := self._without_a_cost):
            lacking = f"{counted(len(ids), 'score')} came without a cost, such as that of {ids[0]!r}"
            warn(f"{lacking}, so the run's cost is too low")
            ids.clear()

    def _reason_to_stop(
        self, job: Job, outcomes: Outcomes, found: results.Results, unasked: Sequence[str], ending: str
    ) -> ModelError | None:
        """Return an error if another job would most likely be paid for in vain."""
        reported = [record for _, record in found.lines if str(record["id"]) in outcomes]
        all_failed = all(isinstance(one, ProgramError) for one in outcomes.values())
        # With a rule for failures, other questions will show whether the program still works.
        if all_failed and not (self.has_a_failure_rule and self.meter.has_answered):
            if len(reported) >= _TOO_MANY_TO_BE_STRAY:
                id, cause = next(iter(outcomes.items()))
                return ModelError(f"none of {len(outcomes):,} questions got a score, such as {id!r}: {cause}")
            if not reported:
                return ModelError(f"{ending}, and {_what_it_left(job, found)}")
        self.meter.has_answered |= any(isinstance(one, Observation) for one in outcomes.values())
        if len(unasked) > len(job.draws):
            self._objection = ModelError(
                f"the program scored {len(unasked):,} questions beside the {len(job.draws):,} that it was "
                "given, so each wave would cost a full run. Make it keep to {ids}"
            )
        return None


def _what_it_left(job: Job, found: results.Results) -> str:
    if found.lines:
        return f"scored none of the questions in {job.folder / 'ids.txt'}, but others"
    if found.faults:
        return f"its results cannot be read: {found.faults[0]}"
    return f"wrote nothing to {job.folder / 'results'}"
