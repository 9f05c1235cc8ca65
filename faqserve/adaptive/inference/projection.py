"""How long a run will take, if its further draws vary as those so far have. No interval rests on it."""

import math

from faqserve.adaptive.inference.anytime import foreseen_half_width
from faqserve.adaptive.inference.estimator import Estimator, possible_interval, within
from faqserve.adaptive.inference.fixed import Spread
from faqserve.adaptive.inference.random_sample import ENDLESS, labels_for_width

_STEPS = 5


class Projection:
    """Forecasts how many labels a width or a verdict will take.

    A variance falls as 1/labels − 1/questions. `shrink` is the factor by which it has yet to fall.
    """

    def __init__(self, estimator: Estimator):
        self._estimator, self.labels = estimator, estimator.labels
        self._endless = bool(estimator.most_labels) or estimator.with_replacement
        self.most = ENDLESS if self._endless else estimator.estimand.questions
        known = self.labels > 1 and math.isfinite(estimator.moments.variance)
        self._spread: Spread | None = estimator.spread(estimator.fixed_level) if known else None

    @property
    def is_blind(self) -> bool:
        """Whether the scores say nothing yet of their spread."""
        return self._spread is None

    @property
    def variance_per_label(self) -> float:
        """The variance of one term, had all the questions still been open."""
        assert self._spread is not None
        return self._spread.variance / max(1 / self.labels - 1 / self.most, 1e-300)

    def labels_for_width(self, width: float, variance_factor: float = 1.0) -> float:
        """The labels in all for this width, if the terms' variance turns out `variance_factor` times as
        large.
        """
        estimator, lowest = self._estimator, self._estimator.estimand.lowest
        if self._spread is None:
            # With nothing to go by, assume the hardest case.
            hardest = width / (1 - lowest) / math.sqrt(variance_factor * (1 + estimator.is_gate))
            return labels_for_width(0.5, hardest, self.most, estimator.fixed_level)
        shrink = 1.0
        for _ in range(_STEPS):
            shrink *= (width / max(self._width(shrink, variance_factor), 1e-12)) ** 1.5
        # The unasked questions alone bound the score this closely.
        enough = math.inf if self._endless else self.most * (1 - width / (1 - lowest))
        return min(self._labels_at(shrink), enough)

    def labels_for_a_verdict(self, errors: float, bias: float = 0.0, further: float = 0.0) -> float:
        """The labels in all until a verdict.

        The estimate is taken to be too high by `bias`. The score is taken to lie further from the threshold
        than that, by `errors` standard errors and by `further`.
        """
        estimator, spread = self._estimator, self._spread
        assert estimator.threshold is not None
        if spread is None:
            return 0.0 if errors > 0 else self.most
        seen = estimator.unclipped - bias - estimator.threshold
        gap = abs(seen) + errors * math.sqrt(spread.variance + spread.surprise) + further
        if gap <= estimator.bar_allowance:
            return self.most
        shrink, gap = 1.0, math.sqrt(gap**2 - estimator.bar_allowance**2)
        for _ in range(_STEPS):
            shrink *= (gap / self._half_widths(spread.scaled(shrink))[int(seen < 0)]) ** 1.5
        return self._labels_at(shrink)

    def _labels_at(self, shrink: float) -> float:
        return 1 / (shrink * max(1 / self.labels - 1 / self.most, 0.0) + 1 / self.most)

    def _half_widths(self, spread: Spread) -> list[float]:
        """Of the anytime interval, down and up."""
        estimator = self._estimator
        # A guard is the furthest that one surprise could move the mean, times the rule of three's count.
        count = -math.log(1 - estimator.fixed_level)
        guards = (spread.guard_down, spread.guard_up)
        return [foreseen_half_width(spread.variance, guard / count, estimator.level) for guard in guards]

    def _width(self, shrink: float, variance_factor: float) -> float:
        assert self._spread is not None
        estimator, lowest = self._estimator, self._estimator.estimand.lowest
        spread = self._spread.scaled(shrink)
        spread = spread._replace(variance=spread.variance * variance_factor)
        mean = within(estimator.unclipped, lowest, 1.0)
        asked = 0.0 if self._endless else self._labels_at(shrink) / self.most
        if estimator.is_gate:
            down, up = self._half_widths(spread)
            ends = mean - down, mean + up
        else:
            ends = spread.interval(mean, estimator.fixed_level)
        low, high = possible_interval(
            mean, *ends, mean * asked + lowest * (1 - asked), mean * asked + 1 - asked
        )
        return high - low
