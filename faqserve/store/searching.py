"""Finding a part of a name. Each database would fold the case of other letters, so it is done here."""

import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

from sqlalchemy import Connection, Row, Select

_ROWS_PER_READ = 2000


def folded(text: str) -> str:
    """The text without case, accents or stray spaces."""
    if not text.isascii():
        text = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return " ".join(text.casefold().split())


def mentions(texts: Iterable[str | None], part: str | None) -> bool:
    """Whether any of the texts holds `part`, whatever its case and accents. An empty part always matches."""
    wanted = folded(part or "")
    return not wanted or any(wanted in folded(text) for text in texts if text)


def first_matches(
    connection: Connection, query: Select[Any], matches: Callable[[Row[Any]], bool], limit: int
) -> list[str]:
    """The ids of the newest rows that match. The query selects `id`, and what `matches` looks at."""
    id, found = query.selected_columns.id, list[str]()
    page = query = query.order_by(id.desc()).limit(_ROWS_PER_READ)
    while len(found) < limit and (rows := connection.execute(page).all()):
        found += [row.id for row in rows if matches(row)]
        page = query.where(id < rows[-1].id)
    return found[:limit]
