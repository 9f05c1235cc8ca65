"""What a session's settings keep of the runs that it is compared with."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from faqserve.adaptive.sessions.quoted import Quoted
from faqserve.banks.bank import Scale

Role = Literal["reference", "first"]
_INSIDE = 1e-14
"""A threshold must lie strictly inside its scale. This is less than the allowance for a tie."""


class Against(BaseModel):
    """An earlier run as a gate needs it. The session works on whether or not that run is still stored."""

    model_config = ConfigDict(frozen=True)

    role: Role = "reference"
    """The reference, or the first run of the series that the reference belongs to."""
    name: str
    session: str | None = None
    score: Quoted
    error: float = 0.0
    """The standard error of its score, where that is what the model is compared with."""
    scores: list[float | None] | None = None
    """Its score in [0, 1] on each of the draws that the session asks again, if it does."""
    margin: float | None = None
    gates: bool = False
    """Whether the session's verdict depends on it."""

    def threshold(self, scale: Scale, lower_is_better: bool) -> float | None:
        """The score that lies one margin on the worse side of this run's, if there is a margin."""
        if self.margin is None or self.score.estimate is None:
            return None
        return inside(scale, self.score.estimate + (self.margin if lower_is_better else -self.margin))


class Outlook(BaseModel):
    """What would do, where a reference is too small for its margin."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    chance: float
    """About how often a model that is as good as the reference would pass."""
    calls: int
    """About how many calls a reference would need."""
    margin: float | None
    """The least margin that this reference would usually decide, if any."""


def margins_by_role(margin: float, max_drift: float | None, runs: int) -> list[float | None]:
    """The margins of the reference and of the first run. If there is one run only, it gets the smaller."""
    return [margin, max_drift] if runs > 1 else [margin if max_drift is None else min(margin, max_drift)]


def inside(scale: Scale, value: float) -> float:
    """Move a threshold to the nearest value strictly inside the scale."""
    step = _INSIDE * max(abs(scale.low), abs(scale.high))
    return min(max(value, scale.low + step), scale.high - step)
