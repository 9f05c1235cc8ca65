"""What a model did on a draw."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from faqserve.banks.bank import Bank, Scale
from faqserve.errors import ScoreError, UnknownQuestionError

MODEL, BASELINE = 0, 1
"""The numbers of a session's models."""


@dataclass(frozen=True, slots=True)
class Observation:
    """Only the score counts towards the estimate. The log keeps the rest beside it."""

    score: float
    """On the bank's scale."""
    cost: float | None = None
    tokens: int | None = None
    metrics: Mapping[str, float] | None = None
    """Further scores of the same answer, by name."""
    _: KW_ONLY
    question: str = ""
    draw: int | None = None
    """The index of the draw that it answers. Left out, that is the question's first."""
    model: int = MODEL
    margin: float | None = None
    """The log-likelihood of the right choice, less that of the best wrong one."""
    output: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name in self.__slots__ if (value := getattr(self, name)) is not None}


def observations_of(*by_model: Mapping[str, float] | None) -> list[Observation]:
    """From each model's scores by question id."""
    observations = []
    for model, scores in enumerate(by_model):
        if scores is not None and not hasattr(scores, "items"):
            raise ScoreError(f"scores must map question ids to numbers, not be a {type(scores).__name__}")
        told = () if scores is None else scores.items()
        observations += [Observation(score, question=question, model=model) for question, score in told]
    return observations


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
