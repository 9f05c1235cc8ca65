"""A stored session and the steps of its log, as types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sessions.changes import Change
from faqserve.adaptive.sessions.observations import Observation
from faqserve.adaptive.sessions.results import Result
from faqserve.adaptive.sessions.settings import KeptOptions

MAX_NAME_LENGTH = 500
MAX_TAGS = 32
MAX_TAG_LENGTH = 200


def storable(text: str) -> str:
    """Check that a text is not blank, and that both databases can keep it."""
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    if not text.strip():
        raise ValueError("must not be blank")
    return text


Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH), AfterValidator(storable)]
Tag = Annotated[str, Field(min_length=1, max_length=MAX_TAG_LENGTH), AfterValidator(storable)]
LeaseSeconds = Annotated[float, Field(gt=0, le=366 * 86400)]


class ServerOptions(BaseModel):
    """The settings that only a session on a server has."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    parent: Name | None = None
    """A close relative: a row of the history, or a finished session's id or model. It only steers."""
    reference: Name | None = None
    """What a `margin` and the regression report compare with: a row, a finished session or suite, or
    `last-pass`. It and the parent stand in for each other."""
    top_up: Name | None = None
    """A row of the history. The session asks just the questions that the row lacks, and fills them in."""
    tags: list[Tag] = Field(default=[], max_length=MAX_TAGS)
    add_to_history: bool = False
    """Whether the scores join the bank's next version once the session has finished."""
    lease_seconds: LeaseSeconds = 600
    """How long a question stays with one worker before it goes out again."""
    failure_score: float | None = None
    """The score of a question that is reported as failed. Without it, such a question goes out again."""


class ShownSettings(ServerOptions, KeptOptions):
    """What answers show. The engine's own settings can hold a number for each question, and are a blob."""

    seed: int
    hinted: int
    """How many questions have a hint."""
    known_scores: int = 0
    """How many questions had a score beforehand, and are not asked."""
    known_digest: str | None = None
    """A hash of those scores, by which a run that resumes is checked."""
    scale: list[float]
    subset_size: int | None = None
    """How many questions the result is about, if not all of the bank."""
    allowance: int | None = None
    """For a member of a study, the draws that it may have until the study's next round."""
    scorer: dict[str, str] | None = None
    """What gives the scores, as its worker has described it. A runner records digests of its model."""


@dataclass(frozen=True)
class SessionRecord:
    """A session's row in the database."""

    id: str
    version_id: str
    bank: str
    bank_version: int
    model: str
    engine_version: int
    settings: ShownSettings
    status: str
    revision: int
    """Grows with every change. A writer commits only if it is still the one that the writer read."""
    result: Result
    leases: Mapping[str, float]
    """When each question that is out may go again, in draw order. Where they repeat, the draw leads."""
    created_at: float
    updated_at: float
    finished_at: float | None = None
    history_status: str | None = None
    history_version: int | None = None
    study: str | None = None

    @property
    def resting(self) -> bool:
        """Whether it is a study's member that has done its part of the round."""
        allowance = self.settings.allowance
        return self.status == "running" and allowance is not None and self.result.labels >= allowance


@dataclass(frozen=True)
class Step:
    """What one request added to a session's log."""

    revision: int
    draws: Sequence[Draw] = ()
    observations: Sequence[Observation] = ()
    result: Result | None = None
    """None where the step left the result as it was. The others are the event stream."""
    change: Change | None = None
    """It comes after the step's draws and scores."""

    def to_row(self) -> dict[str, Any]:
        """The step as a row of the table `steps`."""
        return vars(self) | {
            "draws": [draw.to_dict() for draw in self.draws],
            "observations": [observation.to_dict() for observation in self.observations],
            "change": self.change and self.change.model_dump(exclude_none=True),
            "result": self.result and self.result.to_stored(),
        }

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Step":
        """Read a row of the table `steps`, or one of a packed page."""
        return cls(
            row["revision"],
            [Draw.from_dict(draw) for draw in row["draws"]],
            [Observation(**observation) for observation in row["observations"]],
            row["result"] and Result.from_dict(row["result"]),
            row["change"] and Change.model_validate(row["change"]),
        )
