"""What replays of a suite or a race have shown, and what to plan for."""

from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, computed_field

from faqserve_client._views.formatting import counted, format_cost, format_level, format_share


@dataclass(frozen=True)
class StudyBacktest:
    """What the replays of a suite or a race took."""

    runs: int
    models: int
    """How many were held out."""
    level: float
    low: int
    median: int
    high: int
    """About 8 runs in 10 took from `low` to `high` calls."""
    questions: int
    """The calls of full runs of every task or model."""
    cost_per_call: float | None
    notes: tuple[str, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def share_of_full_run(self) -> float:
        """`median` over `questions`."""
        return self.median / self.questions

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cost(self) -> float | None:
        """What `median` calls cost, or None without a price."""
        return None if self.cost_per_call is None else self.cost_per_call * self.median

    @computed_field  # type: ignore[prop-decorator]
    @property
    def sentence(self) -> str:
        """The findings in words."""
        share = self.share_of_full_run
        part = format_share(share) if share <= 1 else f"{share:,.1f} times that"
        spread = f" (from {self.low:,} to {self.high:,} in 8 runs of 10)" * (self.low < self.high)
        cost = "" if self.cost is None else f" That costs about {format_cost(self.cost)}."
        basis = f"In {counted(self.runs, 'replay')} of {counted(self.models, 'held-out model')}"
        need = f"It should take about {self.median:,} calls{spread}, {part} of full runs.{cost}"
        return " ".join([need, f"{basis}, {self._finding()}", *self.notes])

    def _finding(self) -> str:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain values for JSON, with those that are worked out."""
        return dict(TypeAdapter(type(self)).dump_python(self, mode="json"))


@dataclass(frozen=True)
class TaskBacktest:
    """One task's calls, width and coverage, each as the mean over the runs."""

    calls: float
    width: float
    coverage: float


@dataclass(frozen=True)
class SuiteBacktest(StudyBacktest):
    """What `backtest_suite` and `plan_suite` return."""

    width: float
    coverage: float
    """These two are the overall interval's."""
    tasks: dict[str, TaskBacktest]

    def _finding(self) -> str:
        return (
            f"the {format_level(self.level)} interval of the overall score was {self.width:.3g} wide on "
            f"average, and covered the truth in {format_share(self.coverage)}."
        )


@dataclass(frozen=True)
class RaceBacktest(StudyBacktest):
    """What `backtest_race` and `plan_race` return."""

    tolerance: float
    decided: float
    right: float
    """The shares of the races that were decided, and whose choice was within the tolerance of the best."""
    loads: float
    """How often a race turned to another model, on average."""

    def _finding(self) -> str:
        return (
            f"{format_share(self.decided)} of the races were decided, and {format_share(self.right)} chose "
            f"a model within {self.tolerance:g} of the best. A race turned to another model about "
            f"{self.loads:.0f} times."
        )
