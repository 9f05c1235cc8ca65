"""Queries on access tokens. Only a token's hash is stored."""

from dataclasses import dataclass

from sqlalchemy import Connection, insert, select, update

from faqserve.store.tables import tokens


@dataclass(frozen=True)
class TokenRecord:
    digest: str
    name: str
    role: str
    created_at: float
    revoked_at: float | None = None


def add(connection: Connection, record: TokenRecord) -> None:
    connection.execute(insert(tokens), vars(record))


def every(connection: Connection) -> list[TokenRecord]:
    rows = connection.execute(select(tokens).order_by(tokens.c.created_at))
    return [TokenRecord(**row._asdict()) for row in rows]


def revoke(connection: Connection, name: str, now: float) -> bool:
    statement = update(tokens).where(tokens.c.name == name, tokens.c.revoked_at.is_(None))
    return connection.execute(statement.values(revoked_at=now)).rowcount > 0
