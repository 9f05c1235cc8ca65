"""Questions, results and settings, as the server describes them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, is_dataclass
from typing import Any, Literal, Self, TypedDict

from faqserve_client.formats.questions import Json as Json
from faqserve_client.formats.questions import Question as Question
from faqserve_client.formats.questions import Record

CAPS = {"cost": "max_cost", "tokens": "max_tokens_total"}
"""The amounts that an observation may state, each with the setting that caps it."""

StopReason = Literal[
    "budget", "width", "decided", "exhausted", "stopped", "cost", "tokens", "waves", "series", "reference"
]


def without_none(given: Mapping[str, Any]) -> Json:
    """Return a copy of the mapping without the entries whose value is None."""
    return {name: value for name, value in given.items() if value is not None}


def capped_amounts(settings: Mapping[str, Any]) -> list[str]:
    """Return the amounts, of `cost` and `tokens`, on which a run's settings put a cap."""
    return [amount for amount, cap in CAPS.items() if settings.get(cap) is not None]


@dataclass(frozen=True)
class Observation:
    """A model's score on one question, with what the call cost and anything else that it gave.

    A scoring function may return this in place of a bare score.

    Attributes:
        score: The score, on the bank's scale.
        cost: The money that the call took. Required under `max_cost`.
        tokens: The tokens that the call took. Required under `max_tokens_total`.
        metrics: The value of each further metric that the session names. For a ratio, give its numerator and
            its denominator.
        margin: The log-likelihood of the right choice, less that of the best wrong one.
        output: The model's reply. The server gets it only with `send_outputs`.
    """

    score: float
    cost: float | None = None
    tokens: int | None = None
    metrics: Mapping[str, float | Sequence[float]] | None = None
    margin: float | None = field(default=None, kw_only=True)
    output: str | None = field(default=None, kw_only=True, repr=False)

    @classmethod
    def of(cls, told: Any) -> "Observation":
        """Make an observation from a bare score, an observation, or the library's `faqserve.Observation`."""
        if isinstance(told, cls):
            return told
        if is_dataclass(told) and all(hasattr(told, name) for name in cls.__dataclass_fields__):
            return cls(**{name: getattr(told, name) for name in cls.__dataclass_fields__})
        return cls(told)


@dataclass(frozen=True)
class GroupResult(Record):
    """The estimated score on one group of questions, such as a subject.

    Each group's interval holds by itself, not for all groups at once.
    """

    name: str
    questions: int
    """How many questions the group has."""
    labels: int
    """How many of the group's scores the estimate uses."""
    estimate: float | None
    low: float
    high: float


@dataclass(frozen=True)
class Quoted(Record):
    """The estimate and the interval that may be reported now, and which kind of interval that is."""

    estimate: float | None
    low: float
    high: float
    interval: Literal["fixed", "anytime", "exact"]


@dataclass(frozen=True)
class Interval(Record):
    """An estimate with the ends of its confidence interval."""

    estimate: float | None
    low: float
    high: float


@dataclass(frozen=True)
class Earlier(Record):
    """The result that a run had at an earlier finish, before it was extended."""

    estimate: float | None
    low: float
    high: float
    interval: Literal["fixed", "anytime", "exact"]
    labels: int
    stop_reason: StopReason | None


@dataclass(frozen=True)
class Compared(Record):
    """The model's score less that of an earlier run, with an interval that holds whenever one stops."""

    role: Literal["reference", "first"]
    """Whether that run is the reference, or the first of the reference's series."""
    name: str
    session: str | None
    """The id of its session, if it is no row of the history."""
    score: Quoted
    """Its own score."""
    estimate: float | None
    low: float
    high: float
    interval: Literal["anytime", "exact"]
    draws: int | None
    """How many of its draws can be asked again. None if it is compared by its score."""
    margin: float | None
    gate: Literal["pass", "fail", "undecided"] | None
    """Whether the difference is within the margin. None if the verdict does not come from here."""

    @classmethod
    def from_dict(cls, answer: Mapping[str, Any]) -> Self:
        """Make one of a result's `comparisons` from the server's JSON."""
        return super().from_dict({**answer, "score": Quoted.from_dict(answer["score"])})


