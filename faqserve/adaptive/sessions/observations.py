"""What a model did on a draw."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from faqserve.banks.bank import Bank, Scale
from faqserve.checks import checked
from faqserve.errors import ScoreError, SettingsError, UnknownQuestionError

T = TypeVar("T")

MODEL, BASELINE = 0, 1
"""The numbers of a session's models."""


@dataclass(frozen=True, slots=True)
class Observation:
    """A score, with what it cost. Only the score counts towards the estimate."""

    score: float
    """On the bank's scale."""
    cost: float | None = None
    tokens: int | None = None
    metrics: Mapping[str, float] | None = None
    """Further scores of the same answer, by name."""
    _: KW_ONLY
    question: str = ""
    draw: int | None = None
    """The index of the draw that it answers. Left out, it is the one for which the question is out."""
    model: int = MODEL
    margin: float | None = None
    """The log-likelihood of the right choice, less that of the best wrong one."""
    output: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name in self.__slots__ if (value := getattr(self, name)) is not None}


Scores = Mapping[str, float | Observation]


def observations_of(*by_model: Scores | None) -> list[Observation]:
    """From each model's scores by question id."""
    observations = []
    for model, scores in enumerate(by_model):
        if scores is not None and not hasattr(scores, "items"):
            raise ScoreError(f"scores must map question ids to numbers, not be a {type(scores).__name__}")
        for question, told in () if scores is None else scores.items():
            observations.append(observation_of(told, question=question, model=model))
    return observations


def observation_of(told: float | Observation, **place: Any) -> Observation:
    return replace(told, **place) if isinstance(told, Observation) else Observation(told, **place)


def checked_amount(kind: type[T], question: str, name: str, value: object, cap: float | None) -> T | None:
    if value is None:
        if cap is not None:
            raise ScoreError(f"the session has a cap on {name}, but the score for {question!r} states none")
        return None
    try:
        return checked(kind, value, f"the {name} of question {question!r}", ge=0, lt=2**53)
    except SettingsError as error:
        raise ScoreError(str(error)) from None


def position_of(bank: Bank, question: object) -> int:
    position = bank.question_positions.get(question) if isinstance(question, str) else None
    if position is None:
        hint = "" if isinstance(question, str) else " (ids are text)"
        raise UnknownQuestionError(f"the bank has no question {question!r}{hint}")
    return position


def checked_score(scale: Scale, question: str, value: object, what: str = "the score") -> float:
    if not isinstance(value, float | int | Real | np.bool_):
        raise ScoreError(f"{what} for question {question!r} is not a number: {value!r}")
    # Compared before it is converted, since a huge integer has no float. NaN fails the comparison.
    number: Any = value
    if not scale.low <= number <= scale.high:
        raise ScoreError(
            f"{what} for question {question!r} is {value}, outside [{scale.low:g}, {scale.high:g}]"
        )
    return float(number)
