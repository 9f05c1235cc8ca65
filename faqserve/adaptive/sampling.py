"""Draws without replacement from one forecast, each with the figures that the intervals need."""


import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, Mask, suffix_maxima, suffix_sums
from faqserve.adaptive.draws import Draw
from faqserve.adaptive.forecast import Forecast
from faqserve.banks.bank import Bank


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


class Round:
    """The order in which the open questions come up until the predictor next changes.

    Sorting exponential keys divided by the propensities gives the same order as drawing one question
    at a time. The keys come from the seed and the basis, so a rebuilt session has the same order.
    """

    def __init__(
        self,
        bank: Bank,
        shares: Floats,
        forecast: Forecast,
        propensities: Floats,
        order: Integers,
        basis: int,
        worst: float,
    ):
        self.basis = basis
        self.order = order
        self.predictions, self.propensities = forecast.mean[order], propensities[order]
        self._bank = bank
        shares = shares[order]
        mass = suffix_sums(self.propensities)
        self._reach = shares / self.propensities
        self._mass, self._shares = mass, shares
        self._columns = np.array(
            [
                self.propensities / mass,
                self.predictions,
                shares,
                suffix_sums(shares * self.predictions),
                mass * suffix_maxima(self._reach),
                mass * suffix_sums(shares * self._reach * forecast.variance[order]),
                mass**2 * suffix_sums(shares * self._reach**2 * forecast.skew[order]),
                -mass * suffix_maxima(self._reach * (self.predictions - worst)),
                mass * suffix_maxima(self._reach * (1 - self.predictions)),
            ]
        )

    def draw(self, place: int, index: int, weight: float, with_groups: bool) -> Draw:
        chance, prediction, share, expected, *rest = self._columns[:, place].tolist()
        question = self._bank.questions[self.order[place]].id
        groups = None
        if with_groups:
            later = slice(place, None)
            expectations = self._shares[later] * self.predictions[later]
            groups = group_summary(self._bank, self.order[later], expectations, self._mass[place] * self._reach[later])
        return Draw(index, question, self.basis, chance, prediction, share, expected, weight, *rest, groups)


def drawing_order(propensities: Floats, is_open: Mask, seed: int, basis: int) -> Integers:
    keys = np.random.default_rng([seed, basis]).standard_exponential(len(propensities))
    candidates = np.flatnonzero(is_open)
    return candidates[np.argsort(keys[candidates] / propensities[candidates])]


def group_summary(
    bank: Bank, positions: Integers, expectations: Floats, reaches: Floats
) -> dict[str, tuple[float, float]] | None:
    """For each group, the sum of the expectations and the largest reach among these questions."""
    if not bank.group_names:
        return None
    # Questions without a group have the number −1, and fall in a last slot that is dropped.
    slots = len(bank.group_names) + 1
    groups = bank.group_numbers[positions] % slots
    largest = np.zeros(slots)
    np.maximum.at(largest, groups, reaches)
    pairs = zip(np.bincount(groups, expectations, slots).tolist(), largest.tolist(), strict=True)
    return dict(zip(bank.group_names, pairs, strict=False))
