"""Idempotency: a request's answer is committed with its effect, and a repeat gets that answer."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sqlalchemy import Connection

from faqserve.service.errors import KeyReusedError
from faqserve.service.limits import REPLY_SECONDS
from faqserve.service.views import View
from faqserve.store import replies
from faqserve.store.database import Database, DuplicateError


@dataclass(frozen=True)
class IdempotencyKey:
    """What tells a repeated request from a new one."""

    digest: str | None = None
    """A hash of the caller's key together with the route. Without one, nothing is remembered."""
    fingerprint: str = ""
    """A hash of the request's content."""
    session: str | None = None
    """For a turn, its session, with whose log the answer is packed in the end."""

    def earlier_answer(self, connection: Connection) -> View | None:
        """The answer that this key got before, or None. Raises if the key came with another request."""
        reply = None if self.digest is None else replies.find(connection, self.digest, self.session)
        if reply is None:
            return None
        fingerprint, answer = reply
        # A migration blanks the fingerprints that an earlier release worked out in another way.
        if fingerprint not in (self.fingerprint, ""):
            raise KeyReusedError("this Idempotency-Key came with a different request before: use a new key")
        return dict(answer)

    def keep(self, connection: Connection, answer: View) -> View:
        """Store the answer, in the transaction that holds the request's effect."""
        keep_answers(connection, [(self, answer)])
        return answer


NO_KEY = IdempotencyKey()


def keep_answers(connection: Connection, answers: Iterable[tuple[IdempotencyKey, View]]) -> None:
    """Store each answer under its key, in the transaction that holds the requests' effects."""
    kept = [
        {"key": key.digest, "fingerprint": key.fingerprint, "session": key.session, "body": answer}
        for key, answer in answers
        if key.digest is not None
    ]
    replies.add(connection, kept, time.time())


def once(database: Database, key: IdempotencyKey, action: Callable[[], View], attempts: int = 10) -> View:
    """Run an action that calls `key.keep`, unless it has run. Tries again when it loses a race."""
    while True:
        with database.read() as connection:
            answer = key.earlier_answer(connection)
        if answer is not None:
            return answer
        try:
            return action()
        except DuplicateError:
            attempts -= 1
            if attempts == 0:
                raise


def forget_old_replies(database: Database) -> None:
    """Delete the stored answers that are too old to be repeated."""
    # Small transactions, because on SQLite each one holds up every session.
    batch = removed = 500
    while removed == batch:
        with database.write() as connection:
            removed = replies.remove_older(connection, time.time() - REPLY_SECONDS, batch)
