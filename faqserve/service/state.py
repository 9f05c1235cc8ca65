"""A session as its log has left it, and how one request moves it on. Nothing here touches the store."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sessions.changes import Change, NewLimits
from faqserve.adaptive.sessions.log import Key
from faqserve.adaptive.sessions.observations import Observation
from faqserve.adaptive.sessions.results import Result
from faqserve.adaptive.sessions.revising import go_on_without
from faqserve.adaptive.sessions.session import ENGINE_VERSION, Session
from faqserve.adaptive.sessions.summary import with_spending
from faqserve.errors import ScoreError
from faqserve.reports.views.session import session_line
from faqserve.reports.views.session_conclusion import session_conclusion
from faqserve.service.errors import ConflictError
from faqserve.service.views import View, timestamp
from faqserve.store.records import MAX_TAGS, SessionRecord, Step
from faqserve_client.formats.identity import LOWER_TAG

RETRY_SECONDS = 0.5
FREE = 0.0
"""The lease of a question that may go out at once."""
NEVER = 1e15
"""That of a question that was skipped."""


@dataclass(frozen=True)
class Turn:
    """All that a request can ask of a session, in the order in which it happens."""

    observations: Sequence[Observation] = ()
    failed: Sequence[str | int] = ()
    """This and the next two hold question ids, or the indices of draws."""
    release: Sequence[str | int] = ()
    renew: Sequence[str | int] = ()
    reclaim: bool = False
    wait: bool = True
    """False if the questions that are out seem stuck."""
    skipped: Collection[str] = ()
    """All the questions whose scores will not come."""
    stop: bool = False
    ask: int = 0
    lease_seconds: float | None = None
    """For the questions that go out, if not the session's."""
    extend: NewLimits | None = None
    scorer: dict[str, str] | None = None
    """Each of these two comes alone."""
    replace_scorer: bool = False
    lower_is_better: bool = False


@dataclass(frozen=True)
class State:
    """A session as it is stored, with the engine that has replayed its log.

    Never changed once made, so a failed commit leaves the cached one as it was.
    """

    record: SessionRecord
    engine: Session
    late: frozenset[Key] = frozenset()
    """What was scored after the finish."""


@dataclass(frozen=True)
class Move:
    """What a request does to a session: the new state, the step for its log, and the answer."""

    state: State
    step: Step | None
    answer: View
    """With the questions as bare ids, and their `draws` beside them."""


def result_answer(record: SessionRecord, result: Result) -> View:
    """A session's result, with its conclusion and its line, as answers show them."""
    settings = vars(record.settings)
    words = {"conclusion": session_conclusion(settings, result), "line": session_line(settings, result)}
    return {"result": result.to_dict(), **words}


