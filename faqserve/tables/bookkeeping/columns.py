"""Which of a table's columns hold scores, and which hold summaries, counters and facts."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from faqserve.tables import headers
from faqserve.tables.bookkeeping import names
from faqserve.tables.bookkeeping.names import breaks_pattern, pattern
from faqserve.tables.bookkeeping.summaries import (
    Floats,
    Suspect,
    could_be_either,
    judge,
    left_out,
    unlabelled_summary,
)
from faqserve.tables.spelling import key, listing
from faqserve.tables.table import Table, is_unnamed
from faqserve_client.formats.cells import quote

_ROWS_CHECKED = 40
_MOST_COLUMNS_UNLABELLED = 5_000
OUTER_COLUMNS = 8
"""Labels and counters stand among this many columns at either end."""
_LONG_COUNT = 8


class _Finding(NamedTuple):
    """A column that may hold no scores. The message is a warning if that is `certain`, and else a refusal."""

    column: str
    certain: bool
    message: str


def outer_columns(columns: Sequence[str]) -> list[str]:
    """The first and the last few columns."""
    return list(dict.fromkeys([*columns[:OUTER_COLUMNS], *columns[-OUTER_COLUMNS:]]))


def find_repeat(table: Table, besides: Collection[str | None] = ()) -> str | None:
    """The column that tells runs of one model apart."""
    numbered = (name for name in table.columns[:100] if name not in besides and names.names_a_repeat(name))
    return table.find(*headers.REPEAT, besides=besides) or next(numbered, None)


def counts_lines(numbers: Floats) -> bool:
    """Whether these count from 0 or 1: once, several times over, or at length in any order."""
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) < 3 or numbers.min() not in (0, 1) or not 3 <= np.ptp(numbers) + 1 <= len(numbers):
        return False
    steps, period = np.arange(len(numbers)), int(np.ptp(numbers)) + 1
    counted = numbers - numbers.min()
    if len(numbers) % period:
        return False
    if (counted == steps % period).all():
        return True
    return len(numbers) >= _LONG_COUNT and bool(
        (counted == steps // (len(numbers) // period)).all() or (np.sort(counted) == steps).all()
    )


def score_columns(
    table: Table, taken: Collection[str | None], warnings: list[str], flag: str | None = None
) -> list[str]:
    """Find the columns that hold scores, and add a warning for each that is left out as bookkeeping.

    Args:
        taken: The columns that have another role.
        flag: The flag with which the user can name the scores, for the refusal of a doubtful column.
    """
    facts = {key(name) for name in (*headers.MODEL, *headers.MODEL_FACTS, *headers.DATE)}
    scores = []
    for name in table.columns:
        if name in taken:
            continue
        # A column named like `q7` is a question even if all its cells are mistyped.
        if (is_unnamed(name) or not name[-1].isdigit()) and table.holds_words(name):
            continue
        if is_unnamed(name):
            warnings.append(f"{table.source}: left out {quote(name)}, which has no name")
        elif key(name) not in facts or (
            key(name) in headers.SCORE_OR_FACT and _all_within_unit(table.loose_numbers(name)[0])
        ):
            scores.append(name)
        elif counts_lines(table.loose_numbers(name)[0]):
            warnings.append(f"{table.source}: left out {quote(name)} as a counter")
    for rule in (_counters, _differences, _summaries) if len(table) else ():
        for name, certain, message in list(rule(table, scores)):
            if not certain:
                remedy = (
                    f"or name the columns of scores with {flag}" if flag else "and rename any other column"
                )
                raise table.error(f"{message}, {remedy}", column=name)
            warnings.append(f"{table.source}: {message}")
            scores.remove(name)
    if not scores:
        raise table.error(f"no column holds scores; the columns are {listing(table.columns)}")
    return scores


def _all_within_unit(numbers: Floats) -> bool:
    return bool(np.isfinite(numbers).any() and np.nanmin(numbers) >= 0 and np.nanmax(numbers) <= 1)


def _evenly_spaced(whole: Floats) -> bool:
    """Such as 10, 20, 30, 40 in any order, each equally often."""
    values, counts = np.unique(whole, return_counts=True)
    return len(values) > 3 and not np.ptp(np.diff(values)) and not np.ptp(counts)


def _off_the_scale(whole: Floats, others: Floats) -> bool:
    """Whether these whole numbers cannot be on the others' scale."""
    if not len(others):
        return False
    fractional = bool((others % 1 > 0).any())
    if _all_within_unit(others):
        return len(whole) > 3 or fractional
    gap = max(others.min() - whole.max(), whole.min() - others.max())
    far = fractional and gap > np.ptp(others) and _evenly_spaced(whole)
    return len(whole) > 3 and (far or 2 * whole.max() < others.min())


