"""From a session's log to its result: the estimate, both intervals and the stop rules."""

import math
from copy import copy
from operator import add

from faqserve.adaptive.anytime import LowerBound, Step, Wager
from faqserve.adaptive.draws import Draw
from faqserve.adaptive.interval import Moments, fixed_interval, summands, wald_interval
from faqserve.adaptive.random_sample import labels_for_width, wilson_interval
from faqserve.adaptive.results import FEWEST_LABELS_FOR_A_WIDTH, Result, StopReason, Verdict
from faqserve.adaptive.settings import Settings
from faqserve.banks.bank import Bank

_ROUNDING = 1e-12
# The published method draws with replacement, and could wait for a very light question without end.
# It gives up after this many repeats in a row for each of the bank's questions.
_MOST_REPEATS_PER_QUESTION = 100


class Tally:
    """Takes the labels one at a time in draw order, so that no outcome depends on how they were batched.

    Inside, a score is in [0, 1] and a paired difference in [-1, 1].
    """

    def __init__(self, bank: Bank, settings: Settings):
        shares = settings.shares(bank)
        self._settings = settings
        self._scale = settings.result_scale(bank)
        self._worst = settings.worst
        self._questions = int((shares > 0).sum())
        self.plain_mean = (
            settings.method == "random" and not settings.paired and shares.max() == shares[shares > 0].min()
        )
        self.labels = 0
        self._repeats = 0
        self.stop_reason: StopReason | None = None
        self.moments = Moments()
        self._seen: dict[str, tuple[float, float]] = {}
        self._known_sum = 0.0
        self._known_share = 0.0
        self._squares = (0.0, 0.0, 0.0)

        # An upper bound on the score is a lower bound on its negative, so one kind of bet serves both.
        level = settings.level
        self._bounds = (LowerBound(self._worst, 1.0, level), LowerBound(-1.0, -self._worst, level))
        self._unplayed: tuple[list[Step], list[Step]] = ([], [])
        self._threshold = None if settings.threshold is None else self._scale.to_unit(settings.threshold)
        if settings.paired and self._threshold is None:
            self._threshold = 0.0
        self._wagers: tuple[Wager, ...] = ()
        if self._threshold is not None:
            self._wagers = (Wager(self._threshold, level), Wager(-self._threshold, level))

    def copy(self) -> "Tally":
        twin = copy(self)
        twin._seen = dict(self._seen)
        twin._unplayed = (list(self._unplayed[0]), list(self._unplayed[1]))
        twin._wagers = tuple(copy(wager) for wager in self._wagers)
        return twin

    def add(self, draw: Draw, score: float) -> None:
        with_replacement = self._settings.method == "paper"
        centre = draw.expected + (0.0 if with_replacement else self._known_sum)
        open_share = 1.0 if with_replacement else max(1 - self._known_share, draw.share)
        reach = draw.share / draw.probability
        term = centre + reach * (score - draw.prediction)
        added = summands(draw.weight, term, centre, reach, draw.fall, draw.rise, draw.variance, draw.skew)
        self.moments = Moments._make(map(add, self.moments, added))

        steps = ((term, centre - draw.fall, open_share), (-term, -centre - draw.rise, open_share))
        for unplayed, step in zip(self._unplayed, steps, strict=True):
            unplayed.append(step)
        for wager, step in zip(self._wagers, steps, strict=False):
            wager.add(step)

        importance = reach / open_share
        total, first, second = self._squares
        self._squares = (total + importance, first + importance * score, second + importance * score**2)
        self._repeats = self._repeats + 1 if draw.question in self._seen else 0
        if draw.question not in self._seen:
            self._seen[draw.question] = (draw.share * score, draw.share)
            self._known_sum += draw.share * score
            self._known_share += draw.share
            if self._exhausted:
                # Summed afresh without rounding, so that a model that gets everything right scores exactly 1.
                parts, shares = zip(*self._seen.values(), strict=True)
                self._known_sum, self._known_share = math.fsum(parts) / math.fsum(shares), 1.0
        self.labels += 1
        self.stop_reason = self._reason_to_stop()

    @property
    def _exhausted(self) -> bool:
        return len(self._seen) == self._questions

    def _reason_to_stop(self) -> StopReason | None:
        settings = self._settings
        if self._exhausted:
            return "exhausted"
        if settings.threshold is not None and self._verdict() is not None:
            return "decided"
        if settings.width is not None and self.labels >= FEWEST_LABELS_FOR_A_WIDTH:
            low, high = self.fixed_interval()
            if settings.method == "paper":
                # A few terms that happen to agree give Wald's interval no width, which must not end the run.
                guarded = fixed_interval(self.moments, settings.level, paired=False)
                low, high = min(low, max(guarded[0], 0.0)), max(high, min(guarded[1], 1.0))
            if (high - low) * self._scale.span <= settings.width - _ROUNDING * min(self._scale.span, 1.0):
                return "width"
        if settings.budget is not None and self.labels >= settings.budget:
            return "budget"
        return "budget" if self._repeats >= _MOST_REPEATS_PER_QUESTION * self._questions else None

    def _possible(self) -> tuple[float, float]:
        """The scores that the unasked questions can still bring about."""
        open_share = 0.0 if self._exhausted else max(1 - self._known_share, 0.0)
        low = _within(self._known_sum + self._worst * open_share, self._worst, 1.0)
        return low, _within(self._known_sum + open_share, low, 1.0)

    def _verdict(self) -> Verdict | None:
        if self._threshold is None:
            return None
        low, high = self._possible()
        if low > self._threshold + _ROUNDING:
            return "above"
        if high < self._threshold - _ROUNDING:
            return "below"
        above, below = (wager.won for wager in self._wagers)
        if self._exhausted or above == below:
            return None
        return "above" if above else "below"

    @property
    def unclipped(self) -> float:
        """The unbiased estimate. What is reported is this, moved to the nearest possible score."""
        return self._known_sum / self._known_share if self.plain_mean else self.moments.mean

    def fixed_interval(self) -> tuple[float, float]:
        least, most = self._possible()
        level = self._settings.level
        if self.labels == 0 or self._exhausted:
            return least, most
        if self.plain_mean:
            low, high = wilson_interval(_within(self.unclipped, 0, 1), self.labels, self._questions, level)
        elif self._settings.method == "paper":
            low, high = wald_interval(self.moments, level)
        else:
            low, high = fixed_interval(self.moments, level, self._settings.paired)
        return possible_interval(self.unclipped, low, high, least, most)

    def anytime_interval(self) -> tuple[float, float]:
        if self._unplayed[0]:
            lower, upper = self._bounds
            self._bounds = (lower.extended(self._unplayed[0]), upper.extended(self._unplayed[1]))
            self._unplayed = ([], [])
        ends = [bound.value for bound in self._bounds]
        for side, wager in enumerate(self._wagers):
            if wager.won:
                ends[side] = max(ends[side], wager.value)
        least, most = self._possible()
        # The ends cross only in a run that has already missed; the span between them is then the best guess.
        low, high = sorted((_within(ends[0], least, most), _within(-ends[1], least, most)))
        return low, high

    def result(self, scored: int, stopped: bool = False) -> Result:
        stop_reason = self.stop_reason or ("stopped" if stopped else None)
        fixed, anytime = self.fixed_interval(), self.anytime_interval()
        quotes_anytime = stop_reason in ("decided", "stopped")
        low, high = anytime if quotes_anytime else fixed
        verdict, threshold = self._verdict(), self._threshold
        # A paired session runs on after its verdict, and its interval should not then contradict it.
        if verdict is not None and threshold is not None and low < threshold < high:
            low, high = (threshold, high) if verdict == "above" else (low, threshold)
        estimate = _within(self.unclipped, low, high) if self.labels else None
        random_labels, random_low, random_high = self._random_sample(estimate, fixed[1] - fixed[0])
        to_scale = self._scale.from_unit
        return Result(
            estimate=None if estimate is None else to_scale(estimate),
            low=to_scale(low),
            high=to_scale(high),
            level=self._settings.level,
            interval="anytime" if quotes_anytime else "fixed",
            anytime_low=to_scale(anytime[0]),
            anytime_high=to_scale(anytime[1]),
            labels=self.labels,
            scored=scored,
            stop_reason=stop_reason,
            verdict=verdict,
            random_labels=random_labels,
            labels_saved=random_labels - scored,
            labels_needed=0 if stop_reason else self._labels_needed(fixed[1] - fixed[0]),
            random_low=to_scale(random_low),
            random_high=to_scale(random_high),
            questions=self._questions,
            method=self._settings.method,
        )

    def _random_sample(self, estimate: float | None, width: float) -> tuple[int, float, float]:
        """The labels that a plain random sample would need for `width`, and its interval at ours."""
        if estimate is None:
            return 0, self._worst, 1.0
        span, level = 1 - self._worst, self._settings.level
        total, first, second = self._squares
        mean, square = first / total, second / total
        # One imagined label at the ends of the range keeps a few equal scores from suggesting no spread.
        extra = 0.25 * span**2 / self.labels
        dispersion = (square - mean**2 + extra) / ((mean - self._worst) * (1 - mean) + extra)
        dispersion = 1.0 if self.plain_mean else _within(dispersion, 1e-6, 1.0)
        position = (estimate - self._worst) / span
        low, high = wilson_interval(position, self.labels, self._questions, level, dispersion)
        needed = labels_for_width(position, width / span, self._questions, level, dispersion)
        return needed, self._worst + span * low, self._worst + span * high

    def _labels_needed(self, width: float) -> int | None:
        settings, questions = self._settings, self._questions
        totals = [] if settings.budget is None else [settings.budget]
        if settings.width is not None:
            ratio = (settings.width / self._scale.span / max(width, _ROUNDING)) ** 2
            # The squared width falls as 1/labels − 1/questions. Before any label, assume the hardest case.
            if self.labels < 2:
                target = settings.width / self._scale.span / (1 - self._worst)
                total = labels_for_width(0.5, target, questions, settings.level)
            else:
                total = math.ceil(1 / (ratio * max(1 / self.labels - 1 / questions, 0) + 1 / questions))
            totals.append(max(total, FEWEST_LABELS_FOR_A_WIDTH))
        return max(min(*totals, questions) - self.labels, 1) if totals else None


def possible_interval(mean: float, low: float, high: float, least: float, most: float) -> tuple[float, float]:
    """Cuts an interval to [least, most]. Around an impossible mean it slides in, and so keeps a width."""
    shift = _within(mean, least, most) - mean
    return max(least, low + min(shift, 0.0)), min(most, high + max(shift, 0.0))


def _within(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
