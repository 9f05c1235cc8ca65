"""What a suite and a race report, as the server describes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypedDict

from faqserve_client.formats.questions import Record
from faqserve_client.models import Earlier, Json, MetricSettings, Question, Result


@dataclass(frozen=True)
class StudyQuestion(Question):
    member: str = ""
    """The suite's task that it belongs to, or the race's model that is to answer it."""


@dataclass(frozen=True)
class Overall(Record):
    """The weighted mean of a suite's tasks, with the interval that may be quoted."""

    estimate: float | None
    low: float
    high: float
    interval: Literal["fixed", "anytime", "exact"]
    labels: int

    @property
    def width(self) -> float:
        return self.high - self.low


@dataclass(frozen=True)
class SuiteResult(Record):
    study_id: str
    overall: Overall | None
    """None if a task was withdrawn."""
    tasks: Mapping[str, Result]
    """Each on its own scale. Quote a task's `quoted`."""
    scale: tuple[float, float]
    """The overall score's: the tasks' own if they share one, and else 0 to 1."""
    level: float
    labels: int
    calls: int
    """All the scores that were paid for."""
    questions: int
    share_of_full_run: float
    stop_reason: str | None
    verdict: Literal["above", "below"] | None
    gate: Literal["pass", "fail", "undecided"] | None
    cost: float | None
    tokens: int | None
    full_run_cost: float | None
    failed: Mapping[str, str]
    """Why each withdrawn task failed."""
    earlier: tuple[Earlier, ...]
    """The overall score at each finish before an extension, oldest first."""

    @classmethod
    def of(cls, study: Json) -> Self:
        sent, sessions = study["result"], {each["name"]: each["session"] for each in study["members"]}
        typed = {
            "study_id": study["id"],
            "overall": sent["overall"] and Overall.from_dict(sent["overall"]),
            "tasks": {name: Result.from_dict(sent["tasks"][name], id) for name, id in sessions.items()},
            "scale": tuple(sent["scale"]),
            "earlier": tuple(map(Earlier.from_dict, sent["earlier"])),
        }
        return cls.from_dict(sent | typed)


@dataclass(frozen=True)
class Standing(Record):
    """One model of a race."""

    estimate: float | None
    low: float
    high: float
    labels: int
    out_at: int | None
    """Its labels when it left the race, if it did."""


@dataclass(frozen=True)
class RaceResult(Record):
    study_id: str
    best: str | None
    """If `decided`, it is within the tolerance of the best. Otherwise it is only the likeliest."""
    decided: bool
    contenders: tuple[str, ...]
    """The models that are still in the race."""
    models: Mapping[str, Standing]
    calls: int
    labels: int
    questions: int
    share_of_full_run: float
    """Of a full run of every model."""
    tolerance: float
    level: float
    stop_reason: str | None
    cost: float | None
    tokens: int | None
    earlier: tuple[Json, ...]
    """How the race stood at each finish before an extension, oldest first."""
    credit: str | None = None
    """The source and the licence of a public history that steered."""

    @classmethod
    def of(cls, study: Json) -> Self:
        sent = study["result"]
        typed = {
            "study_id": study["id"],
            "contenders": tuple(sent["contenders"]),
            "models": {name: Standing.from_dict(model) for name, model in sent["models"].items()},
            "earlier": tuple(sent["earlier"]),
        }
        return cls.from_dict(sent | typed)


StudyResult = SuiteResult | RaceResult


def result_of(study: Json) -> StudyResult:
    return SuiteResult.of(study) if study["kind"] == "suite" else RaceResult.of(study)


class TaskSettings(TypedDict, total=False):
    """One task of a suite. All but `weight` and `lower_is_better` are as in a session."""

    bank: str
    bank_version: int | None
    weight: float | None
    average: str | None
    subset: list[str] | None
    sampled: bool | None
    lower_is_better: bool | None
    threshold: float | None
    threshold_error: float | None
    metrics: Mapping[str, MetricSettings] | None
    parent: str | None
    reference: str | None
    parent_margins: Mapping[str, float] | None
    tags: list[str] | None
    failure_score: float | None


class StudySettings(TypedDict, total=False):
    """Of both kinds of study. One that is left out, or None, gets the server's default."""

    name: str | None
    budget: int | None
    level: float | None
    seed: int | None
    max_cost: float | None
    max_tokens_total: int | None
    max_call_cost: float | None
    max_call_tokens: int | None
    max_pending: int | None
    waves: int | None
    lease_seconds: float | None
    tags: list[str] | None
    add_to_history: bool | None


class SuiteSettings(StudySettings, total=False):
    baseline: str | None
    width: float | None
    task_width: float | None
    threshold: float | None
    threshold_error: float | None


class RaceSettings(StudySettings, total=False):
    tolerance: float | None
    load_calls: float | None
    bank_version: int | None
    lower_is_better: bool | None
    average: str | None
    subset: list[str] | None
    sampled: bool | None
    failure_score: float | None


Tasks = Mapping[str, str | TaskSettings | Mapping[str, Any]]
"""By each task's name, its bank's name or its settings."""
