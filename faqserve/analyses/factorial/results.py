"""What a factorial analysis gives."""

from dataclasses import dataclass, field
from typing import Any

from faqserve.analyses.columns import Floats
from faqserve.analyses.results import NOT_IN_JSON, AnalysisResult, Interval


@dataclass(frozen=True)
class TermTest:
    """A type III test of one setting or interaction."""

    term: str
    df: int
    den_df: float
    f: float
    p: float
    """From the model, with Satterthwaite's degrees of freedom."""
    p_bootstrap: float | None
    """From the spread between resamples, which stays valid when an effect varies by prompt."""
    p_adjusted: float
    """The larger of the two, after Holm's correction over the terms."""
    significant: bool


@dataclass(frozen=True)
class Contrast:
    """The marginal mean at level `a` less that at level `b`."""

    factor: str
    a: str
    b: str
    difference: Interval
    p_adjusted: float
    """After Holm's correction over this factor's contrasts."""


@dataclass(frozen=True)
class ResidualChecks:
    """How far the residuals are from normal, and from equal in spread."""

    skewness: float
    excess_kurtosis: float
    spread_ratio: float
    """The largest ratio between the residuals' standard deviations at two levels of one setting."""


@dataclass(frozen=True, eq=False)
class MetricResult:
    """The variances, tests and means of one metric."""

    metric: str
    lower_is_better: bool
    rows: int
    interactions: int
    reml_criterion: float
    variances: dict[str, float]
    """For each random term, and `residual`."""
    variance_intervals: dict[str, Interval]
    shares: dict[str, Interval]
    """Of the total variance: `fixed`, each random term, and `residual`."""
    tests: tuple[TermTest, ...]
    means: dict[str, dict[str, Interval]]
    """By setting and level, averaged evenly over the other settings."""
    contrasts: tuple[Contrast, ...]
    coefficients: dict[str, Interval]
    """With each setting's first level as the reference."""
    residual_checks: ResidualChecks
    bootstrap: str
    """What was resampled: a column's name, or `model` for responses drawn from the fitted model."""
    resamples: int
    """Those that could be fitted."""
    pair_means: dict[tuple[str, str], Floats] = field(metadata=NOT_IN_JSON, repr=False)
    scores_by_level: dict[str, list[Floats]] = field(metadata=NOT_IN_JSON, repr=False)
    fitted: Floats = field(metadata=NOT_IN_JSON, repr=False)
    residuals: Floats = field(metadata=NOT_IN_JSON, repr=False)


@dataclass(frozen=True, eq=False)
class FactorialResult(AnalysisResult):
    """The result for each metric, and the correlations between the metrics."""

    metrics: tuple[MetricResult, ...]
    correlations: dict[str, dict[str, float | None]]
    """Pearson's, between the metrics, over the rows that have both."""

    @property
    def variances(self) -> dict[str, float]:
        """The variances of the first metric."""
        return self.metrics[0].variances

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON, with the first metric's variances at the top."""
        fields = super().to_dict()
        return {"variances": fields["metrics"][0]["variances"], **fields}
