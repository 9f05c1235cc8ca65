"""What a suite and a race report."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter, computed_field, with_config

from faqserve.adaptive.inference.estimator import Verdict
from faqserve.adaptive.sessions.results import Compared, Earlier, Gate, Interval, Result
from faqserve.adaptive.sessions.stopping import StopReason

_documented = with_config(
    ConfigDict(use_attribute_docstrings=True, json_schema_serialization_defaults_required=True)
)


@dataclass(frozen=True)
class Overall(Interval):
    """A suite's overall score. Its interval is always the one that may be quoted."""

    interval: Literal["fixed", "anytime", "exact"]
    labels: int


@_documented
@dataclass(frozen=True)
class Totals:
    """What a suite or a race has spent in all."""

    level: float
    stop_reason: StopReason | None
    labels: int
    calls: int
    """All the answers that were paid for. A pair of answers counts once."""
    questions: int
    """The calls that full runs of every task or model would take."""
    cost: float | None
    tokens: int | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def share_of_full_run(self) -> float:
        """`calls` over `questions`."""
        return self.calls / self.questions


@_documented
@dataclass(frozen=True)
class SuiteResult(Totals):
    """One model's result on several tasks: the overall score, each task's result, and the gate."""

    overall: Overall | None
    """The tasks' weighted mean. None if a task has failed."""
    scale: tuple[float, float]
    """The tasks' own if they share one, and else 0 to 1."""
    tasks: dict[str, Result]
    verdict: Verdict | None
    """Where the overall score lies against the threshold or, in a paired suite without one, against 0."""
    gate: Gate | None
    """Of the overall threshold, or of the tasks' own. None without any."""
    full_run_cost: float | None
    failed: dict[str, str]
    """The tasks that were withdrawn, each with the cause."""
    earlier: tuple[Earlier, ...] = ()
    """The overall score at each finish that was followed by an extension."""
    comparisons: tuple[Compared, ...] = ()
    """The overall score less that of the tasks' references, and less that of their series' first runs."""

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values for JSON."""
        return dict(_SUITE.dump_python(self, mode="json"))


@dataclass(frozen=True)
class Standing(Interval):
    """One model's own score, with its anytime interval. These are too wide to compare models by."""

    labels: int
    out_at: int | None
    """Its labels when it was shown not to beat the best by more than the tolerance. None while it may."""


@dataclass(frozen=True)
class EarlierChoice:
    """What a race had chosen when it finished, before it was extended."""

    best: str | None
    decided: bool
    tolerance: float
    calls: int


@_documented
@dataclass(frozen=True)
class Choice(Totals):
    """A race's result: the best model, whether that is decided, and each model's standing."""

    best: str | None
    """The winner if the race is decided, and else the likeliest one. None before the first round is done."""
    decided: bool
    """Whether `best` is shown, at the level, to be within the tolerance of the true best."""
    contenders: list[str]
    """`best` first, and then those that may still beat it by more than the tolerance."""
    tolerance: float
    models: dict[str, Standing]
    earlier: tuple[EarlierChoice, ...] = ()
    credit: str | None = None
    """The source and the licence of a public history that steered."""

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values for JSON."""
        return dict(_RACE.dump_python(self, mode="json"))


_SUITE, _RACE = TypeAdapter(SuiteResult), TypeAdapter(Choice)
StudyResult = SuiteResult | Choice
