"""Array types and the few elementwise functions that every predictor uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def sigmoid(logits: Floats) -> Floats:
    """Turn logits into probabilities."""
    # NumPy vectorises tanh, which makes this several times faster than scipy.special.expit.
    result: Floats = 0.5 + 0.5 * np.tanh(0.5 * logits)
    return result


def logit(probabilities: Floats, margin: float = 1e-3) -> Floats:
    """Turn probabilities into logits, after moving them at least `margin` away from 0 and 1."""
    inside = np.clip(probabilities, margin, 1 - margin)
    result: Floats = np.log(inside / (1 - inside))
    return result


def log_likelihood(probabilities: Floats, scores: Floats) -> Floats:
    """Each score's log-likelihood as a coin flip. For fractional scores it is a quasi-likelihood."""
    inside = np.clip(probabilities, 1e-6, 1 - 1e-6)
    result: Floats = scores * np.log(inside) + (1 - scores) * np.log1p(-inside)
    return result


def suffix_sums(values: Floats) -> Floats:
    """At each position, the sum from there to the end."""
    return np.cumsum(values[::-1])[::-1]


def suffix_maxima(values: Floats) -> Floats:
    """At each position, the largest value from there to the end."""
    return np.maximum.accumulate(values[::-1])[::-1]


def sums_before(values: Floats) -> Floats:
    """At each position, the sum of the values before it."""
    return np.cumsum(values) - values
