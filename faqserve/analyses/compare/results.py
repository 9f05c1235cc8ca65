"""What a comparison gives."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from faqserve.analyses.compare.significance import Test
from faqserve.analyses.results import NOT_IN_JSON, AnalysisResult, Interval

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class SystemScore:
    """One system's mean on one metric, with its intervals."""

    method: str
    metric: str
    mean: float
    ci_low: float | None
    ci_high: float | None
    """Student's t interval over seeds. For a system with no variance over seeds, the one over items."""
    over_seeds: Interval | None
    over_items: Interval | None
    by_seed: dict[str | int, float]
    items: int


@dataclass(frozen=True)
class Comparison:
    """System `a` less system `b`."""

    metric: str
    a: str
    b: str
    difference: Interval
    """With all the noise that the scores show."""
    p: float
    """The larger p of the test over seeds and of the test over both, or else of the only test there is."""
    p_adjusted: float
    """After Holm's correction over all pairs and metrics."""
    significant: bool
    over_seeds: Test | None
    over_items: Test | None
    over_both: Test | None


@dataclass(frozen=True, eq=False)
class CompareResult(AnalysisResult):
    """Each system's scores, and the tests of the differences between systems."""

    reference: str
    systems: tuple[SystemScore, ...]
    comparisons: tuple[Comparison, ...]
    seeded: bool = field(metadata=NOT_IN_JSON)
    """Whether there was more than one seed."""

    def summary(self) -> "pd.DataFrame":
        """A row for each system and metric. A `*` marks a real difference from the reference."""
        import pandas as pd

        real = {(c.a, c.metric) for c in self.comparisons if c.significant and c.b == self.reference}
        rows = [
            (s.method, s.metric, s.mean, s.ci_low, s.ci_high, "*" if (s.method, s.metric) in real else "")
            for s in self.systems
        ]
        return pd.DataFrame(
            rows, columns=["method", "metric", "mean", "ci_low", "ci_high", "significant_vs_ref"]
        )

    @property
    def data(self) -> "pd.DataFrame":
        """The scores, indexed by method and seed, with a column for each metric."""
        import pandas as pd

        columns: dict[str, dict[tuple[str, str | int], float]] = {}
        for system in self.systems:
            scores = {(system.method, seed): score for seed, score in system.by_seed.items()}
            columns.setdefault(system.metric, {}).update(scores)
        return pd.DataFrame(columns).rename_axis(["method", "seed"])
