"""One entry of a session's log. With the scores, the draws are all that a result needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Draw:
    """A question as it was drawn. Everything here was fixed before its score was known.

    Scores are in [0, 1], and differences in [-1, 1]. Below, a is a question's share of the bank's score,
    p its prediction, q its chance in this draw, and "open" means that it could have been drawn.
    """

    index: int
    question: str
    basis: int
    """How many labels the predictor had seen."""
    probability: float
    """q of this question."""
    prediction: float
    """p of this question."""
    share: float
    """a of this question."""
    expected: float
    """The sum of a·p over the open questions."""
    weight: float
    """This draw's weight in the estimate, before the weights are scaled to sum to one."""
    leverage: float
    """The largest a/q among the open questions."""
    variance: float
    """The variance of a·(score − p)/q over this draw, if the predictions were true chances."""
    skew: float
    """Its third moment."""
    lowest: float
    """The least that a·(score − p)/q could have been."""
    highest: float
    """The most that it could have been."""
    groups: Mapping[str, tuple[float, float]] | None = None
    """`expected` and `leverage` within each group. Only the first draw on each basis has them."""

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Draw":
        groups = stored.get("groups")
        return cls(**{**stored, "groups": groups and {name: tuple(pair) for name, pair in groups.items()}})
