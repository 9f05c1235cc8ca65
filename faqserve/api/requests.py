"""The bodies of requests."""

from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from faqserve.adaptive.sessions.changes import NewLimits
from faqserve.adaptive.sessions.observations import (
    BASELINE,
    MAX_METRICS,
    MODEL,
    MetricName,
    Observation,
)
from faqserve.service.limits import MAX_BATCH
from faqserve.service.sessions import NewSession, Score
from faqserve.store.records import MAX_TAGS, Tag
from faqserve_client._replies.kept import MAX_OUTPUT_LENGTH

_MOST_UNKNOWN_FIELDS = 20


Scores = Annotated[dict[str, Score], Field(max_length=MAX_BATCH, fail_fast=True)]
Ratio = Annotated[list[Score], Field(min_length=2, max_length=2)]
QuestionIds = Annotated[list[str | int], Field(max_length=MAX_BATCH)]


class Body(BaseModel):
    """The base of all request bodies.

    A misspelt field is refused, because a silently ignored `widht` would spend the whole bank.
    """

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


class SessionRequest(Body, NewSession):
    """The bank, the model and the settings of a new session."""


class AskRequest(Body):
    """How many questions to lease."""

    count: int = Field(default=1, ge=1, le=MAX_BATCH)
    reclaim: bool = False
    """End every lease first. For a client that resumes after its workers died."""


class Told(Body):
    """One model's answer to one draw."""

    draw: int
    model: Literal["model", "baseline"] = "model"
    score: Score
    cost: float | None = None
    tokens: int | None = None
    metrics: Annotated[dict[MetricName, Score | Ratio], Field(max_length=MAX_METRICS)] | None = None
    """Further scores of the same answer. A ratio's is its numerator and its denominator."""
    margin: float | None = None
    """The log-likelihood of the right choice, less that of the best wrong one."""
    output: str | None = Field(default=None, max_length=MAX_OUTPUT_LENGTH)
    """The model's reply, which the server then keeps for the regression report."""

    def observation(self) -> Observation:
        """Convert it to the engine's `Observation`."""
        model = MODEL if self.model == "model" else BASELINE
        told = self.score, self.cost, self.tokens, self.metrics
        return Observation(*told, draw=self.draw, model=model, margin=self.margin, output=self.output)


class TellRequest(Body):
    """Scores, failures and releases, and how many more questions to lease."""

    observations: list[Told] = Field([], max_length=2 * MAX_BATCH, fail_fast=True)
    scores: Scores = {}
    """By question id. A session that asks questions again takes only `observations`."""
    baseline_scores: Scores = {}
    failed: QuestionIds = []
    """Draws or question ids. These go out again, or get the session's `failure_score`."""
    release: QuestionIds = []
    """These go out again, whatever `failure_score` says. For a worker that leaves."""
    wait: bool = True
    """False if the questions that are out seem stuck. The session then goes on, and bounds their scores."""
    ask: int = Field(0, ge=0, le=MAX_BATCH)
    """How many questions to ask for in the same round trip."""


class RenewRequest(Body):
    """The questions whose leases start afresh."""

    questions: QuestionIds


class ScorerRequest(Body):
    """What gives a session's scores."""

    scorer: Annotated[dict[Tag, Tag], Field(min_length=1, max_length=MAX_TAGS)]
    replace: bool = False
    """Without it, a session refuses while another scorer has scores in it, or holds a lease."""
    lower_is_better: bool = False
    """Says that low scores are the good ones, so that a score under the threshold passes."""


class ExtendRequest(Body, NewLimits):
    """The new limits of a finished session."""


class AnalysisRequest(Body):
    """A table and the options of its analysis."""

    data: list[dict[str, Any]] | dict[str, list[Any]]
    """The table, as a list of rows or as a list for each column."""
    options: dict[str, Any] = {}


class SignInRequest(Body):
    """The token to sign in with."""

    token: str = Field(max_length=200)
