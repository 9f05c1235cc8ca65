"""Intervals for a run with missing scores: the hull of those that the scores could give.

The estimate rises with every score that no prediction uses. So it is enough to follow two estimators, one
with each missing score at its lowest and one with each at its highest.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from faqserve.adaptive.inference.estimator import Estimator, Verdict
from faqserve.adaptive.inference.fixed import Moments
from faqserve.adaptive.sampling.draws import Draw


class Gap(NamedTuple):
    """A draw without a score."""

    draw: Draw
    lowest: Estimator
    highest: Estimator
    """These two are as they stood before it."""
    after: Moments
    """Those of `lowest` once it was added."""


class Hull:
    """Takes the draws in order, with or without their scores. With none missing, it is one estimator."""

    def __init__(self, estimator: Estimator):
        self.estimand, self.lowest, self.highest = estimator.estimand, estimator, estimator
        self.gaps: tuple[Gap, ...] = ()

    def copy(self) -> "Hull":
        twin = copy(self)
        twin.lowest, twin.highest = _copies(self.lowest, self.highest)
        return twin

    def add(self, draw: Draw, outcome: float, repeat: bool) -> None:
        self.lowest.add(draw, outcome, repeat)
        if self.gaps:
            self.highest.add(draw, outcome, repeat)

    def add_gap(self, draw: Draw, lowest: float, highest: float, repeat: bool) -> None:
        """For a draw whose outcome is only known to lie in this range."""
        before = self.lowest, self.highest
        self.lowest, self.highest = self.lowest.copy(), self.highest.copy()
        self.lowest.add(draw, lowest, repeat)
        self.highest.add(draw, highest, repeat)
        self.gaps += (Gap(draw, *before, self.lowest.moments),)

    def without_gaps(self) -> Estimator:
        """For forecasts alone: an estimator whose moments are about those of the scores that are there."""
        if not self.gaps:
            return self.lowest
        estimator, filled = copy(self.lowest), [np.subtract(g.after, g.lowest.moments) for g in self.gaps]
        estimator.moments = Moments._make((estimator.moments - np.sum(filled, axis=0)).tolist())
        estimator.labels = self.labels
        return estimator

    def rewind(self, gap: int) -> None:
        """Goes back to just before the gap with this number."""
        self.lowest, self.highest = _copies(self.gaps[gap].lowest, self.gaps[gap].highest)
        self.gaps = self.gaps[:gap]

    @property
    def unbroken(self) -> Estimator:
        """The estimator of the draws before the first gap."""
        return self.gaps[0].lowest if self.gaps else self.lowest

    @property
    def draws(self) -> int:
        return self.lowest.labels

    @property
    def labels(self) -> int:
        return self.lowest.labels - len(self.gaps)

    @property
    def exhausted(self) -> bool:
        return self.lowest.exhausted and not self.gaps

    @property
    def unclipped(self) -> float:
        """With gaps, the middle of the estimates that their scores could give."""
        return (self.lowest.unclipped + self.highest.unclipped) / 2

    def fixed_interval(self) -> tuple[float, float]:
        if not self.gaps:
            return self.lowest.fixed_interval()
        return _around(self.lowest.fixed_interval(), self.highest.fixed_interval())

    def anytime_interval(self) -> tuple[float, float]:
        if not self.gaps:
            return self.lowest.anytime_interval()
        return _around(self.lowest.anytime_interval(), self.highest.anytime_interval())

    def width_to_stop_on(self) -> float:
        if not self.gaps:
            return self.lowest.width_to_stop_on()
        low, high = self.anytime_interval() if self.lowest.is_gate else self.fixed_interval()
        return max(high - low, self.lowest.width_to_stop_on())

    def verdict(self) -> Verdict | None:
        """One that holds whatever the missing scores are."""
        verdict = self.lowest.verdict()
        return verdict if not self.gaps or verdict == self.highest.verdict() else None


def _copies(lowest: Estimator, highest: Estimator) -> tuple[Estimator, Estimator]:
    twin = lowest.copy()
    return twin, twin if highest is lowest else highest.copy()


def _around(one: tuple[float, float], other: tuple[float, float]) -> tuple[float, float]:
    return min(one[0], other[0]), max(one[1], other[1])
