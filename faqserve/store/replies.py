"""The answers to requests that carried an idempotency key."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, insert, select

from faqserve.store.tables import replies

_FIND = select(replies.c.fingerprint, replies.c.body).where(replies.c.key == bindparam("key"))
_ADD = insert(replies)


def find(connection: Connection, key: str) -> Row[str, Any] | None:
    return connection.execute(_FIND, {"key": key}).first()


def add(connection: Connection, added: Collection[tuple[str, str, Any]], now: float) -> None:
    """Each is a key, a fingerprint and a body."""
    if added:
        rows = [
            {"key": key, "fingerprint": mark, "body": body, "created_at": now} for key, mark, body in added
        ]
        connection.execute(_ADD, rows)


def remove_older(connection: Connection, than: float, limit: int) -> int:
    oldest = select(replies.c.key).where(replies.c.created_at < than).limit(limit)
    return connection.execute(delete(replies).where(replies.c.key.in_(oldest))).rowcount
