"""Bayesian logistic regression by Laplace's approximation, for the small problems inside a session."""

from dataclasses import dataclass

import numpy as np

from faqserve.adaptive.arrays import Floats, sigmoid

_MOST_STEPS = 12
_LARGEST_LOGIT_STEP = 2.5
_CLOSE_ENOUGH = 0.15


@dataclass(frozen=True, eq=False)
class Normal:
    """A normal distribution, by its mean and its inverse covariance."""

    mean: Floats
    precision: Floats

    @classmethod
    def independent(cls, means: list[float], deviations: list[float]) -> "Normal":
        """One whose coordinates are independent, with these standard deviations."""
        return cls(np.array(means), np.diag(1 / np.square(deviations)))


def posterior(
    prior: Normal, features: Floats, scores: Floats, start: Floats | None = None, dispersion: float = 1.0
) -> Normal:
    """Fit a Bayesian logistic regression, and return the normal approximation of its posterior.

    By damped Newton steps. Scores that vary less than coin flips count for more, by `dispersion`.
    """
    mean, precision = prior.mean if start is None else start, prior.precision
    for _ in range(_MOST_STEPS if len(scores) else 0):
        chances = sigmoid(features @ mean)
        precision = prior.precision + (features.T * (chances * (1 - chances) / dispersion)) @ features
        gradient = (scores - chances) @ features / dispersion - prior.precision @ (mean - prior.mean)
        step = np.linalg.solve(precision, gradient)
        moved = float(np.abs(features @ step).max())
        mean = mean + step * min(1.0, _LARGEST_LOGIT_STEP / max(moved, 1e-12))
        if moved < _CLOSE_ENOUGH:
            break
    return Normal(mean, precision)


def dispersion_of(scores: Floats) -> float:
    """The scores' variance as a part of mean·(1 − mean): exactly 1 for right-or-wrong scores."""
    count, total = len(scores), float(scores.sum())
    coin_variance = total * (count - total) / max(count, 1)
    return max(1 - float(scores @ (1 - scores)) / (coin_variance + 0.25), 0.05)
