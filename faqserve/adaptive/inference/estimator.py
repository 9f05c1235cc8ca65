"""From labelled draws to the estimate, both intervals and the verdict, in the engine's units."""

import math
from bisect import bisect_left
from copy import copy
from operator import add
from typing import Literal, NamedTuple, Self

from faqserve.adaptive.append_only import AppendOnlyList
from faqserve.adaptive.inference.anytime import USUAL_GAMBLERS, BettingTest, Gamblers, LowerBound, Step
from faqserve.adaptive.inference.estimands import Estimand
from faqserve.adaptive.inference.fixed import (
    Moments,
    Spread,
    level_after,
    normal_quantile,
    spread_of,
    summands,
)
from faqserve.adaptive.inference.random_sample import guarded_interval, labels_for_width
from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.tuning import TUNING

Verdict = Literal["above", "below"]

ROUNDING = 1e-12


class Aim(NamedTuple):
    """What is asked of an estimator, on the user's scale."""

    level: float
    threshold: float | None = None
    threshold_error: float = 0.0
    looks: int = 0
    """How many fixed intervals were quoted before the run was extended."""
    is_gate: bool = False
    """Whether the run may stop on a verdict that is not about this threshold."""
    gamblers: tuple[Gamblers, Gamblers] = (USUAL_GAMBLERS, USUAL_GAMBLERS)
    """Those who bet that the mean is higher than a value, and those who bet that it is lower."""


