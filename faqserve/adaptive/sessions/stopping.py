"""The rules that end a session. The first one that holds gives the reason."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from faqserve.adaptive.inference.estimator import ROUNDING, Estimator
from faqserve.adaptive.inference.random_sample import labels_for_width
from faqserve.adaptive.sessions.settings import Settings
from faqserve.adaptive.sessions.spending import Amount, Spent

StopReason = Literal["budget", "width", "decided", "exhausted", "stopped", "cost", "tokens"]

FEWEST_LABELS_FOR_A_WIDTH = 30
"""With fewer, the fixed interval's width is too rough to stop on or to compare with a random sample's."""
_MOST_REPEATS_PER_QUESTION = 100


class StopRule:
    reason: StopReason

    def holds(self, estimator: Estimator, spent: Spent) -> bool:
        raise NotImplementedError

    def allows_a_draw(self, draws: int, calls: int, spent: Spent) -> bool:
        """Whether there is room, after so many draws, for one that takes so many calls."""
        return True

    def labels_in_all(self, estimator: Estimator, spent: Spent) -> int | None:
        """About how many labels the session will have when the rule holds, if that can be foreseen."""
        return None


class Exhausted(StopRule):
    reason = "exhausted"

    def holds(self, estimator: Estimator, spent: Spent) -> bool:
        return estimator.exhausted


class Decided(StopRule):
    reason = "decided"

    def holds(self, estimator: Estimator, spent: Spent) -> bool:
        return estimator.verdict() is not None


@dataclass
class Width(StopRule):
    width: float
    """On the bank's scale."""
    reason = "width"

    def holds(self, estimator: Estimator, spent: Spent) -> bool:
        if estimator.labels < FEWEST_LABELS_FOR_A_WIDTH:
            return False
        span = estimator.estimand.scale.span
        return estimator.width_to_stop_on() * span <= self.width - ROUNDING * min(span, 1.0)

    def labels_in_all(self, estimator: Estimator, spent: Spent) -> int:
        estimand, labels = estimator.estimand, estimator.labels
        wanted, questions = self.width / estimand.scale.span, estimator.most_labels or estimand.questions
        if labels < 2:
            # With nothing to go by, assume the hardest case.
            total = labels_for_width(0.5, wanted / (1 - estimand.lowest), questions, estimator.level)
        else:
            # The squared width falls as 1/labels − 1/questions.
            low, high = estimator.fixed_interval()
            ratio = (wanted / max(high - low, ROUNDING)) ** 2
            total = math.ceil(1 / (ratio * max(1 / labels - 1 / questions, 0) + 1 / questions))
        return max(total, FEWEST_LABELS_FOR_A_WIDTH)


@dataclass
class Budget(StopRule):
    labels: int
    reason = "budget"

    def holds(self, estimator: Estimator, spent: Spent) -> bool:
        return estimator.labels >= self.labels

    def allows_a_draw(self, draws: int, calls: int, spent: Spent) -> bool:
        return draws < self.labels

    def labels_in_all(self, estimator: Estimator, spent: Spent) -> int:
        return self.labels


@dataclass
class Cap(StopRule):
    """On money or on tokens. It holds once nothing is in flight and one more draw might not fit."""

    reason: Literal["cost", "tokens"]
    most: float

    def holds(self, estimator: Estimator, spent: Spent) -> bool:
        return not spent.in_flight and not self.allows_a_draw(0, estimator.estimand.models, spent)

    def allows_a_draw(self, draws: int, calls: int, spent: Spent) -> bool:
        amount: Amount = getattr(spent, self.reason)
        # While few prices are known, few calls are out: never more than have been paid for.
        if spent.in_flight >= max(amount.paid, 1):
            return False
        # Dear calls come back last, so each one that is out is taken to be as dear as the dearest so far.
        return amount.total + (spent.in_flight + calls) * amount.largest <= self.most * (1 + 1e-9)

    def labels_in_all(self, estimator: Estimator, spent: Spent) -> int | None:
        amount: Amount = getattr(spent, self.reason)
        return int(min(spent.questions * self.most / amount.total, 2**53)) if amount.total else None


@dataclass
class NothingSpent(StopRule):
    """Free calls never reach a cap, so a sampled session with no other limit ends with one full run."""

    caps: Sequence[Cap]
    reason = "budget"

    def holds(self, estimator: Estimator, spent: Spent) -> bool:
        free = not any(getattr(spent, cap.reason).paid for cap in self.caps)
        return free and not spent.in_flight and estimator.labels >= estimator.estimand.questions


class OnlyRepeats(StopRule):
    """Draws with replacement could otherwise wait for a very light question without end."""

    reason = "budget"

    def holds(self, estimator: Estimator, spent: Spent) -> bool:
        return estimator.repeats >= _MOST_REPEATS_PER_QUESTION * estimator.estimand.questions


@dataclass
class Ended(StopRule):
    """By hand, or by the session's study."""

    reason: StopReason = "stopped"

    def holds(self, estimator: Estimator, spent: Spent) -> bool:
        return True


@dataclass
class Allowance(StopRule):
    """A study's member rests at so many draws, and does not finish."""

    draws: int

    def holds(self, estimator: Estimator, spent: Spent) -> bool:
        return False

    def allows_a_draw(self, draws: int, calls: int, spent: Spent) -> bool:
        return draws < self.draws


def rules_for(settings: Settings, questions: int) -> tuple[StopRule, ...]:
    if settings.member:
        own = (None if settings.sampled else Exhausted(), None if settings.threshold is None else Decided())
        return (*filter(None, own), Allowance(0))
    budget = questions if settings.sampled and settings.open_ended else settings.budget
    caps = [
        *([] if settings.max_cost is None else [Cap("cost", settings.max_cost)]),
        *([] if settings.max_tokens_total is None else [Cap("tokens", settings.max_tokens_total)]),
    ]
    only_caps = settings.sampled and budget is None and settings.width is None
    rules = (
        None if settings.sampled else Exhausted(),
        None if settings.threshold is None else Decided(),
        None if settings.width is None else Width(settings.width),
        None if budget is None else Budget(budget),
        *caps,
        NothingSpent(caps) if only_caps else None,
        OnlyRepeats(),
    )
    return tuple(filter(None, rules))


def reason_to_stop(rules: Sequence[StopRule], estimator: Estimator, spent: Spent) -> StopReason | None:
    for rule in rules:
        if rule.holds(estimator, spent):
            return rule.reason
    return None