@dataclass(frozen=True)
class Result(Record):
    """The result of a session: the estimated score of a full run, with its confidence interval.

    Report `quoted`, which holds the estimate and the interval that is valid now. Scores are on the bank's
    scale. In a paired session they are the model's less the baseline's. In the names of fields, a label is
    the model's score on one question.
    """

    session_id: str
    estimate: float | None
    """The estimate of the score that a full run on the bank would report. None before the first score."""
    low: float
    high: float
    level: float
    """The confidence level of the intervals, such as 0.95."""
    interval: Literal["fixed", "anytime"]
    """Which interval `low` and `high` are: the anytime one after a stop by hand, or with a threshold."""
    anytime_low: float
    anytime_high: float
    """With `anytime_low`, the wider interval that holds however often one looks and whenever one stops."""
    labels: int
    """How many scores the estimate uses."""
    scored: int
    """How many questions have a score, whether or not the estimate uses it yet."""
    stop_reason: StopReason | None
    """Why the session finished. None while it runs."""
    verdict: Literal["above", "below"] | None
    """On which side of the threshold the quoted interval lies. None if that is undecided."""
    random_labels: int
    """About how many scores a plain random sample would need for the fixed interval's width."""
    labels_saved: int
    """`random_labels` less `scored`. It can be negative."""
    labels_needed: int | None
    """About how many more scores it will take to reach the budget or the width."""
    random_low: float
    random_high: float
    """The interval of a plain random sample of `labels` questions that gave the same estimate."""
    groups: tuple[GroupResult, ...] = ()
    """The result on each group of questions. Empty until the session has finished."""
    quoted: Quoted = field(kw_only=True)
    """What may be reported now. While the session runs, that is the anytime interval."""
    questions: int | None = None
    """How many questions a full run asks."""
    share_of_full_run: float | None = None
    label_ratio: float | None = None
    """`random_labels` over `scored`. None under 30 scores, for a full run, and for the paper's method."""
    method: Literal["adaptive", "paper", "random"] | None = None
    target: Literal["run", "expected"] = "run"
    """Whether the figures are about one full run's score, or a sampling model's mean over all such runs."""
    cost: float | None = None
    tokens: int | None = None
    """With `cost`, the total that came with the scores."""
    full_run_cost: float | None = None
    """About what a full run would cost."""
    guarded: bool = False
    """Whether the allowance for unseen surprises, and not the spread, sets the fixed interval's width."""
    labels_for_a_verdict: int | None = None
    """About how many scores in all would give a verdict, if the estimate stayed. None if no number would."""
    metrics: Mapping[str, Interval] = field(default_factory=dict, hash=False)
    """The further metrics, with the kind of interval that is quoted. Filled once the session has finished."""
    earlier: tuple[Earlier, ...] = ()
    """The result at each finish that was followed by an extension, oldest first."""
    history: Literal["none", "own", "borrowed"] | None = None
    """Whether the history that chose the questions was the bank's own, borrowed from another, or none."""
    history_helped: bool | None = None
    """Whether the run took at least 5 % fewer scores than a random sample would. None if that is unknown."""
    credit: str | None = None
    """The source and the licence of the public history that chose the questions, if one did."""
    missing: int = 0
    """How many questions were asked and have no score: those in flight, or cancelled at the finish."""
    waves: int | None = None
    """How many rounds a session with `waves` has begun, since its start or its latest extension."""
    comparisons: tuple[Compared, ...] = ()
    """With a `margin`, the difference from the reference, and then that from its series' first run."""

    @property
    def width(self) -> float:
        """The width of the interval: `high` less `low`."""
        return self.high - self.low

    @classmethod
    def from_dict(cls, answer: Mapping[str, Any], session_id: str) -> Self:  # type: ignore[override]
        """Make a result from the `result` field of the server's description of a session."""
        typed = {
            "groups": tuple(map(GroupResult.from_dict, answer["groups"])),
            "quoted": Quoted.from_dict(answer["quoted"]),
            "metrics": {name: Interval.from_dict(interval) for name, interval in answer["metrics"].items()},
            "earlier": tuple(map(Earlier.from_dict, answer["earlier"])),
            "comparisons": tuple(map(Compared.from_dict, answer["comparisons"])),
        }
        return super().from_dict({**answer, "session_id": session_id, **typed})

    def to_dict(self) -> Json:
        """Return the result as plain dicts and lists, ready for JSON."""
        lists = ("groups", "earlier", "comparisons")
        return asdict(self) | {name: list(map(asdict, getattr(self, name))) for name in lists}


class MetricSettings(TypedDict, total=False):
    """The settings of one further metric. With none, it is a mean on the bank's scale."""

    scale: Sequence[float]
    """The lowest and the highest value, if they are not the bank's."""
    most: float
    """The largest denominator of any question. Giving it makes the metric a ratio of two means."""


