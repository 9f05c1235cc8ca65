"""The answers to requests that carried an idempotency key."""

from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, insert, select

from faqserve.store.tables import replies

_FIND = select(replies.c.fingerprint, replies.c.body).where(replies.c.key == bindparam("key"))
_ADD = insert(replies)


def find(connection: Connection, key: str) -> Row[str, Any] | None:
    return connection.execute(_FIND, {"key": key}).first()


def add(connection: Connection, key: str, fingerprint: str, body: Any, now: float) -> None:
    connection.execute(_ADD, {"key": key, "fingerprint": fingerprint, "body": body, "created_at": now})


def remove_older(connection: Connection, than: float, limit: int) -> int:
    oldest = select(replies.c.key).where(replies.c.created_at < than).limit(limit)
    return connection.execute(delete(replies).where(replies.c.key.in_(oldest))).rowcount
