"""Questions, results and settings, as the server describes them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, is_dataclass
from typing import Any, Literal, Self, TypedDict

from faqserve_client.formats.questions import Json as Json
from faqserve_client.formats.questions import Question as Question
from faqserve_client.formats.questions import Record

CAPS = {"cost": "max_cost", "tokens": "max_tokens_total"}
"""The amounts that an observation may state, each with the setting that caps it."""

StopReason = Literal["budget", "width", "decided", "exhausted", "stopped", "cost", "tokens", "waves"]


def without_none(given: Mapping[str, Any]) -> Json:
    return {name: value for name, value in given.items() if value is not None}


@dataclass(frozen=True)
class Observation:
    """What one model did on one question. The server gets the output only with `send_outputs`."""

    score: float
    cost: float | None = None
    tokens: int | None = None
    metrics: Mapping[str, float | Sequence[float]] | None = None
    """Those that the session's `metrics` names. A ratio's is its numerator and its denominator."""
    margin: float | None = field(default=None, kw_only=True)
    """The log-likelihood of the right choice, less that of the best wrong one."""
    output: str | None = field(default=None, kw_only=True, repr=False)

    @classmethod
    def of(cls, told: Any) -> "Observation":
        """From a score or an observation. That may be the library's, since a function may serve both."""
        if isinstance(told, cls):
            return told
        if is_dataclass(told) and all(hasattr(told, name) for name in cls.__dataclass_fields__):
            return cls(**{name: getattr(told, name) for name in cls.__dataclass_fields__})
        return cls(told)


@dataclass(frozen=True)
class GroupResult(Record):
    """The score on one group of questions. Each interval holds by itself, not for all groups at once."""

    name: str
    questions: int
    labels: int
    estimate: float | None
    low: float
    high: float


@dataclass(frozen=True)
class Quoted(Record):
    """What may be reported of a result as it stands."""

    estimate: float | None
    low: float
    high: float
    interval: Literal["fixed", "anytime", "exact"]


@dataclass(frozen=True)
class Interval(Record):
    estimate: float | None
    low: float
    high: float


@dataclass(frozen=True)
class Earlier(Record):
    """What was quoted when a run finished that has since been extended."""

    estimate: float | None
    low: float
    high: float
    interval: Literal["fixed", "anytime", "exact"]
    labels: int
    stop_reason: StopReason | None


@dataclass(frozen=True)
class Result(Record):
    """Scores are on the bank's scale. In a paired session they are the model's less the baseline's."""

    session_id: str
    estimate: float | None
    """Of the score that a full run on the bank would report. None before the first label."""
    low: float
    high: float
    level: float
    interval: Literal["fixed", "anytime"]
    """Which interval `low` and `high` are: the anytime one after a stop by hand, or with a threshold."""
    anytime_low: float
    anytime_high: float
    """These two hold whenever one looks."""
    labels: int
    """The scores that the estimate uses."""
    scored: int
    """All the scores that were paid for."""
    stop_reason: StopReason | None
    verdict: Literal["above", "below"] | None
    random_labels: int
    """About how many labels a plain random sample would need for the fixed interval's width."""
    labels_saved: int
    """`random_labels` less `scored`. It can be negative."""
    labels_needed: int | None
    """About how many more labels the budget or the width will take."""
    random_low: float
    random_high: float
    """The interval of a plain random sample of `labels` questions that gave the same estimate."""
    groups: tuple[GroupResult, ...] = ()
    """Filled once the session has finished."""
    quoted: Quoted = field(kw_only=True)
    """What may be reported now. While the session runs, that is the anytime interval."""
    questions: int | None = None
    """How many a full run asks."""
    share_of_full_run: float | None = None
    label_ratio: float | None = None
    """`random_labels` over `scored`. None under 30 labels, for a full run, and for the paper's method."""
    method: Literal["adaptive", "paper", "random"] | None = None
    target: Literal["run", "expected"] = "run"
    """Whether the figures are about one full run's score, or a sampling model's mean over all such runs."""
    cost: float | None = None
    tokens: int | None = None
    full_run_cost: float | None = None
    guarded: bool = False
    """Whether the allowance for unseen surprises, and not the spread, sets the fixed interval's width."""
    labels_for_a_verdict: int | None = None
    metrics: Mapping[str, Interval] = field(default_factory=dict, hash=False)
    """The further metrics, with the kind of interval that is quoted. Filled once the session has finished."""
    earlier: tuple[Earlier, ...] = ()
    """Oldest first. Any at all mean that the run was extended after a look at its result."""
    history: Literal["none", "own", "borrowed"] | None = None
    history_helped: bool | None = None
    """Whether it took at least 5 % fewer labels than a random sample would. None if that cannot be told."""
    credit: str | None = None
    """The source and the licence of a public history that steered."""
    missing: int = 0
    """The questions that were asked and have no score: those in flight, or cancelled at the finish."""
    waves: int | None = None
    """How many rounds a session with `waves` has begun, since its start or its latest extension."""

    @property
    def width(self) -> float:
        return self.high - self.low

    @classmethod
    def from_dict(cls, answer: Mapping[str, Any], session_id: str) -> Self:  # type: ignore[override]
        typed = {
            "groups": tuple(map(GroupResult.from_dict, answer["groups"])),
            "quoted": Quoted.from_dict(answer["quoted"]),
            "metrics": {name: Interval.from_dict(own) for name, own in answer["metrics"].items()},
            "earlier": tuple(map(Earlier.from_dict, answer["earlier"])),
        }
        return super().from_dict({**answer, "session_id": session_id, **typed})

    def to_dict(self) -> Json:
        return asdict(self) | {name: list(map(asdict, getattr(self, name))) for name in ("groups", "earlier")}


class MetricSettings(TypedDict, total=False):
    """With neither, a further metric is a mean on the bank's scale."""

    scale: Sequence[float]
    most: float
    """Makes it a ratio of two means. No question's denominator is larger."""


class Limits(TypedDict, total=False):
    """The new limits of a finished run. Budgets and caps count from its start."""

    width: float | None
    task_width: float | None
    """For a suite."""
    tolerance: float | None
    """For a race."""
    budget: int | Literal["none"] | None
    """The word `none` lifts it."""
    max_cost: float | None
    max_tokens_total: int | None


class RunSettings(TypedDict, total=False):
    """The settings that every kind of run has. One that is left out, or None, gets the server's default."""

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


class SessionSettings(RunSettings, total=False):
    """The settings of a new session."""

    width: float | None
    method: str | None
    threshold: float | None
    parent: str | None
    hints: Mapping[str, float] | None
    baseline: str | None
    average: str | None
    bank_version: int | None
    failure_score: float | None
    sampled: bool | None
    threshold_error: float | None
    subset: Sequence[str] | None
    metrics: Mapping[str, MetricSettings] | None
    reference: str | None
    parent_margins: Mapping[str, float] | None
    margin: float | None
    top_up: str | None
    opening: Mapping[str, Any] | None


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


class StudySettings(RunSettings, total=False):
    """The settings of both kinds of study."""

    name: str | None


class SuiteSettings(StudySettings, total=False):
    baseline: str | None
    width: float | None
    task_width: float | None
    margin: float | None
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
