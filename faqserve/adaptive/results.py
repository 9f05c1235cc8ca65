"""What a session reports. Scores are on the bank's scale; in a paired session they are differences."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

StopReason = Literal["budget", "width", "decided", "exhausted", "stopped"]
Verdict = Literal["above", "below"]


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

    @property
    def width(self) -> float:
        return self.high - self.low

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "groups": [group.to_dict() for group in self.groups]}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Result":
        return cls(**{**stored, "groups": tuple(GroupResult(**group) for group in stored.get("groups", ()))})
