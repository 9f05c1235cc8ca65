"""The generalised pivotal interval, which allows for variances that rest on two or three levels.

The variance of the mean is a sum of mean squares, some with a minus sign. Each is redrawn as MS·df/χ²,
and the half-width is the level's quantile of |Z|√V over those draws.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import optimize, special, stats

from faqserve.analyses.columns import Floats, group_means
from faqserve.analyses.error_budget.pilot import Pilot, degrees_of_freedom

_DRAWS = 2**14


@dataclass(frozen=True, eq=False)
class Strata:
    """The analysis of variance of the random terms."""

    expectations: Floats
    """Times the variances, this gives the expected mean squares."""
    df: Floats
    mean_squares: Floats

    def half_width(self, weights: Floats, level: float) -> float:
        """Return the half-width for an estimate whose variance is `weights` times the variances."""
        parts = np.linalg.solve(self.expectations.T, weights) * self.mean_squares
        draws = [part * _inflation(n, float(self.df[n])) for n, part in enumerate(parts)]
        deviations = np.sqrt(np.maximum(np.sum(draws, axis=0), 0))
        scale = float(np.quantile(deviations, 0.999))

        def excess(half: float) -> float:
            return float(special.erf(half * scale / np.sqrt(2) / (deviations + 1e-12 * scale)).mean()) - level

        return scale * float(optimize.brentq(excess, 0, 100, xtol=1e-9)) if scale > 0 else 0.0


@lru_cache(maxsize=256)
def _inflation(position: int, df: float) -> Floats:
    """df/χ² at evenly spaced quantiles: a Latin hypercube, so the interval needs no seed."""
    quantiles = (np.random.default_rng(position).permutation(_DRAWS) + 0.5) / _DRAWS
    return np.asarray(df / stats.chi2.ppf(quantiles, df))


def implied_strata(pilot: Pilot, variances: Floats, levels: list[float]) -> Strata:
    """The mean squares that these variances would give if each term had so many levels."""
    random = [position for position, term in enumerate(pilot.terms) if term.random]
    terms = pilot.random_terms
    sizes = levels[-1] / np.array(levels)[random]
    expectations = np.array([[term.factors <= other.factors for other in terms] for term in terms]) * sizes
    df = np.maximum(np.array(degrees_of_freedom(pilot.terms, levels))[random], 1.0)
    return Strata(expectations, df, expectations @ variances)


def observed_strata(pilot: Pilot, variances: Floats, scores: Floats) -> Strata:
    """A balanced pilot's own mean squares. With cells missing, those that the fitted variances imply."""
    strata = implied_strata(pilot, variances, [term.levels for term in pilot.terms])
    if not pilot.balanced:
        return strata
    squares, left = [], scores - scores.mean()
    for term in pilot.terms:
        effect = group_means(term.codes, left)[term.codes]
        left = left - effect
        if term.random:
            squares.append(effect @ effect)
    return Strata(strata.expectations, strata.df, np.array(squares) / strata.df)
