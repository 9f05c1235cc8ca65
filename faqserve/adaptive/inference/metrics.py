"""Further metrics from the draws that the first one steered.

A draw's chance and its prediction of the first metric are known. A straight line, fitted to the labels before
the draw, turns that into a prediction of another metric, which gives the draw as that metric sees it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.inference.estimator import Estimator, within
from faqserve.adaptive.sampling.draws import Draw

# Before any label, a metric is taken to follow the first one this loosely, with the weight of so many labels.
_FIRST_LINE, _LINE_WEIGHT = np.array([0.2, 0.8]), 1.5


class Labelled(NamedTuple):
    """A session's labelled draws."""

    draws: Sequence[Draw]
    repeats: Sequence[bool]
    outcomes: Floats
    """The first metric's."""
    estimator_at: Callable[[float], Estimator]
    """An empty estimator of the session's kind, for a level."""
    level: float

    def mean(self, outcomes: Floats, anytime: bool) -> tuple[float, float, float]:
        """Estimate the mean of another metric's outcomes. Return it and its interval."""
        estimator = self.replayed(outcomes, self.level)
        low, high = estimator.anytime_interval() if anytime else estimator.fixed_interval()
        return within(estimator.unclipped, low, high), low, high

    def ratio(self, parts: Floats, wholes: Floats, anytime: bool) -> tuple[float | None, float, float]:
        """Estimate the ratio of two means, where 0 ≤ part ≤ whole ≤ 1. Return it and its interval."""
        # The anytime interval of the ratio needs those of the part and of the rest to hold together.
        both = [self.replayed(outcomes, (1 + self.level) / 2) for outcomes in (parts, wholes - parts)]
        part, rest = (within(one.unclipped, *one.possible()) for one in both)
        if not wholes.any() or part + rest <= 0:
            return None, 0.0, 1.0
        ratio = part / (part + rest)
        if anytime:
            (least, most), (least_rest, most_rest) = (one.anytime_interval() for one in both)
            low, high = least / max(least + most_rest, 1e-300), most / max(most + least_rest, 1e-300)
        else:
            # These outcomes lie in [0, 1], and their mean is `ratio` if and only if that is the true one.
            _, *ends = self.mean(ratio + parts - ratio * wholes, anytime=False)
            low, high = (within(ratio + (end - ratio) / (part + rest), 0.0, 1.0) for end in ends)
        return within(ratio, low, high), low, high

    def replayed(self, outcomes: Floats, level: float) -> Estimator:
        """An estimator that has taken the session's draws with another metric's outcomes."""
        estimator = self.estimator_at(level)
        lowest, draws = estimator.estimand.lowest, self.draws
        span = 1 - lowest
        predictions, importance = np.array([(d.prediction, d.share / d.probability) for d in draws]).T
        # Predictions and outcomes as positions from 0 to 1. The line is given by its values at both ends.
        seen, position = (outcomes - lowest) / span, (predictions - lowest) / span
        features = np.column_stack([1 - position, position])
        squares = np.array([np.zeros(len(draws)), np.square(importance * (self.outcomes - predictions))])
        basis, open_share = -1, 1.0
        for draw, repeat, outcome in zip(draws, self.repeats, outcomes.tolist(), strict=True):
            if draw.basis != basis:
                basis = draw.basis
                past = features[:basis]
                normal = past.T @ past + _LINE_WEIGHT * np.eye(2)
                line = np.linalg.solve(normal, past.T @ seen[:basis] + _LINE_WEIGHT * _FIRST_LINE)
                bottom, top = line.clip(0, 1).tolist()
                further, first = (squares[:, :basis].sum(axis=1) + 0.5).tolist()
                lean = 1 - 2 * (float(seen[:basis].sum()) + 0.5) / (basis + 1)
            slope, shift = top - bottom, lowest + span * bottom - (top - bottom) * lowest
            prediction, variance = shift + slope * draw.prediction, draw.variance * further / first
            # The part that the first metric does not explain is as skewed as a coin with the metric's mean.
            shared = max(slope, 0.0)
            skew = shared * draw.skew * further / first + (1 - shared) * lean * variance * open_share
            as_seen = replace(
                draw,
                prediction=prediction,
                expected=shift * open_share + slope * draw.expected,
                fall=bottom * draw.rise + top * draw.fall,
                rise=(1 - bottom) * draw.rise + (1 - top) * draw.fall,
                variance=variance,
                skew=skew if estimator.estimand.models == 1 else 0.0,
                sweep=draw.sweep and draw.sweep._replace(variance=draw.sweep.variance * further / first),
            )
            estimator.add(as_seen, outcome, repeat)
            squares[0, draw.index] = (importance[draw.index] * (outcome - prediction)) ** 2
            open_share -= draw.share * (not estimator.with_replacement)
        return estimator
