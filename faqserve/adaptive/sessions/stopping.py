"""The rules that end a session. The first one that holds gives the reason."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from faqserve.adaptive.inference.estimator import ROUNDING, Estimator
from faqserve.adaptive.inference.hull import Hull
from faqserve.adaptive.inference.projection import Projection
from faqserve.adaptive.sessions.settings import Settings
from faqserve.adaptive.sessions.spending import Amount, Spent, calls_within

StopReason = Literal[
    "budget", "width", "decided", "exhausted", "stopped", "cost", "tokens", "waves", "series", "reference"
]

FEWEST_LABELS_FOR_A_WIDTH = 30
"""With fewer, the fixed interval's width is too rough to stop on or to compare with a random sample's."""
_MOST_REPEATS_PER_QUESTION = 100


class StopRule:
    """A condition that ends a session, and may limit how far it draws."""

    reason: StopReason

    def holds(self, hull: Hull, spent: Spent) -> bool:
        """Whether the session should end now."""
        raise NotImplementedError

    def most_draws(self, draws: int, hull: Hull, spent: Spent) -> float:
        """How many draws in all the rule has room for, now that so many have been made."""
        return math.inf

    def labels_in_all(self, estimator: Estimator, spent: Spent) -> int | None:
        """About how many labels the session will have when the rule holds, if that can be foreseen."""
        return None


class Exhausted(StopRule):
    """Stops once every question has a score."""

    reason = "exhausted"

    def holds(self, hull: Hull, spent: Spent) -> bool:
        return hull.exhausted


class Decided(StopRule):
    """Stops once the score is shown to lie above or below the threshold."""

    reason = "decided"

    def holds(self, hull: Hull, spent: Spent) -> bool:
        return hull.verdict() is not None


@dataclass
class Width(StopRule):
    """Stops once the interval that will be quoted is narrow enough, with every score that is back counted."""

    width: float
    """On the bank's scale."""
    reason = "width"

    def holds(self, hull: Hull, spent: Spent) -> bool:
        estimator = hull.lowest
        # Once every question has been paid for, the exact score is worth the wait.
        nearly_exact = (
            spent.in_flight and not estimator.most_labels and spent.asked == estimator.estimand.questions
        )
        return not nearly_exact and hull.labels >= spent.answered and self.is_reached(hull)

    def is_reached(self, reading: Hull | Estimator) -> bool:
        """Whether the interval is narrow enough, and rests on enough labels to trust its width."""
        if reading.labels < FEWEST_LABELS_FOR_A_WIDTH:
            return False
        span = reading.estimand.scale.span
        return reading.width_to_stop_on() * span <= self.width - ROUNDING * min(span, 1.0)

    def labels_in_all(self, estimator: Estimator, spent: Spent) -> int:
        labels = Projection(estimator).labels_for_width(self.width / estimator.estimand.scale.span)
        return max(math.ceil(labels), FEWEST_LABELS_FOR_A_WIDTH)


@dataclass
class Budget(StopRule):
    """Stops at so many labels."""

    labels: int
    reason = "budget"

    def holds(self, hull: Hull, spent: Spent) -> bool:
        return hull.labels >= self.labels

    def most_draws(self, draws: int, hull: Hull, spent: Spent) -> float:
        return self.labels

    def labels_in_all(self, estimator: Estimator, spent: Spent) -> int:
        return self.labels


