"""The bodies of requests. The engine judges the settings; these check only their types and sizes."""

from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from faqserve.service.limits import MAX_BATCH, MAX_NAME_LENGTH, MAX_TAG_LENGTH, MAX_TAGS

_MOST_UNKNOWN_FIELDS = 20


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _true_is_one(value: Any) -> Any:
    return float(value) if isinstance(value, bool) else value


Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH), AfterValidator(_storable)]
Tag = Annotated[str, Field(min_length=1, max_length=MAX_TAG_LENGTH), AfterValidator(_storable)]
Score = Annotated[float, BeforeValidator(_true_is_one)]
Scores = Annotated[dict[str, Score], Field(max_length=MAX_BATCH, fail_fast=True)]
Hints = Annotated[dict[str, Score], Field(fail_fast=True)]
QuestionIds = Annotated[list[str], Field(max_length=MAX_BATCH)]


class Body(BaseModel):
    """A misspelt field is refused, because a silently ignored `widht` would spend the whole bank."""

    model_config = ConfigDict(strict=True, extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_left_out(cls, given: Any) -> Any:
        """Many languages write an unset option or an empty list as null."""
        if not isinstance(given, dict):
            return given
        known = cls.model_fields
        # Each unknown field becomes an error, which takes far more memory than the field did.
        unknown = islice((name for name in given if name not in known), _MOST_UNKNOWN_FIELDS)
        kept = [*(name for name in known if given.get(name) is not None), *unknown]
        return {name: given[name] for name in kept}


class EngineOptions(Body):
    budget: int | None = None
    """The most questions to draw."""
    width: float | None = None
    """Stop once high − low is no more than this."""
    level: float = 0.95
    method: Literal["adaptive", "paper", "random"] = "adaptive"
    threshold: float | None = None
    """Stop once the anytime interval lies above or below this."""
    hints: Hints | None = None
    """Cheap guesses at the scores, by question id. They only steer."""
    baseline: Name | None = None
    """A second model. The session is then paired, and its results are model minus baseline."""
    average: Literal["weighted", "macro"] = "weighted"
    max_pending: int = Field(256, le=MAX_BATCH)
    """How far draws may run past the first question without a score."""
    seed: int | None = None
    """Random if left out."""


class SessionRequest(EngineOptions):
    bank: Name = Field(examples=["starter"])
    model: Name
    bank_version: int | None = Field(None, ge=1, lt=2**31)
    """The latest that is ready, if left out."""
    parent: Name | None = None
    """A close relative: a row of the history, or a finished session's id or model. It only steers."""
    tags: list[Tag] = Field([], max_length=MAX_TAGS)
    add_to_history: bool = False
    """Whether the scores join the bank's next version once the session has finished."""
    lease_seconds: float = Field(600, gt=0, le=366 * 86400)
    """How long a question stays with one worker before it goes out again."""
    failure_score: float | None = None
    """The score of a question that is reported as failed. Without it, such a question goes out again."""


class AskRequest(Body):
    count: int = Field(default=1, ge=1, le=MAX_BATCH)
    reclaim: bool = False
    """End every lease first. For a client that resumes after its workers died."""


class TellRequest(Body):
    scores: Scores = {}
    baseline_scores: Scores = {}
    failed: QuestionIds = []
    """These go out again, or get the session's `failure_score`."""
    release: QuestionIds = []
    """These go out again, whatever `failure_score` says. For a worker that leaves."""
    ask: int = Field(0, ge=0, le=MAX_BATCH)
    """How many questions to ask for in the same round trip."""


class RenewRequest(Body):
    questions: QuestionIds


class AnalysisRequest(Body):
    data: list[dict[str, JsonValue]] | dict[str, list[JsonValue]]
    """The table, as a list of rows or as a list for each column."""
    options: dict[str, JsonValue] = {}


class SignInRequest(Body):
    token: str = Field(max_length=200)
