"""Queries on sessions and their logs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, exists, func, insert, select, update

from faqserve.store import blobs
from faqserve.store.tables import session_tags, sessions, steps, versions


@dataclass(frozen=True)
class SessionRecord:
    id: str
    version_id: str
    bank: str
    bank_version: int
    questions: int
    """Of that version of the bank, in whose row it is stored."""
    model: str
    engine_version: int
    settings: Mapping[str, Any]
    status: str
    revision: int
    """Grows with every change. A writer commits only if it is still the one that the writer read."""
    result: Mapping[str, Any]
    leases: Mapping[str, float]
    """When each question that is out may go out again, in draw order."""
    created_at: float
    updated_at: float
    finished_at: float | None = None
    history_status: str | None = None
    history_version: int | None = None


@dataclass(frozen=True)
class Step:
    """What one request added to a session's log."""

    revision: int
    draws: Sequence[Mapping[str, Any]]
    scores: Mapping[str, float]
    baseline_scores: Mapping[str, float]
    stopped: bool
    result: Mapping[str, Any] | None


@dataclass(frozen=True)
class SessionFilter:
    bank: str | None = None
    bank_version: int | None = None
    model: str | None = None
    status: str | None = None
    tags: Sequence[str] = ()
    search: str | None = None


# Built once, because every ask and tell runs them.
_RECORDS = select(
    sessions,
    select(versions.c.questions).where(versions.c.id == sessions.c.version_id).label("questions"),
)
_FIND = _RECORDS.where(sessions.c.id == bindparam("session_id"))
_ADVANCE = update(sessions).where(
    sessions.c.id == bindparam("session_id"), sessions.c.revision == bindparam("read_revision")
)
_AT_EVERY_TURN = ("revision", "result", "leases", "updated_at")
_AT_THE_FINISH = (*_AT_EVERY_TURN, "status", "finished_at", "history_status")
_ADD_STEP = insert(steps)
_STEP_COLUMNS = [column for column in steps.c if column.name != "session"]


def _record(row: Row[*tuple[Any, ...]]) -> SessionRecord:
    return SessionRecord(**row._asdict())


def add(connection: Connection, record: SessionRecord, tags: Collection[str]) -> None:
    connection.execute(insert(sessions), {column.name: getattr(record, column.name) for column in sessions.c})
    if tags:
        connection.execute(insert(session_tags), [{"session": record.id, "tag": tag} for tag in tags])


def find(connection: Connection, session_id: str, *, lock: bool = False) -> SessionRecord | None:
    row = connection.execute(_FIND.with_for_update() if lock else _FIND, {"session_id": session_id}).first()
    return None if row is None else _record(row)


def search(
    connection: Connection, wanted: SessionFilter, before: str | None, limit: int
) -> list[SessionRecord]:
    """The newest first."""
    query = _RECORDS.order_by(sessions.c.id.desc()).limit(limit)
    for name in ("bank", "bank_version", "model", "status"):
        if getattr(wanted, name) is not None:
            query = query.where(sessions.c[name] == getattr(wanted, name))
    for tag in wanted.tags:
        query = query.where(
            exists().where(session_tags.c.session == sessions.c.id, session_tags.c.tag == tag)
        )
    if wanted.search:
        query = query.where(sessions.c.model.icontains(wanted.search, autoescape=True))
    if before is not None:
        query = query.where(sessions.c.id < before)
    return [_record(row) for row in connection.execute(query)]


def advance(connection: Connection, changes: Collection[tuple[SessionRecord, SessionRecord]]) -> bool:
    """Write each new record over its old one. False if a stored one is no longer the old: roll back then."""
    going_on: list[dict[str, Any]] = []
    finishing: list[dict[str, Any]] = []
    for old, new in changes:
        finishes = new.status != old.status
        values = {name: getattr(new, name) for name in (_AT_THE_FINISH if finishes else _AT_EVERY_TURN)}
        values |= {"session_id": old.id, "read_revision": old.revision}
        (finishing if finishes else going_on).append(values)
    return all(
        connection.execute(_ADVANCE, rows).rowcount == len(rows) for rows in (going_on, finishing) if rows
    )


def add_steps(connection: Connection, added: Collection[tuple[str, Step]]) -> None:
    if added:
        connection.execute(_ADD_STEP, [{"session": session_id, **vars(step)} for session_id, step in added])


def read_steps(connection: Connection, session_id: str, after: int, through: int) -> list[Step]:
    query = select(*_STEP_COLUMNS).where(
        steps.c.session == session_id, steps.c.revision > after, steps.c.revision <= through
    )
    return [Step(**row._asdict()) for row in connection.execute(query.order_by(steps.c.revision))]


def read_results(connection: Connection, session_id: str, after: int, limit: int) -> list[Step]:
    """The steps that changed the result."""
    query = select(*_STEP_COLUMNS).where(
        steps.c.session == session_id, steps.c.revision > after, steps.c.result.is_not(None)
    )
    return [
        Step(**row._asdict()) for row in connection.execute(query.order_by(steps.c.revision).limit(limit))
    ]


def revisions(connection: Connection, session_ids: Collection[str]) -> dict[str, int]:
    query = select(sessions.c.id, sessions.c.revision).where(sessions.c.id.in_(session_ids))
    return {row.id: row.revision for row in connection.execute(query)}


def waiting_for_history(connection: Connection, quiet_since: float) -> list[SessionRecord]:
    query = _RECORDS.where(sessions.c.history_status == "waiting", sessions.c.updated_at <= quiet_since)
    return [_record(row) for row in connection.execute(query.order_by(sessions.c.finished_at))]


def settle_history(connection: Connection, record: SessionRecord, status: str, version: int | None) -> bool:
    """Record where the session's scores went, unless it has changed since it was read."""
    values = {"history_status": status, "history_version": version, "revision": record.revision + 1}
    values |= {"session_id": record.id, "read_revision": record.revision}
    return connection.execute(_ADVANCE, values).rowcount == 1


def count_by_status(connection: Connection) -> dict[str, int]:
    query = select(sessions.c.status, func.count()).group_by(sessions.c.status)
    return {row[0]: row[1] for row in connection.execute(query)}


def remove(connection: Connection, session_id: str) -> bool:
    blobs.remove(connection, [session_id])
    return connection.execute(delete(sessions).where(sessions.c.id == session_id)).rowcount == 1