class Estimator:
    """Turns labelled draws into an estimate, a fixed interval, an anytime interval and a verdict.

    Takes the labels one at a time in draw order, so that no outcome depends on how they were batched.
    """

    with_replacement = False
    most_labels: int | None = None
    """What a random sample could take at most, if not the bank's questions."""

    def __init__(self, estimand: Estimand, aim: Aim):
        self.estimand, self.level, self.fixed_level = estimand, aim.level, level_after(aim.level, aim.looks)
        self.is_gate = aim.is_gate or aim.threshold is not None
        """Whether the run may stop on a verdict, and so quotes the anytime interval."""
        level, scale = aim.level, estimand.scale
        self.threshold = estimand.usual_threshold if aim.threshold is None else scale.to_unit(aim.threshold)
        self.bar_allowance = bar_allowance(aim.threshold_error, level) / scale.span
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
        up, down = aim.gamblers
        self._tests: tuple[BettingTest, ...] = ()
        if self.threshold is not None:
            up, down = up.within(1 - self.threshold), down.within(self.threshold - estimand.lowest)
            self._tests = (BettingTest(self.threshold, level, up), BettingTest(-self.threshold, level, down))
        self._bounds = (
            LowerBound(estimand.lowest, 1.0, level, up),
            LowerBound(-1.0, -estimand.lowest, level, down),
        )
        self._unplayed: tuple[list[Step], list[Step]] = ([], [])

    def copy(self) -> Self:
        """Return a copy that can take further labels without changing this one."""
        twin = copy(self)
        twin._known, twin._unplayed = self._known.copy(), (self._unplayed[0][:], self._unplayed[1][:])
        twin._tests = tuple(map(copy, self._tests))
        return twin

    def add(self, draw: Draw, outcome: float, repeat: bool) -> None:
        """Take the next draw with its outcome. `repeat` says that its question already had a score."""
        centre = draw.expected + (0.0 if self.with_replacement else self._known_sum)
        open_share = 1.0 if self.with_replacement else max(1 - self._known_share, draw.share)
        importance = draw.share / draw.probability
        term = centre + importance * (outcome - draw.prediction)
        added = summands(draw.weight, term, centre, draw.fall, draw.rise, draw.variance, draw.skew)
        self.moments = Moments._make(map(add, self.moments, added))

        variance, skew = draw.variance + 1e-300, draw.skew
        counts = draw.sweep is None or draw.sweep.done == 1
        steps = (
            (term, centre - draw.fall, variance, max(-skew / variance, 0.0), counts),
            (-term, -centre - draw.rise, variance, max(skew / variance, 0.0), counts),
        )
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

    def possible(self) -> tuple[float, float]:
        """The lowest and the highest score that the unasked questions can still bring about."""
        open_share, lowest = max(1 - self._known_share, 0.0), self.estimand.lowest
        low = within(self._known_sum + lowest * open_share, lowest, 1.0)
        return low, within(self._known_sum + open_share, low, 1.0)

    def verdict(self) -> Verdict | None:
        """On which side of the threshold the score has been shown to lie, or None.

        Where the bar has an error of its own, that and the anytime interval's add up in squares.
        """
        side = self._side()
        if side is None or not self.bar_allowance:
            return side
        gap, half_width = self.gap_to_bar()
        return side if gap > math.hypot(half_width, self.bar_allowance) else None

    def gap_to_bar(self) -> tuple[float, float]:
        """The estimate's distance from the threshold, and from the anytime interval's end on that side."""
        assert self.threshold is not None
        low, high = self.anytime_interval()
        estimate = within(self.unclipped, low, high)
        return abs(
            estimate - self.threshold
        ), estimate - low if estimate > self.threshold else high - estimate

    def _side(self) -> Verdict | None:
        if self.threshold is None:
            return None
        low, high = self.possible()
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
        """The interval that holds at a budget or a width that was set beforehand."""
        least, most = self.possible()
        if self.labels == 0 or self.exhausted:
            return least, most
        return possible_interval(self.unclipped, *self._uncut_interval(), least, most)

    def _uncut_interval(self) -> tuple[float, float]:
        return self.spread(self.fixed_level).interval(self.unclipped, self.fixed_level)

    def spread(self, level: float) -> Spread:
        """The estimate's variance, with its allowances at this level."""
        return spread_of(self.moments, level)

    def guard_sets_the_width(self) -> bool:
        """Whether the allowance for unseen surprises, on both sides, is more than the spread would need."""
        if self.labels < 2 or self.exhausted:
            return False
        spread, z = spread_of(self.moments, self.fixed_level), normal_quantile(self.fixed_level)
        return spread.guard_down + spread.guard_up > 2 * z * math.sqrt(spread.variance)

    def widened(self, mean: float, low: float, high: float, squared_shares: float) -> tuple[float, float]:
        """Widen a group's interval by the noise of a sampling model that its terms do not show."""
        return low, high

    def width_to_stop_on(self) -> float:
        """The width of the interval that will be quoted."""
        low, high = self.anytime_interval() if self.is_gate else self.fixed_interval()
        return high - low

    def _play(self) -> None:
        """The bets are settled only on demand, since a backtest never looks at the anytime interval."""
        if self._unplayed[0]:
            lower, upper = self._bounds
            self._bounds = (lower.extended(self._unplayed[0]), upper.extended(self._unplayed[1]))
            self._unplayed = ([], [])

    def anytime_interval(self) -> tuple[float, float]:
        """The interval that holds however often one looks."""
        self._play()
        ends = [bound.value for bound in self._bounds]
        for side, test in enumerate(self._tests):
            if test.won:
                ends[side] = max(ends[side], test.value)
        least, most = self.possible()
        # The ends cross only in a run that has already missed; the span between them is then the best guess.
        low, high = sorted((within(ends[0], least, most), within(-ends[1], least, most)))
        return low, high

    def dispersion(self) -> float:
        """The outcomes' variance over the bank, as a part of the most that their mean allows."""
        lowest, (total, first, second) = self.estimand.lowest, self._squares
        mean, square = first / total, second / total
        # A pseudo-count at the ends of the range keeps a few equal scores from suggesting no spread.
        extra = 0.25 * (1 - lowest) ** 2 / self.labels
        dispersion = (square - mean**2 + extra) / ((mean - lowest) * (1 - mean) + extra)
        return 1.0 if dispersion > 1 - 1e-9 else max(dispersion, 1e-6)

    def random_interval(self, position: float, labels: int) -> tuple[float, float]:
        """A plain random sample's interval at so many labels. Its mean and ends are positions in [0, 1]."""
        return guarded_interval(
            position, labels, self.estimand.questions, self.fixed_level, self.dispersion()
        )

    def _fewest_at_random(self, position: float, width: float) -> int:
        return labels_for_width(position, width, self.estimand.questions, self.fixed_level, self.dispersion())

    def random_sample(self, estimate: float, width: float) -> tuple[int, float, float]:
        """The labels that a plain random sample would need for `width`, and its interval at ours."""
        lowest, questions = self.estimand.lowest, self.estimand.questions
        position, width = (estimate - lowest) / (1 - lowest), width / (1 - lowest)

        def suffices(labels: int) -> bool:
            low, high = self.random_interval(position, labels)
            return high - low <= width + ROUNDING

        needed = self._fewest_at_random(position, width)
        if needed and not suffices(needed):
            most = self.most_labels or math.ceil(questions * (1 - width))
            while 4 * needed < most and not suffices(4 * needed):
                needed *= 4
            needed = bisect_left(range(min(4 * needed, most)), True, lo=needed, key=suffices)
        low, high = self.random_interval(position, self.labels)
        return needed, lowest + (1 - lowest) * low, lowest + (1 - lowest) * high


class SampleMean(Estimator):
    """The plain mean of a random sample of questions that weigh the same, with the yardstick's interval."""

    @property
    def unclipped(self) -> float:
        return self._known_sum / self._known_share

    def _uncut_interval(self) -> tuple[float, float]:
        return self.random_interval(within(self.unclipped, 0, 1), self.labels)


def bar_allowance(error: float, level: float) -> float:
    """The margin that a verdict must leave for a threshold with this standard error."""
    return TUNING.bar_allowance * normal_quantile(level) * error


def possible_interval(mean: float, low: float, high: float, least: float, most: float) -> tuple[float, float]:
    """Cuts an interval to [least, most]. Around an impossible mean it slides in, and so keeps a width."""
    shift = within(mean, least, most) - mean
    return max(least, low + min(shift, 0.0)), min(most, high + max(shift, 0.0))


def within(value: float, low: float, high: float) -> float:
    """Clip a value to a range."""
    return min(max(value, low), high)
