"""Dates in any common spelling, as YYYY-MM-DD."""

import contextlib
import datetime
import re
from collections.abc import Sequence

from dateutil import parser

from faqserve.banks.spelling import HOLES, Misspelt, quote

_YEAR_LAST = re.compile(r"([0-9]{1,2})([/.-])([0-9]{1,2})\2([0-9]{4}|[0-9]{2})(?![0-9])")
_SPREADSHEET_EPOCH = datetime.datetime(1899, 12, 30)
_UNIX_EPOCH = datetime.datetime(1970, 1, 1)


def parse_dates(texts: Sequence[str]) -> list[str | None]:
    """Dates of one column. Any day above 12 decides whether 01/02/2024 is in January or February."""
    matches = [_YEAR_LAST.match(text) for text in texts]
    day_first = {int(m[1]) > 12 for m in matches if m and max(int(m[1]), int(m[3])) > 12}
    dates: list[str | None] = []
    for position, (text, match) in enumerate(zip(texts, matches, strict=True)):
        if text.casefold() in HOLES:
            dates.append(None)
            continue
        order = day_first or ({True} if match and match[2] == "." else set())
        if match and len(order) != 1 and int(match[1]) != int(match[3]):
            cause = f"{quote(text)} may have the day or the month first: write dates as YYYY-MM-DD"
            raise Misspelt(position, cause)
        date = _parse(text, day_first=bool(match) and True in order)
        if date is None:
            raise Misspelt(position, f"{quote(text)} is not a date: write dates as YYYY-MM-DD")
        dates.append(date.date().isoformat())
    return dates


def _parse(text: str, day_first: bool) -> datetime.datetime | None:
    if re.fullmatch(r"[0-9]{5}([.,][0-9]+)?", text):
        return _SPREADSHEET_EPOCH + datetime.timedelta(days=int(text[:5]))
    if re.fullmatch(r"[0-9]{10}([0-9]{3}|\.[0-9]+)?", text):
        return _UNIX_EPOCH + datetime.timedelta(seconds=int(text[:10]))
    # A long file may stamp every row, and this is far quicker than the general parser.
    with contextlib.suppress(ValueError):
        return datetime.datetime.fromisoformat(text)
    if len(text) <= 64:
        with contextlib.suppress(ValueError, ArithmeticError):
            text = re.sub("[年月]", "-", text).replace("日", "")
            date = parser.parse(text, default=datetime.datetime(4, 1, 1), dayfirst=day_first, ignoretz=True)
            # The default's year survives only when the text has none.
            return date if date.year > 1000 else None
    return None
