"""Which questions are worth asking: the chances of a method's draws."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from faqserve.adaptive.arrays import Floats, Mask
from faqserve.adaptive.predictors.forecast import Forecast
from faqserve.adaptive.tuning import TUNING, Tuning

Policy = Callable[[Forecast, Floats, Mask, int], Floats]
"""From the forecast, the shares, the available questions and the number of labels, to propensities."""

_FLOORS, _HIGHEST_FLOOR = 13, 5.0
_MOST_QUESTIONS_TRIED = 64


def by_share(forecast: Forecast, shares: Floats, available: Mask, labels: int) -> Floats:
    """The policy of a plain random sample: each question's chance is its share of the score."""
    return shares


@dataclass(frozen=True)
class NarrowestInterval:
    """Neyman's allocation, with the two floors that make the forecast's interval narrowest.

    The interval allows for the furthest that one surprise could move a term, down and up. A question can move
    it down in proportion to its prediction, and up in proportion to the rest, so each side has its own floor.
    """

    lowest: float
    level: float
    bar: float | None = None
    """A gate's threshold. The aim is then the anytime interval's end that faces it."""
    planned_labels: int = 0
    """For a sampled session whose length is foreseen. The aim is then its fixed interval at the end."""
    tuning: Tuning = TUNING

    def __call__(self, forecast: Forecast, shares: Floats, available: Mask, labels: int) -> Floats:
        spread, down, up = np.sqrt(forecast.variance) + 1e-9, forecast.mean - self.lowest, 1 - forecast.mean
        weights = shares * available / (shares @ available)
        spread = spread / (weights @ spread)
        # The floors are tried on questions at even steps of the spread, weighted by their shares.
        # Only equal forecasts tie, so the quick sort gives the same floors on every machine.
        by_spread = np.flatnonzero(weights)[np.argsort((spread + 1e-9 * down)[weights > 0])]
        steps = (np.arange(_MOST_QUESTIONS_TRIED) + 0.5) / _MOST_QUESTIONS_TRIED
        tried = by_spread[np.searchsorted(np.cumsum(weights[by_spread]), steps)]
        floors = _floors(self.tuning.least_floor) / (1 - self.lowest)
        chances = np.maximum(floors[:, None, None] * down[tried], floors[:, None] * up[tried])
        chances = np.maximum(chances, spread[tried])
        mass = chances.mean(axis=2)
        variance = mass * (forecast.variance[tried] / chances).mean(axis=2)
        fall = mass * np.minimum(1 / floors, (down / spread)[available].max())[:, None]
        rise = mass * np.minimum(1 / floors, (up / spread)[available].max())
        width = self._width(variance, fall, rise, labels, float(shares @ forecast.mean))
        best_down, best_up = floors[list(np.unravel_index(width.argmin(), width.shape))]
        propensities: Floats = shares * np.maximum(spread, np.maximum(best_down * down, best_up * up))
        return propensities

    def _width(self, variance: Floats, fall: Floats, rise: Floats, labels: int, score: float) -> Floats:
        tuning, miss = self.tuning, 1 - self.level
        horizon, norm = max(tuning.horizon * labels, tuning.earliest, self.planned_labels), tuning.sharpness
        evidence = math.log(4 / miss)

        def anytime(surprise: Floats, labels: float) -> Floats:
            stake = np.minimum(np.sqrt(2 * evidence / (labels * variance)), tuning.most_staked / surprise)
            half_width: Floats = evidence / (labels * stake) + stake * variance / 2
            return half_width

        if self.bar is not None:
            least = float(variance.min())
            gap, error = score - self.bar, math.sqrt(least / (labels + 1))
            above, horizon = (
                NormalDist().cdf(gap / error),
                max(horizon, evidence * least / (gap**2 + error**2)),
            )
            return above * anytime(fall, horizon) + (1 - above) * anytime(rise, horizon)
        usual = -NormalDist().inv_cdf(miss / 2) * np.sqrt(variance / horizon)
        guards = (-math.log(miss) * surprise / horizon for surprise in (fall, rise))
        fixed = sum((usual**norm + guard**norm) ** (1 / norm) for guard in guards)
        # The user watches the anytime interval meanwhile, and may stop on it.
        watched: Floats = anytime(fall, 2 * horizon) + anytime(rise, 2 * horizon)
        part = 0.0 if self.planned_labels else tuning.anytime_part
        return (1 - part) * fixed + part * watched


@cache
def _floors(least: float) -> Floats:
    return np.geomspace(least, _HIGHEST_FLOOR, _FLOORS)
