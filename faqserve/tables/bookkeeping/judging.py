"""The one rule for summaries. It sees a table as lines of numbers, which are its rows or its columns.

A label alone proves nothing, since a model may be called Max. A line is left out when its numbers bear the
label out, or cannot be scores. Where it could be either, the user is told.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from faqserve.tables.bookkeeping.evidence import ANY_STATISTIC, Floats, match, near_total
from faqserve.tables.bookkeeping.names import Naming, Statistic
from faqserve_client.formats.cells import quote

Verdict = Literal["summary", "data", "doubt", "unclear"]
"""A line in doubt is kept with a warning. A file with an unclear line is refused."""

LONGEST_BLOCK = 10
_SAMPLES = 12
_UNLIKELY = 0.02
# A line that matches a statistic is left out, or doubted, if real scores would match with less than this
# chance. The more ordinary its label, the lower the bar.
_LEFT_OUT_BELOW: dict[Naming, float] = {"blank": 0.05, "odd": 1e-3, "none": 5e-4, "free": 0, "usual": 0}
_DOUBTED_BELOW: dict[Naming, float] = {"blank": 0.3, "odd": 0.02, "none": 5e-3, "free": 5e-4, "usual": 0}


@dataclass(eq=False)
class Suspect:
    """The lines that have one label, which may be that of a statistic."""

    label: str
    statistic: Statistic
    lines: NDArray[np.int64]
    odd: bool = False
    """The other labels are numbered, and this one is not."""
    misplaced: bool = False
    """It stands among the numbers of runs, where no word can be data."""
    bare: bool = False
    """It lacks a label or a number that every line of data has."""
    identified: bool = False
    """It has an id of its own, like any line of data."""
    groupings: Callable[[], Iterable[NDArray[Any]]] = tuple
    """Ways to group the lines, for statistics that are each of one group."""


def advice(verdict: Verdict, label: str, line: str) -> str:
    """`line` is the word for one: row or column."""
    name = quote(label) if label else f"a {line} with no name"
    if verdict == "summary":
        return f"left out {name} as a summary of the other {line}s"
    either = "Remove it if it is one, and otherwise rename it"
    if verdict == "doubt":
        return f"kept {name} as data, though it may be a summary of the other {line}s. Remove it if it is one"
    return f"{name} is named like a summary of the other {line}s, but its numbers differ a little. {either}"


def judge(numbers: Floats, suspects: Sequence[Suspect]) -> dict[Suspect, Verdict]:
    """`numbers` has a row for each line, with NaN for what is no number."""

    def check(kept: Sequence[Suspect]) -> tuple[NDArray[np.bool_], dict[Suspect, float]]:
        is_data = np.ones(len(numbers), dtype=bool)
        for suspect in suspects:
            is_data[suspect.lines] = suspect in kept
        chances = {s: _borne_out(numbers, is_data, s) for s in suspects if s not in kept}
        return is_data, {suspect: chance for suspect, chance in chances.items() if chance is not None}

    # A suspect may be data, such as a model named Max. Keep the suspects that make the most statistics match.
    kept: Sequence[Suspect] = []
    is_data, confirmed = check(kept)
    ordinary = [suspect for suspect in suspects if not suspect.statistic.sure]
    phrases = [suspect for suspect in ordinary if not suspect.statistic.whole]
    guesses = (ordinary, phrases, *([one] for one in suspects[:LONGEST_BLOCK]))
    for guess in guesses if len(confirmed) < len(suspects) > 1 else ():
        if guess and len((found := check(guess))[1]) > len(confirmed):
            kept, (is_data, confirmed) = guess, found
    for suspect in phrases:
        is_data[suspect.lines] |= suspect not in confirmed and suspect.statistic.kind in ("mean", "total")
    data = numbers[is_data]
    scored = np.flatnonzero(is_data & np.isfinite(numbers).any(axis=1))
    verdicts: dict[Suspect, Verdict] = {}
    for suspect in suspects:
        own = numbers[suspect.lines]
        # Whether another line is a proven summary, which makes this one likelier to be one too.
        in_block = any(other is not suspect and other.statistic.whole for other in confirmed)
        outside = not len(scored) or not scored[0] < suspect.lines[0] < scored[-1]
        if suspect in kept:
            verdicts[suspect] = "data"
        elif suspect.misplaced and (suspect.statistic.whole or in_block):
            verdicts[suspect] = "summary"
        elif suspect in confirmed:
            verdicts[suspect] = _if_confirmed(suspect, own, data, confirmed[suspect], in_block)
        else:
            verdicts[suspect] = _if_unconfirmed(suspect, own, data, in_block, outside)
    return verdicts


def _borne_out(numbers: Floats, is_data: NDArray[np.bool_], suspect: Suspect) -> float | None:
    """If the lines hold the statistic that their label names: the chance that real scores would."""
    lines = suspect.lines[:: -(-len(suspect.lines) // _SAMPLES)]
    # Zeros and ones agree with a median or an extreme too easily for a partial match to count.
    least = 0.6 if suspect.statistic.sure and not _is_binary(numbers[lines]) else 1
    for groups in (None, *suspect.groupings()):
        chance = 1.0
        for line in lines:
            peers = is_data if groups is None else is_data & (groups == groups[line])
            found = match(suspect.statistic, numbers[line], numbers[peers])
            if found.share < least:
                break
            chance *= found.chance
        else:
            return chance
    return None


def _is_binary(numbers: Floats) -> bool:
    return bool(((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all())


def _blends_in(own: Floats, data: Floats) -> bool:
    """Whether these are whole numbers that the data could well hold."""
    if not np.isfinite(own).any() or not np.isfinite(data).any():
        return False
    highest = np.fmax.reduce(data, axis=0)
    highest = np.fmax(highest, max(1, np.nanmedian(highest)))
    fits = (own == own.round()) & (own >= min(0, np.nanmin(data))) & (own <= highest)
    return bool((fits | np.isnan(own)).all())


def _if_confirmed(suspect: Suspect, own: Floats, data: Floats, chance: float, in_block: bool) -> Verdict:
    blends, sure = _blends_in(own, data), suspect.statistic.sure
    if suspect.identified:
        return "summary" if sure and chance < _UNLIKELY and not blends else "data"
    if in_block or suspect.bare or sure or (chance < _UNLIKELY and not blends):
        return "summary"
    return "doubt"


def _if_unconfirmed(suspect: Suspect, own: Floats, data: Floats, in_block: bool, outside: bool) -> Verdict:
    """For a line that differs from its statistic. It may be a stale or weighted summary all the same."""
    statistic, once = suspect.statistic, len(suspect.lines) == 1
    if suspect.identified or not (once or suspect.odd):
        return "data"
    filled = np.isfinite(own[0]) & np.isfinite(data).any(axis=0)
    if not filled.any():
        named = statistic.sure or in_block or np.isfinite(data).any()
        return "summary" if named and suspect.bare and (outside or in_block) else "data"
    if _blends_in(own, data):
        return "doubt" if statistic.sure and (once or in_block) else "data"
    line, data = own[0, filled], data[:, filled]
    low, high = np.nanmin(data, axis=0), np.nanmax(data, axis=0)
    too_large = (line > np.maximum(2 * high, 1)).all()
    if statistic.kind in ("spread", "interval"):
        unlike = in_block or (line < low / 2).all()
    else:
        unlike = too_large and statistic.kind in ("count", "total", "mean")
    if unlike or (statistic.sure and (in_block or suspect.bare or _is_binary(data))):
        return "summary"
    with np.errstate(all="ignore"):
        near = (np.abs(line - np.nanmean(data, axis=0)) <= np.nanstd(data, axis=0)).all()
    if statistic.sure and suspect.odd and (near or not once):
        return "summary"
    if statistic.sure and near and outside:
        return "unclear"
    return "doubt" if statistic.sure or (in_block and statistic.whole) else "data"


def judge_ends(numbers: Floats, naming: Callable[[range, range], Naming]) -> dict[int, Verdict]:
    """The first or last lines that no known label gives away, but that hold statistics of the rest."""
    size = len(numbers)
    for at_end in (True, False):
        for length in range(1, min(LONGEST_BLOCK, size - 2) + 1):
            block = range(size - length, size) if at_end else range(length)
            rest = range(size - length) if at_end else range(length, size)
            own, data = numbers[block.start : block.stop], numbers[rest.start : rest.stop]
            if (chance := _block_chance(own, data)) is None:
                continue
            named = naming(block, rest)
            # Few lines say little about how scores spread, and small whole numbers often add up by chance.
            if named != "blank" and (len(rest) < 4 or _blends_in(own, np.full((1, own.shape[1]), 10))):
                chance *= 1_000
            if chance < _DOUBTED_BELOW[named]:
                return dict.fromkeys(block, "summary" if chance < _LEFT_OUT_BELOW[named] else "doubt")
    return {}


def _block_chance(block: Floats, data: Floats) -> float | None:
    """If each line is a statistic of the data, and one their mean or sum: the chance of that."""
    total = Statistic("total", False, False)
    if not any(match(total, line, data).share == 1 for line in near_total(block, data)):
        return None
    matches = ([match(each, line, data) for each in ANY_STATISTIC] for line in block)
    best = [max(own, key=lambda found: found.share) for own in matches]
    # Each line past the first was free to match any of the statistics.
    allowance = len(ANY_STATISTIC) ** (len(block) - 1)
    return allowance * math.prod(found.chance for found in best) if all(f.share == 1 for f in best) else None
