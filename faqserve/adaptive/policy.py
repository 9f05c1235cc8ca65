"""Which questions are worth asking: the chances of the default method's draws."""

import numpy as np

from faqserve.adaptive.arrays import Floats, Mask
from faqserve.adaptive.forecast import Forecast


def propensities(forecast: Forecast, shares: Floats, unlabelled: Mask, basis: int, planned: int) -> Floats:
    spread = np.sqrt(forecast.variance) + 1e-6
    relative = spread / np.average(spread[unlabelled], weights=shares[unlabelled])
    floor = float(np.interp(np.log(max(planned, 1)), np.log([30, 100, 300, 1000]), [0.95, 0.75, 0.5, 0.35]))
    result: Floats = shares * np.maximum(relative, floor)
    return result
