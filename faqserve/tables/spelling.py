"""The many ways in which people and spreadsheets spell names, and typed cells as JSON."""

import datetime
import decimal
import difflib
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from faqserve_client.formats.cells import quote


def key(name: str) -> str:
    """A column's name without the case and punctuation that people vary."""
    return re.sub(r"[\W_]+", "", name).casefold() or name


def look(name: str) -> str:
    """A name as it looks: without no-break spaces, invisible marks, or different spellings of an accent."""
    if name.isascii():
        return name
    spaced = re.sub("[\u00a0\u2000-\u200a\u202f\u3000]", " ", unicodedata.normalize("NFC", name))
    return re.sub("[\u00ad\u200b\u200e\u200f\u2060\ufeff]", "", spaced).strip()


def fold(name: str) -> str:
    """A name without what a slip could change: letter case, spaces or a closing full stop."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else the first few."""
    names = list(known)
    by_key = {key(other): other for other in names}
    if close := difflib.get_close_matches(key(name), by_key, n=1, cutoff=0.6):
        return f"Did you mean {by_key[close[0]]!r}?"
    return f"There are: {listing(names, 12)}."


def listing(names: Sequence[str], most: int = 5) -> str:
    """Quote the first few names, and count the rest."""
    shown = ", ".join(quote(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def in_words(names: Sequence[str], most: int = 6, last: str = "and") -> str:
    """A list as a sentence has it."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {last} {names[-1]}"


def valid_text(text: str) -> str:
    """Replace any half of a surrogate pair, which JSON can spell and no file or database can hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def as_json(value: Any) -> Any:
    """A typed cell as plain JSON, with null for what JSON cannot hold."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str):
        return valid_text(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float | decimal.Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {valid_text(str(name)): as_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.isoformat() if isinstance(value, datetime.date) else str(value)
