"""Queries on sessions' logs. A finished session's steps are packed, to about a fifth of their size."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from faqserve.store.records import SessionRecord, Step
from faqserve.store.tables import packed_steps, steps

PAGE = 200

_ADD = insert(steps)


def add(connection: Connection, added: Collection[tuple[str, Step]]) -> None:
    """Append steps to logs. Each comes with its session's id."""
    if added:
        connection.execute(_ADD, [{"session": session_id, **step.to_row()} for session_id, step in added])


def loose_rows(connection: Connection, session_id: str, after: int = -1) -> list[dict[str, Any]]:
    """The next page of the steps that are not packed."""
    query = select(steps).where(steps.c.session == session_id, steps.c.revision > after)
    return [row._asdict() for row in connection.execute(query.order_by(steps.c.revision).limit(PAGE))]


def read(connection: Connection, record: SessionRecord, after: int) -> Iterator[Step]:
    """The steps up to the record's revision, read a page at a time."""
    while after < record.revision:
        # Loose rows are read first, so that none is missed if they are packed between the two queries.
        rows = loose_rows(connection, record.id, after)
        later = select(packed_steps.c.steps).where(
            packed_steps.c.session == record.id, packed_steps.c.last_revision > after
        )
        rows = connection.scalar(later.order_by(packed_steps.c.last_revision).limit(1)) or rows
        if not rows:
            return
        yield from (Step.from_row(row) for row in rows if after < row["revision"] <= record.revision)
        after = rows[-1]["revision"]


def pack(connection: Connection, session_id: str, rows: Sequence[dict[str, Any]]) -> None:
    """Replace a session's first loose rows by one packed page."""
    last = rows[-1]["revision"]
    connection.execute(insert(packed_steps), {"session": session_id, "last_revision": last, "steps": rows})
    connection.execute(delete(steps).where(steps.c.session == session_id, steps.c.revision <= last))
