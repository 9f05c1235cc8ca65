"""Scales a forecast's variance to the errors that it has made, which matters for graded scores."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers
from faqserve.adaptive.predictors.forecast import NO_CLUES, Clues, Forecast, Predictor
from faqserve.adaptive.predictors.history import History

# The errors of earlier forecasts count this much less at each refit, since the forecasts improve.
_FADING = 0.85
_PSEUDO_ERRORS = 0.1
_STEEPNESS = 0.35


def _shape(chances: Floats) -> Floats:
    """Near an end of the scale, graded scores vary less than in proportion to a coin's variance."""
    return np.power(4 * chances * (1 - chances), _STEEPNESS)


@dataclass(frozen=True, eq=False)
class Calibrated:
    """A predictor whose variances are scaled to the errors that it has made.

    For right-or-wrong scores it changes nothing: their variance follows from their mean.
    """

    inner: Predictor
    history: History | None = None
    seen: int = 0
    graded: bool = False
    squared_errors: float = 0.0
    coin_variances: float = 0.0

    @cached_property
    def forecast(self) -> Forecast:
        if not self.graded:
            return self.inner.forecast
        dispersion = (self.squared_errors + _PSEUDO_ERRORS) / (self.coin_variances + 2 * _PSEUDO_ERRORS)
        chances, noise = self.inner.forecast.mean, self.history.relative_noise if self.history else 1.0
        return Forecast.of_chances(chances, np.minimum(dispersion * _shape(chances) * noise, 1.0))

    def after(self, asked: Integers, scores: Floats, clues: Clues = NO_CLUES) -> "Calibrated":
        new, foreseen = scores[self.seen :, 0], self.inner.forecast.mean[asked[self.seen :]]
        return replace(
            self,
            inner=self.inner.after(asked, scores, clues),
            seen=len(asked),
            graded=self.graded or bool((new % 1).any()),
            squared_errors=_FADING * self.squared_errors + float(np.square(new - foreseen).sum()),
            coin_variances=_FADING * self.coin_variances
            + float(_shape(foreseen) * foreseen @ (1 - foreseen)),
        )
