"""The two kinds of noise in one system's scores: from seed to seed, and from item to item."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from faqserve.analyses.columns import Floats
from faqserve.analyses.results import Interval, mean_interval


def mean_along(scores: Floats, axis: int) -> Floats:
    """The mean of what is present, and NaN where nothing is."""
    counts = (~np.isnan(scores)).sum(axis=axis)
    return np.asarray(np.nansum(scores, axis=axis) / np.where(counts, counts, np.nan))


def present(values: Floats) -> Floats:
    """Return the values that are not NaN."""
    return values[~np.isnan(values)]


def varies(values: Floats) -> bool:
    """Whether the values differ by more than rounding."""
    return len(values) > 1 and bool(np.ptp(values) > 1e-12 * np.abs(values).max())


def error_variance(values: Floats) -> tuple[float, int]:
    """The variance of the mean of independent values, and its degrees of freedom."""
    return (float(values.var(ddof=1) / len(values)), len(values) - 1) if varies(values) else (0.0, 1)


@dataclass(frozen=True, eq=False)
class Runs:
    """One system's scores on one metric, and their means by seed and by item."""

    scores: Floats
    """Seeds by items, with NaN for holes."""

    @cached_property
    def by_seed(self) -> Floats:
        """Each seed's mean, or NaN for a seed with no scores."""
        if not np.isnan(self.scores).any():
            return mean_along(self.scores, 1)
        # A seed that lacks some items would otherwise seem as good or bad as its items are easy or hard.
        return mean_along(self.scores - self.by_item, 1) + self.mean

    @cached_property
    def by_item(self) -> Floats:
        """Each item's mean, or NaN for an item with no scores."""
        return mean_along(self.scores, 0)

    @cached_property
    def seed_means(self) -> Floats:
        """The means of the seeds that have scores."""
        return present(self.by_seed)

    @cached_property
    def item_means(self) -> Floats:
        """The means of the items that have scores."""
        return present(self.by_item)

    @property
    def mean(self) -> float:
        """The mean of the items' means."""
        return float(self.item_means.mean()) if len(self.item_means) else math.nan

    @property
    def right_or_wrong(self) -> bool:
        """Whether every item's mean is 0 or 1."""
        return bool(np.isin(self.item_means, (0, 1)).all())

    def over_seeds(self, level: float) -> Interval | None:
        """Return the t interval over seeds, or None if their means do not vary."""
        return mean_interval(self.seed_means, level) if varies(self.seed_means) else None

    def over_items(self, level: float) -> Interval | None:
        """Return the interval over items: Wilson's for right-or-wrong scores, else Student's."""
        means = self.item_means
        if len(means) < 2:
            return None
        if not self.right_or_wrong:
            return mean_interval(means, level)
        bounds = stats.binomtest(int(means.sum()), len(means)).proportion_ci(level, "wilson")
        return Interval(float(means.mean()), float(bounds.low), float(bounds.high))

    @cached_property
    def shared_noise(self) -> tuple[float, int]:
        """The seed-by-item part of the mean's variance, which both spreads contain."""
        residuals = present(self.scores - self.by_seed[:, None] - self.by_item + self.mean)
        df = len(residuals) - len(self.seed_means) - len(self.item_means) + 1
        return (float(residuals @ residuals / df / len(residuals)), df) if df > 0 else (0.0, 1)


def pooled_error(added: list[tuple[float, int]], taken: list[tuple[float, int]]) -> tuple[float, float]:
    """The root of a sum of variances less others, with Satterthwaite's degrees of freedom."""
    total = sum(variance for variance, _ in added) - sum(variance for variance, _ in taken)
    if total <= 0:
        return 0.0, 1.0
    return math.sqrt(total), max(1.0, 1 / sum((variance / total) ** 2 / df for variance, df in added + taken))
