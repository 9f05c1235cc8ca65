"""What can happen to a session beside draws and scores: an extension, or a word from its study."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from faqserve.adaptive.sessions.stopping import StopReason

Budget = Annotated[int, Field(ge=1, lt=2**63)]
NewBudget = Budget | Literal["none"] | None
"""In an extension, None keeps the budget and "none" lifts it."""


class _OtherLimits(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    width: float | None = Field(default=None, gt=0, lt=1e300)
    max_cost: float | None = Field(default=None, gt=0, lt=1e100)
    max_tokens_total: int | None = Field(default=None, ge=1, lt=2**63)


class Limits(_OtherLimits):
    """When a run ends. The budget and the caps count all that it has spent from its start."""

    budget: Budget | None = None


class NewLimits(_OtherLimits):
    """The limits that an extension changes."""

    budget: NewBudget = None


class Stint(BaseModel):
    """How far a study's member may go now."""

    model_config = ConfigDict(frozen=True)

    allowance: int
    """Draws in all."""
    weight: float = 1.0
    """Multiplies the weights of the stint's draws."""
    kinship: list[int] | None = None
    """From the other tasks: a log-weight, in tenths, for each relative in the history."""


class Change(BaseModel):
    """An entry of the log. The parts that it has apply in this order."""

    model_config = ConfigDict(frozen=True)

    limits: Limits | None = None
    """Reopens the session, with these in place of its own."""
    stint: Stint | None = None
    ending: StopReason | None = None
