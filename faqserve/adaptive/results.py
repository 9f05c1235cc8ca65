"""What a session reports. Scores are on the bank's scale; in a paired session they are differences."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from faqserve.adaptive.settings import Method

StopReason = Literal["budget", "width", "decided", "exhausted", "stopped"]
Verdict = Literal["above", "below"]

FEWEST_LABELS_FOR_A_WIDTH = 30
"""With fewer, the fixed interval's width is too rough to stop on or to compare with a random sample's."""

_WORKED_OUT = ("quoted", "share_of_full_run", "label_ratio")


@dataclass(frozen=True)
class Quoted:
    """What may be reported of a result as it stands."""

    estimate: float | None
    low: float
    high: float
    interval: Literal["fixed", "anytime", "exact"]


@dataclass(frozen=True)
class GroupResult:
    """The score on one group of questions. Each interval holds by itself, not for all groups at once."""

    name: str
    questions: int
    labels: int
    """How many of the group's questions the estimate uses."""
    estimate: float | None
    """None until one of the group's questions has a score."""
    low: float
    high: float

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(frozen=True)
class Result:
    estimate: float | None
    """Of the score that a full run on the bank would report. None before the first label."""
    low: float
    high: float
    level: float
    interval: Literal["fixed", "anytime"]
    """Which interval `low` and `high` are: the anytime one after a verdict or a stop by hand."""
    anytime_low: float
    anytime_high: float
    """These two hold however often one looks, and whatever the reason for stopping."""
    labels: int
    """The draws that the estimate uses: the longest run from the start in which all have a score."""
    scored: int
    """All the questions that were paid for."""
    stop_reason: StopReason | None
    verdict: Verdict | None
    """Where the score lies against the threshold, once the anytime interval excludes it."""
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
    method: Method = "adaptive"

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def quoted(self) -> Quoted:
        """The fixed interval holds only where a budget or a width ended the run, and the paper's never."""
        if self.stop_reason == "exhausted":
            return Quoted(self.estimate, self.low, self.high, "exact")
        if self.stop_reason is not None and (self.method != "paper" or self.interval == "anytime"):
            return Quoted(self.estimate, self.low, self.high, self.interval)
        low, high = self.anytime_low, self.anytime_high
        estimate = None if self.estimate is None else min(max(self.estimate, low), high)
        return Quoted(estimate, low, high, "anytime")

    @property
    def share_of_full_run(self) -> float | None:
        return self.scored / self.questions if self.questions else None

    @property
    def label_ratio(self) -> float | None:
        """`random_labels` over `scored`. None for a full run, and where the fixed interval is no guide."""
        too_few = min(self.labels, self.scored) < FEWEST_LABELS_FOR_A_WIDTH
        if too_few or self.method == "paper" or self.stop_reason == "exhausted":
            return None
        return self.random_labels / self.scored

    def to_dict(self) -> dict[str, Any]:
        return {
            **vars(self),
            "groups": [group.to_dict() for group in self.groups],
            "quoted": dict(vars(self.quoted)),
            "share_of_full_run": self.share_of_full_run,
            "label_ratio": self.label_ratio,
        }

    def to_stored(self) -> dict[str, Any]:
        """Without what a reader can work out from the session's bank and settings."""
        stored = {**vars(self), "groups": [group.to_dict() for group in self.groups]}
        del stored["questions"], stored["method"]
        return stored

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Result":
        given = {name: value for name, value in stored.items() if name not in _WORKED_OUT}
        given["groups"] = tuple(GroupResult(**group) for group in stored.get("groups", ()))
        return cls(**given)
