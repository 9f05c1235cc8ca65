"""Queries on banks that borrow. When its donor goes, a borrower keeps a copy of the donor's archive."""

from sqlalchemy import Connection, select, update

from faqserve.store import blobs
from faqserve.store.tables import banks, jobs, versions

Place = tuple[str, str]
"""The owner and the name of a stored file."""


def _place_of_copy(borrower: str) -> Place:
    return f"donor of {borrower}", "archive"


def find_copy(connection: Connection, borrower: str) -> Place | None:
    """Where the borrower's copy of its donor is stored, or None if it has none."""
    place = _place_of_copy(borrower)
    return place if blobs.exists(connection, *place) else None


def set_copy(connection: Connection, borrower: str, archive: bytes) -> bool:
    """Store the borrower's copy of its donor. Return False if it has that very copy already."""
    if blobs.get(connection, *_place_of_copy(borrower)) == archive:
        return False
    drop_copy(connection, borrower)
    blobs.put(connection, *_place_of_copy(borrower), archive)
    return True


def drop_copy(connection: Connection, borrower: str) -> None:
    """Delete the borrower's copy of its donor."""
    blobs.remove(connection, [_place_of_copy(borrower)[0]])


def _owner_of_fitted(borrower: str) -> str:
    return f"fitted donors of {borrower}"


def keep_fitted(connection: Connection, borrower: str, digest: str, archive: bytes) -> None:
    """Store a donor's archive under its digest, unless the borrower has it.

    The donor as a fit saw it. Versions share one, and their fits can then be pruned and made again.
    """
    connection.execute(select(banks.c.name).where(banks.c.name == borrower).with_for_update())
    if not blobs.exists(connection, _owner_of_fitted(borrower), digest):
        blobs.put(connection, _owner_of_fitted(borrower), digest, archive)


def fitted_with(connection: Connection, version_id: str) -> bytes | None:
    """The donor's archive as this version's fit saw it, if that was kept."""
    query = select(versions.c.bank, versions.c.summary).where(versions.c.id == version_id)
    borrower, summary = connection.execute(query).first() or ("", None)
    digest = (summary or {}).get("donor_digest")
    return blobs.get(connection, _owner_of_fitted(borrower), digest) if digest else None


def has_had(connection: Connection, donor: str, digest: str) -> bool:
    """Whether a version of the bank that now has this name has this digest."""
    query = select(versions.c.id).where(versions.c.bank == donor, versions.c.digest == digest)
    return connection.execute(query.limit(1)).first() is not None


def drop_all(connection: Connection, borrower: str) -> None:
    """Delete every donor's archive that is kept for this bank."""
    blobs.remove(connection, [_place_of_copy(borrower)[0], _owner_of_fitted(borrower)])


def borrowers(connection: Connection, donor: str) -> list[str]:
    """The banks whose latest version borrows from this one, and not from a copy of an earlier namesake."""
    latest = (banks.c.name == versions.c.bank) & (banks.c.latest_version == versions.c.version)
    query = select(banks.c.name).join(versions, latest).where(versions.c.donor == donor)
    names = connection.scalars(query.order_by(banks.c.name)).all()
    return [name for name in names if find_copy(connection, name) is None]


def keep_copy(connection: Connection, borrower: str, donor_version_id: str) -> None:
    """Give a borrower a copy of this version of its donor, and point its open fits at the copy."""
    place = _place_of_copy(borrower)
    blobs.copy(connection, (donor_version_id, "archive"), place)
    waiting = select(jobs.c.id, jobs.c.inputs).where(
        jobs.c.bank == borrower, jobs.c.status.in_(("queued", "running"))
    )
    for job_id, inputs in connection.execute(waiting).all():
        if "donor" in inputs:
            connection.execute(
                update(jobs).where(jobs.c.id == job_id).values(inputs=inputs | {"donor": place})
            )
