"""The fixed interval: a weighted mean of unbiased terms, with allowance for skew and for rare surprises."""

import math
from functools import cache
from statistics import NormalDist
from typing import Any, NamedTuple

Value = Any
"""A number, or an array of them with one for each draw."""

# These were set on simulated models and on rows inside the histories, never on held-out rows.
# How fast the variance grows towards the long tail. It is near Cornish and Fisher's for a studentised mean.
_SKEW_WEIGHT = 2 / 3
# A few terms give a poor third moment, so the predicted one counts this many times as much.
_PREDICTED_SKEW_WEIGHT = 2.0
# It counts half as much when the predictions' mean is this far from the estimate.
_TOLERATED_DRIFT = 0.15


class Tails(NamedTuple):
    """How the interval allows for the outcomes that a short run has not seen."""

    pseudo_count: float
    """How many whole surprises are added to the variance, since the variance is itself an estimate."""
    predictable_skew: bool
    """False for differences, where disagreements on one side say little about those on the other."""


@cache
def normal_quantile(level: float) -> float:
    upper = 0.5 + level / 2
    # The highest level below 1 rounds up to 1 here, while its lower tail is still exact.
    return NormalDist().inv_cdf(upper) if upper < 1 else -NormalDist().inv_cdf((1 - level) / 2)


class Moments(NamedTuple):
    """Running sums over the draws, with w a draw's weight and φ its term. `Draw` explains the last four."""

    w: float = 0.0
    w_phi: float = 0.0
    w2: float = 0.0
    w2_phi: float = 0.0
    w2_phi2: float = 0.0
    w3: float = 0.0
    w3_phi: float = 0.0
    w3_phi2: float = 0.0
    w3_phi3: float = 0.0
    w2_centre: float = 0.0
    w2_importance: float = 0.0
    w2_fall: float = 0.0
    w2_rise: float = 0.0
    w2_variance: float = 0.0
    w3_skew: float = 0.0

    @property
    def mean(self) -> float:
        return self.w_phi / self.w

    @property
    def variance(self) -> float:
        """Of the mean, estimated without bias from the terms' spread."""
        mean = self.mean
        squares = self.w2_phi2 - 2 * mean * self.w2_phi + mean**2 * self.w2
        freedom = self.w**2 - self.w2
        return max(squares, 0.0) / freedom if freedom > 1e-9 * self.w**2 else math.inf

    def unseen_rate(self, level: float) -> float:
        """The rule of three: surprises up to this rate could all have been missed."""
        return 1 - math.pow(1 - level, self.w2 / self.w**2)

    @property
    def third_moment(self) -> float:
        mean = self.mean
        cubes = self.w3_phi3 - 3 * mean * self.w3_phi2 + 3 * mean**2 * self.w3_phi - mean**3 * self.w3
        # No sum of cubes exceeds this. Where all terms are equal, only rounding error is left of it.
        most = self.variance**1.5
        return min(max(cubes / self.w**3, -most), most)


def summands(
    w: Value,
    phi: Value,
    centre: Value,
    importance: Value,
    fall: Value,
    rise: Value,
    variance: Value,
    skew: Value,
) -> tuple[Value, ...]:
    """What one draw adds to each of the `Moments`.

    `centre` is the term had the score been as predicted, and `importance` is the draw's importance weight.
    """
    w2, w3, phi2 = w * w, w * w * w, phi * phi
    return (
        *(w, w * phi),
        *(w2, w2 * phi, w2 * phi2),
        *(w3, w3 * phi, w3 * phi2, w3 * phi2 * phi),
        *(w2 * centre, w2 * importance, w2 * fall, w2 * rise, w2 * variance, w3 * skew),
    )


class Spread(NamedTuple):
    """How a mean of terms varies. The spreads of several means can be pooled."""

    variance: float
    third: float
    second: float
    """These two are the mean's moments, seen and predicted together. Their ratio gives the skew."""
    surprise: float
    """What the pseudo-count adds to the variance."""
    guard_down: float
    guard_up: float
    """How far surprises that have not come up could move the mean."""

    def interval(self, mean: float, level: float, predictable_skew: bool) -> tuple[float, float]:
        """As in Wilson's interval, each end uses the variance that the mean would have at that end."""
        if math.isinf(self.variance):
            return -math.inf, math.inf
        z, variance = normal_quantile(level), self.variance + self.surprise
        slope = _SKEW_WEIGHT * self.third / (self.second + 1e-18)

        def half_width(slope: float, guard: float) -> float:
            if not predictable_skew:
                slope = max(slope, 0.0)
            return max(z * z * slope / 2 + z * math.sqrt(variance + z * z * slope**2 / 4), guard)

        return mean - half_width(-slope, self.guard_down), mean + half_width(slope, self.guard_up)


def spread_of(
    moments: Moments, level: float, tails: Tails, taken_out: float = 0.0, uneven: float = 1.0
) -> Spread:
    """`taken_out` is the part of the terms' variance that cancels within sweeps, and `uneven` is how far
    their own third moment still describes the estimate's."""
    z, variance, total = normal_quantile(level), max(moments.variance - taken_out, 0.0), moments.w
    # With many questions in flight, a short run is drawn before the predictor has learned the model's level.
    # Its moments then mislead, and a surprise lies further from the estimate than from the prediction.
    drift = moments.mean - moments.w2_centre / moments.w2
    predicted = tails.predictable_skew * _PREDICTED_SKEW_WEIGHT / (1 + (drift / _TOLERATED_DRIFT) ** 4)
    # Heavy tails matter more the further out the level lies, as in Student's quantile.
    pseudo_count = tails.pseudo_count * max(z * z / 3.84, 1.0)
    unseen_rate = moments.unseen_rate(level)
    return Spread(
        variance,
        uneven * moments.third_moment + predicted * moments.w3_skew / total**3,
        uneven * variance + predicted * moments.w2_variance / total**2,
        pseudo_count * (moments.w2_importance / total**2) ** 2,
        unseen_rate * (moments.w2_fall / moments.w2 + max(drift, 0.0)),
        unseen_rate * (moments.w2_rise / moments.w2 + max(-drift, 0.0)),
    )


def fixed_interval(
    moments: Moments, level: float, tails: Tails, taken_out: float = 0.0, uneven: float = 1.0
) -> tuple[float, float]:
    spread = spread_of(moments, level, tails, taken_out, uneven)
    return spread.interval(moments.mean, level, tails.predictable_skew)
