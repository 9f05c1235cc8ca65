"""Learns each question's own rate from its samples, so that repeats go to the unsettled questions."""

from dataclasses import dataclass

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers
from faqserve.adaptive.predictors.forecast import NO_CLUES, Clues, Forecast, Predictor

_PSEUDO_COUNTS = np.array([0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0])
_USUAL_PSEUDO_COUNT = 3.0
# How little each is believed before any repeat, in squared errors.
_DOUBTS = 0.3 * np.log(_PSEUDO_COUNTS / _USUAL_PSEUDO_COUNT) ** 2
# A question that has always scored alike may still surprise.
_LEAST_VARIANCE = 1e-4
_FEWEST_REPEATS = 15


@dataclass(frozen=True, eq=False)
class Rates:
    """Predicts each question's rate of right answers for a model that samples.

    Another predictor's forecast counts as a few samples of each question, beside the real ones.
    """

    general: Predictor
    forecast: Forecast
    samples: Floats
    """How many samples of each question its forecast is worth."""

    @classmethod
    def before_labels(cls, general: Predictor) -> "Rates":
        """Start from another predictor's forecast."""
        return cls(general, general.forecast, np.full(len(general.forecast.mean), _PSEUDO_COUNTS[-1]))

    def after(self, asked: Integers, scores: Floats, clues: Clues = NO_CLUES) -> "Rates":
        general = self.general.after(asked, scores, clues)
        prior, outcomes = general.forecast, scores[:, 0] - scores[:, 1:].sum(axis=1)
        errors = outcomes - prior.mean[asked]
        count, first, second, third = (
            np.bincount(asked, errors**power, len(prior.mean)) for power in range(4)
        )
        # The pseudo-count is the one that best predicts each sample from the question's others.
        guesses = (first[asked] - errors) / (_PSEUDO_COUNTS[:, None] + count[asked] - 1)
        pseudo_count = _PSEUDO_COUNTS[(np.square(errors - guesses).sum(axis=1) + _DOUBTS).argmin()]
        total = pseudo_count + count
        shift, square = first / total, (pseudo_count * prior.variance + second) / total
        skew = (pseudo_count * prior.skew + third) / total - 3 * shift * square + 2 * shift**3
        chances = (pseudo_count * prior.chances + np.bincount(asked, scores[:, 0], len(total))) / total
        # Until repeats show that the questions differ in more than the forecast, all errors count as noise.
        samples = (
            total if len(asked) - np.count_nonzero(count) >= _FEWEST_REPEATS else count + _PSEUDO_COUNTS[-1]
        )
        variance = np.maximum(square - shift**2, _LEAST_VARIANCE)
        return Rates(general, Forecast(prior.mean + shift, variance, skew, chances), samples)
