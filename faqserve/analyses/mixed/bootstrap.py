"""Refits of a mixed model on resampled data, and intervals from them."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import linalg, stats

from faqserve.analyses.columns import Floats, count_levels
from faqserve.analyses.mixed.reml import Fit, fit_reml

# A criterion within this of its minimum leaves estimates within a hundredth of a standard error.
_TOLERANCE = 1e-4


def resamples_blocks(fit: Fit) -> bool:
    """Whether whole blocks are independent, which a second, crossed random factor would spoil."""
    return not len(fit.at.design.shared_terms)


def refits(
    fit: Fit, response: Floats, fixed_part: Floats, seed: int, numbers: Iterable[int]
) -> Iterator[Fit | None]:
    """A fit for each numbered resample, or None where it lacks a needed combination of levels.

    Each resample has a generator of its own, so any split of the numbers gives the same fits.
    Whole blocks are resampled where that is valid. Otherwise responses are drawn from the model.
    """
    design, deviations = fit.at.design, np.sqrt(fit.variances)
    for number in numbers:
        rng = np.random.default_rng([seed, number])
        weights, drawn = None, response
        if resamples_blocks(fit):
            count = design.block_count
            weights = np.bincount(rng.integers(count, size=count), minlength=count).astype(np.float64)
        else:
            drawn = fixed_part + rng.normal(0, deviations[-1], len(response))
            for codes, deviation in zip(design.codes, deviations, strict=False):
                drawn += rng.normal(0, deviation, count_levels(codes))[codes]
        try:
            yield fit_reml(design, drawn, weights=weights, start=fit.at.ratios, tolerance=_TOLERANCE)
        except linalg.LinAlgError:
            yield None


def _expanded(level: float, blocks: int) -> float:
    """Hesterberg's wider normal quantile, which undoes the bootstrap's narrowness with few blocks."""
    return float(np.sqrt(blocks / (blocks - 1)) * stats.t.ppf((1 + level) / 2, blocks - 1))


def percentile_bounds(draws: Floats, level: float, blocks: int) -> Floats:
    """Low and high for each column of draws, for statistics that are nearly symmetric."""
    tail = stats.norm.sf(_expanded(level, blocks))
    return np.asarray(np.quantile(draws, [tail, 1 - tail], axis=0, method="weibull"))


def skewed_bounds(estimate: float, draws: Floats, level: float, blocks: int) -> tuple[float, float]:
    """Accelerated (BCa) bounds, for variances and shares whose estimates are already unbiased."""
    if np.ptp(draws) <= 1e-12 * abs(estimate):
        return estimate, estimate
    # Resamples repeat blocks, so their variances are biased low while the estimate's is not. The draws are
    # shifted onto the estimate, unless some are cut off at zero, when their mean does not measure that bias.
    if draws.min() > 0:
        draws = draws + estimate - draws.mean()
    # To first order, the acceleration and the median bias are each a sixth of the skewness.
    acceleration = np.clip(stats.skew(draws) / 6, -0.15, 0.15)
    z = acceleration + np.array([-1, 1]) * _expanded(level, blocks)
    tails = stats.norm.cdf(acceleration + z / np.maximum(1 - acceleration * z, 0.05))
    low, high = np.quantile(draws, tails, method="weibull")
    return min(max(float(low), 0.0), estimate), max(float(high), estimate)
