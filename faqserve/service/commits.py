"""The optimistic commit that sessions and studies share: work first, and lock only after losing a race."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from sqlalchemy import Connection

from faqserve.errors import InputError
from faqserve.service.views import View
from faqserve.store.database import Database, DuplicateError

S = TypeVar("S")


@dataclass(frozen=True)
class Outcome(Generic[S]):
    """What a request would do to a session or a study. Nothing is stored until `write` is called."""

    state: S
    answer: View
    write: Callable[[Connection], None]
    """Raises `DuplicateError` if the stored state has moved on, or the request's key has been used."""
    then: Callable[[], None] = lambda: None
    """Called once the write is committed."""


def commit(
    database: Database,
    cached: S | None,
    read: Callable[[Connection, bool], tuple[S, View | None]],
    work: Callable[[S, Connection | None], Outcome[S]],
    before_locking: Callable[[], object],
) -> tuple[S, View]:
    """Carry out a request exactly once, and return the committed state and the answer.

    The work is done outside any transaction if it can be, since on SQLite one holds up every session.

    Args:
        cached: The state as this process last saw it, if it has.
        read: Gives the stored state, which it locks if its second argument is true, and the answer that the
            request got before, if it is a repeat.
        work: Works the request out from a state. Under the lock, it also gets the transaction's connection.
        before_locking: Loads whatever `work` cannot load inside a transaction, such as a fit.
    """

    def without_lock(state: S) -> tuple[S, View]:
        outcome = work(state, None)
        with database.write() as connection:
            outcome.write(connection)
        outcome.then()
        return outcome.state, outcome.answer

    # The cached state is nearly always current and the request new, so the first try reads nothing.
    # A stale state can make valid input look wrong, so that error does not count yet.
    if cached is not None:
        with suppress(DuplicateError, InputError):
            return without_lock(cached)

    with database.read() as connection:
        state, earlier_answer = read(connection, False)
    if earlier_answer is not None:
        return state, earlier_answer
    with suppress(DuplicateError):
        return without_lock(state)

    # Others are racing for the same state. With retries alone, the slowest of them could lose every time.
    before_locking()
    with database.write() as connection:
        state, earlier_answer = read(connection, True)
        if earlier_answer is not None:
            return state, earlier_answer
        outcome = work(state, connection)
        outcome.write(connection)
    outcome.then()
    return outcome.state, outcome.answer
