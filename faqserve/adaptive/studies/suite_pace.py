"""How wide a suite's rounds are, given what it costs to wait for one. No interval rests on any of this."""

import math
from collections.abc import Callable
from typing import NamedTuple

from faqserve.adaptive.studies.pacing import stride
from faqserve.adaptive.tuning import TUNING

# These were set on rows inside the histories, never on held-out rows.
_FIRST_ROUND = 10
"""Labels for each task."""
_OPENING = 0.9
"""With many slots, the first round has this many calls for each that a round's wait is worth."""
_GROWTH, _GROWTH_WITH_A_GATE = 1.6, 1.25
_STRIDES, _STRIDES_WITH_A_GATE, _STRIDES_OF_GATED_TASKS = 2.0, 1.0, 4.0
_LEAST_ERRORS, _MOST_ERRORS = -1.0, 1.5
_LEAST_TOP_UP, _TOP_UP = 0.01, 0.05
"""As shares of the labels so far, where rounds are cheap and where they are dear."""
_FIRST_WAVE = 0.2
"""As a share of the whole run."""
_MIDDLE_WAVE, _LAST_WAVE = 0.5, 1.8
"""Standard errors of the forecast: under it, and over it."""
_HOPE = 0.7
"""A gate's round goes as far as a verdict needs, if the gap is this many errors wider than it seems."""
_DEAR = 0.05
"""As a share of the calls so far, the price from which on a gate's rounds follow that forecast."""
_LEARNING = 1.1
"""Forecasts of a width run high by about this many of their errors, since the predictors go on learning."""


class SuitePace(NamedTuple):
    """Sizes a suite's rounds, given what it costs to wait for one."""

    price: float
    """Of one more round, in calls."""
    waves: float
    """How many rounds are left."""

    def first_round(self, tasks: int, fewest: float, usual: float, most: float) -> float:
        """The first round's calls, in a run that takes at least `fewest`, at worst `most`, and else about
        `usual`.
        """
        if self.waves == 1:
            return most
        size = max(_FIRST_ROUND * tasks, min(_OPENING * self.price, fewest))
        if math.isinf(self.waves):
            return size
        return max(size, min(fewest, usual / self.waves), _FIRST_WAVE * usual / (self.waves - 1))

    def longest_round(self, labels: int, gated: bool) -> float:
        """The most calls that the next round may have, after so many labels.

        That bounds what a forecast from few labels can waste. With waves there is no bound.
        """
        if not math.isinf(self.waves):
            return math.inf
        growth, strides = (_GROWTH_WITH_A_GATE, _STRIDES_WITH_A_GATE) if gated else (_GROWTH, _STRIDES)
        return max((growth - 1) * labels, strides * stride(labels, self.price))

    def step_of_a_gated_task(self, labels: int, of_all: int, tasks: int) -> float:
        """The usual further labels in a round, for a task that has a threshold of its own.

        It can be long, since a task with a bar of its own sends no more than it expects to need.
        """
        return max(
            (_GROWTH_WITH_A_GATE - 1) * labels, _STRIDES_OF_GATED_TASKS * stride(of_all, self.price) / tasks
        )

    def to_a_width(self, labels: int, needed: Callable[[float], float], widths: int = 1) -> float:
        """The further labels that the next round needs for a width.

        `needed` gives the labels in all, if the variance turns out so many times as large.

        Going too far wastes calls, and falling short costs a round. The two balance where the normal
        distribution's Φ/φ is the round's price over the forecast's error, and Φ/φ is near 1.25·e^z. The last
        wave has a wider margin the more `widths` it has to reach at once.
        """
        forecast = max(needed(1.0), labels + 1)
        doubt = math.sqrt(TUNING.kurtosis * (1 / labels - 1 / forecast))
        errors = math.log(self.price / (1.25 * doubt * forecast) + 1e-9) - _LEARNING
        errors = min(max(errors, _LEAST_ERRORS), _MOST_ERRORS)
        if not math.isinf(self.waves):
            margin = math.sqrt(_LAST_WAVE**2 + 2 * math.log(widths))
            errors = margin if self.waves == 1 else -_MIDDLE_WAVE
        spare = _TOP_UP * labels
        least = errors * spare if self.waves == 1 else max(_LEAST_TOP_UP * labels, min(spare, self.price))
        return max(needed(math.exp(errors * doubt)) - labels, least)

    def to_a_verdict(self, labels: int, needed: Callable[[float], float], step: float) -> float:
        """The further labels that the next round needs for a verdict.

        `needed` gives the labels in all, if the gap is so many standard errors wider than it seems.

        `step` is a usual round. One is longer where even the hopeful end of the interval needs more.
        """
        if self.waves == 1:
            return max(needed(-_LAST_WAVE) - labels, _TOP_UP * labels)
        if not math.isinf(self.waves):
            return max(needed(_MIDDLE_WAVE) - labels, (_GROWTH_WITH_A_GATE - 1) * labels)
        return max(needed(_HOPE) - labels, step) if self.price > _DEAR * labels else step
