"""A table's columns as factors and scores, with the checks that every analysis needs."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faqserve.tables.spelling import listing
from faqserve.tables.table import Table
from faqserve_client.formats.cells import Misspelt, as_text, parse_numbers, quote

Floats = NDArray[Any]
"""Of float64. NumPy's stubs lose that type in too many operations to state it."""
Codes = NDArray[np.int64]

_LARGEST_SCORE = 1e50
_MANY_ROWS = 20


@dataclass(frozen=True, eq=False)
class Factor:
    """A column of labels, held as a code for each row."""

    name: str
    codes: Codes
    """Each row's position in `levels`."""
    levels: tuple[str, ...]


def resolve(table: Table, names: Sequence[str]) -> list[str]:
    """Return the columns as the file spells them. None may play two roles."""
    columns = [table.column(name) for name in names]
    for name, count in Counter(columns).items():
        if count > 1:
            raise table.error("the column is named twice in the options", column=name)
    return columns


def complete_rows(table: Table, labels: Sequence[str], numbers: Sequence[str]) -> tuple[Table, list[str]]:
    """The rows with all these labels and at least one of these numbers, and notes on the rest."""
    missing: dict[str, Any] = {name: table.levels(name)[0] < 0 for name in labels}
    if numbers:
        missing[" or ".join(numbers)] = np.isnan(table.matrix(numbers)).all(axis=1)
    dropped = np.logical_or.reduce(list(missing.values()))
    notes = list(table.warnings)
    if not dropped.any():
        return table, notes
    empty = listing([name for name, rows in missing.items() if rows.any()])
    if dropped.all():
        raise table.error(f"no row is complete: cells of {empty} are empty")
    notes.append(
        f"Left out {dropped.sum():,} of {len(table):,} rows, for an empty cell in {empty} "
        f"(the first on line {table.lines[np.argmax(dropped)]})."
    )
    return table.take(np.flatnonzero(~dropped)), notes


def read_factor(table: Table, name: str, notes: list[str], *, setting: bool = False) -> Factor:
    """A column of labels, in natural order, so that the order of rows changes nothing.

    A `setting` has few levels, each on many rows. So rare misspellings join their level, and 1 equals 1.0.
    """
    codes, spellings = read_labels(table, name, notes) if setting else table.names(name)
    order: list[Any] = [_natural(text) for text in spellings]
    if setting and (numbers := _as_numbers(spellings)):
        order, spellings = list(numbers), [as_text(number) for number in numbers]
    levels = list(dict.fromkeys(text for _, text in sorted(zip(order, spellings, strict=True))))
    positions = {text: position for position, text in enumerate(levels)}
    recoded = np.array([positions[text] for text in spellings], dtype=np.int64)
    return Factor(name, recoded[codes], tuple(levels))


def _as_numbers(texts: Sequence[str]) -> list[float]:
    try:
        return parse_numbers(texts) if all(re.search(r"\d", text) for text in texts) else []
    except Misspelt:
        return []


def read_labels(table: Table, name: str, notes: list[str]) -> tuple[Codes, list[str]]:
    """Labels in the order of the file. A rare respelling joins its level, and a lone stray one is refused."""
    merged, levels = table.labels(name, notes)
    counts = np.bincount(merged)
    if counts.min() == 1 and np.median(counts) >= _MANY_ROWS:
        stray = levels[int(counts.argmin())]
        numbers = _as_numbers(levels)
        if not numbers or numbers.count(numbers[levels.index(stray)]) == 1:
            cause = f"{quote(stray)} stands on this row alone, unlike the other levels: mend or remove it"
            raise table.error(cause, int(np.argmax(merged == counts.argmin())), name)
    return merged.astype(np.int64), levels


def _natural(text: str) -> list[tuple[int, str]]:
    parts = re.split(r"([0-9]{1,18})", text.casefold())
    return [(int(part), "") if position % 2 else (-1, part) for position, part in enumerate(parts)]


def require_levels(table: Table, factor: Factor) -> Factor:
    """Return the factor, or refuse it if it has only one level."""
    if len(factor.levels) < 2:
        cause = (
            f"the factor has only one level, {quote(factor.levels[0])}, so it explains nothing: leave it out"
        )
        raise table.error(cause, column=factor.name)
    return factor


def read_scores(table: Table, name: str, *, varying: bool = True) -> Floats:
    """Read a column of scores, with NaN for empty cells. If `varying`, a constant one is refused."""
    scores = table.numbers(name)
    present = scores[~np.isnan(scores)]
    if not len(present):
        raise table.error("the column holds no score", column=name)
    if np.abs(present).max() > _LARGEST_SCORE:
        raise table.error("the score is too large to square", int(np.nanargmax(np.abs(scores))), name)
    if varying and np.ptp(present) <= 1e-12 * np.abs(present).max() + 1 / _LARGEST_SCORE:
        cause = f"the score is constant at {present[0]:g}, so there is no variation to analyse"
        raise table.error(cause, column=name)
    return scores


def combine(*codes: Codes) -> Codes:
    """Codes, from 0 without gaps, for the combinations that occur."""
    combined = np.zeros(len(codes[0]), dtype=np.int64)
    for each in codes:
        combined = np.unique(combined * (each.max() + 1) + each, return_inverse=True)[1]
    return combined


def count_levels(codes: Codes) -> int:
    """Return the number of levels, for codes that run from 0 without gaps."""
    return int(codes.max()) + 1


def refines(fine: Codes, coarse: Codes) -> bool:
    """Whether each level of `fine` lies within one level of `coarse`."""
    parent = np.zeros(count_levels(fine), dtype=np.int64)
    parent[fine] = coarse
    return bool((parent[fine] == coarse).all())


def group_means(codes: Codes, values: Floats) -> Floats:
    """Return the mean of the values at each level."""
    return np.asarray(np.bincount(codes, values) / np.bincount(codes))
