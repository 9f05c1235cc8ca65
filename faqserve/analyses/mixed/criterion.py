"""The REML criterion and its derivatives, as functions of each variance's ratio γ to the residual's.

With V = I + Σ γ_k Z_k Z_k' and P = V⁻¹ − V⁻¹X(X'V⁻¹X)⁻¹X'V⁻¹, the criterion is
log|V| + log|X'V⁻¹X| + (n − p)(1 + log(2π y'Py / (n − p))), the same number that lme4 reports.
"""

import math
from functools import cached_property

import numpy as np
from scipy import linalg

from faqserve.analyses.columns import Floats
from faqserve.analyses.mixed.design import Design, Sums


class Criterion:
    """The model at one vector of ratios. Raises LinAlgError if the fixed effects cannot be told apart."""

    def __init__(self, design: Design, sums: Sums, ratios: Floats):
        self.design, self.sums, self.ratios = design, sums, ratios
        shared = len(design.shared_terms)
        self.df = sums.rows - design.fixed_count

        scales = np.sqrt(ratios[design.local_terms])
        outer = scales[:, None] * scales
        blocks = sums.zz * outer + np.eye(len(scales))
        log_determinant = sums.weights @ np.linalg.slogdet(blocks)[1]
        self._shrinkage = np.linalg.inv(blocks) * outer
        self._shrunk = self._shrinkage @ sums.zw
        # W'V⁻¹W, for the V of the local terms alone.
        self._ww = sums.ww - _flat(sums.zw * sums.weights[:, None, None]).T @ _flat(self._shrunk)

        self._scales = np.concatenate([np.sqrt(ratios[design.shared_terms]), np.ones(design.fixed_count)])
        system = self._ww[:-1, :-1] * self._scales[:, None] * self._scales
        system[range(shared), range(shared)] += 1
        self._factor = linalg.cho_factor(system, lower=True, check_finite=False)
        pivots = np.diag(self._factor[0])
        if (pivots**2 <= 1e-13 * np.diag(system)).any():
            raise linalg.LinAlgError("singular fixed effects")
        solution = self._scales * linalg.cho_solve(self._factor, self._scales * self._ww[:-1, -1])
        self.coefficients: Floats = solution[shared:]
        # W times this is the response less the fixed effects and the shared random effects.
        self._residual = np.append(-solution, 1.0)
        self._squares = max(float(self._ww[-1] @ self._residual), 1e-14 * sums.ww[-1, -1], 1e-300)
        self.residual_variance = self._squares / self.df
        log_determinant += 2 * np.log(pivots).sum()
        self.value = float(log_determinant + self.df * (1 + math.log(2 * math.pi * self.residual_variance)))

    @cached_property
    def _inverse(self) -> Floats:
        inverse = linalg.cho_solve(self._factor, np.diag(self._scales), check_finite=False)
        return np.asarray(inverse * self._scales[:, None])

    @property
    def covariance(self) -> Floats:
        """The covariance of the fixed effects."""
        shared = len(self.design.shared_terms)
        return np.asarray(self.residual_variance * self._inverse[shared:, shared:])

    @cached_property
    def _local(self) -> tuple[Floats, Floats]:
        """Z'V⁻¹Z and Z'V⁻¹W by block, for the V of the local terms alone."""
        zz = self.sums.zz
        return zz - zz @ self._shrinkage @ zz, self.sums.zw - zz @ self._shrunk

    def _by_term(self, local: Floats, shared: Floats) -> Floats:
        count = len(self.ratios)
        total = np.bincount(self.design.local_terms, self.sums.weights @ local, count)
        return np.asarray(total + np.bincount(self.design.shared_terms, shared, count), dtype=np.float64)

    def _project(self, combination: Floats) -> tuple[Floats, Floats]:
        """Z'V⁻¹W times a vector, for the local and for the shared levels."""
        return self._local[1] @ combination, self._ww[: len(self.design.shared_terms)] @ combination

    @cached_property
    def _effects(self) -> tuple[Floats, Floats]:
        """Z'Py, which is each level's predicted effect over its γ."""
        return self._project(self._residual)

    @cached_property
    def _effect_squares(self) -> Floats:
        return self._by_term(self._effects[0] ** 2, self._effects[1] ** 2)

    @cached_property
    def gradient(self) -> Floats:
        """The criterion's derivative by each ratio."""
        zz, zw = self._local
        rows = self._ww[: len(self.design.shared_terms), :-1]
        explained = ((_flat(zw)[:, :-1] @ self._inverse) * _flat(zw)[:, :-1]).sum(axis=1)
        traces = self._by_term(
            np.diagonal(zz, axis1=1, axis2=2) - explained.reshape(zw.shape[:2]),
            np.diagonal(rows) - ((rows @ self._inverse) * rows).sum(axis=1),
        )
        return np.asarray(traces - self._effect_squares / self.residual_variance)

    @property
    def information(self) -> Floats:
        """The mean of the observed and the expected Hessian, which is cheap and never indefinite."""
        zz, zw = self._local
        terms = np.arange(len(self.ratios))
        local = self._effects[0][:, :, None] * (self.design.local_terms[:, None] == terms)
        shared = np.zeros((len(self._ww) - 1, len(terms)))
        shared[np.arange(len(self.design.shared_terms)), self.design.shared_terms] = self._effects[1]
        weighted = _flat(local * self.sums.weights[:, None, None])
        cross = _flat(zw)[:, :-1].T @ weighted
        total = cross + self._ww[:-1, :-1] @ shared
        products = weighted.T @ _flat(zz @ local) + cross.T @ shared + shared.T @ total
        products -= total.T @ self._inverse @ total
        products -= np.outer(self._effect_squares, self._effect_squares) / self._squares
        return np.asarray(products / self.residual_variance)

    def error_weights(self, contrast: Floats) -> Floats:
        """What multiplies each variance, the residual's last, in the variance of a contrast's estimate."""
        shared = len(self.design.shared_terms)
        combination = self._inverse[:, shared:] @ contrast
        local, others = self._project(np.append(combination, 0.0))
        weights = self._by_term(local**2, others**2)
        return np.append(weights, max(0.0, float(combination[shared:] @ contrast - weights @ self.ratios)))

    def random_part(self) -> Floats:
        """Each row's predicted random effects, summed."""
        local = self._effects[0] * self.ratios[self.design.local_terms]
        return self.design.spread(local, -self._residual[: len(self.design.shared_terms)])


def _flat(blocks: Floats) -> Floats:
    return blocks.reshape(-1, blocks.shape[2])
