"""Queries on sessions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, exists, false, insert, select, update

from faqserve.adaptive.sessions.results import Result
from faqserve.store import blobs
from faqserve.store.records import SessionRecord, ShownSettings
from faqserve.store.searching import first_matches, mentions
from faqserve.store.tables import session_tags, sessions

SERIES_TAG = "series:"
"""Marks the runs of series, so that they are found without reading every session's settings."""


@dataclass(frozen=True)
class SessionFilter:
    """Which sessions to list."""

    bank: str | None = None
    bank_version: int | None = None
    model: str | None = None
    status: str | None = None
    tags: Sequence[str] = ()
    search: str | None = None
    study: str | None = None
    tag_search: str | None = None
    members: bool = True
    series: bool = False
    """Whether to list only the runs of series."""

    def names(self, row: Row[Any]) -> bool:
        """Whether a session's row has the parts of a name and a tag that are searched for."""
        in_a_name = mentions([row.model, row.settings.get("baseline")], self.search)
        return in_a_name and mentions(row.settings.get("tags", ()), self.tag_search)


# Built once, because every ask and tell runs them.
_RECORDS = select(*(column for column in sessions.c if column.name != "compacted"))
_FIND = _RECORDS.where(sessions.c.id == bindparam("session_id"))
_ADVANCE = update(sessions).where(
    sessions.c.id == bindparam("session_id"), sessions.c.revision == bindparam("read_revision")
)
_AT_EVERY_TURN = ("revision", "result", "leases", "updated_at")
_AT_A_CHANGE = (*_AT_EVERY_TURN, "status", "finished_at", "history_status", "engine_version")


def _record(row: Row[*tuple[Any, ...]]) -> SessionRecord:
    settings, result = ShownSettings.model_validate(row.settings), Result.from_dict(row.result)
    return SessionRecord(**{**row._asdict(), "settings": settings, "result": result})


def add(connection: Connection, record: SessionRecord) -> None:
    """Insert a session with its tags."""
    stored = {"settings": dict(record.settings), "result": record.result.to_stored()}
    connection.execute(insert(sessions), vars(record) | stored)
    if tags := dict.fromkeys([*record.settings.tags, *[SERIES_TAG] * record.settings.series]):
        connection.execute(insert(session_tags), [{"session": record.id, "tag": tag} for tag in tags])


def find(connection: Connection, session_id: str, *, lock: bool = False) -> SessionRecord | None:
    """The session with this id, or None. With `lock`, it cannot change until the transaction ends."""
    row = connection.execute(_FIND.with_for_update() if lock else _FIND, {"session_id": session_id}).first()
    return None if row is None else _record(row)


def search(
    connection: Connection, wanted: SessionFilter, before: str | None, limit: int
) -> list[SessionRecord]:
    """List the wanted sessions whose ids are below `before`, the newest first."""
    query = _RECORDS if wanted.members else _RECORDS.where(sessions.c.study.is_(None))
    for name in ("bank", "bank_version", "model", "status", "study"):
        if getattr(wanted, name) is not None:
            query = query.where(sessions.c[name] == getattr(wanted, name))
    for tag in (*wanted.tags, *[SERIES_TAG] * wanted.series):
        query = query.where(
            exists().where(session_tags.c.session == sessions.c.id, session_tags.c.tag == tag)
        )
    if before is not None:
        query = query.where(sessions.c.id < before)
    if wanted.search or wanted.tag_search:
        named = query.with_only_columns(sessions.c.id, sessions.c.model, sessions.c.settings)
        query = query.where(sessions.c.id.in_(first_matches(connection, named, wanted.names, limit)))
    return [_record(row) for row in connection.execute(query.order_by(sessions.c.id.desc()).limit(limit))]


def advance(connection: Connection, changes: Collection[tuple[SessionRecord, SessionRecord]]) -> bool:
    """Write each new record over its old one. False if a stored one is no longer the old: roll back then."""
    going_on: list[dict[str, Any]] = []
    changing: list[dict[str, Any]] = []
    for old, new in changes:
        changed = (new.status, new.engine_version) != (old.status, old.engine_version)
        changed = changed or new.settings is not old.settings
        values = {name: getattr(new, name) for name in (_AT_A_CHANGE if changed else _AT_EVERY_TURN)}
        values |= {"result": new.result.to_stored(), "session_id": old.id, "read_revision": old.revision}
        if changed:
            changing.append(values | {"settings": dict(new.settings), "compacted": False})
        else:
            going_on.append(values)
    return all(
        connection.execute(_ADVANCE, rows).rowcount == len(rows) for rows in (going_on, changing) if rows
    )


def revisions(connection: Connection, session_ids: Collection[str]) -> dict[str, int]:
    """The revision of each of these sessions that exists."""
    query = select(sessions.c.id, sessions.c.revision).where(sessions.c.id.in_(session_ids))
    return {row.id: row.revision for row in connection.execute(query)}


def waiting_for_history(connection: Connection, quiet_since: float) -> list[SessionRecord]:
    """The sessions that wait to join a history, and have not changed since this time."""
    query = _RECORDS.where(sessions.c.history_status == "waiting", sessions.c.updated_at <= quiet_since)
    return [_record(row) for row in connection.execute(query.order_by(sessions.c.finished_at))]


def settle_history(connection: Connection, record: SessionRecord, status: str, version: int | None) -> bool:
    """Record where the session's scores went, unless it has changed since it was read."""
    values = {"history_status": status, "history_version": version, "revision": record.revision + 1}
    values |= {"session_id": record.id, "read_revision": record.revision}
    return connection.execute(_ADVANCE, values).rowcount == 1


def to_compact(connection: Connection, quiet_since: float) -> list[SessionRecord]:
    """Some finished sessions that are not packed, and have not changed since this time."""
    query = _RECORDS.where(
        sessions.c.compacted == false(), sessions.c.status == "finished", sessions.c.updated_at <= quiet_since
    )
    return [_record(row) for row in connection.execute(query.limit(50))]


def mark_compacted(connection: Connection, record: SessionRecord) -> bool:
    """Note that a session is packed. Return False if it has changed since it was read."""
    values = {"compacted": True, "session_id": record.id, "read_revision": record.revision}
    return connection.execute(_ADVANCE, values).rowcount == 1


def remove(connection: Connection, session_id: str) -> bool:
    """Delete a session with its log and files. Return False if there was none."""
    blobs.remove(connection, [session_id])
    return connection.execute(delete(sessions).where(sessions.c.id == session_id)).rowcount == 1
