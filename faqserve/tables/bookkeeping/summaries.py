"""The rule for summaries, such as a mean or a total. It sees a table as lines: its rows, or its columns.

A label alone proves nothing, since a model may be called Max. A labelled line is a summary if its numbers
are a statistic of the other lines, or cannot be scores. A line that could be either has the file refused.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from faqserve.tables.bookkeeping.names import Wording, percentiles_of
from faqserve_client.formats.cells import quote

Floats = NDArray[Any]
Verdict = Literal["summary", "data", "either"]

_LINES_CHECKED = 12
_LONGEST_BLOCK = 10
_MOST_DECIMALS = 6
# How unlikely it must be that real scores equal a statistic, where the label hints at one and where not.
_UNLIKELY_WITH_A_LABEL, _UNLIKELY_WITHOUT = 0.05, 1e-3


@dataclass(eq=False)
class Suspect:
    """The lines that share a label which may be a statistic's."""

    label: str
    wording: Wording
    lines: NDArray[np.int64]
    odd: bool = False
    """Whether the other labels follow a pattern, such as q1 and q2, and this one does not."""
    among_runs: bool = False
    """Whether it is an odd label in a column of seeds or runs."""
    alone: bool = False
    """Whether its other labels are blank."""
    groupings: Callable[[], Iterable[NDArray[Any]]] = tuple
    """For subtotals: gives ways to group the lines, each as a group's number for every line."""


def left_out(label: str, line: Literal["row", "column"]) -> str:
    """The warning about a summary."""
    return f"left out {_named(label, line)} as a summary of the other {line}s"


def could_be_either(label: str, line: Literal["row", "column"]) -> str:
    """The start of the refusal of a line that may be a summary or data."""
    return f"{_named(label, line)} may be a summary of the other {line}s, or hold scores. Remove a summary"


def _named(label: str, line: str) -> str:
    return quote(label) if label else f"a {line} with no name"


def judge(numbers: Floats, suspects: Sequence[Suspect]) -> dict[Suspect, Verdict]:
    """Say what each suspect is. `numbers` has a row for each line, with NaN for what is no number."""
    plain, maybe_data = np.ones((2, len(numbers)), dtype=bool)
    for suspect in suspects:
        plain[suspect.lines] = False
        maybe_data[suspect.lines] = suspect.wording != "statistic"
    # A mean covers the model named Max too, so it is compared both without and with such lines.
    chances = {suspect: _chance_if_equal(numbers, suspect, (plain, maybe_data)) for suspect in suspects}
    proven = [one for one in suspects if chances[one] is not None and one.wording in ("statistic", "word")]
    scored = np.flatnonzero(plain & np.isfinite(numbers).any(axis=1))
    verdicts = {}
    for suspect in suspects:
        at_an_end = not len(scored) or not scored[0] < suspect.lines[0] < scored[-1]
        in_a_block = at_an_end and any(other is not suspect for other in proven)
        verdicts[suspect] = _verdict(
            suspect, numbers[suspect.lines], numbers[plain], chances[suspect], in_a_block
        )
    return verdicts


def _verdict(
    suspect: Suspect, lines: Floats, data: Floats, chance: float | None, in_a_block: bool
) -> Verdict:
    """`chance` is None unless the lines equal a statistic. They are `in_a_block` beside another summary."""
    is_statistic, is_word = suspect.wording == "statistic", suspect.wording == "word"
    if suspect.among_runs and (is_statistic or is_word or in_a_block):
        return "summary"
    if chance is not None:
        if is_statistic or chance < _UNLIKELY_WITH_A_LABEL or (in_a_block and is_word):
            return "summary"
        # A missing label has its own message, and a phrase is more often a name than a summary.
        return "either" if is_word or suspect.among_runs else "data"
    if not np.isfinite(lines).any():
        # Such as a heading, or "0.70 ± 0.01".
        is_named = is_statistic or in_a_block or suspect.odd
        return "summary" if is_named and (suspect.alone or np.isfinite(data).any()) else "data"
    if not suspect.label or (len(lines) > 1 and not suspect.odd) or _are_right_or_wrong(lines):
        return "data"
    highest = np.fmax.reduce(data, axis=0, initial=-np.inf)
    too_large = not (lines <= np.maximum(2 * highest, 1)).any()
    if (too_large and (is_statistic or is_word)) or (is_statistic and _are_right_or_wrong(data)):
        return "summary"
    # It may be stale or weighted, or the mean of only some of the others.
    return "either" if is_statistic or in_a_block or (suspect.odd and not is_word) else "data"


