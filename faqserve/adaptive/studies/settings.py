"""The settings of suites and races, declared once. The HTTP API follows from these."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, model_validator

from faqserve.adaptive.inference.estimands import Average
from faqserve.adaptive.sessions.changes import Budget, NewBudget
from faqserve.adaptive.sessions.observations import Metrics
from faqserve.adaptive.sessions.settings import Margin
from faqserve.checks import plain_number

MAX_MEMBERS = 200
"""Tasks in a suite, and models in a race."""
FEWEST_CALLS_EACH = 2

Width = Annotated[float | None, Field(gt=0, lt=1e300)]
Tolerance = Annotated[float, Field(ge=0, lt=1e300)]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _with_plain_numbers(cls, given: Any) -> Any:
        return {name: plain_number(value) for name, value in given.items()} if type(given) is dict else given


class _Caps(_Frozen):
    max_cost: float | None = Field(default=None, gt=0, lt=1e100)
    max_tokens_total: int | None = Field(default=None, ge=1, lt=2**63)


class Spending(_Caps):
    """A study's limits on calls, money and tokens. Each counts all that it has spent from its start."""

    budget: Budget | None = None
    """The most questions to ask, over all the tasks or models."""


class StudyLimits(_Caps):
    """What an extension can change."""

    budget: NewBudget = None
    width: Width = None
    task_width: Width = None
    tolerance: Tolerance | None = None


Concurrency = Annotated[int, Field(ge=1, lt=2**31)]
LoadCalls = Annotated[float, Field(ge=0, lt=1e100)]


class Pace(_Frozen):
    """What a worker has measured while the study ran. It sizes the further rounds."""

    concurrency: Concurrency | None = None
    """How many calls are in flight at once, in the place of the setting."""
    load_calls: LoadCalls | None = None
    """In a race without the setting, how many calls could be made in the time that a model takes to load."""


class StudyOptions(Spending):
    """The settings that suites and races share."""

    level: float = Field(default=0.95, ge=0.5, lt=1)
    seed: int | None = Field(default=None, ge=0, lt=2**63)
    """Random if left out."""
    max_pending: int | None = Field(default=None, ge=1, lt=2**63)
    """A bound of your own on how far a member's draws may run past the first score that is waited for."""
    max_call_cost: float | None = Field(default=None, gt=0, lt=1e100)
    """The most that one call can cost. With it, `max_cost` is never passed, and starts with a wide round."""
    max_call_tokens: int | None = Field(default=None, ge=1, lt=2**63)
    """Likewise for `max_tokens_total`."""
    concurrency: Concurrency = 1
    """How many calls are in flight at once. With more, the rounds are fewer and wider."""
    waves: int | None = Field(default=None, ge=1, le=1000)
    """Finish in at most so many rounds, each asked whole and told whole."""


class OnBank(_Frozen):
    """What is estimated on one bank."""

    average: Average = "weighted"
    subset: SkipValidation[Sequence[str] | None] = None
    """The ids of the questions that count, if not all."""
    sampled: bool = False
    lower_is_better: bool = False


class Task(OnBank):
    """The settings of one task of a suite."""

    weight: float = Field(default=1.0, gt=0, lt=1e100)
    """Its say in the overall score."""
    threshold: float | None = None
    """The task's own bar, on its own scale. The gate passes if every task clears its bar."""
    threshold_error: float = Field(default=0.0, ge=0, lt=1e300)
    metrics: Metrics = {}


class SuiteOptions(StudyOptions):
    """A suite's settings, beside its tasks.

    Widths and the threshold are on the overall score's scale: the tasks' own, or 0 to 1 if they differ.
    """

    kind: Literal["suite"] = "suite"
    width: Width = None
    """Stop once the overall interval is no wider."""
    task_width: Width = None
    """Stop each task once its interval is no wider."""
    threshold: float | None = None
    """Stop once the overall score is shown to lie above or below this."""
    threshold_error: float = Field(default=0.0, ge=0, lt=1e300)
    baseline: str | None = Field(default=None, min_length=1)
    """A second model that answers the same questions. Results are then differences."""
    margin: Margin | None = None
    """Pass if the model is at most this much worse than the tasks' references or the baseline."""
    max_drift: Margin | None = None
    """In a series, pass only if the model is also at most this much worse than its first run."""
    series: bool = False
    """Ask enough questions for this suite to be the next one's reference, with the same margin."""
    gate: Literal["tasks", "overall"] = "tasks"
    """Whether each task must be within the margin, or the overall score."""


class SuiteSettings(SuiteOptions):
    """All the settings that a suite is rebuilt from."""

    seed: int = Field(ge=0, lt=2**63)
    tasks: Mapping[str, Task]

    @property
    def gated(self) -> bool:
        """Whether the suite may stop on a verdict."""
        return self.threshold is not None or self.judges_tasks_apart

    @property
    def judges_tasks_apart(self) -> bool:
        """Whether each task has a bar or a reference of its own, so that the tasks may end one by one."""
        has_bars = any(task.threshold is not None for task in self.tasks.values())
        return has_bars or (self.margin is not None and self.threshold is None)

    @property
    def gates_the_sum(self) -> bool:
        """Whether the verdict is about the sum of the tasks' differences from their references."""
        return self.gate == "overall" and self.margin is not None and self.threshold is None


class RaceOptions(StudyOptions, OnBank):
    """A race's settings, beside its models."""

    kind: Literal["race"] = "race"
    tolerance: Tolerance = 0.01
    """How far the chosen model's score may lie from the best one's, on the bank's scale."""
    load_calls: LoadCalls | None = None
    """How many calls could be made in the time that a model takes to load. With 0 there is nothing to load,
    and the models answer side by side. Left out, they answer in turns, and the client measures it."""

    @property
    def side_by_side(self) -> bool:
        """Whether a round's models are all due at once."""
        return self.load_calls == 0 or self.waves is not None


class RaceSettings(RaceOptions):
    """All the settings that a race is rebuilt from."""

    seed: int = Field(ge=0, lt=2**63)
    models: Sequence[str]


StudySettings = SuiteSettings | RaceSettings
