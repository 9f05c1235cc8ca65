"""What a session reports. Scores are on the bank's scale; in a paired session they are differences."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter, computed_field, with_config

from faqserve.adaptive.fitted import Source
from faqserve.adaptive.inference.estimator import Verdict
from faqserve.adaptive.inference.groups import GroupResult
from faqserve.adaptive.sessions.against import Role
from faqserve.adaptive.sessions.quoted import Quoted as Quoted
from faqserve.adaptive.sessions.settings import MethodName
from faqserve.adaptive.sessions.stopping import FEWEST_LABELS_FOR_A_WIDTH, StopReason

Gate = Literal["pass", "fail", "undecided"]


def gate_of(verdict: Verdict | None, lower_is_better: bool, tie: bool) -> Gate:
    """Whether a verdict passes. `tie` says that the score is exact, so that no verdict means a draw."""
    if verdict is None:
        return "pass" if tie else "undecided"
    return "pass" if (verdict == "below") == lower_is_better else "fail"


def joint_gate(gates: Iterable[Gate | None]) -> Gate | None:
    """The outcome of several gates that must all pass. None stands for no gate."""
    worst_first: list[Gate] = ["fail", "undecided", "pass"]
    return min(filter(None, gates), key=worst_first.index, default=None)


@dataclass(frozen=True)
class Interval:
    """An estimate with its interval."""

    estimate: float | None
    low: float
    high: float

    @property
    def width(self) -> float:
        """`high` less `low`."""
        return self.high - self.low


@dataclass(frozen=True)
class Earlier:
    """What was quoted when a run finished that has since been extended."""

    estimate: float | None
    low: float
    high: float
    interval: Literal["fixed", "anytime", "exact"]
    labels: int
    stop_reason: StopReason | None


@with_config(ConfigDict(use_attribute_docstrings=True))
@dataclass(frozen=True)
class Compared:
    """The model's score less that of an earlier run."""

    role: Role
    """Whether that run is the `reference`, or the `first` of the reference's series."""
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
    gate: Gate | None
    """Whether the difference is within the margin. None if the verdict does not come from here."""

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Compared":
        """Read one of the `comparisons` of a stored result."""
        return cls(**{**stored, "score": Quoted(**stored["score"])})


def count_looks(earlier: Iterable[Earlier]) -> int:
    """Count the different fixed intervals that a run quoted before it was extended."""
    return len({one.labels for one in earlier if one.interval == "fixed"})


@with_config(ConfigDict(use_attribute_docstrings=True, json_schema_serialization_defaults_required=True))
@dataclass(frozen=True)
class Result:
    """A session's estimate, its intervals, and what it has spent. Report `quoted`.

    The HTTP API serves these same fields.
    """

    estimate: float | None
    """Of the score that `target` names. None before the first label."""
    low: float
    high: float
    level: float
    interval: Literal["fixed", "anytime"]
    """Which interval `low` and `high` are: the anytime one after a stop by hand, or with a threshold."""
    anytime_low: float
    anytime_high: float
    """These two hold however often one looks, and whatever the reason for stopping."""
    labels: int
    """The scores that the estimate uses. One may wait for those of earlier draws before it counts."""
    scored: int
    """All the answers that were paid for. A pair of answers counts once."""
    stop_reason: StopReason | None
    verdict: Verdict | None
    """Where the score lies against the threshold, if the quoted interval excludes it."""
    random_labels: int
    """About how many labels a plain random sample would need for the fixed interval's width."""
    labels_saved: int
    """`random_labels` less `scored`. It can be negative."""
    labels_needed: int | None
    """About how many more labels the budget or the width will take. None where neither is set."""
    random_low: float
    random_high: float
    """The interval of a plain random sample of `labels` questions that gave the same estimate."""
    groups: tuple[GroupResult, ...] = ()
    """Filled once the session has finished. `Session.groups` gives them earlier."""
    questions: int | None = None
    """How many a full run asks."""
    method: MethodName = "adaptive"
    target: Literal["run", "expected"] = "run"
    """Whether the figures are about one full run's score, or a sampling model's mean over all such runs."""
    cost: float | None = None
    tokens: int | None = None
    """These two are totals over the scores that came with them, and None if none did."""
    full_run_cost: float | None = None
    """About what one full run would cost."""
    guarded: bool = False
    """Whether the allowance for unseen surprises, and not the spread, sets the fixed interval's width."""
    labels_for_a_verdict: int | None = None
    """About how many labels in all would decide, if the estimate stayed. None if no number would."""
    metrics: dict[str, Interval] = field(default_factory=dict, hash=False)
    """The further metrics, with the kind of interval that is quoted. Filled once the session has finished."""
    earlier: tuple[Earlier, ...] = ()
    """Oldest first. Any at all mean that the run was extended after a look at its result."""
    history: Source | None = None
    """Whether the history that steered was the bank's `own`, `borrowed`, or `none`."""
    history_helped: bool | None = None
    """Whether it took at least 5 % fewer labels than a random sample would. None without history or a
    `label_ratio`, once over 75 % of the bank was asked, and where a parent or hints steered too."""
    credit: str | None = None
    """The source and the licence of a public history that steered."""
    missing: int = 0
    """The questions that were asked and have no score: those in flight, or cancelled at the finish."""
    waves: int | None = None
    """How many rounds a session with `waves` has begun, since its start or its latest extension."""
    comparisons: tuple[Compared, ...] = ()
    """With a `margin`, the difference from the reference, and then that from its series' first run."""

    @property
    def width(self) -> float:
        """`high` less `low`."""
        return self.high - self.low

    @computed_field  # type: ignore[prop-decorator]
    @property
    def quoted(self) -> Quoted:
        """What to report now. The fixed interval holds only once a budget or a width has ended the run."""
        if self.stop_reason == "exhausted":
            return Quoted(self.estimate, self.low, self.high, "exact")
        if self.stop_reason is not None and (self.method != "paper" or self.interval == "anytime"):
            return Quoted(self.estimate, self.low, self.high, self.interval)
        low, high = self.anytime_low, self.anytime_high
        estimate = None if self.estimate is None else min(max(self.estimate, low), high)
        return Quoted(estimate, low, high, "anytime")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def share_of_full_run(self) -> float | None:
        """`scored` over `questions`."""
        return self.scored / self.questions if self.questions else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def label_ratio(self) -> float | None:
        """`random_labels` over `scored`. None for a full run, and where the fixed interval is no guide."""
        too_few = min(self.labels, self.scored) < FEWEST_LABELS_FOR_A_WIDTH
        if too_few or self.method == "paper" or self.stop_reason == "exhausted":
            return None
        return self.random_labels / self.scored

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values for JSON, with the fields that are worked out."""
        view: dict[str, Any] = _FORMAT.dump_python(self)
        return view | {name: list(view[name]) for name in ("groups", "earlier", "comparisons")}

    def to_stored(self) -> dict[str, Any]:
        """The result as the database keeps it, without the fields that are worked out from the others."""
        return {
            **vars(self),
            "groups": [group.to_dict() for group in self.groups],
            "metrics": {name: dict(vars(metric)) for name, metric in self.metrics.items()},
            "earlier": [dict(vars(earlier)) for earlier in self.earlier],
            "comparisons": [vars(one) | {"score": vars(one.score)} for one in self.comparisons],
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Result":
        """Read what `to_dict` or `to_stored` gave.

        A field that is younger than the stored result takes its default, and an unknown one is ignored.
        """
        return _FORMAT.validate_python(stored)


_FORMAT = TypeAdapter(Result)
