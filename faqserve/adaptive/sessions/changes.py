"""What can happen to a session beside draws and scores: an extension, a correction, or its study's orders."""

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
    """What a study lets one of its sessions do in a round: how far it may draw, and with what weight."""

    model_config = ConfigDict(frozen=True)

    allowance: int
    """The most draws that the member may have in all, until its next stint."""
    weight: float = 1.0
    """Multiplies the weights of the stint's draws."""
    kinship: list[int] | None = None
    """How like the model each history row is on a suite's other tasks: a log-weight in tenths."""


class Correction(BaseModel):
    """Other scores for a question that has been told, one for each model, on the bank's scale."""

    model_config = ConfigDict(frozen=True)

    question: str
    scores: list[float]


class Change(BaseModel):
    """An entry of a session's log that changes its limits or a score, or ends it, in this order."""

    model_config = ConfigDict(frozen=True)

    limits: Limits | None = None
    """Reopens a finished session, with these limits in the place of its earlier ones."""
    correction: Correction | None = None
    stint: Stint | None = None
    ending: StopReason | None = None