class Limits(TypedDict, total=False):
    """The new limits with which to extend a finished run. Budgets and caps count from the run's start."""

    width: float | None
    task_width: float | None
    """In a suite, the width to reach on each task."""
    tolerance: float | None
    """In a race, how far behind the best model the chosen one may be."""
    budget: int | Literal["none"] | None
    """The most questions to ask, or the word `none` for no limit."""
    max_cost: float | None
    max_tokens_total: int | None


class RunSettings(TypedDict, total=False):
    """The settings that every kind of run has. One that is left out, or None, gets the server's default.

    Attributes:
        budget: The most questions to ask.
        level: The confidence level, 0.95 by default.
        seed: The same seed and the same calls give the same questions.
        max_cost: Stop before this much money is spent. Every score must then state its cost.
        max_tokens_total: Stop before this many tokens are spent. Every score must then state its tokens.
        max_call_cost: The most that one call can cost, if known. The cap is then never passed.
        max_call_tokens: The same for tokens.
        max_pending: How far the questions may run ahead of the oldest one that lacks its score.
        waves: Finish in at most this many rounds, each asked whole and told whole.
        lease_seconds: How long a question stays with one worker before it is handed out again.
        tags: Words by which to filter lists of sessions.
        add_to_history: Whether the scores join the bank's history at the finish.
    """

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
    """The settings of a new session, beside those of `RunSettings`.

    Attributes:
        width: Stop once the interval is no wider than this.
        method: `adaptive`, or for comparison `paper` or `random`.
        threshold: Stop once the score is known to lie above or below this.
        parent: A close relative of the model, whose scores help to choose questions: a row of the history, or
            a finished session's id or model.
        hints: Cheap guesses at the scores, by question id: a number, or a list with None for each gap.
        baseline_hints: The baseline's own hints, in a paired session.
        known: Scores that you have already, by question id, however they were chosen. They count, and are not
            asked. In a paired session each is the model's score and the baseline's.
        baseline: A second model's name. Results are then the model's score less the baseline's.
        average: `weighted`, or `macro` to give each group the same weight.
        bank_version: By default, the latest version that is ready.
        failure_score: The score of a question whose call keeps failing.
        sampled: Whether the model answers at random. Questions may then be asked again.
        threshold_error: The threshold's standard error, if it comes from a sampled reference.
        subset: The ids of the questions that the result is about.
        metrics: Further scores that every observation carries, by name.
        reference: What the margin and the regression report compare with: a row, a finished session or
            suite, or `last-pass` for the newest run on the bank that passed its gate or had none.
        parent_margins: By question id, how nearly the parent chose another answer.
        margin: Pass if the model is at most this much worse than the reference or the baseline.
        series: Ask enough questions for this run to be the next one's reference. `last-pass` implies it.
        max_drift: In a series, pass only if the model is also at most this much worse than its first run.
        lower_is_better: Whether worse means a higher score.
        top_up: A row of the history. The session asks just the questions that the row lacks.
        opening: For runners that score the first questions before the session exists: the `key` of their
            order, and their `count`.
    """

    width: float | None
    method: str | None
    threshold: float | None
    parent: str | None
    hints: Mapping[str, float | Sequence[float | None] | None] | None
    baseline_hints: Mapping[str, float | Sequence[float | None] | None] | None
    known: Mapping[str, float | Sequence[float]] | None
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
    series: bool | None
    max_drift: float | None
    lower_is_better: bool | None
    top_up: str | None
    opening: Mapping[str, Any] | None


@dataclass(frozen=True)
class StudyQuestion(Question):
    """A question that a suite or a race has handed out."""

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
        """The width of the interval: `high` less `low`."""
        return self.high - self.low