def _counters(table: Table, columns: Sequence[str]) -> Iterator[_Finding]:
    """A counter is named so, or its whole numbers count and are off the others' scale."""
    outer, rows = outer_columns(columns), np.arange(min(len(table), 10**6))
    numbers = {name: table.loose_numbers(name, rows)[0] for name in outer}
    numbers = {name: column[np.isfinite(column)] for name, column in numbers.items()}
    counting = [name for name in outer if counts_lines(numbers[name])]
    for name, values in numbers.items():
        if not len(values) or (values != values.round()).any():
            continue
        others = np.concatenate([[], *(numbers[other] for other in outer if other not in (name, *counting))])
        if names.names_a_counter(name):
            # A counter has each value equally often, which marks seldom do.
            evenly = np.ptp(np.unique(values, return_counts=True)[1]) == 0
            is_counter = name in counting or (
                values.max() > 1 and (evenly or key(name) == "rank" or _all_within_unit(others))
            )
        else:
            ascending = name == table.columns[0] and len(values) > 2 and (np.diff(values) > 0).all()
            counts = ascending or name in counting or _evenly_spaced(values)
            is_counter = counts and _off_the_scale(values, others)
        if is_counter or names.names_a_repeat(name):
            yield _Finding(name, True, f"left out {quote(name)} as a counter")
        elif name in counting and len(others) and not re.search("[0-9]", name):
            yield _Finding(name, False, f"{quote(name)} may count the rows, or hold scores. Remove a counter")


def _differences(table: Table, columns: Sequence[str]) -> Iterator[_Finding]:
    """A difference is named so, and equals one column less another."""
    named = [name for name in columns[-OUTER_COLUMNS:] if names.names_a_difference(name)]
    if not named or len(columns) > 3 * OUTER_COLUMNS:
        return
    rows = np.arange(min(len(table), _ROWS_CHECKED))
    numbers = dict(zip(columns, table.loose_matrix(columns, rows), strict=True))
    for name in named:
        values = numbers[name]
        for a, b in permutations((other for other in columns if other not in named), 2):
            gap = numbers[a] - numbers[b]
            if (
                len(values) > 2
                and values.any()
                and np.allclose(values, gap, rtol=0, atol=np.abs(gap).max() / 10)
            ):
                yield _Finding(name, True, f"left out {quote(name)} as the difference of {listing([a, b])}")
                break


def _summaries(table: Table, columns: Sequence[str]) -> Iterator[_Finding]:
    """A summary is a statistic of the other columns, or the error of one of them."""
    # Beside a column for each question, `accuracy` is the model's figure over all of them.
    overall = [name for name in columns if key(name) in headers.OVERALL]
    found = names.suspected(columns)
    found.update(dict.fromkeys(overall, "statistic"))
    if len(columns) < 2 or (not found and len(columns) > _MOST_COLUMNS_UNLABELLED):
        return
    rows = np.unique(np.linspace(0, len(table) - 1, _ROWS_CHECKED).astype(np.int64))
    numbers, plain = table.loose_matrix(columns, rows), [name for name in columns if name not in found]
    suspects = [
        Suspect(name, found[name], np.array([position]), breaks_pattern(name, plain))
        for position, name in enumerate(columns)
        if name in found and plain
    ]
    is_data = np.ones(len(columns), dtype=bool)
    for suspect, verdict in judge(numbers, suspects).items():
        name = suspect.label
        if verdict == "summary" or _is_an_error(name, columns) or (verdict == "either" and name in overall):
            is_data[suspect.lines] = False
            yield _Finding(name, True, left_out(name, "column"))
        elif verdict == "either":
            yield _Finding(name, False, could_be_either(name, "column"))
    rest = [name for name, kept in zip(columns, is_data, strict=True) if kept]
    if len(rest) <= _MOST_COLUMNS_UNLABELLED:
        patterns = list(map(pattern, rest))
        line = unlabelled_summary(
            numbers[is_data], lambda line: "#" in patterns[line] and patterns.count(patterns[line]) > 1
        )
        if line is not None:
            yield _Finding(rest[line], False, could_be_either(rest[line], "column"))


def _is_an_error(name: str, columns: Sequence[str]) -> bool:
    """Whether it is the error of another column, as `acc_stderr` is of `acc` or `acc_mean`."""
    found = re.fullmatch(
        r"(.+?)(stderr|stderror|stdev|stddev|std|variance|ci(9[059])?(low|high|lower|upper)?)", key(name)
    )
    return found is not None and any(
        re.fullmatch(f"{re.escape(found[1])}(mean|avg)?", key(other)) for other in columns
    )
