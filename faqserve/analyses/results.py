"""What the results of all analyses share."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

NOT_IN_JSON = {"json": False}
"""Field metadata for arrays that only the report needs."""


@dataclass(frozen=True)
class Interval:
    """An estimate with its lower and upper bound."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.estimate:.3g} [{self.low:.3g}, {self.high:.3g}]"


@dataclass(frozen=True, eq=False)
class AnalysisResult:
    """The fields that every analysis's result has."""

    finding: str
    """The answer in plain words."""
    notes: tuple[str, ...]
    """Cautions, and what was left out."""
    level: float
    """The level of every interval."""
    rows: int
    """The rows used."""
    dropped_rows: int
    """The rows left out because a needed cell was empty."""

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON, with null for what could not be computed."""
        return dict(_plain(self))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        fields = (field for field in dataclasses.fields(value) if field.metadata.get("json", True))
        return {field.name: _plain(getattr(value, field.name)) for field in fields}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def t_interval(estimate: float, error: float, df: float, level: float) -> Interval:
    """Return Student's t interval for an estimate with this standard error."""
    half = float(stats.t.ppf((1 + level) / 2, df)) * error
    return Interval(float(estimate), float(estimate - half), float(estimate + half))


def mean_interval(values: np.ndarray, level: float) -> Interval:
    """Student's t interval for the mean of independent values."""
    return t_interval(values.mean(), values.std(ddof=1) / math.sqrt(len(values)), len(values) - 1, level)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted p-values that keep the chance of any false alarm at the level."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(p)) for p in adjusted]


def level_words(level: float) -> str:
    """Word a level, as in "95%"."""
    return f"{100 * level:g}%"