def session_answer(record: SessionRecord) -> View:
    """A session as answers show it."""
    pending, draws = list(record.leases), None
    if record.settings.repeats:
        names = [name.split(" ", 1) for name in pending]
        pending, draws = [question for _, question in names], [int(index) for index, _ in names]
    return {
        "id": record.id,
        "bank": record.bank,
        "bank_version": record.bank_version,
        "model": record.model,
        "study": record.study,
        "status": record.status,
        "resting": record.resting,
        "pending": pending,
        "pending_draws": draws,
        **result_answer(record, record.result),
        "view": None,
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
            late.update(map(engine.log.key, step.observations))
        engine.log.extend(step.draws, step.observations)
        if step.change is not None:
            engine.apply(step.change)
            late = late if engine.finished and not step.change.limits else set()
        # Whether it had finished is read, not worked out: the engine that wrote the step may be an older one.
        if step.result is not None:
            engine.log.restore(step.result)
    if record.status == "running":
        engine.log.check()
    return State(record, engine, frozenset(late))


def _failures(engine: Session, failed: Sequence[Draw], score: float) -> list[Observation]:
    """A model's first score for a draw stands, so these fill only what is missing. They cost nothing."""
    cost = None if engine.settings.max_cost is None else 0.0
    tokens = None if engine.settings.max_tokens_total is None else 0
    indices, models = dict.fromkeys(draw.index for draw in failed), range(engine.log.estimand.models)
    declared, scale = engine.settings.metrics, engine.bank.scale
    if failed and any(metric.most for metric in declared.values()):
        raise ScoreError("only the runner knows a ratio's denominator: send a score for the failed question")
    # Each further metric gets the same place on its own scale.
    metrics = {
        name: one.scale_on(engine.bank).from_unit(scale.to_unit(score)) for name, one in declared.items()
    }
    return [
        Observation(score, cost, tokens, metrics, draw=index, model=model)
        for index in indices
        for model in models
    ]


def _draws_named(engine: Session, names: Iterable[str | int]) -> list[Draw]:
    draws = []
    for name in names:
        if isinstance(name, str) and engine.settings.repeats:
            raise ScoreError(
                f"this session asks questions again, so name the draw and not question {name!r}: "
                "send scores as `observations`. A retry could otherwise pass for a fresh sample"
            )
        draws.append(engine.draw_of(name))
    return draws


def lease_name(engine: Session, draw: Draw) -> str:
    return f"{draw.index} {draw.question}" if engine.settings.repeats else draw.question


def _hand_out(
    engine: Session, record: SessionRecord, turn: Turn, now: float
) -> tuple[list[Draw], dict[str, float]]:
    """The draws that go out, and all the leases after that."""
    expiry = round(now + (turn.lease_seconds or record.settings.lease_seconds), 3)
    pending = {lease_name(engine, draw): draw for draw in engine.log.pending}
    leases = {name: FREE if turn.reclaim else record.leases.get(name, FREE) for name in pending}
    for named, until in (
        (turn.renew, expiry),
        (turn.failed, FREE),
        (turn.release, FREE),
        (turn.skipped, NEVER),
    ):
        names = (lease_name(engine, draw) for draw in _draws_named(engine, named))
        leases |= {name: until for name in names if name in leases}
    draws = [pending[name] for name, until in leases.items() if until <= now][: turn.ask]
    new = engine.new_draws(turn.ask - len(draws))
    # A wave is drawn whole, and the part that the caller has no room for waits for the next ask.
    leases |= {lease_name(engine, draw): FREE for draw in new}
    draws = (draws + new)[: turn.ask]
    return draws, leases | {lease_name(engine, draw): expiry for draw in draws}


def _result(record: SessionRecord, engine: Session) -> Result:
    if record.status == "running" or record.engine_version == ENGINE_VERSION:
        return engine.result
    # What an older engine finished stays as it was stored. Late scores only add to what was paid for.
    return with_spending(record.result, engine.log.spent)


def changed(state: State, change: Change, draws: Sequence[Draw], now: float) -> Move:
    """Work out the move that applies an extension, a correction, or new limits from the session's study."""
    record, engine = state.record, state.engine.copy()
    engine.log.extend(draws)
    engine.apply(change)
    reopens = change.limits is not None or (state.engine.finished and not engine.finished)
    shown = dict(change.limits or {}) | ({"allowance": change.stint.allowance} if change.stint else {})
    record = replace(record, settings=record.settings.model_copy(update=shown))
    if reopens:
        # A row that it has in the history stays until the next finish replaces it.
        joined = "added" if record.history_version else None
        record = replace(record, status="running", finished_at=None, history_status=joined)
    record = _on_this_engine(record)
    result = _result(record, engine)
    step = Step(record.revision + 1, draws, result=result if result != record.result else None, change=change)
    pending = [] if engine.finished else [lease_name(engine, draw) for draw in engine.log.pending]
    leases = {name: record.leases.get(name, FREE) for name in pending}
    record = replace(record, revision=step.revision, result=result, leases=leases, updated_at=now)
    if engine.finished and record.status == "running":
        record = _finished(record, now)
    answer = {"questions": [], "draws": [], "session": session_answer(record)}
    return Move(State(record, engine, frozenset() if reopens else state.late), step, answer)


def _on_this_engine(record: SessionRecord) -> SessionRecord:
    """A running session goes on under today's engine, which is valid for any logged chances."""
    older = record.status == "running" and record.engine_version < ENGINE_VERSION
    return replace(record, engine_version=ENGINE_VERSION) if older else record


def _finished(record: SessionRecord, now: float) -> SessionRecord:
    joining = "waiting" if record.settings.add_to_history else None
    return replace(record, status="finished", finished_at=now, history_status=joining)


def refuse_member(record: SessionRecord, action: str) -> None:
    """Raise `ConflictError` if the session belongs to a study, which must be acted on instead."""
    if record.study is not None:
        raise ConflictError(f"session {record.id} belongs to study {record.study}: {action} that instead")


def _with_scorer(state: State, turn: Turn, now: float) -> Move:
    record = state.record
    in_use = record.result.scored or any(until > now for until in record.leases.values())
    if in_use and record.settings.scorer not in (None, turn.scorer) and not turn.replace_scorer:
        raise ConflictError(f"session {record.id} is being scored by another model, or with other settings")
    news: dict[str, object] = {"scorer": turn.scorer} if record.status == "running" else {}
    if turn.lower_is_better and LOWER_TAG not in record.settings.tags:
        if len(record.settings.tags) == MAX_TAGS:
            raise ConflictError(f"session {record.id} has no room for the tag {LOWER_TAG!r}")
        news["tags"] = [*record.settings.tags, LOWER_TAG]
    if news:
        settings = record.settings.model_copy(update=news)
        record = replace(record, settings=settings, revision=record.revision + 1, updated_at=now)
    return Move(
        replace(state, record=record), None, {"questions": [], "draws": [], "session": session_answer(record)}
    )


def advance(state: State, turn: Turn, now: float) -> Move:
    """Work out the move that a turn makes, leaving `state` as it is. Raises if any part is invalid."""
    if turn.scorer is not None:
        return _with_scorer(state, turn, now)
    if turn.stop or turn.extend is not None:
        refuse_member(state.record, "stop" if turn.stop else "extend")
    if turn.extend is not None:
        if state.record.status == "running":
            raise ConflictError(f"session {state.record.id} cannot be extended: it has not finished")
        return changed(state, state.engine.extension(turn.extend), (), now)
    record, before, engine = state.record, state.engine.log, state.engine.copy()
    running = record.status == "running"
    failed, *_ = (_draws_named(engine, named) for named in (turn.failed, turn.release, turn.renew))
    _draws_named(engine, (one.question for one in turn.observations if one.draw is None))
    conflicts = engine.observe(turn.observations)
    named = ((before.draws[one.draw], one.model) for one in turn.observations if one.draw is not None)
    repeated = dict.fromkeys(draw.index for draw, model in named if before.key(draw) in before.scores[model])
    if record.settings.failure_score is not None:
        engine.observe(_failures(engine, failed, record.settings.failure_score))
    if not turn.wait:
        engine.go_on()
    if turn.skipped:
        go_on_without(engine, turn.skipped)
    if turn.stop and running and not engine.finished:
        engine.stop()
    questions, leases = _hand_out(engine, record, turn, now) if running else ([], {})
    if engine.finished:
        questions, leases = [], {}

    draws = engine.log.draws.entries[len(before.draws.entries) :]
    observations = engine.log.observations[len(before.observations) :]
    finishing = running and engine.finished
    step = None
    if draws or observations or finishing:
        record = _on_this_engine(record)
        result = _result(record, engine)
        news = result if finishing or result != record.result else None
        step = Step(record.revision + 1, draws, observations, news)
        record = replace(record, revision=step.revision, result=result, leases=leases, updated_at=now)
    elif leases != record.leases:
        record = replace(record, revision=record.revision + 1, leases=leases, updated_at=now)
    if finishing:
        record = _finished(record, now)

    must_wait = turn.ask > 0 and not questions and record.status == "running"
    answer = {
        "questions": [draw.question for draw in questions],
        "draws": [draw.index for draw in questions],
        "repeated": list(repeated),
        "session": session_answer(record),
        "conflicts": conflicts,
        "retry_after": RETRY_SECONDS if must_wait else None,
    }
    late = state.late if running else state.late.union(map(before.key, observations))
    return Move(State(record, engine, late), step, answer)
