"""Scoring each wave by a job, and taking over the jobs of a run that was cut off."""

import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from faqserve_client._clients.blocking import Client, Session
from faqserve_client._scoring.failures import Halt
from faqserve_client._scoring.spending import Bill, Meter
from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import note
from faqserve_client._waves.jobs import Job, folder_of, jobs_in, new_job
from faqserve_client.errors import ClientError, InputError, NotFoundError
from faqserve_client.types import Observation, Question

Outcomes = dict[str, Observation | Exception]
"""By question id, a score, or why there is none."""


class Runner(Protocol):
    """A way to have a list of questions scored elsewhere."""

    def check(self) -> None:
        """Raise a `ClientError` if no further job should be started."""
        return

    def start(self, job: Job, questions: Sequence[Question]) -> None:
        """Set the job going, and note in it all that `collect` needs."""

    def collect(self, job: Job, questions: Sequence[Question]) -> Outcomes:
        """Wait for the job, and return the outcome of each of these questions, which are among its own.

        Another process may have started it. A `Halt` among the outcomes ends the run. What the job cost
        must be given to the meter's `spend`. What it cost beside its scores may be noted as `wasted`, for a
        later process to count if this one tells no further score.
        """


@dataclass
class _LeftBehind:
    job: Job
    draws: set[tuple[str, int | None]]
    """Those that this process has not yet looked for in it."""


class WaveScorer:
    """One model's scoring function for whole waves. A question that an earlier job scored is not sent again.

    Args:
        runner: Starts and collects the jobs.
        meter: The model's meter. No job is started that could pass its caps.
        root: Holds a folder for each session.
        run: Identifies the command, for `refuse_to_start_again`.
        side: 0 for the model, and 1 for the baseline.
    """

    def __init__(self, runner: Runner, meter: Meter, root: Path, run: str, side: int) -> None:
        self._runner, self._meter, self._root = runner, meter, root
        self._facts = {"run": run, "side": side}
        self._session: Session | None = None
        self._waves: dict[tuple[str, int | None], int] = {}
        self._left_behind: list[_LeftBehind] = []
        self._untold = Bill()
        self._jobs: dict[tuple[str, int | None], Job] = {}
        self.charged: set[tuple[str, int | None]] = set()
        """The draws whose results the session has been charged for, though they have no score yet."""
        self._lock = threading.Lock()

    def attend(self, session: Session) -> None:
        """Note the session, and find the jobs that earlier processes started for it."""
        if self._session is not None:
            return
        self._session = session
        # Its being there shows a resumed run that this is the right place. `_run` reports any fault.
        with suppress(OSError):
            folder_of(self._root, session.id).mkdir(parents=True, exist_ok=True)
        for job in jobs_in(folder_of(self._root, session.id)):
            if job.state["side"] == self._facts["side"]:
                # A question without a draw only tested whether the model was up, and proves nothing now.
                draws = {pair for pair in job.draws.items() if pair[1] is not None}
                self._left_behind.insert(0, _LeftBehind(job, set(draws)))
                self._waves |= dict.fromkeys(draws, job.wave)
                # A cost reaches the session only with a score, so it is still owed if none has come since.
                if job.state.get("told_before") == self._told():
                    self._untold += Bill(**job.state.get("wasted", {}))
                carried = job.state.get("carried", {}).items()
                self.charged |= {(id, job.draws[id]) for id, told in carried if told != self._told()}

    def note_carried(self, question: Question) -> None:
        """Record that a result's bill goes with the next score, so that no later process adds it again."""
        with self._lock:
            if (draw := (question.id, question.draw)) not in self.charged:
                self.charged.add(draw)
                job = self._jobs[draw]
                job.note(carried=job.state.get("carried", {}) | {question.id: self._told()})

    def _told(self) -> list[float | None]:
        """Return figures of the session that change when this side tells a score with a cost."""
        assert self._session is not None
        result, out = self._session.result, len(self._session.info["pending"])
        # The model's scores go first and raise the cost. Only the baseline's make a pair whole.
        return [result.labels, out] if self._facts["side"] else [result.cost, result.tokens]

    def __call__(self, questions: Sequence[Question]) -> Outcomes:
        """Return each question's outcome. Whatever ends the run is among them, so that no score is lost."""
        outcomes: Outcomes = {}
        with self._lock:
            untold, self._untold = self._untold, Bill()
        self._meter.spend(untold)
        self._meter.carry(untold)
        try:
            self._pick_up(questions, outcomes)
            if rest := [question for question in questions if question.id not in outcomes]:
                outcomes |= self._run(rest)
        except ClientError as error:
            return {question.id: outcomes.get(question.id, Halt(error)) for question in questions}
        return outcomes

    def _pick_up(self, questions: Sequence[Question], outcomes: Outcomes) -> None:
        """Add the scores that earlier processes' jobs have for these questions to `outcomes`."""
        for earlier in self._left_behind:
            with self._lock:
                asked = [q for q in questions if (q.id, q.draw) in earlier.draws]
                earlier.draws -= {(q.id, q.draw) for q in asked}
            if wanted := [question for question in asked if question.id not in outcomes]:
                collected = self._collect(earlier.job, wanted)
                found = {id: one for id, one in collected.items() if isinstance(one, Observation)}
                if found:
                    note(f"picked up {counted(len(found), 'score')} from {earlier.job.folder}")
                outcomes |= found

    def _run(self, questions: Sequence[Question]) -> Outcomes:
        session, draws = self._session, [(question.id, question.draw) for question in questions]
        assert session is not None
        with self._lock:
            # A study's member has a stale count, and an extension counts anew. A question that is asked again
            # keeps its wave.
            counted_waves = 0 if session.info["study"] or session.result.earlier else session.result.waves
            latest = max(self._waves.values(), default=0)
            wave = counted_waves or max(self._waves.get(draw, latest + 1) for draw in draws)
            self._waves |= dict.fromkeys(draws, wave)
        self._runner.check()
        with self._meter.room_for(len(questions)):
            folder = folder_of(self._root, session.id)
            try:
                job = new_job(
                    folder, wave, questions, session=session.id, study=session.info["study"], **self._facts
                )
            except OSError as error:
                raise ClientError(f"{folder} cannot be written: {error.strerror}. Give --folder") from None
            self._runner.start(job, questions)
            return self._collect(job, questions)

    def _collect(self, job: Job, questions: Sequence[Question]) -> Outcomes:
        outcomes = self._runner.collect(job, questions)
        if self._session is not None and self._session.info["study"]:
            # A study tells its members' scores through handles of its own.
            with suppress(ClientError):
                self._session.refresh()
        with self._lock:
            found = (q for q in questions if isinstance(outcomes.get(q.id), Observation))
            self._jobs |= {(question.id, question.draw): job for question in found}
            if not job.was_collected:
                job.note(collected=True, told_before=self._told())
        return outcomes


