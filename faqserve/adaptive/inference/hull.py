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
    """An estimator that allows for missing scores: its intervals span all that those scores could give.

    It takes the draws in order, with or without their scores. With none missing, it is one estimator.
    """

    def __init__(self, estimator: Estimator):
        self.estimand, self.lowest, self.highest = estimator.estimand, estimator, estimator
        self.gaps: tuple[Gap, ...] = ()

    def copy(self) -> "Hull":
        """Return a copy that can take further draws without changing this one."""
        twin = copy(self)
        twin.lowest, twin.highest = _copies(self.lowest, self.highest)
        return twin

    def add(self, draw: Draw, outcome: float, repeat: bool) -> None:
        """Take the next draw with its outcome."""
        self.lowest.add(draw, outcome, repeat)
        if self.gaps:
            self.highest.add(draw, outcome, repeat)

    def add_gap(self, draw: Draw, lowest: float, highest: float, repeat: bool) -> None:
        """Take the next draw, whose outcome is only known to lie between `lowest` and `highest`."""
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
        """How many draws it has taken, with a score or without."""
        return self.lowest.labels

    @property
    def labels(self) -> int:
        """How many of its draws have a score."""
        return self.lowest.labels - len(self.gaps)

    @property
    def exhausted(self) -> bool:
        """Whether every question has a score."""
        return self.lowest.exhausted and not self.gaps

    @property
    def unclipped(self) -> float:
        """The unbiased estimate. With gaps, it is the middle of those that their scores could give."""
        return (self.lowest.unclipped + self.highest.unclipped) / 2

    def fixed_interval(self) -> tuple[float, float]:
        """The fixed interval, whatever the missing scores are."""
        if not self.gaps:
            return self.lowest.fixed_interval()
        return _around(self.lowest.fixed_interval(), self.highest.fixed_interval())

    def anytime_interval(self) -> tuple[float, float]:
        """The anytime interval, whatever the missing scores are."""
        if not self.gaps:
            return self.lowest.anytime_interval()
        return _around(self.lowest.anytime_interval(), self.highest.anytime_interval())

    def width_to_stop_on(self) -> float:
        """The width of the interval that will be quoted."""
        if not self.gaps:
            return self.lowest.width_to_stop_on()
        low, high = self.anytime_interval() if self.lowest.is_gate else self.fixed_interval()
        return max(high - low, self.lowest.width_to_stop_on())

    def verdict(self) -> Verdict | None:
        """The verdict, if it holds whatever the missing scores are."""
        verdict = self.lowest.verdict()
        return verdict if not self.gaps or verdict == self.highest.verdict() else None


def _copies(lowest: Estimator, highest: Estimator) -> tuple[Estimator, Estimator]:
    twin = lowest.copy()
    return twin, twin if highest is lowest else highest.copy()


def _around(one: tuple[float, float], other: tuple[float, float]) -> tuple[float, float]:
    return min(one[0], other[0]), max(one[1], other[1])
