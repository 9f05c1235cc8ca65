"""Fitting a mixed model, and tests of its fixed effects."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, optimize, stats

from faqserve.analyses.columns import Floats
from faqserve.analyses.mixed.criterion import Criterion
from faqserve.analyses.mixed.design import Design, Sums

# Above this ratio of variances, the sums of squares lose their precision.
_LARGEST_RATIO = 1e6
_TRACE_OF_NOISE = 5e-5
_NEWTON_STEPS = 200


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model. The first fixed effect must be the intercept."""

    at: Criterion
    centre: float
    """What was taken off the response, to keep its sums of squares accurate."""

    @property
    def criterion(self) -> float:
        """The REML criterion at the fit."""
        return self.at.value

    @property
    def variances(self) -> Floats:
        """A variance for each random term, and the residual's last."""
        return np.asarray(np.append(self.at.ratios, 1.0) * self.at.residual_variance)

    @property
    def coefficients(self) -> Floats:
        """The estimates of the fixed effects."""
        return np.concatenate([self.at.coefficients[:1] + self.centre, self.at.coefficients[1:]])

    @cached_property
    def covariance(self) -> Floats:
        """The covariance of `coefficients`."""
        return self.at.covariance

    @cached_property
    def _sensitivity(self) -> tuple[Floats, Floats]:
        """How the covariance moves with each ratio that is not zero, and those ratios' own covariance."""
        at = self.at
        free = np.flatnonzero(at.ratios > 0)
        slopes = np.empty((len(free), *self.covariance.shape))
        hessian = np.empty((len(free), len(free)))
        for position, term in enumerate(free):
            step = np.where(np.arange(len(at.ratios)) == term, 1e-3 * at.ratios, 0.0)
            above, below = (Criterion(at.design, at.sums, at.ratios + sign * step) for sign in (1, -1))
            slopes[position] = (above.covariance - below.covariance) / (2 * step[term])
            hessian[position] = (above.gradient - below.gradient)[free] / (2 * step[term])
        return slopes, 2 * np.linalg.pinv((hessian + hessian.T) / 2, hermitian=True)

    def degrees_of_freedom(self, contrast: Floats) -> float:
        """Return Satterthwaite's degrees of freedom for a contrast."""
        slopes, ratio_covariance = self._sensitivity
        variance = contrast @ self.covariance @ contrast
        slope = slopes @ contrast @ contrast / variance
        return max(1.0, 2 / (2 / self.at.df + max(0.0, float(slope @ ratio_covariance @ slope))))

    def error(self, contrast: Floats) -> float:
        """Return the standard error of a contrast."""
        return math.sqrt(contrast @ self.covariance @ contrast)

    def f_test(self, contrasts: Floats) -> tuple[float, float, float]:
        """F, its denominator's degrees of freedom (by Fai and Cornelius), and p, for several contrasts."""
        variances, directions = np.linalg.eigh(contrasts @ self.covariance @ contrasts.T)
        independent = directions.T @ contrasts
        statistic = float(np.mean((independent @ self.coefficients) ** 2 / variances))
        each = np.array([self.degrees_of_freedom(contrast) for contrast in independent])
        df = float(each.min())
        if df > 2:
            expected = float((each / (each - 2)).sum())
            df = 2 * expected / (expected - len(each))
        return statistic, df, float(stats.f.sf(statistic, len(each), df))


def fit_reml(
    design: Design,
    response: Floats,
    *,
    weights: Floats | None = None,
    start: Floats | None = None,
    tolerance: float = 1e-9,
) -> Fit:
    """Minimise the criterion to within `tolerance`. `weights` says how often each block counts."""
    centre = float(response.mean())
    sums = design.sums(response - centre, weights)
    start = np.full(len(design.terms), 0.1) if start is None else start
    at = _minimise(Criterion(design, sums, start), tolerance)
    if at.ratios.max() >= _LARGEST_RATIO / 2:
        # With no residual, as when repeats are identical, the criterion has no minimum. A trace of noise that
        # no term explains gives it one, and leaves the other variances as they are.
        sums.ww[-1, -1] *= 1 + _TRACE_OF_NOISE
        at = _minimise(Criterion(design, sums, np.minimum(start, 1.0)), tolerance)
    return Fit(at, centre)


def _minimise(at: Criterion, tolerance: float) -> Criterion:
    for _ in range(_NEWTON_STEPS):
        step = _newton_step(at)
        if -at.gradient @ step < tolerance or at.ratios.max() >= _LARGEST_RATIO / 2:
            return at
        better = _search(at, step)
        if better is None:
            break
        at = better
    return _polish(at.design, at.sums, at)


def _newton_step(at: Criterion) -> Floats:
    """The best step under the quadratic model that keeps every ratio at or above zero."""
    information = at.information
    scales = 1 / np.sqrt(np.maximum(np.diag(information), 1e-6 * at.gradient**2 + 1e-100))
    scaled = information * scales[:, None] * scales
    values, vectors = np.linalg.eigh((scaled + scaled.T) / 2)
    roots = np.sqrt(np.maximum(values, 1e-8))
    root = roots[:, None] * vectors.T
    target = root @ (at.ratios / scales) - vectors.T @ (at.gradient * scales) / roots
    ratios = optimize.nnls(root, target, maxiter=1000)[0] * scales
    return np.asarray(np.minimum(ratios, _LARGEST_RATIO) - at.ratios)


def _search(at: Criterion, step: Floats) -> Criterion | None:
    promised = float(at.gradient @ step)
    for halvings in range(20):
        length = 0.5**halvings
        try:
            trial = Criterion(at.design, at.sums, np.maximum(at.ratios + length * step, 0.0))
        except linalg.LinAlgError:
            continue
        if trial.value <= at.value + 0.1 * length * promised:
            return trial
    return None


def _polish(design: Design, sums: Sums, at: Criterion) -> Criterion:
    """A slower method, for the rare surface on which Newton's stalls."""
    best = at
    unit = 1e-3

    def objective(logs: Floats) -> tuple[float, Floats]:
        nonlocal best
        try:
            trial = Criterion(design, sums, unit * np.expm1(logs))
        except linalg.LinAlgError:
            return at.value + 1e6, np.zeros(len(logs))
        best = min(best, trial, key=lambda each: each.value)
        return trial.value, trial.gradient * unit * np.exp(logs)

    bounds = [(0.0, math.log1p(_LARGEST_RATIO / unit))] * len(at.ratios)
    start = np.log1p(at.ratios / unit)
    optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-13})
    return best
