"""What a user asks of a session, checked against the bank before anything is drawn."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.banks.bank import Bank, Scale
from faqserve.errors import ScoreError, SettingsError, UnknownQuestionError

Method = Literal["adaptive", "paper", "random"]
Average = Literal["weighted", "macro"]

DEFAULT_MAX_PENDING = 256
# A lighter question cannot move a score by a float's last digit, and its draw's weight would overflow.
_LEAST_RELATIVE_WEIGHT = 1e-20


@dataclass(frozen=True)
class Settings:
    """The arguments of `Session`, as plain data. Scores, width and threshold are on the bank's scale."""

    seed: int
    budget: int | None = None
    width: float | None = None
    level: float = 0.95
    method: Method = "adaptive"
    threshold: float | None = None
    parent: str | None = None
    parent_scores: Mapping[str, float] | None = None
    """The parent's known and expected scores, where the parent is no row of the history."""
    hints: Mapping[str, float] | None = None
    baseline: str | None = None
    average: Average = "weighted"
    max_pending: int = DEFAULT_MAX_PENDING

    @property
    def paired(self) -> bool:
        return self.baseline is not None

    @property
    def worst(self) -> float:
        """The lowest outcome in the engine's units. The highest is 1."""
        return -1.0 if self.paired else 0.0

    def to_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Settings":
        return cls(**stored)

    def result_scale(self, bank: Bank) -> Scale:
        """Maps the engine's units to the user's. A difference of scores has no offset."""
        return Scale(0.0, bank.scale.span) if self.paired else bank.scale

    def checked(self, bank: Bank) -> "Settings":
        """These settings in plain Python numbers, or an error that names the one at fault."""
        for name, choices in (("method", get_args(Method)), ("average", get_args(Average))):
            if getattr(self, name) not in choices:
                raise SettingsError(
                    f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}"
                )
        if self.baseline is not None and not (isinstance(self.baseline, str) and self.baseline):
            raise SettingsError(f"baseline must be a model's name, not {self.baseline!r}")
        if self.method == "paper" and self.paired:
            raise SettingsError("method 'paper' evaluates one model: a paired session needs another method")
        if self.method != "adaptive" and (self.parent or self.parent_scores or self.hints):
            raise SettingsError(f"method {self.method!r} cannot use a parent or hints: choose 'adaptive'")
        if self.parent is not None and self.parent not in bank.row_positions:
            raise SettingsError(f"parent {self.parent!r} is not a model in the bank's history")
        if self.average == "macro" and any(question.group is None for question in bank.questions):
            raise SettingsError("a macro average needs a group for every question of the bank")
        if not (bank.weights > 0).any():
            raise SettingsError("the bank has no question with a weight above zero")
        scale = bank.scale
        lowest, highest = (-scale.span, scale.span) if self.paired else (scale.low, scale.high)
        return replace(
            self,
            seed=whole_number("seed", self.seed, 0),
            budget=None if self.budget is None else whole_number("budget", self.budget, 1),
            max_pending=whole_number("max_pending", self.max_pending, 1),
            level=checked_level(self.level),
            width=None if self.width is None else checked_width(self.width, scale.span),
            threshold=None
            if self.threshold is None
            else between("threshold", self.threshold, lowest, highest),
            parent_scores=_guesses(bank, self.parent_scores, "the parent's score"),
            hints=_guesses(bank, self.hints, "the hint"),
        )

    def shares(self, bank: Bank) -> Floats:
        return shares_of(bank, self.average)


def shares_of(bank: Bank, average: Average = "weighted") -> Floats:
    """Each question's part in the bank's score. They sum to one."""
    weights = bank.weights
    groups = bank.group_numbers if average == "macro" else np.zeros(len(weights), int)
    largest = np.zeros(len(bank.group_names) + 1)
    np.maximum.at(largest, groups, weights)
    # Dividing by a power of two is exact, and keeps sums of huge or tiny weights within a float's range.
    weights = np.ldexp(weights, -np.frexp(largest)[1][groups])
    weights = np.where(bank.weights > 0, np.maximum(weights, _LEAST_RELATIVE_WEIGHT), 0.0)
    if average == "macro":
        totals = np.bincount(groups, weights)[groups]
        weights = np.divide(weights, totals, out=np.zeros_like(weights), where=totals > 0)
    shares: Floats = weights / weights.sum()
    return shares


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) < 2**63:
        raise SettingsError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def between(
    name: str, value: object, low: float, high: float, hint: str = "", closed_below: bool = False
) -> float:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (low < number < high or (closed_below and number == low)):
        raise SettingsError(f"{name} must lie between {low:g} and {high:g}{hint}, not {value!r}")
    return number


def checked_level(level: object) -> float:
    return between("level", level, 0.5, 1, " (0.95 means 95 %)", closed_below=True)


def checked_width(width: object, span: float) -> float:
    return between("width", width, 0, span)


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


def _guesses(bank: Bank, guesses: Mapping[str, float] | None, what: str) -> dict[str, float] | None:
    if guesses is None:
        return None
    if not hasattr(guesses, "items"):
        raise SettingsError(f"{what}s must map question ids to numbers, not be a {type(guesses).__name__}")
    checked = {}
    for question, guess in guesses.items():
        position_of(bank, question)
        checked[question] = checked_score(bank.scale, question, guess, what)
    return checked
