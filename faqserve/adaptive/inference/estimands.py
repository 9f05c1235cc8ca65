"""What a session estimates: one model's mean score on the bank, or the difference between two models'."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from faqserve.adaptive.arrays import Floats, Mask
from faqserve.adaptive.sampling.draws import Label
from faqserve.banks.bank import Bank, Scale

Average = Literal["weighted", "macro"]

# A lighter question cannot move a score by a float's last digit, and its draw's weight would overflow.
_LEAST_RELATIVE_WEIGHT = 1e-20


class Estimand:
    """A weighted mean of the questions' outcomes. In the engine's units, these run from `lowest` to 1.

    Questions whose scores are known beforehand have no share: the engine estimates the mean of the others,
    and `scale` turns that into the mean of all.
    """

    models: int
    lowest: float
    usual_threshold: float | None = None
    """What a verdict is about where the user names no threshold, in the engine's units."""

    def __init__(
        self, bank: Bank, average: Average, subset: Sequence[str] | None = None, known: Floats | None = None
    ) -> None:
        """`known` has scores in [0, 1]: a row for each question, a column for each model, NaN for none."""
        self.bank = bank
        self.shares = self.whole_shares = shares_of(bank, average, subset)
        self.known = np.full(len(self.shares), np.nan)
        """Each question's known outcome, or NaN."""
        if known is not None:
            self.known = known[:, 0] - known[:, 1:].sum(axis=1)
            unknown = np.where(np.isnan(self.known), self.shares, 0.0)
            self.shares = unknown / (unknown.sum() or 1.0)
        self.questions = int((self.shares > 0).sum())
        """How many can be asked."""
        self.scale = self.scale_of(self.whole_shares > 0)
        """Maps the engine's units to the user's."""
        if self.usual_threshold is not None and self.questions:
            self.usual_threshold = self.scale.to_unit(0.0)

    def scale_of(self, members: Mask) -> Scale:
        """Maps the mean of these questions' unknown outcomes to the mean of all of them, as users read it."""
        whole, is_known = self._whole_scale(), members & ~np.isnan(self.known)
        if not is_known.any():
            return whole
        parts, shares = (self.whole_shares * self.known)[is_known], self.whole_shares[members]
        # Summed without rounding, so that a model that gets everything right scores exactly 1.
        sums = math.fsum(parts), math.fsum([*parts, *self.whole_shares[members & ~is_known]])
        return Scale(*(whole.from_unit(part / math.fsum(shares)) for part in sums))

    def _whole_scale(self) -> Scale:
        raise NotImplementedError

    def outcome(self, label: Label) -> float:
        """What a draw's scores count as in the mean."""
        raise NotImplementedError


class Mean(Estimand):
    """One model's score."""

    models, lowest = 1, 0.0

    def _whole_scale(self) -> Scale:
        return self.bank.scale

    def outcome(self, label: Label) -> float:
        return label[0]


class Difference(Estimand):
    """The model's score less the baseline's."""

    models, lowest = 2, -1.0
    usual_threshold = 0.0

    def _whole_scale(self) -> Scale:
        return Scale(0.0, self.bank.scale.span)

    def outcome(self, label: Label) -> float:
        return label[0] - label[1]


def shares_of(bank: Bank, average: Average = "weighted", subset: Sequence[str] | None = None) -> Floats:
    """Each question's part in the score of the bank, or of a subset of it. They sum to one."""
    weights = bank.weights
    if subset is not None:
        weights = weights * np.isin(np.arange(len(weights)), [bank.question_positions[id] for id in subset])
    counted = weights > 0
    groups = bank.group_numbers + 1 if average == "macro" else np.zeros(len(weights), int)
    largest = np.zeros(len(bank.group_names) + 1)
    np.maximum.at(largest, groups, weights)
    # Dividing by a power of two is exact, and keeps sums of huge or tiny weights within a float's range.
    weights = np.ldexp(weights, -np.frexp(largest)[1][groups])
    weights = np.where(counted, np.maximum(weights, _LEAST_RELATIVE_WEIGHT), 0.0)
    if average == "macro":
        totals = np.bincount(groups, weights)[groups]
        weights = np.divide(weights, totals, out=np.zeros_like(weights), where=totals > 0)
    shares: Floats = weights / weights.sum()
    return shares