def refuse_to_start_again(client: Client, root: Path, runs: Collection[str]) -> None:
    """Refuse a new run of a command whose last run is unfinished and has been paid for in part.

    Going on unasked would not be safe, since the same command may reach another model by now.
    """
    for folder in sorted(root.glob("*/")):
        if jobs := [job for job in jobs_in(folder) if job.state["run"] in runs]:
            has_untold = not all(job.was_collected for job in jobs)
            refuse_if_unfinished(client, jobs[0].state["session"], has_untold, f"delete {folder}")


def refuse_if_unfinished(client: Client, session_id: str, has_untold: bool, afresh: str) -> None:
    """Refuse to pass over a session that is unfinished, and has scores or work that it was not told of.

    `afresh` says what the user must do to start anew.
    """
    try:
        session = client.session(session_id)
    except NotFoundError:
        return
    run = client.study(session.info["study"]) if session.info["study"] else session
    if not run.finished and (session.result.scored or has_untold):
        raise InputError(
            f"this command has left {run.title} unfinished. To go on with it and pay nothing twice, add "
            f"--{run.title}. To start afresh, {afresh}"
        )


def refuse_without_its_jobs(client: Client, root: Path, session_id: str | None, study_id: str | None) -> None:
    """Refuse to resume a run that has questions out, if their jobs are not in `root`."""
    ids = list(client.study(study_id).sessions.values() if study_id else filter(None, [session_id]))
    if any(folder_of(root, id).is_dir() for id in ids):
        return
    for session in map(client.session, ids):
        if session.info["pending"] and not session.finished:
            raise InputError(
                f"this run has questions out, and their files are not in {root.absolute()}. To pay nothing "
                "twice, give the --folder that it began with. To ask them again, make the empty folder "
                f"{folder_of(root, session.id)}"
            )


def refuse_to_leave_behind(root: Path, resumed: str, flag: str) -> None:
    """Refuse to resume a session or a study without `flag`, if a job that it started is still out."""
    for job in (job for folder in root.glob("*/") for job in jobs_in(folder)):
        if resumed in (job.state["session"], job.state["study"]) and not job.was_collected:
            raise InputError(f"the job in {job.folder} would be paid for twice: add {flag} to pick it up")
