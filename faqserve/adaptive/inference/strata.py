"""Both intervals for a weighted sum of several sessions' scores, each estimated from its own draws."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faqserve.adaptive.arrays import Floats, sums_before
from faqserve.adaptive.inference.anytime import MOST_STAKED, USUAL_GAMBLERS
from faqserve.adaptive.inference.estimator import Estimator, possible_interval, within
from faqserve.adaptive.inference.fixed import Spread
from faqserve.adaptive.inference.sampled import OneRunEstimator
from faqserve.adaptive.sampling.draws import Draw


class Terms(NamedTuple):
    """A session's labelled draws, a number for each. `Draw` explains the last three."""

    terms: Floats
    centres: Floats
    """The terms, had the scores been as predicted."""
    open_shares: Floats
    fall: Floats
    rise: Floats
    variance: Floats

    @classmethod
    def of(cls, draws: Sequence[Draw], outcomes: Floats, with_replacement: bool) -> "Terms":
        """Work out the terms of these draws from their outcomes."""
        rows = [(d.share, d.probability, d.prediction, d.expected, d.fall, d.rise, d.variance) for d in draws]
        share, chance, prediction, expected, *others = np.array(rows).reshape(-1, 7).T
        settled = share * (not with_replacement)
        centres = expected + sums_before(settled * outcomes)
        open_shares = np.maximum(1 - sums_before(settled), share)
        return cls(centres + share / chance * (outcomes - prediction), centres, open_shares, *others)


class Stratum(NamedTuple):
    """One task's part in a suite's weighted sum."""

    weight: float
    """Negative for a score that is turned round."""
    estimator: Estimator
    terms: Terms
    ends: Sequence[int]
    """Its labels at the end of each complete round."""


def possible_sum(strata: Sequence[Stratum]) -> tuple[float, float]:
    """The lowest and the highest sum that the unasked questions can still bring about."""
    ends = np.sort([one.weight * np.array(one.estimator.possible()) for one in strata], axis=1)
    return math.fsum(ends[:, 0]), math.fsum(ends[:, 1])


def unclipped_sum(strata: Sequence[Stratum]) -> float:
    """The unbiased estimate of the weighted sum.

    Clipping each score first would add up to a bias over many tasks near an end of their scale.
    """
    return math.fsum(
        one.weight * (one.estimator.possible()[0] if one.estimator.exhausted else one.estimator.unclipped)
        for one in strata
    )


def pooled_spread(strata: Sequence[Stratum], level: float) -> Spread:
    """The spread of the weighted sum.

    Variances add up. Surprises that have not come up need allowing for once, where they matter most.
    """
    open_ones = [one for one in strata if not one.estimator.exhausted]
    weights = np.array([one.weight for one in open_ones])
    variance, third, second, surprise, down, up = np.array(
        [one.estimator.spread(level) for one in open_ones]
    ).T
    return Spread(
        float(weights**2 @ variance),
        float(weights**3 @ third),
        float(weights**2 @ second),
        float((weights**2 * surprise).max()),
        float(np.maximum(weights * down, -weights * up).max()),
        float(np.maximum(weights * up, -weights * down).max()),
    )


def fixed_sum(strata: Sequence[Stratum], level: float) -> tuple[float, float]:
    """The fixed interval for the weighted sum."""
    least, most = possible_sum(strata)
    open_ones = [one for one in strata if not one.estimator.exhausted]
    if any(one.estimator.labels < 2 for one in open_ones):
        return _whole_range(strata) if _one_runs(strata) else (least, most)
    mean, low, high = unclipped_sum(strata), least, most
    if open_ones:
        pooled = pooled_spread(strata, level)
        low, high = possible_interval(mean, *pooled.interval(mean, level), least, most)
    mean = within(mean, low, high)
    below, above = [mean - low], [high - mean]
    for weight, run in _one_runs(strata):
        run_score = within(run.unclipped, *run.possible())
        ends = sorted(
            weight * (end - run_score) for end in run.with_run_noise(run_score, run_score, run_score)
        )
        below, above = [*below, ends[0]], [*above, ends[1]]
    least, most = _whole_range(strata)
    return max(mean - math.hypot(*below), least), min(mean + math.hypot(*above), most)


