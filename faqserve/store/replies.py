"""The answers to requests that carried an idempotency key. A finished session's are packed into one row."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select

from faqserve.store.tables import replies

# Packing holds up other writers. The answers to a longer session's further turns just expire.
_MOST_PACKED = 2000
_FIND = select(replies.c.fingerprint, replies.c.body).where(replies.c.key == bindparam("key"))
_ADD = insert(replies)


def find(connection: Connection, key: str, session_id: str | None) -> Sequence[Any] | None:
    """The fingerprint and the answer that are stored under a key, loose or packed with the session's."""
    found = connection.execute(_FIND, {"key": key}).first()
    if found is not None or session_id is None:
        return found
    packed = connection.scalar(select(replies.c.packed).where(replies.c.key == session_id))
    return packed.get(key) if packed else None


def add(connection: Connection, rows: Collection[Mapping[str, Any]], now: float) -> None:
    """Store answers. A key that is used already fails the transaction."""
    if rows:
        connection.execute(_ADD, [{**row, "created_at": now} for row in rows])


def pack(connection: Connection, session_id: str, since: float, now: float) -> None:
    """Replace a finished session's answers by one packed row."""
    keys = select(replies.c.key).where(replies.c.created_at >= since, replies.c.session == session_id)
    taken = delete(replies).where(replies.c.key.in_(keys.limit(_MOST_PACKED)))
    rows = connection.execute(taken.returning(replies.c.key, replies.c.fingerprint, replies.c.body))
    if packed := {key: reply for key, *reply in rows}:
        for _, body in packed.values():
            # Most of an answer's size, and the session's log has them too.
            body["session"] |= {"result": None, "conclusion": None, "line": None}
        add(connection, [{"key": session_id, "fingerprint": "", "body": {}, "packed": packed}], now)


def unpack(connection: Connection, session_id: str, now: float) -> None:
    """Turn a session's packed answers back into rows.

    For a session that goes on, whose turns rely on a used key being a row of its own.
    """
    packed = connection.scalar(delete(replies).where(replies.c.key == session_id).returning(replies.c.packed))
    rows = [
        {"key": key, "fingerprint": fingerprint, "session": session_id, "body": body}
        for key, (fingerprint, body) in (packed or {}).items()
    ]
    add(connection, rows, now)


def remove_older(connection: Connection, than: float, limit: int) -> int:
    """Delete up to `limit` answers from before this time, and return how many."""
    oldest = select(replies.c.key).where(replies.c.created_at < than).limit(limit)
    return connection.execute(delete(replies).where(replies.c.key.in_(oldest))).rowcount
