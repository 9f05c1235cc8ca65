"""From labelled draws to the estimate, both intervals and the verdict, in the engine's units."""

import math
from copy import copy
from operator import add
from typing import Literal, Self

from faqserve.adaptive.append_only import AppendOnlyList
from faqserve.adaptive.inference.anytime import BettingTest, LowerBound, Step
from faqserve.adaptive.inference.estimands import Estimand
from faqserve.adaptive.inference.fixed import Moments, fixed_interval, summands
from faqserve.adaptive.inference.random_sample import wilson_interval
from faqserve.adaptive.sampling.draws import Draw

Verdict = Literal["above", "below"]

ROUNDING = 1e-12


class Estimator:
    """Takes the labels one at a time in draw order, so that no outcome depends on how they were batched."""

    with_replacement = False

    def __init__(self, estimand: Estimand, level: float, threshold: float | None):
        """The threshold is on the user's scale."""
        self.estimand, self.level = estimand, level
        self.threshold = estimand.usual_threshold if threshold is None else estimand.scale.to_unit(threshold)
        self.labels = 0
        self.repeats = 0
        """How many of the latest draws in a row took a question that already had a score."""
        self.exhausted = False
        self.moments = Moments()
        self._known: AppendOnlyList[tuple[float, float]] = AppendOnlyList()
        self._known_sum = 0.0
        self._known_share = 0.0
        self._squares = (0.0, 0.0, 0.0)

        # An upper bound on the score is a lower bound on its negative, so one kind of bet serves both.
        self._bounds = (LowerBound(estimand.lowest, 1.0, level), LowerBound(-1.0, -estimand.lowest, level))
        self._unplayed: tuple[list[Step], list[Step]] = ([], [])
        self._tests: tuple[BettingTest, ...] = ()
        if self.threshold is not None:
            self._tests = (BettingTest(self.threshold, level), BettingTest(-self.threshold, level))

    def copy(self) -> Self:
        self._play()
        twin = copy(self)
        twin._known, twin._unplayed = self._known.copy(), ([], [])
        twin._tests = tuple(map(copy, self._tests))
        return twin

    def add(self, draw: Draw, outcome: float, repeat: bool) -> None:
        centre = draw.expected + (0.0 if self.with_replacement else self._known_sum)
        open_share = 1.0 if self.with_replacement else max(1 - self._known_share, draw.share)
        importance = draw.share / draw.probability
        term = centre + importance * (outcome - draw.prediction)
        added = summands(
            draw.weight, term, centre, importance, draw.fall, draw.rise, draw.variance, draw.skew
        )
        self.moments = Moments._make(map(add, self.moments, added))

        steps = ((term, centre - draw.fall, open_share), (-term, -centre - draw.rise, open_share))
        for unplayed, step in zip(self._unplayed, steps, strict=True):
            unplayed.append(step)
        for test, step in zip(self._tests, steps, strict=False):
            test.add(step)

        relative = importance / open_share
        total, first, second = self._squares
        self._squares = (total + relative, first + relative * outcome, second + relative * outcome**2)
        self.labels += 1
        self.repeats = self.repeats + 1 if repeat else 0
        if not repeat:
            self._learn(draw.share * outcome, draw.share)

    def _learn(self, part: float, share: float) -> None:
        self._known.append((part, share))
        self._known_sum += part
        self._known_share += share
        self.exhausted = len(self._known) == self.estimand.questions
        if self.exhausted:
            # Summed afresh without rounding, so that a model that gets everything right scores exactly 1.
            parts, shares = zip(*self._known, strict=True)
            self._known_sum, self._known_share = math.fsum(parts) / math.fsum(shares), 1.0

    def _possible(self) -> tuple[float, float]:
        """The scores that the unasked questions can still bring about."""
        open_share, lowest = max(1 - self._known_share, 0.0), self.estimand.lowest
        low = within(self._known_sum + lowest * open_share, lowest, 1.0)
        return low, within(self._known_sum + open_share, low, 1.0)

    def verdict(self) -> Verdict | None:
        if self.threshold is None:
            return None
        low, high = self._possible()
        if low > self.threshold + ROUNDING:
            return "above"
        if high < self.threshold - ROUNDING:
            return "below"
        above, below = (test.won for test in self._tests)
        if self.exhausted or above == below:
            return None
        return "above" if above else "below"

    @property
    def unclipped(self) -> float:
        """The unbiased estimate. What is reported is this, moved to the nearest possible score."""
        return self.moments.mean

    def fixed_interval(self) -> tuple[float, float]:
        least, most = self._possible()
        if self.labels == 0 or self.exhausted:
            return least, most
        return possible_interval(self.unclipped, *self._uncut_interval(), least, most)

    def _uncut_interval(self) -> tuple[float, float]:
        return fixed_interval(self.moments, self.level, self.estimand.tails)

    def width_to_stop_on(self) -> float:
        low, high = self.fixed_interval()
        return high - low

    def _play(self) -> None:
        """The bets are settled only on demand, since a backtest never looks at the anytime interval."""
        if self._unplayed[0]:
            lower, upper = self._bounds
            self._bounds = (lower.extended(self._unplayed[0]), upper.extended(self._unplayed[1]))
            self._unplayed = ([], [])

    def anytime_interval(self) -> tuple[float, float]:
        self._play()
        ends = [bound.value for bound in self._bounds]
        for side, test in enumerate(self._tests):
            if test.won:
                ends[side] = max(ends[side], test.value)
        least, most = self._possible()
        # The ends cross only in a run that has already missed; the span between them is then the best guess.
        low, high = sorted((within(ends[0], least, most), within(-ends[1], least, most)))
        return low, high

    def dispersion(self) -> float:
        """The outcomes' variance over the bank, as a part of the most that their mean allows."""
        lowest, (total, first, second) = self.estimand.lowest, self._squares
        mean, square = first / total, second / total
        # A pseudo-count at the ends of the range keeps a few equal scores from suggesting no spread.
        extra = 0.25 * (1 - lowest) ** 2 / self.labels
        return within((square - mean**2 + extra) / ((mean - lowest) * (1 - mean) + extra), 1e-6, 1.0)


class SampleMean(Estimator):
    """The plain mean with Wilson's interval, for a random sample of questions that all weigh the same."""

    @property
    def unclipped(self) -> float:
        return self._known_sum / self._known_share

    def _uncut_interval(self) -> tuple[float, float]:
        return wilson_interval(within(self.unclipped, 0, 1), self.labels, self.estimand.questions, self.level)

    def dispersion(self) -> float:
        return 1.0


def possible_interval(mean: float, low: float, high: float, least: float, most: float) -> tuple[float, float]:
    """Cuts an interval to [least, most]. Around an impossible mean it slides in, and so keeps a width."""
    shift = within(mean, least, most) - mean
    return max(least, low + min(shift, 0.0)), min(most, high + max(shift, 0.0))


def within(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
