"""Whether some numbers are a statistic of others, and how easily that could happen by chance."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from faqserve.tables.bookkeeping.names import Kind, Statistic

Floats = NDArray[Any]

ANY_STATISTIC = (
    *(Statistic(kind, False, False) for kind in get_args(Kind)),
    *(Statistic("quantile", False, False, percent) for percent in (25, 75)),
)
_MOST_DECIMALS = 6


@dataclass(frozen=True)
class Match:
    share: float
    """Of the numbers, those that equal the statistic."""
    chance: float
    """Roughly how often a line of real scores would come as close."""


def _values(statistic: Statistic, data: Floats) -> Iterator[Floats]:
    """What a label of this kind may stand for, for each column of the data."""
    count, kind = np.isfinite(data).sum(axis=0), statistic.kind
    if kind in ("mean", "total"):
        yield np.nanmean(data, axis=0)
    if kind == "total":
        yield np.nansum(data, axis=0)
    if kind in ("count", "total"):
        yield from (count, np.full(len(count), len(data)))
    if kind in ("min", "max"):
        yield (np.nanmin if kind == "min" else np.nanmax)(data, axis=0)
    if kind == "quantile":
        yield np.nanpercentile(data, statistic.percent, axis=0)
    if kind == "spread":
        for ddof in (1, 0):
            sd = np.nanstd(data, axis=0, ddof=ddof)
            yield from (sd, sd**2, sd / np.sqrt(count))
        yield np.nanmax(data, axis=0) - np.nanmin(data, axis=0)
    if kind == "interval":
        from scipy.special import stdtrit

        mean, error = np.nanmean(data, axis=0), np.nanstd(data, axis=0, ddof=1) / np.sqrt(count)
        for half in (1.96 * error, stdtrit(count - 1, 0.975) * error):
            yield from (half, mean - half, mean + half)


def _step(line: Floats) -> float:
    """The last place to which the numbers are written."""
    places = (n for n in range(_MOST_DECIMALS) if np.allclose(line, line.round(n), rtol=1e-7, atol=0))
    return 10.0 ** -next(places, _MOST_DECIMALS)


def _coarsest_place(numbers: Floats) -> Floats:
    """The most that people round a statistic: to two decimals up to 1, and to one decimal up to 10."""
    return np.where(np.abs(numbers) <= 1, 0.01, np.where(np.abs(numbers) < 10, 0.1, 1))


def near_total(lines: Floats, data: Floats) -> Floats:
    """A quick sieve: the lines that may be the data's mean or sum."""
    sums = np.nansum(data, axis=0)
    means = sums / np.maximum(1, np.isfinite(data).sum(axis=0))
    slack = _coarsest_place(lines) + 1e-6 * np.abs(lines)
    far = [(np.abs(lines - values) > slack).any(axis=1) for values in (sums, means)]
    return np.asarray(lines[~(far[0] & far[1])])


def match(statistic: Statistic, line: Floats, data: Floats) -> Match:
    """`line` has a number or NaN for each column of `data`."""
    filled = np.isfinite(line) & (np.isfinite(data).sum(axis=0) > 0)
    if len(data) < 2 or not filled.any():
        return Match(0, 1)
    line, data = line[filled], data[:, filled]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        step, size = _step(line), np.abs(line)
        # A mean may have been taken before the scores were rounded.
        place = np.minimum(step, _coarsest_place(line))
        slack = place * (1 if statistic.sure else 0.5) + 1e-6 * size + 1e-12
        mean, sd = np.nanmean(data, axis=0), np.nanstd(data, axis=0)
        # A column that is the same all through, such as a setting of the group, proves nothing either way.
        telling = ~((sd < 1e-12) & (np.abs(line - mean) < 1e-9))
        candidates = (np.abs(line - values) <= slack for values in _values(statistic, data))
        equal = max(candidates, key=lambda each: each[telling].sum())
        if not telling.any():
            return Match(float(equal.all()), 1)
        # The chance that a real score lands here: from a heavy-tailed density, or else the value's frequency.
        density = step * sd / (2.5 * (sd**2 + (line - mean) ** 2))
        frequency = ((data == line).sum(axis=0) - 1) / len(data)
        chances = np.where(sd > 0, np.fmin(1, np.maximum(density, frequency)), 1)
    return Match(float(equal[telling].mean()), float(chances[telling & equal].prod()))
