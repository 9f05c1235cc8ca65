"""A session as its log has left it, and how one request moves it on. Nothing here touches the store."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from faqserve.adaptive.sessions.observations import Observation
from faqserve.adaptive.sessions.results import Result
from faqserve.adaptive.sessions.session import Session
from faqserve.reports.conclusion import conclusion
from faqserve.service.views import View, timestamp
from faqserve.store.records import SessionRecord, Step

RETRY_SECONDS = 0.5
FREE = 0.0
"""The lease of a question that may go out at once."""


@dataclass(frozen=True)
class Turn:
    """All that a request can ask of a session, in the order in which it happens."""

    observations: Sequence[Observation] = ()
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


def result_view(record: SessionRecord, result: Result) -> View:
    return {"result": result.to_dict(), "conclusion": conclusion(vars(record.settings), result)}


def session_view(record: SessionRecord) -> View:
    return {
        "id": record.id,
        "bank": record.bank,
        "bank_version": record.bank_version,
        "model": record.model,
        "status": record.status,
        "pending": list(record.leases),
        **result_view(record, record.result),
        **vars(record.settings),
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
            late.update(observation.question for observation in step.observations)
        engine.log.extend(step.draws, step.observations)
        if step.stopped:
            engine.stop()
    return State(record, engine, frozenset(late))


def _failures(engine: Session, failed: Sequence[str], score: float) -> list[Observation]:
    """A model's first score for a question stands, so these fill only what is missing."""
    models = range(engine.log.estimand.models)
    return [Observation(score, question=question, model=model) for question in failed for model in models]


def _hand_out(
    engine: Session, record: SessionRecord, turn: Turn, now: float
) -> tuple[list[str], dict[str, float]]:
    """The questions that go out, and all the leases after that."""
    expiry = round(now + record.settings.lease_seconds, 3)
    leases = {
        question: FREE if turn.reclaim else record.leases.get(question, FREE) for question in engine.pending
    }
    for questions, until in ((turn.renew, expiry), (turn.failed, FREE), (turn.release, FREE)):
        leases |= {question: until for question in questions if question in leases}
    questions = [question for question, until in leases.items() if until <= now][: turn.ask]
    if len(questions) < turn.ask:
        questions += engine.ask(turn.ask - len(questions))
    return questions, leases | dict.fromkeys(questions, expiry)


def _result(record: SessionRecord, engine: Session) -> Result:
    if record.status == "running":
        return engine.result
    # A finished result is stored, never recomputed. Late scores only add to what was paid for.
    scored = engine.log.scored
    return replace(record.result, scored=scored, labels_saved=record.result.random_labels - scored)


def advance(state: State, turn: Turn, now: float) -> Move:
    """Raises if any part of the turn is invalid."""
    record, before, engine = state.record, state.engine.log, state.engine.copy()
    running = record.status == "running"
    for question in (*turn.failed, *turn.release, *turn.renew):
        engine.first_draw(question)
    conflicts = engine.observe(turn.observations)
    if record.settings.failure_score is not None:
        engine.observe(_failures(engine, turn.failed, record.settings.failure_score))
    stopped = turn.stop and running and not engine.finished
    if stopped:
        engine.stop()
    questions, leases = _hand_out(engine, record, turn, now) if running else ([], {})
    if engine.finished:
        questions, leases = [], {}

    draws = engine.log.draws[len(before.draws) :]
    observations = engine.log.observations[len(before.observations) :]
    finishing = running and engine.finished
    step = None
    if draws or observations or finishing:
        result = _result(record, engine)
        news = result if finishing or result != record.result else None
        step = Step(record.revision + 1, draws, observations, stopped, news)
        record = replace(record, revision=step.revision, result=result, leases=leases, updated_at=now)
    elif leases != record.leases:
        record = replace(record, revision=record.revision + 1, leases=leases, updated_at=now)
    if finishing:
        joining = "waiting" if record.settings.add_to_history else None
        record = replace(record, status="finished", finished_at=now, history_status=joining)

    must_wait = turn.ask > 0 and not questions and record.status == "running"
    answer = {
        "questions": questions,
        "session": session_view(record),
        "conflicts": conflicts,
        "retry_after": RETRY_SECONDS if must_wait else None,
    }
    late = state.late if running else state.late.union(one.question for one in observations)
    return Move(State(record, engine, late), step, answer)
