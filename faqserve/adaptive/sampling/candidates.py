"""Draws without replacement from one forecast, each with the figures that the intervals need."""

from typing import Any

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, Mask, suffix_maxima, suffix_sums
from faqserve.adaptive.predictors.forecast import Forecast
from faqserve.adaptive.sampling.draws import GroupSummary
from faqserve.banks.bank import Bank

# Raise it when the chances change. An open session must not go on with keys that other chances have sifted.
_STREAM = 3


def draw_weights(shares: Floats) -> Floats:
    """Each draw's weight in the estimate. It depends on the bank alone, which keeps the estimate unbiased.

    A term's variance goes with the square of the share of the bank that is still open, and the first
    few terms rest on a predictor that has seen little.
    """
    sizes, counts = np.unique(shares[shares > 0], return_counts=True)
    questions = int(counts.sum())
    steps = np.arange(1, questions + 1)
    if len(sizes) == 1:
        open_share = (questions - steps + 1) / questions
    else:
        # Drawn in proportion to its share, a question is still open at "time" s with chance exp(−share·s).
        times = np.concatenate([[0], np.geomspace(0.1, 20 / sizes[0], 200)])
        still_open = [counts * np.exp(-sizes * time) for time in times]
        drawn = [questions - chances.sum() for chances in still_open]
        open_share = np.interp(steps - 1, drawn, [chances @ sizes for chances in still_open])
    open_next = np.append(open_share[1:], open_share[-1] / 2)
    weights: Floats = (steps + 3) / (steps + 6) / (open_share * open_next)
    return weights


class Candidates:
    """The questions that a draw can take, with what each adds to the figures that a `Draw` records."""

    def __init__(
        self, positions: Integers, shares: Floats, forecast: Forecast, propensities: Floats, lowest: float
    ):
        self.positions = positions
        self.shares, self.propensities = shares[positions], propensities[positions]
        self.predictions = forecast.mean[positions]
        importance = self.shares / self.propensities
        self.expected = self.shares * self.predictions
        self.fall, self.rise = importance * (self.predictions - lowest), importance * (1 - self.predictions)
        self.variance = self.shares * importance * forecast.variance[positions]
        self.skew = self.shares * importance**2 * forecast.skew[positions]

    def totals(self) -> list[float]:
        """`Draw`'s fields from `expected` to `skew`, for a draw with replacement. The propensities must sum
        to one.
        """
        totals = (self.expected.sum(), self.fall.max(), self.rise.max(), self.variance.sum(), self.skew.sum())
        return list(map(float, totals))

    def by_group(self, bank: Bank, first: int = 0) -> dict[str, Any]:
        """A `Draw`'s fields on groups, for the questions from place `first` on."""
        if not bank.group_names:
            return {}
        # Questions without a group have the number −1, and fall in a last slot that is dropped.
        slots = len(bank.group_names) + 1
        groups, mass = bank.group_numbers[self.positions[first:]] % slots, self.propensities[first:].sum()
        fall, rise = np.zeros(slots), np.zeros(slots)
        np.maximum.at(fall, groups, self.fall[first:])
        np.maximum.at(rise, groups, self.rise[first:])
        expected, variance, skew = (
            np.bincount(groups, values[first:], slots) for values in (self.expected, self.variance, self.skew)
        )
        chance = np.bincount(groups, self.propensities[first:], slots) / mass
        columns = [expected, mass * fall, mass * rise, mass * variance, mass**2 * skew]
        rows = np.column_stack(columns).tolist()
        return {
            "groups": {name: GroupSummary(*row) for name, row in zip(bank.group_names, rows, strict=False)},
            "group_chances": dict(zip(bank.group_names, chance.tolist(), strict=False)),
        }


def figures_in_order(candidates: Candidates) -> Floats:
    """`Draw`'s fields from `probability` to `skew`, with a column for each candidate as they are drawn in
    order.
    """
    mass = suffix_sums(candidates.propensities)
    return np.array(
        [
            candidates.propensities / mass,
            candidates.predictions,
            candidates.shares,
            suffix_sums(candidates.expected),
            mass * suffix_maxima(candidates.fall),
            mass * suffix_maxima(candidates.rise),
            mass * suffix_sums(candidates.variance),
            mass**2 * suffix_sums(candidates.skew),
        ]
    )


def reaches_in_order(candidates: Candidates) -> Floats:
    """For each candidate as they are drawn in order, the largest a/q that its draw could have had."""
    return suffix_sums(candidates.propensities) * suffix_maxima(candidates.shares / candidates.propensities)


def drawing_order(propensities: Floats, is_open: Mask, seed: int, basis: int) -> Integers:
    """Put the open questions in the order in which they will be drawn.

    Sorting exponential keys divided by the propensities is the same as drawing one question at a time.

    The keys come from the seed and the basis, so a session that is rebuilt from its log has the same order.
    """
    keys = np.random.default_rng([seed, basis, _STREAM]).standard_exponential(len(propensities))
    candidates = np.flatnonzero(is_open)
    return candidates[np.argsort(keys[candidates] / propensities[candidates])]