@dataclass
class Cap(StopRule):
    """Stops at a limit on money or on tokens, once nothing is in flight and one more draw might not fit."""

    reason: Literal["cost", "tokens"]
    most: float
    bound: float | None = None
    """The most that one call can take, if that is known."""

    def room_after(self, spent: float) -> float:
        """What is left under the cap once this much is spent. A call that fits but for rounding fits."""
        return self.most * (1 + 1e-9) - spent

    def holds(self, hull: Hull, spent: Spent) -> bool:
        return not spent.in_flight and self.most_draws(0, hull, spent) < 1

    def most_draws(self, draws: int, hull: Hull, spent: Spent) -> float:
        amount: Amount = getattr(spent, self.reason)
        room, models = self.room_after(amount.total), hull.estimand.models
        # Cheap calls come back first, so only the counted ones show how far prices can be trusted.
        paid = min(amount.paid, models * hull.labels)
        calls = calls_within(room, amount.largest, paid, self.bound)
        if self.bound is None and not spent.in_flight and room >= models * amount.largest:
            calls = max(calls, models)
        most = draws + (calls - spent.in_flight) // models
        if self.bound is not None or not spent.in_flight:
            return most
        # The call that has been out longest may be the dearest, so the run never gets far ahead of it.
        return min(most, hull.unbroken.labels + calls // models)

    def labels_in_all(self, estimator: Estimator, spent: Spent) -> int | None:
        amount: Amount = getattr(spent, self.reason)
        return int(min(spent.questions * self.most / amount.total, 2**53)) if amount.total else None


@dataclass
class NothingSpent(StopRule):
    """Stops a sampled session after one full run if its calls are free and it has no limit but caps."""

    caps: Sequence[Cap]
    reason = "budget"

    def holds(self, hull: Hull, spent: Spent) -> bool:
        return not spent.in_flight and hull.labels >= self.most_draws(0, hull, spent)

    def most_draws(self, draws: int, hull: Hull, spent: Spent) -> float:
        return (
            math.inf if any(getattr(spent, cap.reason).paid for cap in self.caps) else hull.estimand.questions
        )


class OnlyRepeats(StopRule):
    """Stops draws with replacement that might wait for a very light question without end."""

    reason = "budget"

    def holds(self, hull: Hull, spent: Spent) -> bool:
        return hull.lowest.repeats >= _MOST_REPEATS_PER_QUESTION * hull.estimand.questions


@dataclass
class Waves(StopRule):
    """Stops once the last wave is scored, if that has reached no other rule."""

    waves: int
    reason = "waves"

    def holds(self, hull: Hull, spent: Spent) -> bool:
        return not spent.in_flight and spent.waves >= self.waves


@dataclass
class Allowance(StopRule):
    """Pauses a study's member at so many draws. It never ends the session."""

    draws: int

    def holds(self, hull: Hull, spent: Spent) -> bool:
        return False

    def most_draws(self, draws: int, hull: Hull, spent: Spent) -> float:
        return self.draws


class Capped(Protocol):
    """The settings of a session or of a study."""

    @property
    def max_cost(self) -> float | None: ...
    @property
    def max_call_cost(self) -> float | None: ...
    @property
    def max_tokens_total(self) -> int | None: ...
    @property
    def max_call_tokens(self) -> int | None: ...


def caps_of(settings: Capped) -> list[Cap]:
    """The caps on money and on tokens that the settings have."""
    caps = [
        settings.max_cost and Cap("cost", settings.max_cost, settings.max_call_cost),
        settings.max_tokens_total and Cap("tokens", settings.max_tokens_total, settings.max_call_tokens),
    ]
    return [cap for cap in caps if isinstance(cap, Cap)]


def rules_for(settings: Settings, questions: int) -> tuple[StopRule, ...]:
    """The stop rules of a session with these settings, in the order in which they are tried."""
    decisive = (None if settings.sampled else Exhausted(), None if settings.threshold is None else Decided())
    if settings.member:
        return (*filter(None, decisive), Allowance(0))
    budget = questions if settings.sampled and settings.open_ended else settings.budget
    only_caps = settings.sampled and budget is None and settings.width is None
    rules = (
        *decisive,
        None if settings.width is None else Width(settings.width),
        None if budget is None else Budget(budget),
        *caps_of(settings),
        NothingSpent(caps_of(settings)) if only_caps else None,
        OnlyRepeats(),
        None if settings.waves is None else Waves(settings.waves),
    )
    return tuple(filter(None, rules))


def reason_to_stop(rules: Sequence[StopRule], hull: Hull, spent: Spent) -> StopReason | None:
    """The reason of the first rule that holds, or None."""
    return next((rule.reason for rule in rules if rule.holds(hull, spent)), None)
