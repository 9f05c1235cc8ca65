"""Sessions in memory, kept in step with the store. Any replica can rebuild any session from its log."""

import time
from contextlib import suppress
from dataclasses import replace

from pydantic_core import from_json
from sqlalchemy import Connection

from faqserve.adaptive.session import Session
from faqserve.adaptive.settings import Settings
from faqserve.errors import InputError
from faqserve.service.cache import Cache, Slot
from faqserve.service.contents import question_view
from faqserve.service.errors import UnknownSessionError
from faqserve.service.receipts import NO_RECEIPT, Receipt
from faqserve.service.shelf import Shelf
from faqserve.service.state import Move, State, Turn, advance, replayed
from faqserve.service.views import View
from faqserve.store import blobs, sessions
from faqserve.store.database import Database, DuplicateError


def _write(connection: Connection, state: State, move: Move, receipt: Receipt) -> None:
    if not sessions.advance(connection, state.record, move.state.record):
        raise DuplicateError("another request changed the session first; try again")
    if move.step is not None:
        sessions.add_step(connection, state.record.id, move.step)
    receipt.keep(connection, move.answer)


def _caught_up(connection: Connection, state: State, *, lock: bool = False) -> State:
    session_id, known = state.record.id, state.record.revision
    record = sessions.find(connection, session_id, lock=lock)
    if record is None:
        raise UnknownSessionError(session_id)
    if record.revision == known:
        return state
    return replayed(state, record, sessions.read_steps(connection, session_id, known, record.revision))


class LiveSessions:
    def __init__(self, database: Database, shelf: Shelf, capacity: int) -> None:
        self._database = database
        self._shelf = shelf
        self.cache: Cache[State] = Cache(capacity)

    def current(self, session_id: str) -> State:
        """The session as it is committed now, with an engine that the caller may use as it likes."""
        slot = self.cache.slot(session_id)
        with slot.lock:
            state = self._refreshed(slot, session_id)
            return replace(state, engine=state.engine.copy())

    def take_turn(self, session_id: str, turn: Turn, receipt: Receipt = NO_RECEIPT) -> View:
        """Answers only once all that the turn did is committed."""
        slot = self.cache.slot(session_id)
        with slot.lock:
            answer = self._commit(slot, session_id, turn, receipt)
            assert slot.value is not None
            bank = slot.value.engine.fitted.bank
        positions = (bank.question_positions[question] for question in answer["questions"])
        return answer | {"questions": [question_view(bank.questions[position]) for position in positions]}

    def _commit(self, slot: Slot[State], session_id: str, turn: Turn, receipt: Receipt) -> View:
        # The cached state is nearly always current and the request new, so first try with no read at all.
        # A stale state or a used key fails the commit; a stale state can also make valid input look wrong.
        if slot.value is not None:
            with suppress(DuplicateError, InputError):
                return self._commit_if_current(slot, slot.value, turn, receipt)
        state = self._refreshed(slot, session_id)
        if self._database.is_sqlite:
            # SQLite's lock stops every session, so the predictor should still work outside it.
            with self._database.read() as connection:
                if (answer := receipt.earlier_answer(connection)) is not None:
                    return answer
            with suppress(DuplicateError):
                return self._commit_if_current(slot, state, turn, receipt)
        # Replicas are racing for this session. Under the lock, each one gets its turn.
        with self._database.write() as connection:
            slot.value = state = _caught_up(connection, state, lock=True)
            if (answer := receipt.earlier_answer(connection)) is not None:
                return answer
            move = advance(state, turn, time.time())
            _write(connection, state, move, receipt)
        slot.value = move.state
        return move.answer

    def _commit_if_current(self, slot: Slot[State], state: State, turn: Turn, receipt: Receipt) -> View:
        move = advance(state, turn, time.time())
        self._database.write_together(lambda connection: _write(connection, state, move, receipt))
        slot.value = move.state
        return move.answer

    def _refreshed(self, slot: Slot[State], session_id: str) -> State:
        state = slot.value or self._unplayed(session_id)
        with self._database.read() as connection:
            slot.value = _caught_up(connection, state)
        return slot.value

    def _unplayed(self, session_id: str) -> State:
        with self._database.read() as connection:
            record = sessions.find(connection, session_id)
            settings = blobs.get(connection, session_id, "settings")
        if record is None or settings is None:
            raise UnknownSessionError(session_id)
        fitted = self._shelf.fitted(record.version_id)
        engine = Session.from_settings(fitted, Settings.from_dict(from_json(settings)))
        return State(replace(record, revision=-1), engine)

    def forget(self, idle_since: float) -> None:
        """Drop idle sessions, and those that would keep a bank in memory after the shelf has let it go."""

        def unwanted(slot: Slot[State]) -> bool:
            state = slot.value
            return slot.used_at < idle_since or (
                state is not None and state.record.version_id not in self._shelf.cache
            )

        self.cache.drop(unwanted)
