"""Queries on the grades that people gave. Rows are only ever added."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from faqserve.store.tables import grades


class Grade(NamedTuple):
    """What one person did with one question."""

    question: str
    scores: list[float] | None
    """The model's and any baseline's. None for a skip."""
    stands: bool
    """Whether it took effect. It does not if the question had another person's grade by then."""
    grader: str
    token: str | None
    """The name of the access token that it came with."""
    created_at: float


def read(connection: Connection, session_id: str) -> list[Grade]:
    """A session's grades, the oldest first."""
    query = select(*(grades.c[name] for name in Grade._fields)).where(grades.c.session == session_id)
    return [Grade(*row) for row in connection.execute(query.order_by(grades.c.number))]


def add(connection: Connection, session_id: str, count: int, new: Sequence[Grade]) -> None:
    """Store further grades after the `count` that a session has."""
    rows = [grade._asdict() | {"session": session_id, "number": n} for n, grade in enumerate(new, count)]
    if rows:
        connection.execute(insert(grades), rows)
