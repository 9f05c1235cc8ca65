"""Estimators of a sampling model's expected score, which no number of labels makes exact."""

import math
import operator
from typing import NamedTuple, Self

from faqserve.adaptive.inference.estimands import Estimand
from faqserve.adaptive.inference.estimator import Aim, Estimator, Verdict, within
from faqserve.adaptive.inference.fixed import Spread, level_after, spread_of
from faqserve.adaptive.inference.random_sample import ENDLESS, guarded_interval
from faqserve.adaptive.sampling.draws import Draw


class _Asked(NamedTuple):
    """One question's samples, two estimates of their noise, and the weights with which that counts."""

    size: int = 0
    total: float = 0.0
    squares: float = 0.0
    posterior: float = 0.0
    spread: float = 0.0
    importance: float = 0.0
    sweep: int = -1
    in_that_sweep: float = 0.0
    in_earlier_sweeps: float = 0.0


class _Even(NamedTuple):
    """Sums over draws of g = evenness × weight²: alone, and times the term, its square and its noise."""

    g: float = 0.0
    g_phi: float = 0.0
    g_phi2: float = 0.0
    g_posterior: float = 0.0
    g_spread: float = 0.0

    def plus(self, *added: float) -> "_Even":
        return _Even._make(map(operator.add, self, added))


class _OfExpectedScore(Estimator):
    most_labels = ENDLESS

    def _mean_noise(self) -> float:
        """The variance of one sample, averaged over the questions."""
        raise NotImplementedError

    def random_interval(self, position: float, labels: int) -> tuple[float, float]:
        """The yardstick is equal epochs, whose first one leaves only the noise."""
        total, span = self.dispersion(), 1 - self.estimand.lowest
        noise = self._mean_noise() / max(position * (1 - position) * span**2, 1e-12)
        dispersion = total - (total - within(noise, 0.0, total)) * min(labels / self.estimand.questions, 1.0)
        return guarded_interval(position, labels, ENDLESS, self.fixed_level, dispersion)

    def _fewest_at_random(self, position: float, width: float) -> int:
        return 1


class SweepEstimator(_OfExpectedScore):
    """The estimator for draws with replacement, each with a fresh sample.

    A term varies with its question's noise, and with the luck of which question was drawn. Within a sweep the
    luck cancels, as far as the counts are even, so for that part the variance has the noise alone.
    """

    with_replacement = True

    def __init__(self, estimand: Estimand, aim: Aim):
        super().__init__(estimand, aim)
        self._asked: dict[str, _Asked] = {}
        self._sweep, self._done, self._noise = 0, 1.0, 0.0
        self._current = self._earlier = _Even()

    def copy(self) -> Self:
        twin = super().copy()
        twin._asked = dict(self._asked)
        return twin

    def add(self, draw: Draw, outcome: float, repeat: bool) -> None:
        assert draw.sweep is not None
        super().add(draw, outcome, repeat=False)
        if self._done == 1:
            self._sweep, self._earlier, self._current = (
                self._sweep + 1,
                self._earlier.plus(*self._current),
                _Even(),
            )
        self._done, evenness, variance, samples = draw.sweep
        error, importance = outcome - draw.prediction, draw.share / draw.probability
        old = self._asked.get(draw.question, _Asked())
        size, total, squares = old.size + 1, old.total + outcome, old.squares + outcome**2
        # One sample cannot tell noise from the prediction's bias, but its squared error bounds both.
        posterior = spread = error**2
        if old.size:
            posterior = samples / (samples + 2) * (variance + error**2 / (samples + 1))
            spread = max(squares - total**2 / size, 0.0) / old.size
        g, term = evenness * draw.weight**2, draw.expected + importance * error
        before = old.in_that_sweep * (old.sweep == self._sweep)
        current, earlier = before + g * importance**2, old.in_earlier_sweeps + old.in_that_sweep - before
        noises = ((posterior, old.posterior), (spread, old.spread))
        self._earlier = self._earlier.plus(0, 0, 0, *(earlier * (new - last) for new, last in noises))
        added = (current * new - before * last for new, last in noises)
        self._current = self._current.plus(g, g * term, g * term**2, *added)
        importance += old.importance
        self._noise += importance * posterior - old.importance * old.posterior
        self._asked[draw.question] = _Asked(
            size, total, squares, posterior, spread, importance, self._sweep, current, earlier
        )

    def _learn(self, part: float, share: float) -> None:
        """A sample does not settle its question, so every score stays possible."""

    def spread(self, level: float) -> Spread:
        moments = self.moments
        # Of a sweep that is partly done, that part of the luck has cancelled.
        even = self._earlier.plus(*(self._done * one for one in self._current))
        luck = even.g_phi2 - 2 * moments.mean * even.g_phi + moments.mean**2 * even.g
        # The samples' spread runs low where questions that happen to agree are asked less often, and the
        # posterior where the questions are more alike than it believes. So the larger total counts.
        noise = max(even.g_posterior, even.g_spread)
        luck = luck / (moments.w**2 - moments.w2 + 1e-300) - noise / moments.w**2
        # The luck that has cancelled leaves no skew.
        return spread_of(moments, level, luck, uneven=max(1 - even.g / moments.w2, 0.0))

    def _mean_noise(self) -> float:
        return self._noise / self._squares[0]