def anytime_sum(strata: Sequence[Stratum], level: float) -> tuple[float, float]:
    """The anytime interval for the weighted sum. It moves only at the ends of rounds."""
    runs, noise = _one_runs(strata), 0.0
    if runs:
        # As for one such session, half of the misses go to the runs' distance from their expected scores.
        ranges = [
            weight * (1 - run.estimand.lowest) * np.linalg.norm(run.estimand.shares) for weight, run in runs
        ]
        noise, level = math.hypot(*ranges) * math.sqrt(math.log(4 / (1 - level)) / 2), (1 + level) / 2
    least, most = possible_sum(strata)
    bounds = (_lower_bound(strata, 1, level), -_lower_bound(strata, -1, level))
    low, high = sorted(within(bound, least, most) for bound in bounds)
    least, most = _whole_range(strata)
    return max(low - noise, least), min(high + noise, most)


def _one_runs(strata: Sequence[Stratum]) -> list[tuple[float, OneRunEstimator]]:
    return [(one.weight, one.estimator) for one in strata if isinstance(one.estimator, OneRunEstimator)]


def _whole_range(strata: Sequence[Stratum]) -> tuple[float, float]:
    ends = np.sort([(one.weight * one.estimator.estimand.lowest, one.weight) for one in strata], axis=1)
    return math.fsum(ends[:, 0]), math.fsum(ends[:, 1])


def _lower_bound(strata: Sequence[Stratum], sign: int, level: float) -> float:
    """The anytime lower bound of `sign` times the sum.

    For a term φ with mean μ, a stake λ and any c fixed beforehand, (1 + λ(φ − c))·exp(−λ(μ − c)) has a mean
    of at most one. In each round, a stratum's stakes add up to its weight times one common amount. The
    product then depends on the scores only through their weighted sum, and Ville's inequality bounds that.
    """
    gaps, capitals = map(np.array, USUAL_GAMBLERS)
    gains, staked, bound = np.log(capitals), np.zeros(len(gaps)), -math.inf
    for number in range(len(strata[0].ends)):
        known, parts = 0.0, []
        for weight, estimator, terms, ends in strata:
            start, end = ends[number - 1] if number else 0, ends[number]
            if end > start:
                side, drawn = math.copysign(1, sign * weight), slice(start, end)
                reach = (terms.fall if side > 0 else terms.rise)[drawn]
                columns = (
                    side * terms.terms[drawn],
                    side * terms.centres[drawn],
                    reach,
                    terms.variance[drawn],
                )
                parts.append(np.array([np.full(end - start, abs(weight) / (end - start)), *columns]))
            elif estimator.exhausted and start == estimator.labels:
                known += sign * weight * estimator.possible()[0]
            else:
                break
        else:
            if not parts:
                continue
            # The stakes must be fixed before the round, so they rest on each stratum's first draw.
            counts = np.array([part.shape[1] for part in parts])
            portion, _, _, reach, variance = np.array([part[:, 0] for part in parts]).T
            steepest = math.sqrt((counts * portion) @ (portion * reach) ** 2 / (counts @ portion))
            amounts = np.minimum(
                gaps / (counts @ (portion**2 * variance) + 1e-300), MOST_STAKED / (steepest + 1e-12)
            )
            portion, term, centre, reach, _ = np.hstack(parts)
            stakes = amounts[:, None] * portion
            centres = np.minimum(centre, centre - reach + MOST_STAKED / stakes)
            growth = np.maximum(1 + stakes * (term - centres), 1 - MOST_STAKED)
            gains += (np.log(growth) + stakes * centres).sum(axis=1) + amounts * known
            staked += amounts
            bound = max(bound, _break_even(gains, staked, math.log(2 / (1 - level))))
    return bound


def _break_even(gains: Floats, staked: Floats, bar: float) -> float:
    """The value at which the gamblers' capitals sum to the bar. Newton's steps approach it from below."""
    value = float(((gains - bar) / staked).max())
    for _ in range(4):
        capitals = np.exp(gains - staked * value - bar)
        value += math.log(capitals.sum()) * float(capitals.sum() / (capitals @ staked))
    return value