@dataclass(frozen=True)
class SuiteResult(Record):
    """The result of a suite: one model's estimated score on each task, and their weighted mean."""

    study_id: str
    overall: Overall | None
    """The weighted mean of the tasks, with its interval. None if a task was withdrawn."""
    tasks: Mapping[str, Result]
    """Each task's result by its name, on the task's scale. Report a task's `quoted`."""
    scale: tuple[float, float]
    """The ends of the overall score's scale: the tasks' scale if they share one, and else 0 to 1."""
    level: float
    labels: int
    """How many scores the estimates use."""
    calls: int
    """How many scores were paid for. In a paired suite, a question's two scores count once."""
    questions: int
    """How many questions a full run of every task asks."""
    share_of_full_run: float
    stop_reason: str | None
    verdict: Literal["above", "below"] | None
    """On which side of the threshold the overall interval lies. None if that is undecided."""
    gate: Literal["pass", "fail", "undecided"] | None
    """Whether the model cleared its thresholds. None for a suite that has none."""
    cost: float | None
    tokens: int | None
    full_run_cost: float | None
    failed: Mapping[str, str]
    """Why each withdrawn task failed."""
    earlier: tuple[Earlier, ...]
    """The overall score at each finish before an extension, oldest first."""
    comparisons: tuple[Compared, ...] = ()
    """The overall score less that of the tasks' references, and less that of their series' first runs."""

    @classmethod
    def of(cls, study: Json) -> Self:
        """Make a result from the server's description of a suite."""
        sent, sessions = study["result"], {each["name"]: each["session"] for each in study["members"]}
        typed = {
            "study_id": study["id"],
            "overall": sent["overall"] and Overall.from_dict(sent["overall"]),
            "tasks": {name: Result.from_dict(sent["tasks"][name], id) for name, id in sessions.items()},
            "scale": tuple(sent["scale"]),
            "earlier": tuple(map(Earlier.from_dict, sent["earlier"])),
            "comparisons": tuple(map(Compared.from_dict, sent.get("comparisons", ()))),
        }
        return cls.from_dict(sent | typed)


@dataclass(frozen=True)
class Standing(Record):
    """One model's estimated score in a race, with its anytime interval."""

    estimate: float | None
    low: float
    high: float
    labels: int
    out_at: int | None
    """How many scores it had when it left the race. None if it has not left."""


@dataclass(frozen=True)
class RaceResult(Record):
    """The result of a race: which of several models is the best, and how each one stands."""

    study_id: str
    best: str | None
    """The chosen model. If `decided`, it is within the tolerance of the best, and else only the likeliest."""
    decided: bool
    contenders: tuple[str, ...]
    """The models that are still in the race."""
    models: Mapping[str, Standing]
    """Each model's standing, by its name."""
    calls: int
    """How many scores were paid for, over all models."""
    labels: int
    questions: int
    share_of_full_run: float
    """The calls, as a share of a full run of every model."""
    tolerance: float
    level: float
    stop_reason: str | None
    cost: float | None
    tokens: int | None
    earlier: tuple[Json, ...]
    """How the race stood at each finish before an extension, oldest first."""
    credit: str | None = None
    """The source and the licence of the public history that chose the questions, if one did."""

    @classmethod
    def of(cls, study: Json) -> Self:
        """Make a result from the server's description of a race."""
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
    """Make a suite's or a race's result from the server's description of the study."""
    return SuiteResult.of(study) if study["kind"] == "suite" else RaceResult.of(study)


class TaskSettings(TypedDict, total=False):
    """The settings of one task of a suite.

    `weight` is the task's weight in the overall score, 1 by default. `lower_is_better` says that a low score
    is the good one. The others are as in `SessionSettings`.
    """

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
    """The settings that suites and races share: those of `RunSettings`, and a `name` for the study."""

    name: str | None


class SuiteSettings(StudySettings, total=False):
    """The settings of a new suite, beside those of `StudySettings`.

    `width` and `threshold` are about the overall score, and `task_width` stops each task by itself. `gate`
    says whether each task must be within the `margin`, or the overall score. The others are as in
    `SessionSettings`.
    """

    baseline: str | None
    width: float | None
    task_width: float | None
    margin: float | None
    series: bool | None
    max_drift: float | None
    gate: Literal["tasks", "overall"] | None
    threshold: float | None
    threshold_error: float | None


class RaceSettings(StudySettings, total=False):
    """The settings of a new race, beside those of `StudySettings`.

    `tolerance` is how far behind the best model the chosen one may be, 0.01 by default. `load_calls` is how
    many calls could be made in the time that a model takes to load: with 0, all models answer at once.
    `lower_is_better` lets the lowest score win. The others are as in `SessionSettings`.
    """

    tolerance: float | None
    load_calls: float | None
    bank_version: int | None
    lower_is_better: bool | None
    average: str | None
    subset: list[str] | None
    sampled: bool | None
    failure_score: float | None


Tasks = Mapping[str, str | TaskSettings | Mapping[str, Any]]
"""The tasks of a suite: for each task's name, the name of its bank or its `TaskSettings`."""
