"""Queries on banks and their versions."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, delete, func, insert, select, update

from faqserve.store import blobs, donors
from faqserve.store.tables import banks, jobs, sessions, versions
from faqserve.store.tables import blobs as blob_table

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
    """A bank's versions below the number `before`, the newest first."""
    query = _versions().where(versions.c.bank == bank).order_by(versions.c.version.desc()).limit(limit)
    if before is not None:
        query = query.where(versions.c.version < before)
    return connection.execute(query).all()


def list_latest(
    connection: Connection, wanted: Mapping[str, str | None], after: str | None, limit: int
) -> Sequence[VersionRow]:
    """The latest version of each bank whose name comes after `after`, in the order of their names."""
    latest = (banks.c.name == versions.c.bank) & (banks.c.latest_version == versions.c.version)
    query = _versions().join(banks, latest).order_by(versions.c.bank).limit(limit)
    if status := wanted.get("status"):
        query = query.where(versions.c.status == status)
    if search := wanted.get("search"):
        query = query.where(versions.c.bank.icontains(search, autoescape=True))
    if after is not None:
        query = query.where(versions.c.bank > after)
    return connection.execute(query).all()


def latest_settings(connection: Connection) -> dict[str, Any]:
    """The settings of each bank's latest version, by the bank's name."""
    latest = (banks.c.name == versions.c.bank) & (banks.c.latest_version == versions.c.version)
    query = select(versions.c.bank, versions.c.settings).join(banks, latest)
    return {row.bank: row.settings for row in connection.execute(query)}


def lock_latest(connection: Connection, bank: str) -> VersionRow | None:
    """The latest version, which stays the latest until the transaction ends."""
    connection.execute(select(banks.c.name).where(banks.c.name == bank).with_for_update())
    return find_version(connection, bank)


def add_version(connection: Connection, values: Mapping[str, Any]) -> None:
    """Add a version as its bank's latest, and the bank itself with its first."""
    name, version = values["bank"], values["version"]
    if version == 1:
        connection.execute(insert(banks).values(name=name, latest_version=version))
    else:
        connection.execute(update(banks).where(banks.c.name == name).values(latest_version=version))
    connection.execute(insert(versions), values)


def change_version(connection: Connection, version_id: str, **values: Any) -> bool:
    """Set columns of a version. Return False if it has been deleted meanwhile."""
    statement = update(versions).where(versions.c.id == version_id).values(values)
    return connection.execute(statement).rowcount == 1


def fit_options(connection: Connection, version_id: str) -> dict[str, Any]:
    """The options with which a version was fitted."""
    query = select(versions.c.embedding, versions.c.paper).where(versions.c.id == version_id)
    return dict(connection.execute(query).mappings().first() or {})


def measuring_the_same(connection: Connection, version: VersionRow) -> set[str]:
    """The ids of the bank's versions that have this one's questions, scale and settings."""
    query = select(versions).filter_by(bank=version.bank, question_set=version.question_set)
    alike = connection.execute(query.with_only_columns(versions.c.id, versions.c.scale, versions.c.settings))
    return {id for id, scale, settings in alike if (scale, settings) == (version.scale, version.settings)}


def to_compact(connection: Connection) -> Sequence[VersionRow]:
    """A few versions that have not been compared with their `successor`, the oldest first."""
    later = versions.alias("later")
    query = select(versions.c.id, versions.c.bank, later.c.id.label("successor")).where(
        ~versions.c.compacted,
        later.c.bank == versions.c.bank,
        later.c.version == versions.c.version + 1,
        later.c.status != "fitting",
    )
    return connection.execute(query.order_by(versions.c.id).limit(4)).all()


def with_unneeded_fits(connection: Connection, bank: str) -> list[str]:
    """Versions that a new session no longer gets by default, and that no session is running on.

    The newest session's is kept, since it may be the next one's parent. So is a borrowed fit of release
    0.1.0, which did not keep the donor that it saw.
    """
    on_bank = select(sessions.c.version_id).where(sessions.c.bank == bank)
    stored = select(blob_table.c.owner).where(
        blob_table.c.owner == versions.c.id, blob_table.c.name == "arrays"
    )
    query = _versions().where(
        versions.c.bank == bank,
        stored.exists(),
        versions.c.id.not_in(on_bank.where(sessions.c.status == "running")),
        versions.c.id.not_in(on_bank.order_by(sessions.c.id.desc()).limit(1)),
    )
    found = (one for one in connection.execute(query) if one.version < one.ready_version)
    return [one.id for one in found if not one.summary["borrowed"] or "donor_digest" in one.summary]


def count_dependents(connection: Connection, bank: str) -> dict[str, int]:
    """Count a bank's versions, sessions and jobs."""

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
    donors.drop_all(connection, bank)
    connection.execute(delete(banks).where(banks.c.name == bank))
