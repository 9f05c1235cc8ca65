"""Inspect's score values as numbers, for the log reader and the adapter alike."""

import math
from collections.abc import Mapping
from typing import Any

OURS = "faqserve"
"""Names the adapter's entry in a log's metadata, and its headline score."""

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


def to_number(value: Any, key: str | None = None) -> float:
    """Convert an Inspect score's value, or its entry `key`, to a number. NaN means no score.

    Raises a ValueError for an unknown value, which Inspect would count as 0.
    """
    if key is not None and isinstance(value, Mapping):
        value = value.get(key)
    if value is None:
        return math.nan
    try:
        if isinstance(value, str):
            return _GRADES[value] if value in _GRADES else float(_WORDS.get(value.lower(), value))
        return float(value)
    except (TypeError, ValueError):
        raise ValueError("a score is neither a number nor one of C, P, I, N, yes and no") from None


def split_metric(metric: str, scorers: list[str]) -> tuple[str, str | None]:
    """Split a metric's name, SCORER or SCORER.KEY, into the scorer and any key of its dict."""
    for scorer in sorted(scorers, key=len, reverse=True):
        if metric.startswith(f"{scorer}.") and metric not in scorers:
            return scorer, metric.removeprefix(f"{scorer}.")
    return metric, None
