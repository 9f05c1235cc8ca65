"""The anytime test that ends a model's race.

Each model has a gambler who bets that the round's leading models beat it. If it is in truth the best, the
gambler gains nothing on average, whoever leads. Bets on a model that is more than the tolerance behind stay
fair even when paid out with the tolerance added. So one gambler's capital bounds the evidence for every such
wrong winner at once, and the level needs no sharing out over the models.
"""

from typing import NamedTuple

import numpy as np

from faqserve.adaptive.arrays import Floats, sums_before
from faqserve.adaptive.inference.anytime import MOST_STAKED
from faqserve.adaptive.inference.estimator import ROUNDING

# These were set on rows inside the histories, never on held-out rows.
_HOPE = 0.6
"""A bet is for the gap so far, plus this many standard errors."""
_FIRST_VARIANCE, _FIRST_LABELS = 0.2, 4.0


class SharedDraws(NamedTuple):
    """The draws that a race's models all answer, in their order. Each array has an entry for each draw."""

    shares: Floats
    importance: Floats
    """The question's share over its chance."""
    reach: Floats
    """The largest importance that the draw could have had."""
    with_replacement: bool

    def first(self, count: int) -> "SharedDraws":
        """Only the first `count` draws."""
        return SharedDraws(
            self.shares[:count], self.importance[:count], self.reach[:count], self.with_replacement
        )


class Duel:
    """One model's scores less another's, on the shared draws that both have answered."""

    def __init__(self, draws: SharedDraws, differences: Floats):
        shares, importance, reach, with_replacement = draws.first(len(differences))
        settled, seen = shares * (not with_replacement), np.arange(len(differences))
        known, open_share = sums_before(settled * differences), np.maximum(1 - sums_before(settled), shares)
        relative = importance / open_share
        guess = np.clip(sums_before(relative * differences) / (seen + _FIRST_LABELS), -1, 1)
        centre, squares = known + guess * open_share, np.square(relative * (differences - guess))
        self.terms = centre + importance * (differences - guess)
        self.least = centre - reach * (1 + guess)
        spread = (sums_before(squares) + _FIRST_LABELS * _FIRST_VARIANCE) / (seen + _FIRST_LABELS)
        self.variances = spread * open_share**2
        weights = 1 / open_share**2
        total = sums_before(weights) + _FIRST_LABELS
        self.gaps_before, self.errors_before = (
            sums_before(weights * self.terms) / total,
            np.sqrt(spread / total),
        )
        unasked = max(1 - float(settled.sum()), 0.0)
        self.gap, self.error = 0.0, 1.0
        if len(differences):
            exact = unasked <= ROUNDING
            self.gap = float(settled @ differences if exact else weights @ self.terms / weights.sum())
            self.error = 0.0 if exact else float(np.sqrt(spread[-1] / weights.sum()))

    def stakes(self, tolerance: float) -> Floats:
        """The stake on each draw. It is fixed before the draw, and never risks the whole capital."""
        gap = np.maximum(self.gaps_before, 0) + _HOPE * self.errors_before + tolerance
        stakes: Floats = np.minimum(
            gap / (self.variances + gap**2), MOST_STAKED / np.maximum(-self.least, 1e-9)
        )
        return stakes


def growth(returns: Floats) -> Floats:
    """The logarithm of a capital of one, after each of the bets with these returns."""
    return np.cumsum(np.log1p(np.maximum(returns, -MOST_STAKED)))


def has_won(capitals: Floats, level: float) -> bool:
    """Whether a capital with these logarithms has ever reached 1/α."""
    return bool(capitals.max(initial=0) >= -np.log(1 - level))
