"""The fixed interval: a weighted mean of unbiased terms, with allowance for skew and for rare surprises."""

import math
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from faqserve.adaptive.arrays import Floats


@cache
def normal_quantile(level: float) -> float:
    return NormalDist().inv_cdf(0.5 + level / 2)


class Moments(NamedTuple):
    """Running sums over the draws, with w a draw's weight and φ its term. Each label adds one summand."""

    w: float = 0.0
    w_phi: float = 0.0
    w2: float = 0.0
    w2_phi: float = 0.0
    w2_phi2: float = 0.0
    w3: float = 0.0
    w3_phi: float = 0.0
    w3_phi2: float = 0.0
    w3_phi3: float = 0.0
    w2_reach: float = 0.0
    w2_leverage: float = 0.0
    w2_variance: float = 0.0
    w3_skew: float = 0.0

    @staticmethod
    def summands(w, phi, reach, leverage, variance, skew):  # type: ignore
        w2, w3, phi2 = w * w, w * w * w, phi * phi
        return (
            *(w, w * phi),
            *(w2, w2 * phi, w2 * phi2),
            *(w3, w3 * phi, w3 * phi2, w3 * phi2 * phi),
            *(w2 * reach, w2 * leverage, w2 * variance, w3 * skew),
        )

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

    @property
    def third_moment(self) -> float:
        mean = self.mean
        cubes = self.w3_phi3 - 3 * mean * self.w3_phi2 + 3 * mean**2 * self.w3_phi - mean**3 * self.w3
        return cubes / self.w**3


def fixed_interval(moments: Moments, level: float, paired: bool) -> tuple[float, float]:
    z, variance = normal_quantile(level), moments.variance
    if math.isinf(variance):
        return -math.inf, math.inf
    total = moments.w
    reach, leverage = moments.w2_reach / total**2, moments.w2_leverage / total**2
    slope = (moments.third_moment + moments.w3_skew / total**3) / (
        variance + moments.w2_variance / total**2 + 1e-300
    )
    guard = max((2 if paired else 0.5) * reach**2, 2 * leverage**2 - variance / 2)

    def half_width(slope: float) -> float:
        return z * z * slope / 2 + z * math.sqrt(variance + guard + z * z * slope**2 / 4)

    down, up = (max(-slope, 0), max(slope, 0)) if paired else (-slope, slope)
    return moments.mean - half_width(down), moments.mean + half_width(up)


def wald_interval(moments: Moments, level: float) -> tuple[float, float]:
    """The published method's interval. It covers too rarely where scores are near 0 or 1."""
    half_width = normal_quantile(level) * math.sqrt(moments.variance)
    return moments.mean - half_width, moments.mean + half_width
