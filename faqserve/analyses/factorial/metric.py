"""One metric's fit, bootstrap, tests and means."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import stats

from faqserve.analyses.columns import Floats, count_levels, group_means
from faqserve.analyses.factorial.model import Model
from faqserve.analyses.factorial.options import FactorialOptions
from faqserve.analyses.factorial.results import Contrast, MetricResult, ResidualChecks, TermTest
from faqserve.analyses.mixed.bootstrap import percentile_bounds, refits, resamples_blocks, skewed_bounds
from faqserve.analyses.mixed.reml import Fit, fit_reml
from faqserve.analyses.results import Interval, holm, t_interval
from faqserve.errors import InputError
from faqserve.progress import Progress

FEW_LEVELS = 30
"""With fewer prompts a bootstrap interval is too narrow, so it is widened to at least the model's own."""
_MOST_LEVELS_PAIRED = 12


class MetricFit:
    """The mixed model of one metric, with its bootstrap."""

    def __init__(self, model: Model, scores: Floats, options: FactorialOptions, progress: Progress):
        self.fixed, self.design, self.scores, self.level = model.fixed, model.design, scores, options.level
        self.fit = fit_reml(self.design, scores)
        self.fixed_part = (self.fixed.matrix @ self.fit.coefficients)[self.fixed.codes]
        self.by_block = resamples_blocks(self.fit)
        self.blocks = self.design.block_count
        shares = np.bincount(self.fixed.codes) / len(scores)
        centred = self.fixed.matrix - shares @ self.fixed.matrix
        self._spread = centred.T @ (centred * shares[:, None])

        coefficients, variances = [], []
        resampled = refits(self.fit, scores, self.fixed_part, options.seed, range(options.resamples))
        for number, refit in enumerate(resampled):
            if number % 20 == 0:
                progress(number / options.resamples, "resampling")
            if refit is not None:
                coefficients.append(refit.coefficients)
                variances.append([self._fixed_variance(refit), *refit.variances])
        if len(coefficients) < options.resamples / 4:
            raise InputError(
                "most resamples lack a combination of settings, which rests on very few prompts: "
                "ask for fewer interactions, or run more prompts"
            )
        self._coefficient_draws, self._variance_draws = np.array(coefficients), np.array(variances)
        # Resamples centre on the fitted means, which have errors of their own, so those are subtracted too.
        self._variance_draws[:, 0] = np.maximum(self._variance_draws[:, 0] - self._noise(self.fit), 0)

    def _noise(self, fit: Fit) -> float:
        return float((self._spread * fit.covariance).sum())

    def _fixed_variance(self, fit: Fit) -> float:
        """The variance of the fitted means, less what their own errors add to it."""
        return float(fit.coefficients @ self._spread @ fit.coefficients) - self._noise(fit)

    def intervals(self, contrasts: Floats) -> list[Interval]:
        """Return an interval for each row of `contrasts`."""
        lows, highs = percentile_bounds(self._coefficient_draws @ contrasts.T, self.level, self.blocks)
        intervals = []
        for contrast, low, high in zip(contrasts, lows, highs, strict=True):
            estimate = float(contrast @ self.fit.coefficients)
            if not self.by_block or self.blocks < FEW_LEVELS:
                df = self.fit.degrees_of_freedom(contrast)
                by_t = t_interval(estimate, self.fit.error(contrast), df, self.level)
                low, high = min(low, by_t.low), max(high, by_t.high)
            intervals.append(Interval(estimate, float(low), float(high)))
        return intervals

    def _bootstrap_p(self, contrasts: Floats) -> float | None:
        """Hotelling's test with the covariance between resamples, if there are enough prompts for it."""
        count, blocks = len(contrasts), self.blocks
        if not self.by_block or blocks < max(2 * count, 5) or len(self._coefficient_draws) < 3 * count:
            return None
        covariance = np.atleast_2d(np.cov(contrasts @ self._coefficient_draws.T))
        covariance += 1e-9 * contrasts @ self.fit.covariance @ contrasts.T
        effects = contrasts @ self.fit.coefficients
        statistic = effects @ np.linalg.solve(covariance, effects) * (blocks - count) / (blocks * count)
        return float(stats.f.sf(statistic, count, blocks - count))

    def tests(self) -> tuple[TermTest, ...]:
        """Test each setting and interaction, with Holm's adjustment."""
        hypotheses = {self.fixed.name(term): self.fixed.hypothesis(term) for term in self.fixed.terms[1:]}
        tested = [(*self.fit.f_test(each), self._bootstrap_p(each)) for each in hypotheses.values()]
        adjusted = holm([max(p, resampled or 0) for _, _, p, resampled in tested])
        return tuple(
            TermTest(name, len(hypotheses[name]), df, f, p, resampled, final, final <= 1 - self.level)
            for name, (f, df, p, resampled), final in zip(hypotheses, tested, adjusted, strict=True)
        )

    def contrasts(self, position: int) -> list[Contrast]:
        """Compare the levels of the setting at this position."""
        factor, means = self.fixed.factors[position], self.fixed.means((position,))
        pairs = [
            (a, b)
            for b, a in combinations(range(len(means)), 2)
            if b == 0 or len(means) <= _MOST_LEVELS_PAIRED
        ]
        rows = np.array([means[a] - means[b] for a, b in pairs])
        p_values = holm([max(self.fit.f_test(row)[2], self._bootstrap_p(row) or 0) for row in rows[:, None]])
        return [
            Contrast(factor.name, factor.levels[a], factor.levels[b], difference, p)
            for (a, b), difference, p in zip(pairs, self.intervals(rows), p_values, strict=True)
        ]

    def _skewed(self, estimates: Floats, draws: Floats) -> dict[str, Interval]:
        levels = [self.blocks, *map(count_levels, self.design.codes), self.blocks]
        return {
            name: Interval(
                float(estimate), *skewed_bounds(float(estimate), each, self.level, min(count, self.blocks))
            )
            for name, estimate, each, count in zip(
                ("fixed", *self.design.terms, "residual"), estimates, draws.T, levels, strict=True
            )
        }

    def summarise(self, metric: str, lower_is_better: bool) -> MetricResult:
        """Gather the variances, tests, means and checks into the metric's result."""
        fit, fixed, draws = self.fit, self.fixed, self._variance_draws
        parts = np.append(max(0.0, self._fixed_variance(fit)), fit.variances)
        variances = self._skewed(parts, draws)
        del variances["fixed"]
        shares = self._skewed(parts / parts.sum(), draws / draws.sum(axis=1, keepdims=True))
        fitted = self.fixed_part + fit.at.random_part()
        names = fixed.column_names()
        return MetricResult(
            metric=metric,
            lower_is_better=lower_is_better,
            rows=len(self.scores),
            interactions=len(fixed.terms[-1]),
            reml_criterion=fit.criterion,
            variances={name: interval.estimate for name, interval in variances.items()},
            variance_intervals=variances,
            shares={name: replace(share, high=min(share.high, 1.0)) for name, share in shares.items()},
            tests=self.tests(),
            means={
                factor.name: dict(zip(factor.levels, self.intervals(fixed.means((f,))), strict=True))
                for f, factor in enumerate(fixed.factors)
            },
            contrasts=tuple(each for f in range(len(fixed.factors)) for each in self.contrasts(f)),
            coefficients=dict(zip(names, self.intervals(np.eye(len(names))), strict=True)),
            residual_checks=self._check(self.scores - fitted),
            bootstrap=self.design.block_term if self.by_block else "model",
            resamples=len(draws),
            pair_means={
                (fixed.factors[term[0]].name, fixed.factors[term[1]].name): (
                    fixed.means(term) @ fit.coefficients
                ).reshape(len(fixed.factors[term[0]].levels), -1)
                for term in fixed.terms
                if len(term) == 2
            },
            scores_by_level={
                factor.name: [self.scores[factor.codes == code] for code in range(len(factor.levels))]
                for factor in fixed.factors
            },
            fitted=fitted,
            residuals=self.scores - fitted,
        )

    def _check(self, residuals: Floats) -> ResidualChecks:
        floor = 1e-5 * self.scores.std()
        standard = residuals / max(residuals.std(), floor)
        spreads = [np.sqrt(group_means(factor.codes, residuals**2)) + floor for factor in self.fixed.factors]
        ratio = max(float(spread.max() / spread.min()) for spread in spreads)
        return ResidualChecks(float(np.mean(standard**3)), float(np.mean(standard**4) - 3), ratio)
