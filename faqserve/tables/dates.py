"""Dates in any common spelling, as YYYY-MM-DD."""

import contextlib
import datetime
import re
from collections.abc import Sequence

from dateutil import parser

from faqserve_client.formats.cells import HOLES, Misspelt, quote

_YEAR_LAST = re.compile(r"([0-9]{1,2})([/.-])([0-9]{1,2})\2([0-9]{4}|[0-9]{2})(?![0-9])")
_SHORT = re.compile(r"([0-9]{2})([/.-]?)([0-9]{2})\2([0-9]{2})(?![0-9]|\.[0-9])")
_SHORT_YEARS = range(2015, 2050)
"""The years that two digits may stand for, in the date of a language model."""
_SPREADSHEET_EPOCH = datetime.datetime(1899, 12, 30)
_UNIX_EPOCH = datetime.datetime(1970, 1, 1)


def parse_dates(texts: Sequence[str]) -> list[str | None]:
    """Dates of one column. Any day above 12 decides whether 01/02/2024 is in January or February."""
    texts = _with_full_years(texts)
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


def _with_full_years(texts: Sequence[str]) -> list[str]:
    """Dates such as 240301 and 24-03-01 as ISO, in the one order that fits the whole column."""
    short = {position: match for position, text in enumerate(texts) if (match := _SHORT.match(text))}
    if not short:
        return list(texts)
    first = min(short)
    readings: dict[tuple[str, ...], str] = {}
    for order in ("ymd", "dmy", "mdy", "yym"):
        with contextlib.suppress(ValueError):
            readings.setdefault(tuple(_short_date(match, order) for match in short.values()), order)
    # With slashes or dots the year comes last, unless that makes no sense.
    if short[first][2] in ("/", ".") and list(readings.values()) != ["ymd"]:
        return list(texts)
    if len(readings) != 1:
        raise Misspelt(
            first, f"{quote(texts[first])} does not show which part is the year: write dates as YYYY-MM-DD"
        )
    dates = dict(zip(short, next(iter(readings)), strict=True))
    return [dates.get(position, text) for position, text in enumerate(texts)]


def _short_date(match: re.Match[str], order: str) -> str:
    parts = dict(zip(order, map(int, match.group(1, 3, 4)), strict=True))
    date = datetime.date(2000 + parts["y"], parts["m"], parts.get("d", 1))
    if date.year not in _SHORT_YEARS or (order == "yym" and (match[1] != "20" or match[2])):
        raise ValueError(order)
    return date.isoformat()


def _parse(text: str, day_first: bool) -> datetime.datetime | None:
    if re.fullmatch(r"[0-9]{5}([.,][0-9]+)?", text):
        return _SPREADSHEET_EPOCH + datetime.timedelta(days=int(text[:5]))
    if re.fullmatch(r"[0-9]{10}([0-9]{3}|\.[0-9]+)?", text):
        return _UNIX_EPOCH + datetime.timedelta(seconds=int(text[:10]))
    if re.fullmatch(r"[0-9]{4}\.[0-9]", text):
        # A spreadsheet drops the zero of 2024.10, so this may be January or October.
        return None
    text = re.sub(r"^([0-9]{4})\.([0-9]{2})$", r"\1-\2", text)
    # A long file may stamp every row, and this is far quicker than the general parser.
    with contextlib.suppress(ValueError):
        return datetime.datetime.fromisoformat(text)
    if len(text) <= 64:
        with contextlib.suppress(ValueError, ArithmeticError):
            text = re.sub("[年月]", "-", text).replace("日", "")
            date = parser.parse(text, default=datetime.datetime(4, 1, 1), dayfirst=day_first, ignoretz=True)
            # The default's year survives only when the text has none.
            return date if 1900 < date.year < 2100 else None
    return None
