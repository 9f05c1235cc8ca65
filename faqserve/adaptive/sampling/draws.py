"""One entry of a session's log. With the scores, the draws are all that a result needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

Label = tuple[float, ...]
"""A draw's score in [0, 1] for each model of the session."""


class GroupSummary(NamedTuple):
    """The fields of `Draw` that have these names, with every question outside one group counted as zero."""

    expected: float
    fall: float
    rise: float
    variance: float
    skew: float


class SweepPlace(NamedTuple):
    done: float
    """The part of its sweep that is complete with this draw. An independent draw is a sweep of its own."""
    evenness: float
    """How much less the question's count in the sweep varies than with independent draws, from 0 to 1."""
    variance: float
    """Predicted for this sample."""
    samples: float
    """How many samples of the question the prediction is worth."""


@dataclass(frozen=True, slots=True)
class Draw:
    """A question as it was drawn. Everything here was fixed before its score was known.

    Scores are in [0, 1], and differences in [-1, 1]. Below, a is a question's share of the bank's score,
    p its prediction and q its chance in this draw. The correction is a·(score − p)/q.
    """

    index: int
    question: str
    basis: int
    """How many labels the predictor had seen."""
    weight: float
    """This draw's weight in the estimate, before the weights are scaled to sum to one."""
    probability: float
    """q of this question."""
    prediction: float
    """p of this question."""
    share: float
    """a of this question."""
    expected: float
    """The sum of a·p over the questions that could have been drawn."""
    fall: float
    """The furthest below zero that the correction could have been, for any question and score."""
    rise: float
    """The furthest above."""
    variance: float
    """The correction's variance, if the predictions were true chances."""
    skew: float
    """Its third moment, likewise."""
    groups: Mapping[str, GroupSummary] | None = None
    """Only the first draw on each basis has these. They stand for the later ones too."""
    sweep: SweepPlace | None = None
    """Only for a model that samples."""
    group_chances: Mapping[str, float] | None = None
    """Beside `groups`, the chance that the draw falls in each. Release 0.1.0 did not record them."""

    def to_dict(self) -> dict[str, Any]:
        return {
            **{
                name: getattr(self, name) for name in self.__slots__ if name not in ("sweep", "group_chances")
            },
            **({"group_chances": self.group_chances} if self.group_chances else {}),
            **({"sweep": list(self.sweep)} if self.sweep else {}),
            "groups": self.groups and {name: list(row) for name, row in self.groups.items()},
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Draw":
        groups = stored.get("groups")
        summaries = groups and {name: GroupSummary(*row) for name, row in groups.items()}
        return cls(
            **{**stored, "groups": summaries, "sweep": (sweep := stored.get("sweep")) and SweepPlace(*sweep)}
        )
