"""Sessions in memory, kept in step with the store. Any replica can rebuild any session from its log."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pydantic_core import from_json
from sqlalchemy import Connection

from faqserve.adaptive.sessions.session import ENGINE_VERSION, Session
from faqserve.adaptive.sessions.settings import Settings
from faqserve.service.bank_cache import BankCache
from faqserve.service.cache import Cache, Slot
from faqserve.service.commits import Outcome, commit
from faqserve.service.errors import ConflictError, UnknownSessionError
from faqserve.service.idempotency import NO_KEY, IdempotencyKey, keep_answers
from faqserve.service.state import Move, State, Turn, advance, replayed, result_answer
from faqserve.service.views import View
from faqserve.store import blobs, replies, sessions, steps
from faqserve.store.database import Database, DuplicateError

_MOST_QUESTIONS_IN_A_BATCHED_TURN = 64


class TurnRequest(NamedTuple):
    """One request to a session."""

    session_id: str
    turn: Turn
    key: IdempotencyKey = NO_KEY


def write_moves(connection: Connection, moves: Sequence[tuple[State, Move, IdempotencyKey]]) -> None:
    """Write sessions' moves and their answers. Raises `DuplicateError` if another request came first.

    Each move comes with the state that it began from. Those of one session follow on from each other.
    """
    first = {state.record.id: state.record for state, _, _ in reversed(moves)}
    last = {state.record.id: move.state.record for state, move, _ in moves}
    if not sessions.advance(connection, [(first[session_id], record) for session_id, record in last.items()]):
        raise DuplicateError("another request changed the session first; try again")
    steps.add(connection, [(state.record.id, move.step) for state, move, _ in moves if move.step])
    for state, move, _ in moves:
        if state.record.status == "finished" and move.step and move.step.change:
            replies.unpack(connection, state.record.id, time.time())
    keep_answers(connection, [(key, move.answer) for _, move, key in moves])


def with_questions(state: State, answer: View) -> View:
    """Put the whole questions, each with its draw, in the place of the ids in a turn's answer."""
    bank, ids, draws = state.engine.bank, answer["questions"], answer["draws"]
    questions = (vars(bank.questions[bank.question_positions[id]]) for id in ids)
    shown = {name: value for name, value in answer.items() if name != "draws"}
    return shown | {"questions": [one | {"draw": draw} for one, draw in zip(questions, draws, strict=True)]}


def caught_up(connection: Connection, state: State, *, lock: bool = False) -> State:
    """Bring a state up to date with the store. With `lock`, no other writer can then change the session."""
    session_id, known = state.record.id, state.record.revision
    record = sessions.find(connection, session_id, lock=lock)
    if record is None:
        raise UnknownSessionError(session_id)
    if record.revision == known:
        return state
    return replayed(state, record, steps.read(connection, record, known))


def _earlier_answer(connection: Connection, state: State, key: IdempotencyKey) -> View | None:
    answer = key.earlier_answer(connection)
    if answer is not None and (session := answer["session"])["result"] is None:
        until_then = steps.read(connection, replace(state.record, revision=session["revision"]), -1)
        session |= result_answer(state.record, [step.result for step in until_then if step.result][-1])
    return answer


