"""What a model did on a draw."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, is_dataclass, replace
from numbers import Real
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from faqserve.banks.bank import Bank, Scale
from faqserve.banks.merging import checked_margins
from faqserve.checks import checked
from faqserve.errors import ScoreError, SettingsError, UnknownQuestionError
from faqserve_client._replies.kept import MAX_OUTPUT_LENGTH

T = TypeVar("T")

MODEL, BASELINE = 0, 1
"""The numbers of a session's models."""
MAX_METRICS = 32
_TOLD = ("score", "cost", "tokens", "metrics", "margin", "output")

_End = Annotated[float, Field(gt=-1e100, lt=1e100)]


class Metric(BaseModel):
    """A further score of the same answers: a mean over the questions, or a ratio of two means."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    scale: Annotated[Sequence[_End], Field(min_length=2, max_length=2)] | None = None
    """A mean's lowest and highest score. The bank's, if left out."""
    most: float | None = Field(default=None, gt=0, lt=1e100)
    """Makes it a ratio, told as [numerator, denominator]. No question's denominator is larger."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.scale and (self.most or self.scale[0] >= self.scale[1]):
            raise ValueError("a metric should have either a rising `scale` or `most`")
        return self

    def scale_on(self, bank: Bank) -> Scale:
        """The range of the metric's figure on this bank."""
        return Scale() if self.most else Scale(*self.scale) if self.scale else bank.scale


MetricName = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]
Metrics = Annotated[dict[MetricName, Metric], Field(max_length=MAX_METRICS)]
MetricScores = Mapping[str, float | Sequence[float]]


@dataclass(frozen=True, slots=True)
class Observation:
    """A model's score on one question, with what the call cost. Return one in the place of a bare number.

    Only the score counts towards the estimate.
    """

    score: float
    """On the bank's scale."""
    cost: float | None = None
    tokens: int | None = None
    metrics: MetricScores | None = None
    """Further scores of the same answer, by name. A ratio's is its numerator and its denominator."""
    _: KW_ONLY
    question: str = ""
    draw: int | None = None
    """The index of the draw that it answers. Left out, it is the one for which the question is out."""
    model: int = MODEL
    margin: float | None = None
    """The log-likelihood of the right choice, less that of the best wrong one."""
    output: str | None = None
    """The model's reply, for the regression report."""

    def to_dict(self) -> dict[str, Any]:
        """The fields that are set, as plain values for JSON."""
        return {name: value for name in self.__slots__ if (value := getattr(self, name)) is not None}


Scores = Mapping[str, float | Observation]


def observations_of(*by_model: Scores | None) -> list[Observation]:
    """Turn scores by question id into observations. The first mapping is the model's, the second the
    baseline's.
    """
    observations = []
    for model, scores in enumerate(by_model):
        if scores is not None and not hasattr(scores, "items"):
            raise ScoreError(f"scores must map question ids to numbers, not be a {type(scores).__name__}")
        for question, told in () if scores is None else scores.items():
            observations.append(observation_of(told, question=question, model=model))
    return observations


def observation_of(told: float | Observation, **place: Any) -> Observation:
    """Turn what a user's function gave into an observation. `place` has its question, draw or model."""
    if isinstance(told, Observation):
        return replace(told, **place)
    # The client has an Observation of its own, and a user's function may serve both.
    if is_dataclass(told) and all(hasattr(told, name) for name in _TOLD):
        return Observation(**{name: getattr(told, name) for name in _TOLD}, **place)
    return Observation(told, **place)


def checked_amount(kind: type[T], question: str, name: str, value: object, cap: float | None) -> T | None:
    """Check a call's cost or tokens. Under a `cap` it must be stated."""
    if value is None:
        if cap is not None:
            raise ScoreError(f"the session has a cap on {name}, but the score for {question!r} states none")
        return None
    try:
        return checked(kind, value, f"the {name} of question {question!r}", ge=0, lt=2**53)
    except SettingsError as error:
        raise ScoreError(str(error)) from None


def checked_margin(bank: Bank, question: str, margin: float | None) -> float | None:
    """Check a margin, which may be None, and clip it to the usual range."""
    return None if margin is None else checked_margins(bank, {question: margin}, "the margin")[question]


def checked_output(question: str, output: object) -> str | None:
    """Check that a model's reply is text that is short enough to keep, or None."""
    if output is None or (isinstance(output, str) and len(output) <= MAX_OUTPUT_LENGTH):
        return output
    raise ScoreError(
        f"the output for question {question!r} must be text of at most {MAX_OUTPUT_LENGTH:,} characters"
    )


def checked_metrics(
    bank: Bank, declared: Mapping[str, Metric], question: str, told: MetricScores | None
) -> MetricScores | None:
    """Check a question's further metrics against those that the session declared.

    A metric that the session was not told of is taken to be a mean on the bank's scale.
    """
    if not declared and not told:
        return None
    told = told or {}
    if (
        not hasattr(told, "items")
        or len(told) > MAX_METRICS
        or not all(isinstance(name, str) for name in told)
    ):
        raise ScoreError(
            f"the metrics of question {question!r} must map at most {MAX_METRICS} names to scores"
        )
    if missing := declared.keys() - told.keys():
        raise ScoreError(f"the score for question {question!r} comes without the metric {min(missing)!r}")
    scores: dict[str, float | Sequence[float]] = {}
    for name, value in told.items():
        metric, what = declared.get(name, Metric()), f"the metric {name!r}"
        if metric.most is None:
            advice = "" if name in declared else " (declare its `scale`, or a ratio's `most`, in `metrics`)"
            scores[name] = checked_score(metric.scale_on(bank), question, value, what + advice)
        elif not isinstance(value, tuple | list) or len(value) != 2:
            raise ScoreError(f"{what} is a ratio: question {question!r} needs [numerator, denominator]")
        else:
            whole = checked_score(Scale(0, metric.most), question, value[1], f"the denominator of {what}")
            scores[name] = [
                checked_score(Scale(0, whole), question, value[0], f"the numerator of {what}"),
                whole,
            ]
    return scores


def position_of(bank: Bank, question: object) -> int:
    """A question's position in the bank. Raises `UnknownQuestionError` for any other id."""
    position = bank.question_positions.get(question) if isinstance(question, str) else None
    if position is None:
        hint = "" if isinstance(question, str) else " (ids are text)"
        raise UnknownQuestionError(f"the bank has no question {question!r}{hint}")
    return position


def checked_score(scale: Scale, question: str, value: object, what: str = "the score") -> float:
    """Check that a value is a number on the scale, and return it as a float. `what` names it in the error."""
    if not isinstance(value, float | int | Real | np.bool_):
        raise ScoreError(f"{what} for question {question!r} is not a number: {value!r}")
    # Compared before it is converted, since a huge integer has no float. NaN fails the comparison.
    number: Any = value
    if not scale.low <= number <= scale.high:
        raise ScoreError(
            f"{what} for question {question!r} is {value}, outside [{scale.low:g}, {scale.high:g}]"
        )
    return float(number)