def _are_right_or_wrong(numbers: Floats) -> bool:
    return bool(((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all())


def _chance_if_equal(numbers: Floats, suspect: Suspect, pools: Sequence[NDArray[np.bool_]]) -> float | None:
    """If each of the suspect's lines is a statistic of a pool of lines: the chance that scores would be."""
    lines = suspect.lines[:: -(-len(suspect.lines) // _LINES_CHECKED)]
    # Scores often equal some percentile of the others, so only the one that the label names is tried.
    statistics = partial(_statistics, percentiles_of(suspect.label))
    for groups in (None, *suspect.groupings()):
        for pool in pools:
            chance = 1.0
            for line in lines:
                peers = pool.copy() if groups is None else pool & (groups == groups[line])
                peers[suspect.lines] = False
                if (found := _match(numbers[line], numbers[peers], statistics)) is None:
                    break
                chance *= found
            else:
                return chance
    return None


def unlabelled_summary(numbers: Floats, is_usual: Callable[[int], bool]) -> int | None:
    """Find a line near either end that is the mean or the sum of the lines further in, whatever its label.

    `is_usual` says whether a line's label is like the others', which makes it data.
    """
    size = len(numbers)
    for length in range(1, min(_LONGEST_BLOCK, size - 3) + 1):
        for block, others in (
            (range(size - length, size), numbers[:-length]),
            (range(length), numbers[length:]),
        ):
            totals = list(_totals(others))
            for line in block:
                # The full comparison costs a pass over the table, so a quick one goes first.
                gaps = (np.abs(numbers[line] - values) for values in totals)
                if any(not (gap >= _slack(numbers[line], 1)).any() for gap in gaps):
                    chance = _match(numbers[line], others, _totals)
                    if chance is not None and chance < _UNLIKELY_WITHOUT and not is_usual(line):
                        return line
    return None


def _totals(data: Floats) -> Iterator[Floats]:
    """Each column's mean, and its sum. A column with no number has neither."""
    counts = np.isfinite(data).sum(axis=0)
    sums = np.where(counts, np.nansum(data, axis=0), np.nan)
    yield from (sums / np.maximum(counts, 1), sums)


def _slack(line: Floats, step: float) -> Floats:
    """How far a statistic that is written to this step may lie from its true value."""
    # People round one to no fewer than two decimals up to 1, and one decimal up to 10.
    size = np.abs(line)
    return np.minimum(step, np.where(size <= 1, 0.01, np.where(size < 10, 0.1, 1))) + 1e-6 * size


def _statistics(percentiles: Sequence[float], data: Floats) -> Iterator[Floats]:
    """The statistics that people put beside their scores, each for every column of the data."""
    from scipy.special import stdtrit

    yield from _totals(data)
    count, mean = np.isfinite(data).sum(axis=0), np.nanmean(data, axis=0)
    yield from (count, np.full(len(count), len(data)))
    yield from (np.nanpercentile(data, percent, axis=0) for percent in percentiles)
    for ddof in (1, 0):
        sd = np.nanstd(data, axis=0, ddof=ddof)
        yield from (sd, sd**2, error := sd / np.sqrt(count))
        for half_width in (1.96 * error, stdtrit(count - 1, 0.975) * error):
            yield from (half_width, mean - half_width, mean + half_width)


def _match(line: Floats, data: Floats, statistics: Callable[[Floats], Iterator[Floats]]) -> float | None:
    """If the line is one of these statistics of the data: about how often real scores would come as close."""
    filled = np.isfinite(line) & np.isfinite(data).any(axis=0)
    if len(data) < 2 or not filled.any():
        return None
    line, data = line[filled], data[:, filled]
    decimals = (n for n in range(_MOST_DECIMALS) if np.allclose(line, line.round(n), rtol=1e-7, atol=0))
    step = 10.0 ** -next(decimals, _MOST_DECIMALS)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        if not any((np.abs(line - values) < _slack(line, step)).all() for values in statistics(data)):
            return None
        if step == 1 and (line <= np.maximum(np.nanmax(data, axis=0), 1)).all():
            # Whole numbers that the data could hold equal a maximum or a median too easily to prove anything.
            return 1.0
        spread = np.nanstd(data, axis=0) + np.abs(line - np.nanmean(data, axis=0))
        return float(np.fmin(step / (2.5 * spread), 1).prod())
