"""Queries on jobs."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Table, delete, func, insert, select, update

from faqserve.store import blobs
from faqserve.store.tables import jobs

JobRow = Row[*tuple[Any, ...]]


def add(connection: Connection, values: Mapping[str, Any]) -> None:
    """Insert a job."""
    connection.execute(insert(jobs), values)


def find(connection: Connection, job_id: str, *, lock: bool = False) -> JobRow | None:
    """The job with this id, or None. With `lock`, it cannot change until the transaction ends."""
    query = select(jobs).where(jobs.c.id == job_id)
    return connection.execute(query.with_for_update() if lock else query).first()


def search(
    connection: Connection, wanted: Mapping[str, str | None], before: str | None, limit: int
) -> Sequence[JobRow]:
    """List the jobs whose ids are below `before`.

    The newest first, among those whose columns have the wanted values.
    """
    query = select(jobs).order_by(jobs.c.id.desc()).limit(limit)
    query = query.filter_by(**{name: value for name, value in wanted.items() if value is not None})
    if before is not None:
        query = query.where(jobs.c.id < before)
    return connection.execute(query).all()


def next_to_run(connection: Connection, kinds: Sequence[str], silent_since: float) -> JobRow | None:
    """A queued job, or one whose runner has fallen silent. Fits and pulls go first: runs wait for them."""
    abandoned = (jobs.c.status == "running") & (jobs.c.updated_at < silent_since)
    query = select(jobs).where((jobs.c.status == "queued") | abandoned, jobs.c.kind.in_(kinds))
    return connection.execute(query.order_by(jobs.c.kind.not_in(("fit", "pull")), jobs.c.id).limit(1)).first()


def change(connection: Connection, job_id: str, expected: Mapping[str, Any], **values: Any) -> bool:
    """Set these values, if the job's columns still are as expected."""
    statement = update(jobs).filter_by(id=job_id, **expected).values(values)
    return connection.execute(statement).rowcount == 1


def count_by_status(connection: Connection, table: Table = jobs) -> dict[str, int]:
    """Count the jobs, or the rows of another table, by their status."""
    query = select(table.c.status, func.count()).group_by(table.c.status)
    return {row[0]: row[1] for row in connection.execute(query)}


def remove(connection: Connection, job_id: str) -> None:
    """Delete a job with its files."""
    connection.execute(delete(jobs).where(jobs.c.id == job_id))
    blobs.remove(connection, [job_id])
