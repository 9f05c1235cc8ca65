"""Files in the database, where any replica can read them. Most belong to a version, session or job."""

from collections.abc import Iterable

from sqlalchemy import Connection, Select, delete, insert, literal, select

from faqserve.store.tables import blobs

# Both databases refuse a single value of about 1 GB.
PART_BYTES = 8 << 20


def put(connection: Connection, owner: str, name: str, content: bytes) -> None:
    """Store a new file under its owner and name."""
    for part, start in enumerate(range(0, max(len(content), 1), PART_BYTES)):
        values = {"owner": owner, "name": name, "part": part, "content": content[start : start + PART_BYTES]}
        connection.execute(insert(blobs), values)


def get(connection: Connection, owner: str, name: str) -> bytes | None:
    """Read a file, or None if there is none."""
    query = select(blobs.c.content).where(blobs.c.owner == owner, blobs.c.name == name).order_by(blobs.c.part)
    parts = connection.scalars(query).all()
    return b"".join(parts) if parts else None


def exists(connection: Connection, owner: str, name: str) -> bool:
    """Whether the owner has a file of this name."""
    query = select(blobs.c.part).where(blobs.c.owner == owner, blobs.c.name == name).limit(1)
    return connection.execute(query).first() is not None


def copy(connection: Connection, source: tuple[str, str], target: tuple[str, str]) -> None:
    """Copy a file within the database. Each place is an owner and a name."""
    parts = select(*map(literal, target), blobs.c.part, blobs.c.content)
    parts = parts.where(blobs.c.owner == source[0], blobs.c.name == source[1])
    connection.execute(insert(blobs).from_select(["owner", "name", "part", "content"], parts))


def remove(connection: Connection, owners: Iterable[str] | Select[str], name: str | None = None) -> None:
    """Delete these owners' files: those with this name, or all."""
    statement = delete(blobs).where(blobs.c.owner.in_(owners))
    connection.execute(statement if name is None else statement.where(blobs.c.name == name))
