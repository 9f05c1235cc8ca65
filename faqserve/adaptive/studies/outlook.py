"""How long a suite will take, if every task grows in step. No interval rests on it."""

import math

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.inference.anytime import foreseen_half_width
from faqserve.adaptive.inference.estimator import bar_allowance
from faqserve.adaptive.inference.fixed import Spread
from faqserve.adaptive.inference.strata import pooled_spread
from faqserve.adaptive.studies.overall import Tally
from faqserve.adaptive.studies.settings import SuiteSettings

_STEPS = 5


class Outlook:
    """Forecasts the labels that a suite's open tasks need, as `Projection` does for one session."""

    def __init__(self, settings: SuiteSettings, tally: Tally, claims: Floats, have: Floats, most: Floats):
        """A task's claim is its weight times the spread of a term."""
        self._settings, self._tally, self._labels = settings, tally, float(have.sum())
        self._spread = pooled_spread(list(tally.strata.values()), tally.fixed_level)
        self._full = float(claims**2 @ (1 / most)) / float(claims**2 @ (1 / have))

    def labels_for_width(self, variance_factor: float) -> float:
        """The labels in all for the suite's width, if the variance turns out this many times as large."""
        assert self._settings.width is not None
        spread = self._spread._replace(variance=self._spread.variance * variance_factor)
        # The interval as it stands has what the spread leaves out: missing scores, and the scale's ends.
        wanted = self._settings.width * sum(self._half_widths(self._spread)) / self._tally.width_to_stop_on
        return self._labels_for(spread, wanted, (1, 1))

    def labels_for_a_verdict(self, errors: float) -> float:
        """The labels in all for a verdict, if the score lies so many errors further from the bar."""
        settings, spread, span = self._settings, self._spread, self._tally.scale.span
        assert settings.threshold is not None
        seen = (self._tally.unclipped - settings.threshold) / span
        gap = abs(seen) + errors * math.sqrt(spread.variance + spread.surprise)
        if gap <= (allowance := bar_allowance(settings.threshold_error, settings.level) / span):
            return self._labels / self._full
        return self._labels_for(spread, math.sqrt(gap**2 - allowance**2), (seen >= 0, seen < 0))

    def _labels_for(self, spread: Spread, wanted: float, sides: tuple[int, int]) -> float:
        """Until the half-widths on these sides add up to `wanted`."""
        shrink = 1.0
        for _ in range(_STEPS):
            down, up = self._half_widths(spread.scaled(shrink))
            shrink *= (wanted / max(sides[0] * down + sides[1] * up, 1e-12)) ** 1.5
        return self._labels / (shrink * (1 - self._full) + self._full)

    def _half_widths(self, spread: Spread) -> list[float]:
        """Of the interval that will be quoted, down and up."""
        level = self._tally.fixed_level
        if not self._settings.gated:
            return [abs(end) for end in spread.interval(0.0, level)]
        # A guard is the furthest that one surprise could move the mean, times the rule of three's count.
        reaches = (guard / -math.log(1 - level) for guard in (spread.guard_down, spread.guard_up))
        return [foreseen_half_width(spread.variance, reach, self._settings.level) for reach in reaches]
