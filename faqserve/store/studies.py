"""A stored study, and queries on studies."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from faqserve.store import sessions
from faqserve.store.searching import first_matches, mentions
from faqserve.store.tables import sessions as session_table
from faqserve.store.tables import studies, study_events, study_progress

Json = dict[str, Any]


class Member(TypedDict):
    """One session of a study."""

    name: str
    session: str
    bank: str
    scale: list[float]


@dataclass(frozen=True)
class StudyRecord:
    """A study's row in the database."""

    id: str
    kind: Literal["suite", "race"]
    name: str | None
    settings: Json
    members: list[Member]
    due: list[str]
    """The members of the present round, of which some may have done their part."""
    status: str
    revision: int
    """Grows with each round, and with each change by hand. Scores change only the members."""
    result: Json
    created_at: float
    updated_at: float
    finished_at: float | None = None


_FIND = select(studies).where(studies.c.id == bindparam("study_id"))
_ADVANCE = update(studies).where(
    studies.c.id == bindparam("study_id"), studies.c.revision == bindparam("read_revision")
)


def add(connection: Connection, record: StudyRecord, progress: Json) -> None:
    """Insert a study with its progress."""
    connection.execute(insert(studies), vars(record))
    connection.execute(insert(study_progress), {"study": record.id, "progress": progress})


def find(connection: Connection, study_id: str, *, lock: bool = False) -> StudyRecord | None:
    """The study with this id, or None. With `lock`, it cannot change until the transaction ends."""
    row = connection.execute(_FIND.with_for_update() if lock else _FIND, {"study_id": study_id}).first()
    return None if row is None else StudyRecord(**row._asdict())


def progress_of(connection: Connection, record: StudyRecord) -> Json | None:
    """A study's progress, or None if the study has changed since the record was read."""
    query = select(study_progress.c.progress).join(studies)
    query = query.where(studies.c.id == record.id, studies.c.revision == record.revision)
    progress: Json | None = connection.scalar(query)
    return progress


def search(
    connection: Connection,
    kind: str | None,
    status: str | None,
    before: str | None,
    limit: int,
    part: str | None = None,
) -> list[StudyRecord]:
    """List the studies whose ids are below `before`, the newest first. `part` is a part of a name."""
    wanted = {name: value for name, value in {"kind": kind, "status": status}.items() if value}
    query = select(studies).filter_by(**wanted)
    if before is not None:
        query = query.where(studies.c.id < before)
    if part:
        named = query.with_only_columns(studies.c.id, studies.c.name, studies.c.settings, studies.c.members)
        found = first_matches(connection, named, lambda row: mentions(_names(row), part), limit)
        query = query.where(studies.c.id.in_(found))
    rows = connection.execute(query.order_by(studies.c.id.desc()).limit(limit))
    return [StudyRecord(**row._asdict()) for row in rows]


def _names(row: Row[Any]) -> list[str | None]:
    members = (member[part] for member in row.members for part in ("name", "bank"))
    return [row.name, *map(row.settings.get, ("model", "baseline")), *row.settings["tags"], *members]


def advance(connection: Connection, old: StudyRecord, new: StudyRecord, progress: Json | None) -> bool:
    """Write a study's new record over its old one, with its progress if that has changed.

    False if the stored study is no longer the old one. Even a turn that changes nothing locks its row.
    """
    values = vars(new) if progress else {"due": new.due}
    done = connection.execute(_ADVANCE, values | {"study_id": old.id, "read_revision": old.revision})
    if progress:
        statement = update(study_progress).where(study_progress.c.study == old.id)
        connection.execute(statement.values(progress=progress))
    return done.rowcount == 1


def add_event(connection: Connection, record: StudyRecord) -> None:
    """Add the study's present result to its events."""
    event = {"study": record.id, "revision": record.revision, "result": record.result}
    connection.execute(insert(study_events), event)


def events(connection: Connection, record: StudyRecord, after: int, limit: int) -> list[tuple[int, Json]]:
    """The revision and the result of up to `limit` events after revision `after`."""
    revision = study_events.c.revision
    query = select(revision, study_events.c.result).where(
        study_events.c.study == record.id, revision > after, revision <= record.revision
    )
    return [(row.revision, row.result) for row in connection.execute(query.order_by(revision).limit(limit))]


def revisions(connection: Connection, study_ids: Collection[str]) -> dict[str, int]:
    """The revision of each of these studies that exists."""
    query = select(studies.c.id, studies.c.revision).where(studies.c.id.in_(study_ids))
    return {row.id: row.revision for row in connection.execute(query)}


def on_bank(connection: Connection, bank: str) -> list[Json]:
    """The `id`, `name` and `status` of each study that has a member on the bank."""
    owners = select(session_table.c.study).where(session_table.c.bank == bank)
    query = select(studies.c.id, studies.c.name, studies.c.status).where(studies.c.id.in_(owners))
    return [row._asdict() for row in connection.execute(query.order_by(studies.c.id))]


def remove(connection: Connection, record: StudyRecord) -> None:
    """Delete a study with its sessions."""
    connection.execute(delete(studies).where(studies.c.id == record.id))
    for member in record.members:
        sessions.remove(connection, member["session"])