class LiveSessions:
    """Carries out asks and tells, on sessions that it keeps in memory."""

    def __init__(self, database: Database, bank_cache: BankCache, capacity: int) -> None:
        self._database = database
        self._bank_cache = bank_cache
        self.cache: Cache[State] = Cache(capacity)

    def current(self, session_id: str) -> State:
        """The session as it is committed now, with an engine that the caller may use as it likes."""
        slot = self.cache.slot(session_id)
        with slot.lock:
            state = self._refreshed(slot, session_id)
            return replace(state, engine=state.engine.copy())

    def remember(self, state: State) -> None:
        """Cache a state that was committed elsewhere, so that its predictor need not catch up."""
        slot = self.cache.slot(state.record.id)
        with slot.lock:
            if slot.value is None or slot.value.record.revision < state.record.revision:
                slot.value = state

    def take_turn(self, session_id: str, turn: Turn, key: IdempotencyKey = NO_KEY) -> View:
        """Carry out one turn, and answer once all that it did is committed."""
        slot = self.cache.slot(session_id)
        with slot.lock:
            slot.value, answer = self._commit(slot, session_id, turn, key)
            return with_questions(slot.value, answer)

    def suits_a_batch(self, request: TurnRequest) -> bool:
        """Whether the turn is quick enough for others to wait on it. PostgreSQL groups commits by itself."""
        turn = request.turn
        size = max(turn.ask, len(turn.observations), len(turn.failed))
        return self._database.is_sqlite and size <= _MOST_QUESTIONS_IN_A_BATCHED_TURN

    def take_turns(self, requests: Sequence[TurnRequest]) -> list[View | None]:
        """Carry out several turns in one commit. An answer of None leaves its turn to `take_turn`."""
        slots: dict[str, Slot[State]] = {}
        states: dict[str, State] = {}
        moves: dict[int, tuple[State, Move, IdempotencyKey]] = {}
        with ExitStack() as locks:
            for session_id in {request.session_id for request in requests}:
                slot = slots[session_id] = self.cache.slot(session_id)
                if slot.lock.acquire(blocking=False):
                    locks.callback(slot.lock.release)
                    if slot.value is not None:
                        states[session_id] = slot.value
            for place, (session_id, turn, key) in enumerate(requests):
                if (state := states.get(session_id)) is not None and state.record.status == "running":
                    # One turn's fault must not fail the others. It comes up again when that turn runs alone.
                    with suppress(Exception):
                        move = advance(state, turn, time.time())
                        moves[place], states[session_id] = (state, move, key), move.state
            if moves:
                try:
                    with self._database.write() as connection:
                        write_moves(connection, list(moves.values()))
                except DuplicateError:
                    return [None] * len(requests)
            for session_id, state in states.items():
                slots[session_id].value = state
        answers = {place: with_questions(state, move.answer) for place, (state, move, _) in moves.items()}
        return [answers.get(place) for place in range(len(requests))]

    def _commit(
        self, slot: Slot[State], session_id: str, turn: Turn, key: IdempotencyKey
    ) -> tuple[State, View]:
        known = slot.value or self._unplayed(session_id)

        def read(connection: Connection, lock: bool) -> tuple[State, View | None]:
            slot.value = state = caught_up(connection, slot.value or known, lock=lock)
            return state, _earlier_answer(connection, state, key)

        def work(state: State, _: Connection | None) -> Outcome[State]:
            move = advance(state, turn, time.time())
            return Outcome(move.state, move.answer, partial(write_moves, moves=[(state, move, key)]))

        # A finished session's keys may have been packed. A repeat would then not fail the commit.
        cached = slot.value if known.record.status == "running" else None
        return commit(self._database, cached, read, work, lambda: (slot.value or known).engine.fitted)

    def _refreshed(self, slot: Slot[State], session_id: str) -> State:
        state = slot.value or self._unplayed(session_id)
        with self._database.read() as connection:
            slot.value = caught_up(connection, state)
        return slot.value

    def _unplayed(self, session_id: str) -> State:
        with self._database.read() as connection:
            record = sessions.find(connection, session_id)
            settings = blobs.get(connection, session_id, "settings")
        if record is None or settings is None:
            raise UnknownSessionError(session_id)
        if record.engine_version > ENGINE_VERSION:
            raise ConflictError(
                f"a newer release of faqserve began session {session_id}: upgrade this server"
            )
        # A running session's fit is loaded now, while no transaction is open. A finished one seldom needs it.
        load_fit = partial(self._bank_cache.fitted, record.version_id)
        fit = load_fit() if record.status == "running" else load_fit
        bank = self._bank_cache.bank(record.version_id)
        engine = Session.on_bank(bank, fit, Settings.from_dict(from_json(settings)))
        return State(replace(record, revision=-1), engine)

    def forget(self, idle_since: float) -> None:
        """Drop idle sessions, and finished ones that would keep a bank in memory that its cache let go."""

        def unwanted(slot: Slot[State]) -> bool:
            record = slot.value and slot.value.record
            finished = (
                record and record.status == "finished" and record.version_id not in self._bank_cache.cache
            )
            return bool(finished) or slot.used_at < idle_since

        self.cache.drop(unwanted)
