"""Queries on banks and their versions."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, delete, func, insert, select, update

from faqserve.store import blobs, donors
from faqserve.store.tables import banks, jobs, sessions, versions

VersionRow = Row[*tuple[Any, ...]]


def _versions() -> Select[*tuple[Any, ...]]:
    ready = versions.alias("ready")
    ready_version = select(func.max(ready.c.version)).where(
        ready.c.bank == versions.c.bank, ready.c.status == "ready"
    )
    return select(
        versions, jobs.c.progress, jobs.c.step, ready_version.scalar_subquery().label("ready_version")
    ).outerjoin_from(versions, jobs, jobs.c.id == versions.c.job)


def find_version(connection: Connection, bank: str, version: int | None = None) -> VersionRow | None:
    """That version of the bank, or its latest."""
    query = _versions().where(versions.c.bank == bank).order_by(versions.c.version.desc()).limit(1)
    if version is not None:
        query = query.where(versions.c.version == version)
    return connection.execute(query).first()


def list_versions(connection: Connection, bank: str, before: int | None, limit: int) -> Sequence[VersionRow]:
    query = _versions().where(versions.c.bank == bank).order_by(versions.c.version.desc()).limit(limit)
    if before is not None:
        query = query.where(versions.c.version < before)
    return connection.execute(query).all()


def list_latest(
    connection: Connection, *, status: str | None, search: str | None, after: str | None, limit: int
) -> Sequence[VersionRow]:
    latest = (banks.c.name == versions.c.bank) & (banks.c.latest_version == versions.c.version)
    query = _versions().join(banks, latest).order_by(versions.c.bank).limit(limit)
    if status is not None:
        query = query.where(versions.c.status == status)
    if search:
        query = query.where(versions.c.bank.icontains(search, autoescape=True))
    if after is not None:
        query = query.where(versions.c.bank > after)
    return connection.execute(query).all()


def lock_latest(connection: Connection, bank: str) -> VersionRow | None:
    """The latest version, which stays the latest until the transaction ends."""
    connection.execute(select(banks.c.name).where(banks.c.name == bank).with_for_update())
    return find_version(connection, bank)


def add_version(connection: Connection, values: Mapping[str, Any]) -> None:
    name, version = values["bank"], values["version"]
    if version == 1:
        connection.execute(insert(banks).values(name=name, latest_version=version))
    else:
        connection.execute(update(banks).where(banks.c.name == name).values(latest_version=version))
    connection.execute(insert(versions), values)


def end_fit(connection: Connection, version_id: str, **values: Any) -> bool:
    """False if the version has been deleted meanwhile."""
    statement = update(versions).where(versions.c.id == version_id).values(values)
    return connection.execute(statement).rowcount == 1


def count_dependents(connection: Connection, bank: str) -> dict[str, int]:
    def count(table: Table, *conditions: ColumnElement[bool]) -> int:
        query = select(func.count()).select_from(table).where(table.c.bank == bank, *conditions)
        return connection.execute(query).scalar_one()

    return {
        "versions": count(versions),
        "sessions": count(sessions),
        "running_sessions": count(sessions, sessions.c.status == "running"),
        "joined_sessions": count(sessions, sessions.c.history_status == "added"),
        "jobs": count(jobs),
        "open_jobs": count(jobs, jobs.c.status.in_(("queued", "running"))),
    }


def remove(connection: Connection, bank: str) -> None:
    """Delete the bank with its versions, sessions and jobs."""
    for table in (jobs, sessions, versions):
        # Rows first: a job that ends just now either is waited for or finds itself gone.
        owners = connection.scalars(delete(table).where(table.c.bank == bank).returning(table.c.id)).all()
        for start in range(0, len(owners), 500):
            blobs.remove(connection, owners[start : start + 500])
    donors.drop_copy(connection, bank)
    connection.execute(delete(banks).where(banks.c.name == bank))
