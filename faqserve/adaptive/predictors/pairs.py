"""Predicts the difference between two models' scores on each question."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, log_likelihood
from faqserve.adaptive.predictors.forecast import NO_CLUES, Clues, Forecast, Predictor


@dataclass(frozen=True, eq=False)
class Pair:
    """Predicts the difference between two models' scores.

    Related models err together, so each one's own predictor overstates how they differ.

    How far to believe the gap between the two predictions, and whether the models disagree most where
    they are unsure, are therefore both learned from the labels.
    """

    model: Predictor
    baseline: Predictor
    differences: Floats
    foreseen: Floats
    """For each label, the two rows of `_signals` from before that label was known."""

    @classmethod
    def before_labels(cls, model: Predictor, baseline: Predictor) -> "Pair":
        """Start from each model's predictor, which may be the same one."""
        return cls(model, baseline, np.empty(0), np.empty((2, 0)))

    @cached_property
    def _signals(self) -> Floats:
        """The predicted gap, and the chance that two unrelated models disagree, both about their means."""
        first, second = self.model.forecast.mean, self.baseline.forecast.mean
        gap, disagreement = first - second, first + second - 2 * first * second
        return np.array([gap - gap.mean(), disagreement / disagreement.mean()])

    @cached_property
    def forecast(self) -> Forecast:
        (gap, unsureness), (past_gap, past_unsureness) = self._signals, self.foreseen
        differences, count = self.differences, len(self.differences)
        shift = differences.sum() / (count + 2)
        belief = np.clip(past_gap @ (differences - shift) / (past_gap @ past_gap + 0.3), 0, 1)
        mean = np.clip(shift + belief * gap, -1, 1)

        squares = differences**2
        rate = (squares.sum() + 0.25) / (count + 1)
        local_rate = (squares.sum() + 0.25) / (past_unsureness.sum() + 1)
        evidence = log_likelihood(local_rate * past_unsureness, squares) - log_likelihood(
            np.array(rate), squares
        )
        trust = 0.5 + 0.5 * np.tanh(evidence.sum() / 2)
        square = np.clip(rate + trust * (local_rate * unsureness - rate), 1e-4, 1)
        variance = np.maximum(square - mean**2, square / 4)
        return Forecast(mean, variance, np.zeros(len(mean)), self.model.forecast.mean)

    def after(self, asked: Integers, scores: Floats, clues: Clues = NO_CLUES) -> "Pair":
        foreseen = np.hstack([self.foreseen, self._signals[:, asked[len(self.differences) :]]])
        model = self.model.after(asked, scores[:, :1], clues.of_model(0))
        baseline = self.baseline.after(asked, scores[:, 1:], clues.of_model(1))
        return Pair(model, baseline, scores[:, 0] - scores[:, 1], foreseen)
