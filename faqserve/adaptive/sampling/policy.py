"""Which questions are worth asking: the chances of a method's draws."""

import math
from collections.abc import Callable

import numpy as np

from faqserve.adaptive.arrays import Floats, Mask
from faqserve.adaptive.predictors.forecast import Forecast

Policy = Callable[[Forecast, Floats, Mask, int], Floats]
"""From the forecast, the shares, the questions without a label and the number of labels, to propensities."""

# No question's chance falls under this part of the uniform one. The interval must allow for a surprise
# at the least likely question, which weighs heavily in a short session and little in a long one.
_LABELS = (25, 50, 300, 1000)
_FLOORS = (0.85, 0.55, 0.35, 0.25)
_LOG_LABELS = tuple(map(math.log, _LABELS))


def by_share(forecast: Forecast, shares: Floats, unlabelled: Mask, labels: int) -> Floats:
    return shares


def by_predicted_error(forecast: Forecast, shares: Floats, unlabelled: Mask, labels: int) -> Floats:
    """In proportion to share × predicted error (Neyman's allocation), but for a floor."""
    floor = float(np.interp(math.log(max(labels, 1)), _LOG_LABELS, _FLOORS))
    spread = np.sqrt(forecast.variance) + 1e-9
    weights = shares * unlabelled / (shares @ unlabelled)
    # Scales the spreads so that they average one once floored, by Newton's method.
    scale = 1 / (weights @ spread)
    for _ in range(4):
        above = weights * (scale * spread > floor)
        scale = (1 - floor * (1 - above.sum())) / (above @ spread)
    result: Floats = shares * np.maximum(scale * spread, floor)
    return result
