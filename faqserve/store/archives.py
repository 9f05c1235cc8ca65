"""Versions' archives. A version that a later one merely extends has none of its own, and is cut from that."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from pydantic_core import to_json
from sqlalchemy import Connection, select

from faqserve.banks.archive import dump_bank, load_bank
from faqserve.banks.bank import Bank, Cells
from faqserve.store import blobs
from faqserve.store.tables import blobs as blob_table
from faqserve.store.tables import versions


def question_set(questions: Iterable[tuple[str, str | None, float]]) -> str:
    """A digest of ids, groups and weights. Versions that share it measure the same score."""
    return hashlib.sha256(
        to_json(sorted((id, group, float(weight)) for id, group, weight in questions))
    ).hexdigest()


def _beginning(bank: Bank, models: int, questions: int) -> Bank:
    rows = (bank.cells.row(position) for position in range(models))
    cells = Cells.from_rows(
        [(columns[columns < questions], values[columns < questions]) for columns, values in rows]
    )
    margins = {
        name: row_margins[:questions]
        for name, row_margins in bank.margins.items()
        if bank.row_positions[name] < models
    }
    return replace(
        bank, questions=bank.questions[:questions], rows=bank.rows[:models], cells=cells, margins=margins
    )


def extends(later: Bank, earlier: Bank) -> bool:
    """Whether `earlier` can be cut from `later` without any loss."""
    if len(later.rows) < len(earlier.rows) or later.factors or earlier.factors:
        return False
    if (later.retired and dump_bank(later.retired)) != (earlier.retired and dump_bank(earlier.retired)):
        return False
    cut = _beginning(later, len(earlier.rows), len(earlier.questions))
    # JSON tells apart what Python takes to be equal, such as 1 and True in a payload.
    one, other = (to_json([bank.questions, bank.rows, bank.scale, bank.settings]) for bank in (cut, earlier))
    margins = [
        {name: row_margins.tobytes() for name, row_margins in bank.margins.items()} for bank in (cut, earlier)
    ]
    return (one, margins[0]) == (other, margins[1]) and all(
        map(np.array_equal, vars(cut.cells).values(), vars(earlier.cells).values())
    )


def load(connection: Connection, version_id: str) -> Bank | None:
    """Read a version's bank, cutting it from a later version's archive if need be. None if it is gone."""
    version = connection.execute(select(versions).where(versions.c.id == version_id)).first()
    if version is None:
        return None
    parts = select(blob_table.c.content).where(blob_table.c.name == "archive")
    holder = select(versions.c.id).where(
        versions.c.bank == version.bank,
        versions.c.version >= version.version,
        parts.where(blob_table.c.owner == versions.c.id).exists(),
    )
    # One statement finds the archive and reads it, so that it cannot be dropped in between.
    first_holder = holder.order_by(versions.c.version).limit(1).scalar_subquery().correlate(None)
    content = b"".join(
        connection.scalars(parts.where(blob_table.c.owner == first_holder).order_by(blob_table.c.part))
    )
    if not content:
        return None
    bank = load_bank(content)
    whole = (len(bank.rows), len(bank.questions)) == (version.models, version.questions)
    return bank if whole else _beginning(bank, version.models, version.questions)


def read_file(connection: Connection, owner: str, name: str) -> bytes | None:
    """Any stored file, or the archive of a version that has none of its own."""
    content = blobs.get(connection, owner, name)
    if content is None and name == "archive" and (bank := load(connection, owner)):
        return dump_bank(bank)
    return content
