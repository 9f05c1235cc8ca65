"""Queries on access tokens. Only a token's hash is stored."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update

from faqserve.store.tables import tokens


def add(connection: Connection, digest: str, name: str, role: str, now: float) -> None:
    """Insert a token's hash."""
    connection.execute(insert(tokens).values(digest=digest, name=name, role=role, created_at=now))


def every(connection: Connection) -> Sequence[Row[*tuple[Any, ...]]]:
    """All the tokens, revoked or not, the oldest first."""
    return connection.execute(select(tokens).order_by(tokens.c.created_at)).all()


def revoke(connection: Connection, name: str, now: float) -> bool:
    """Revoke the active token with this name. Return False if there is none."""
    statement = update(tokens).where(tokens.c.name == name, tokens.c.revoked_at.is_(None))
    return connection.execute(statement.values(revoked_at=now)).rowcount > 0
