"""The yardstick: a plain random sample without replacement, with Wilson's interval.

`dispersion` is the scores' variance as a part of mean·(1 − mean): 1 for right-or-wrong scores,
less for fractions. Allowing for it keeps us from claiming savings that any careful user would have had.
"""

import math

from faqserve.adaptive.interval import normal_quantile


def wilson_interval(
    mean: float, labels: int, questions: int, level: float, dispersion: float = 1.0
) -> tuple[float, float]:
    if labels == 0:
        return 0.0, 1.0
    if labels >= questions:
        return mean, mean
    spread = normal_quantile(level) ** 2 * dispersion * (questions - labels) / ((questions - 1) * labels)
    centre = (mean + spread / 2) / (1 + spread)
    half_width = math.sqrt(spread * mean * (1 - mean) + spread**2 / 4) / (1 + spread)
    return max(centre - half_width, 0.0), min(centre + half_width, 1.0)


def labels_for_width(mean: float, width: float, questions: int, level: float, dispersion: float = 1.0) -> int:
    """The smallest sample whose Wilson interval around `mean` is no wider than `width`."""
    if width >= 1:
        return 0
    if width < 1e-9:
        return questions
    # Wilson's width, solved for the size of a sample with replacement.
    half_squared, variance = width**2 / 4, mean * (1 - mean)
    linear = variance - 2 * half_squared
    root = math.sqrt(linear**2 + half_squared * (1 - 4 * half_squared))
    size = normal_quantile(level) ** 2 * dispersion * (linear + root) / (2 * half_squared)
    return min(questions, max(1, math.ceil(size * questions / max(questions - 1 + size, 1e-9) - 1e-9)))
