"""What a method is measured against. Each has the interval that a session's `random_labels` rests on."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.inference.random_sample import (
    ENDLESS,
    dispersion_in,
    guarded_interval,
    labels_for_width,
    random_sample_error,
    random_sample_width,
)
from faqserve.adaptive.sessions.stopping import FEWEST_LABELS_FOR_A_WIDTH

Model = tuple[float, float]
"""A model's mean and `dispersion_in` its scores, which are all that a yardstick's interval depends on."""


def model_of(shares: Floats, scores: Floats) -> Model:
    """Sum up a model's scores as their mean and their dispersion."""
    return min(float(shares @ scores), 1.0), dispersion_in(shares, scores)


@dataclass(frozen=True)
class RandomSample:
    """The usual yardstick: questions drawn at random, without repeats."""

    questions: int
    level: float

    def error(self, shares: Floats, scores: Floats, labels: int) -> float:
        """The true standard error of the mean of so many labels."""
        return random_sample_error(shares, scores, labels)

    def width(self, model: Model, labels: int) -> float:
        """The width of the interval after so many labels, if their mean is the model's."""
        mean, dispersion = model
        # A sample's own dispersion has a pseudo-count at the ends of the scale.
        most, extra = mean * (1 - mean), 0.25 / labels
        seen = 1.0 if dispersion == 1 else (dispersion * most + extra) / (most + extra)
        low, high = guarded_interval(mean, labels, self.questions, self.level, seen)
        asked = min(labels / self.questions, 1.0)
        return min(high, mean * asked + 1 - asked) - max(low, mean * asked)

    def mean_width(self, shares: Floats, scores: Floats, labels: int) -> float:
        """The width after so many labels, on average over the samples of these scores."""
        if (model := model_of(shares, scores))[1] < 1:
            return self.width(model, labels)
        return random_sample_width(shares, scores, labels, self.level)

    def textbook_width(self, shares: Floats, scores: Floats, labels: int) -> float:
        """The width of Wilson's interval for right-or-wrong scores, and else of Student's."""
        if dispersion_in(shares, scores) == 1:
            return self.mean_width(shares, scores, labels)
        quantile = float(stdtrit(max(labels - 1, 1), (1 + self.level) / 2))
        return 2 * quantile * self.error(shares, scores, labels)

    def labels(self, model: Model, width: float) -> int:
        """How many labels this width takes, if the sample may stop no sooner than a session."""
        fewest = min(FEWEST_LABELS_FOR_A_WIDTH, self.questions)
        if model[1] == 1:
            return max(labels_for_width(model[0], width, self.questions, self.level), fewest)
        return self._first_within(model, width, fewest, self.questions)

    def _first_within(self, model: Model, width: float, fewest: int, most: int) -> int:
        return bisect_left(
            range(most), True, lo=fewest, key=lambda labels: self.width(model, labels) <= width
        )

    def _sizes(self) -> Floats:
        return np.geomspace(1, self.questions, 40)

    def labels_for_mean_widths(self, shares: Floats, models: Floats) -> Callable[[float], float]:
        """Make a function from a width to the labels at which these models reach it on average."""
        sizes = np.unique(self._sizes().round().astype(int))[::-1]
        widths = [
            np.mean([self.mean_width(shares, scores, size) for scores in models]) for size in sizes.tolist()
        ]
        # Between two sizes, the squared width is very nearly a straight line in 1/size.
        return lambda width: 1 / float(np.interp(width**2, np.square(widths), 1 / sizes))


class EqualEpochs(RandomSample):
    """The yardstick for a model that samples: every question equally often. Its scores are rates."""

    def error(self, shares: Floats, scores: Floats, labels: int) -> float:
        noise = float(shares @ (scores * (1 - scores))) / labels
        return math.sqrt(super().error(shares, scores, labels) ** 2 + noise)

    def width(self, model: Model, labels: int) -> float:
        mean, between = model
        left = 1 - between * min(labels / self.questions, 1.0)
        low, high = guarded_interval(mean, labels, ENDLESS, self.level, left)
        return high - low

    def mean_width(self, shares: Floats, scores: Floats, labels: int) -> float:
        return self.width(model_of(shares, scores), labels)

    textbook_width = mean_width

    def labels(self, model: Model, width: float) -> int:
        return self._first_within(model, width, FEWEST_LABELS_FOR_A_WIDTH, ENDLESS)

    def _sizes(self) -> Floats:
        return np.append(np.geomspace(1, 1e8, 100), self.questions)


def yardstick_for(questions: int, level: float, sampled: bool) -> RandomSample:
    """Equal epochs for a model that samples, and else a random sample."""
    return (EqualEpochs if sampled else RandomSample)(questions, level)