class OneRunEstimator(_OfExpectedScore):
    """The estimator for one full run without repeats: that run's estimate, widened by a whole run's noise.

    One sample cannot tell noise from a prediction's bias, so the squared errors stand for the noise.
    """

    def __init__(self, estimand: Estimand, aim: Aim):
        # Half of the anytime interval's misses go to the run's score, and half to its distance from the mean.
        super().__init__(estimand, aim._replace(level=(1 + aim.level) / 2))
        self.level, self.fixed_level = aim.level, level_after(aim.level, aim.looks)
        self._known_noise = self._noise_sum = 0.0
        self._squared_shares = float(estimand.shares @ estimand.shares)

    def add(self, draw: Draw, outcome: float, repeat: bool) -> None:
        super().add(draw, outcome, repeat)
        square = (draw.share * (outcome - draw.prediction)) ** 2
        self._noise_sum += draw.weight * (self._known_noise + square / draw.probability)
        self._known_noise += square

    def fixed_interval(self) -> tuple[float, float]:
        low, high = super().fixed_interval()
        return (
            self.with_run_noise(within(self.unclipped, low, high), low, high) if self.labels else (low, high)
        )

    def with_run_noise(self, mean: float, low: float, high: float) -> tuple[float, float]:
        """Widen an interval for this run's score to one for the expected score."""
        return self.widened(mean, low, high, self._squared_shares, self._noise())

    def widened(
        self, mean: float, low: float, high: float, squared_shares: float, noise: float = math.inf
    ) -> tuple[float, float]:
        lowest, span = self.estimand.lowest, 1 - self.estimand.lowest
        position = (mean - lowest) / span
        # The noise is itself an estimate, and so gets a few labels' worth more.
        noise = noise * (1 + 3 / self.labels) + squared_shares**2
        dispersion = min(noise / (span**2 * position * (1 - position) * squared_shares + 1e-300), 1.0)
        ends = guarded_interval(position, 1 / squared_shares, ENDLESS, self.fixed_level, dispersion)
        down, up = (span * (end - position) for end in ends)
        return max(mean - math.hypot(mean - low, down), lowest), min(mean + math.hypot(high - mean, up), 1.0)

    @property
    def unclipped(self) -> float:
        return self._known_sum if self.exhausted else self.moments.mean

    def anytime_interval(self) -> tuple[float, float]:
        (low, high), lowest = super().anytime_interval(), self.estimand.lowest
        by_hoeffding = (1 - lowest) * math.sqrt(self._squared_shares * math.log(4 / (1 - self.level)) / 2)
        return max(low - by_hoeffding, lowest), min(high + by_hoeffding, 1.0)

    def verdict(self) -> Verdict | None:
        if self.threshold is None:
            return None
        low, high = self.anytime_interval()
        return "above" if low > self.threshold else "below" if high < self.threshold else None

    def _mean_noise(self) -> float:
        return self._noise() / self._squared_shares

    def _noise(self) -> float:
        return self._known_noise if self.exhausted else self._noise_sum / self.moments.w
