"""The fixed interval: a weighted mean of unbiased terms, with allowances for what a short run has not shown.

`summands` gives what a draw adds to the `Moments`, `spread_of` turns those into a `Spread`, and that gives
the interval. Sessions, groups, further metrics and suites all go this way. docs/method.md has the equations.
"""

import math
from functools import cache
from statistics import NormalDist
from typing import Any, NamedTuple

from faqserve.adaptive.tuning import TUNING, Tuning

Value = Any
"""A number, or an array of them with one for each draw."""


@cache
def normal_quantile(level: float) -> float:
    """The z of a two-sided interval at this level, such as 1.96 for 0.95."""
    upper = 0.5 + level / 2
    # The highest level below 1 rounds up to 1 here, while its lower tail is still exact.
    return NormalDist().inv_cdf(upper) if upper < 1 else -NormalDist().inv_cdf((1 - level) / 2)


def level_after(level: float, looks: int) -> float:
    """The level at which a fixed interval is worked out after so many earlier ones were quoted.

    A run may have been extended because of what they showed, so each look halves the error that is left.
    """
    return min(1 - (1 - level) * 0.5**looks, math.nextafter(1, 0)) if looks else level


class Moments(NamedTuple):
    """Running sums over the draws: w is a draw's weight, φ its term, and x = w·(φ − its predicted value).

    `Draw` explains the last four.
    """

    w: float = 0.0
    w_phi: float = 0.0
    w2: float = 0.0
    w2_phi: float = 0.0
    w2_phi2: float = 0.0
    w3: float = 0.0
    w3_phi: float = 0.0
    w3_phi2: float = 0.0
    w3_phi3: float = 0.0
    x2: float = 0.0
    x4: float = 0.0
    w2_fall: float = 0.0
    w2_rise: float = 0.0
    w2_variance: float = 0.0
    w3_skew: float = 0.0

    @property
    def mean(self) -> float:
        """The weighted mean of the terms."""
        return self.w_phi / self.w

    @property
    def variance(self) -> float:
        """The variance of the mean, estimated without bias from the terms' spread."""
        mean = self.mean
        squares = self.w2_phi2 - 2 * mean * self.w2_phi + mean**2 * self.w2
        freedom = self.w**2 - self.w2
        return max(squares, 0.0) / freedom if freedom > 1e-9 * self.w**2 else math.inf

    @property
    def third_moment(self) -> float:
        """The third central moment of the mean."""
        mean = self.mean
        cubes = self.w3_phi3 - 3 * mean * self.w3_phi2 + 3 * mean**2 * self.w3_phi - mean**3 * self.w3
        # No sum of cubes exceeds this. Where all terms are equal, only rounding error is left of it.
        most = self.variance**1.5
        return min(max(cubes / self.w**3, -most), most)


def summands(
    w: Value, phi: Value, centre: Value, fall: Value, rise: Value, variance: Value, skew: Value
) -> tuple[Value, ...]:
    """What one draw adds to each of the `Moments`. `centre` is the term had the score been as predicted."""
    w2, w3, phi2, x2 = w * w, w * w * w, phi * phi, (w * (phi - centre)) ** 2
    return (
        *(w, w * phi),
        *(w2, w2 * phi, w2 * phi2),
        *(w3, w3 * phi, w3 * phi2, w3 * phi2 * phi),
        *(x2, x2 * x2, w2 * fall, w2 * rise, w2 * variance, w3 * skew),
    )


class Spread(NamedTuple):
    """How a mean of terms varies. The spreads of several means can be pooled."""

    variance: float
    third: float
    second: float
    """These two are the mean's moments, seen and predicted together. Their ratio gives the skew."""
    surprise: float
    """What is added to the variance because it is itself an estimate."""
    guard_down: float
    guard_up: float
    """How far surprises that have not come up could move the mean."""

    def interval(self, mean: float, level: float) -> tuple[float, float]:
        """The fixed interval around `mean`.

        As in Wilson's interval, each end uses the variance that the mean would have at that end.
        """
        if math.isinf(self.variance):
            return -math.inf, math.inf
        z = normal_quantile(level)
        slope = self.third / (self.second + 1e-18)
        shift, half_width = (
            z * z * slope / 2,
            z * math.sqrt(self.variance + self.surprise + (z * slope / 2) ** 2),
        )
        return mean - max(half_width - shift, self.guard_down), mean + max(half_width + shift, self.guard_up)

    def scaled(self, shrink: float) -> "Spread":
        """About what the spread will be once further draws have multiplied the variance by `shrink`."""
        powers = (1, 2, 1, 2, 1, 1)
        return Spread._make(part * shrink**power for part, power in zip(self, powers, strict=True))


def spread_of(
    moments: Moments, level: float, taken_out: float = 0.0, uneven: float = 1.0, tuning: Tuning = TUNING
) -> Spread:
    """The variance and its three allowances: for its own error, for skew, and for unseen surprises.

    `taken_out` is the part of the terms' variance that cancels within sweeps, and `uneven` is how far their
    own third moment still describes the estimate's.
    """
    variance, total = max(moments.variance - taken_out, 0.0), moments.w
    # A run that has been lucky so far has too small a variance, and that is just when a width stops it.
    fewness = min(moments.x4 / moments.x2**2, 1.0) if moments.x4 > 0 and moments.x2**2 > 0 else 0.0
    # The rule of three: surprises up to this rate could all have been missed.
    unseen_rate = tuning.guard * (1 - math.pow(1 - level, moments.w2 / total**2))
    return Spread(
        variance,
        tuning.skew * (uneven * moments.third_moment + tuning.predicted_skew * moments.w3_skew / total**3),
        uneven * variance + tuning.predicted_skew * moments.w2_variance / total**2,
        tuning.doubt * normal_quantile(level) ** 2 * fewness * variance,
        unseen_rate * moments.w2_fall / moments.w2,
        unseen_rate * moments.w2_rise / moments.w2,
    )
