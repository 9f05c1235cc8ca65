"""The rules that end a session. The first one that holds gives the reason."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from faqserve.adaptive.inference.estimator import ROUNDING, Estimator
from faqserve.adaptive.inference.random_sample import labels_for_width
from faqserve.adaptive.sessions.settings import Options

StopReason = Literal["budget", "width", "decided", "exhausted", "stopped"]

FEWEST_LABELS_FOR_A_WIDTH = 30
"""With fewer, the fixed interval's width is too rough to stop on or to compare with a random sample's."""
_MOST_REPEATS_PER_QUESTION = 100


class StopRule:
    reason: StopReason
    most_draws: float = math.inf
    """No draw is made past this many, so that none is paid for in vain."""

    def holds(self, estimator: Estimator) -> bool:
        raise NotImplementedError

    def labels_in_all(self, estimator: Estimator) -> int | None:
        """About how many labels the session will have when the rule holds, if that can be foreseen."""
        return None


class Exhausted(StopRule):
    reason = "exhausted"

    def holds(self, estimator: Estimator) -> bool:
        return estimator.exhausted


class Decided(StopRule):
    reason = "decided"

    def holds(self, estimator: Estimator) -> bool:
        return estimator.verdict() is not None


@dataclass
class Width(StopRule):
    width: float
    """On the bank's scale."""
    reason = "width"

    def holds(self, estimator: Estimator) -> bool:
        if estimator.labels < FEWEST_LABELS_FOR_A_WIDTH:
            return False
        span = estimator.estimand.scale.span
        return estimator.width_to_stop_on() * span <= self.width - ROUNDING * min(span, 1.0)

    def labels_in_all(self, estimator: Estimator) -> int:
        estimand, labels = estimator.estimand, estimator.labels
        wanted, questions = self.width / estimand.scale.span, estimand.questions
        if labels < 2:
            # With nothing to go by, assume the hardest case.
            total = labels_for_width(0.5, wanted / (1 - estimand.lowest), questions, estimator.level)
        else:
            # The squared width falls as 1/labels − 1/questions.
            low, high = estimator.fixed_interval()
            ratio = (wanted / max(high - low, ROUNDING)) ** 2
            total = math.ceil(1 / (ratio * max(1 / labels - 1 / questions, 0) + 1 / questions))
        return max(total, FEWEST_LABELS_FOR_A_WIDTH)


class Budget(StopRule):
    reason = "budget"

    def __init__(self, labels: int) -> None:
        self.most_draws = self._labels = labels

    def holds(self, estimator: Estimator) -> bool:
        return estimator.labels >= self._labels

    def labels_in_all(self, estimator: Estimator) -> int:
        return self._labels


class OnlyRepeats(StopRule):
    """Draws with replacement could otherwise wait for a very light question without end."""

    reason = "budget"

    def holds(self, estimator: Estimator) -> bool:
        return estimator.repeats >= _MOST_REPEATS_PER_QUESTION * estimator.estimand.questions


class ByHand(StopRule):
    reason = "stopped"

    def holds(self, estimator: Estimator) -> bool:
        return True


def rules_for(options: Options) -> tuple[StopRule, ...]:
    rules = (
        Exhausted(),
        None if options.threshold is None else Decided(),
        None if options.width is None else Width(options.width),
        None if options.budget is None else Budget(options.budget),
        OnlyRepeats(),
    )
    return tuple(filter(None, rules))


def reason_to_stop(rules: Sequence[StopRule], estimator: Estimator) -> StopReason | None:
    for rule in rules:
        if rule.holds(estimator):
            return rule.reason
    return None
