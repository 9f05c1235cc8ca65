"""What a session estimates: one model's mean score on the bank, or the difference between two models'."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.sampling.draws import Label
from faqserve.banks.bank import Bank, Scale

Average = Literal["weighted", "macro"]

# A lighter question cannot move a score by a float's last digit, and its draw's weight would overflow.
_LEAST_RELATIVE_WEIGHT = 1e-20


class Estimand:
    """A weighted mean of the questions' outcomes. In the engine's units, these run from `lowest` to 1."""

    models: int
    lowest: float
    usual_threshold: float | None = None
    """What a verdict is about where the user names no threshold."""

    def __init__(self, bank: Bank, average: Average, subset: Sequence[str] | None = None) -> None:
        self.bank = bank
        self.shares = shares_of(bank, average, subset)
        self.questions = int((self.shares > 0).sum())

    @property
    def scale(self) -> Scale:
        """Maps the engine's units to the user's."""
        raise NotImplementedError

    def outcome(self, label: Label) -> float:
        """What a draw's scores count as in the mean."""
        raise NotImplementedError


class Mean(Estimand):
    """One model's score."""

    models, lowest = 1, 0.0

    @property
    def scale(self) -> Scale:
        return self.bank.scale

    def outcome(self, label: Label) -> float:
        return label[0]


class Difference(Estimand):
    """The model's score less the baseline's."""

    models, lowest = 2, -1.0
    usual_threshold = 0.0

    @property
    def scale(self) -> Scale:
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
