"""A session as its log has left it, and how one request moves it on. Nothing here touches the store."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from faqserve.adaptive.draws import Draw
from faqserve.adaptive.results import Result
from faqserve.adaptive.session import Session
from faqserve.adaptive.settings import position_of
from faqserve.errors import NotAskedError
from faqserve.reports.conclusion import conclusion
from faqserve.service.views import View, timestamp
from faqserve.store.sessions import SessionRecord, Step

RETRY_SECONDS = 0.5
FREE = 0.0
"""The lease of a question that may go out at once."""


@dataclass(frozen=True)
class Turn:
    """All that a request can ask of a session, in the order in which it happens."""

    scores: Mapping[str, float] = field(default_factory=dict)
    baseline_scores: Mapping[str, float] = field(default_factory=dict)
    failed: Sequence[str] = ()
    release: Sequence[str] = ()
    renew: Sequence[str] = ()
    reclaim: bool = False
    stop: bool = False
    ask: int = 0


@dataclass(frozen=True)
class State:
    """Never changed once made, so a failed commit leaves the cached one as it was."""

    record: SessionRecord
    engine: Session
    late: frozenset[str] = frozenset()
    """Questions scored after the finish, which the result leaves out."""


@dataclass(frozen=True)
class Move:
    state: State
    step: Step | None
    answer: View
    """With the questions as bare ids."""


def result_of(record: SessionRecord, stored: Mapping[str, Any]) -> Result:
    """One of the session's stored results, whichever release wrote it."""
    return Result.from_dict({**stored, "questions": record.questions, "method": record.settings["method"]})


def result_view(record: SessionRecord, stored: Mapping[str, Any]) -> View:
    result = result_of(record, stored)
    return {"result": result.to_dict(), "conclusion": conclusion(record.settings, result)}


def session_view(record: SessionRecord) -> View:
    return {
        "id": record.id,
        "bank": record.bank,
        "bank_version": record.bank_version,
        "model": record.model,
        "status": record.status,
        "pending": list(record.leases),
        **result_view(record, record.result),
        **record.settings,
        "engine_version": record.engine_version,
        "revision": record.revision,
        "history_status": record.history_status,
        "history_version": record.history_version,
        "created_at": timestamp(record.created_at),
        "updated_at": timestamp(record.updated_at),
        "finished_at": timestamp(record.finished_at),
    }


def replayed(state: State, record: SessionRecord, steps: Iterable[Step]) -> State:
    """The state after steps that are already in the store."""
    engine, late = state.engine.copy(), set(state.late)
    for step in steps:
        if engine.finished:
            late.update(step.scores, step.baseline_scores)
        engine.replay(map(Draw.from_dict, step.draws), step.scores, step.baseline_scores)
        if step.stopped:
            engine.stop()
    return State(record, engine, frozenset(late))


def _check_asked(engine: Session, leases: Mapping[str, float], questions: Iterable[str]) -> None:
    others = [question for question in questions if question not in leases]
    drawn = {draw.question for draw in engine.draws} if others else set()
    for question in others:
        position_of(engine.fitted.bank, question)
        if question not in drawn:
            raise NotAskedError(f"question {question!r} has not been asked in this session")


def _score_failures(engine: Session, failed: Sequence[str], score: float) -> None:
    # A question's first score stands, so this fills only what is missing.
    failures = dict.fromkeys(failed, score)
    engine.tell(failures, failures if engine.settings.paired else None)


def _added(told: Iterable[str], before: Mapping[str, float], after: Mapping[str, float]) -> dict[str, float]:
    return {question: after[question] for question in told if question in after and question not in before}


def _hand_out(
    engine: Session, record: SessionRecord, turn: Turn, now: float
) -> tuple[list[str], dict[str, float]]:
    """The questions that go out, and all the leases after that."""
    expiry = round(now + record.settings["lease_seconds"], 3)
    leases = {
        question: FREE if turn.reclaim else record.leases.get(question, FREE) for question in engine.pending
    }
    for questions, until in ((turn.renew, expiry), (turn.failed, FREE), (turn.release, FREE)):
        leases |= {question: until for question in questions if question in leases}
    questions = [question for question, until in leases.items() if until <= now][: turn.ask]
    if len(questions) < turn.ask:
        questions += engine.ask(turn.ask - len(questions))
    return questions, leases | dict.fromkeys(questions, expiry)


def _result(record: SessionRecord, engine: Session) -> Mapping[str, Any]:
    result = engine.result.to_stored()
    if record.status == "running":
        return result
    # A finished result is stored, never recomputed. Late scores only add to what was paid for.
    extra = result["scored"] - record.result["scored"]
    return {
        **record.result,
        "scored": result["scored"],
        "labels_saved": record.result["labels_saved"] - extra,
    }


def advance(state: State, turn: Turn, now: float) -> Move:
    """Raises if any part of the turn is invalid."""
    record, before, engine = state.record, state.engine, state.engine.copy()
    running = record.status == "running"
    _check_asked(engine, record.leases, [*turn.failed, *turn.release, *turn.renew])
    conflicts = engine.tell(turn.scores, turn.baseline_scores)
    if turn.failed and record.settings["failure_score"] is not None:
        _score_failures(engine, turn.failed, record.settings["failure_score"])
    stopped = turn.stop and running and not engine.finished
    if stopped:
        engine.stop()
    questions, leases = _hand_out(engine, record, turn, now) if running else ([], {})
    if engine.finished:
        questions, leases = [], {}

    draws = [draw.to_dict() for draw in engine.draws[len(before.draws) :]]
    scores = _added([*turn.scores, *turn.failed], before.scores, engine.scores)
    baseline_scores = _added(
        [*turn.baseline_scores, *turn.failed], before.baseline_scores, engine.baseline_scores
    )
    finishing = running and engine.finished
    step = None
    if draws or scores or baseline_scores or finishing:
        result = _result(record, engine)
        news = result if finishing or result != record.result else None
        step = Step(record.revision + 1, draws, scores, baseline_scores, stopped, news)
        record = replace(record, revision=step.revision, result=result, leases=leases, updated_at=now)
    elif leases != record.leases:
        record = replace(record, revision=record.revision + 1, leases=leases, updated_at=now)
    if finishing:
        joining = "waiting" if record.settings["add_to_history"] else None
        record = replace(record, status="finished", finished_at=now, history_status=joining)

    must_wait = turn.ask > 0 and not questions and record.status == "running"
    answer = {
        "questions": questions,
        "session": session_view(record),
        "conflicts": conflicts,
        "retry_after": RETRY_SECONDS if must_wait else None,
    }
    late = state.late if running else state.late.union(scores, baseline_scores)
    return Move(State(record, engine, late), step, answer)
