"""The yardstick: a plain random sample without replacement, with Wilson's interval.

`dispersion` is the scores' variance as a part of mean·(1 − mean): 1 for right-or-wrong scores,
less for fractions. Allowing for it keeps us from claiming savings that any careful user would have had.
"""

import math

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.inference.fixed import normal_quantile

ENDLESS = 2**40
"""The size of a population that can be drawn from for ever, as a sampling model's answers can."""


def wilson_interval(
    mean: float, labels: float, questions: int, level: float, dispersion: float = 1.0
) -> tuple[float, float]:
    """Wilson's interval for a sample of `labels` out of `questions`, without replacement."""
    if labels == 0:
        return 0.0, 1.0
    if labels >= questions:
        return mean, mean
    spread = normal_quantile(level) ** 2 * dispersion * (questions - labels) / ((questions - 1) * labels)
    centre = (mean + spread / 2) / (1 + spread)
    half_width = math.sqrt(spread * mean * (1 - mean) + spread**2 / 4) / (1 + spread)
    return max(centre - half_width, 0.0), min(centre + half_width, 1.0)


def guarded_interval(
    mean: float, labels: float, questions: int, level: float, dispersion: float
) -> tuple[float, float]:
    """Wilson's interval, and wide enough for scores at the scale's ends that are too rare to have come up."""
    low, high = wilson_interval(mean, labels, questions, level, dispersion)
    unseen_rate = (1 - math.pow(1 - level, 1 / labels)) * max(1 - labels / questions, 0.0) * (dispersion < 1)
    return min(low, mean * (1 - unseen_rate)), max(high, mean + (1 - mean) * unseen_rate)


def labels_for_width(mean: float, width: float, questions: int, level: float, dispersion: float = 1.0) -> int:
    """The smallest sample whose Wilson interval around `mean`, or whose unasked share, is within `width`."""
    if width >= 1:
        return 0
    if width < 1e-9:
        return questions
    # Wilson's width, solved for the size of a sample with replacement.
    half_squared, variance = width**2 / 4, mean * (1 - mean)
    linear = variance - 2 * half_squared
    root = math.sqrt(linear**2 + half_squared * (1 - 4 * half_squared))
    size = normal_quantile(level) ** 2 * dispersion * (linear + root) / (2 * half_squared)
    labels = min(size * questions / max(questions - 1 + size, 1e-9), questions * (1 - width))
    return max(1, math.ceil(labels - 1e-9))


def random_sample_error(shares: Floats, scores: Floats, budget: int) -> float:
    """The true standard error of the mean of `budget` of these scores, drawn at random."""
    questions = len(scores)
    variance = shares @ np.square(scores - shares @ scores)
    return float(np.sqrt(variance * max(questions - budget, 0) / (max(questions - 1, 1) * budget)))


def dispersion_in(shares: Floats, scores: Floats) -> float:
    """The scores' variance as a part of mean·(1 − mean), which is 1 for right-or-wrong scores."""
    mean = float(shares @ scores)
    return max(1 - float(shares @ (scores * (1 - scores))) / max(mean * (1 - mean), 1e-12), 1e-6)


def random_sample_width(shares: Floats, scores: Floats, budget: int, level: float) -> float:
    """The mean width of a plain random sample's interval: exact for right-or-wrong scores of equal weight."""
    questions = len(scores)

    def width(mean: float, dispersion: float = 1.0) -> float:
        # A session's interval is cut to the scores that are still possible, so the yardstick's must be too.
        low, high = wilson_interval(mean, budget, questions, level, dispersion)
        asked = min(budget / questions, 1.0)
        return min(high, mean * asked + 1 - asked) - max(low, mean * asked)

    if np.ptp(shares) > 0 or not np.isin(scores, (0, 1)).all():
        return width(min(float(shares @ scores), 1.0), dispersion_in(shares, scores))
    from scipy.stats import hypergeom  # Slow to import, and only a backtest comes here.

    chances = np.exp(hypergeom.logpmf(np.arange(budget + 1), questions, int(scores.sum()), budget))
    counts = np.flatnonzero(chances > 1e-12)
    return float(chances[counts] @ [width(count / budget) for count in counts.tolist()])
