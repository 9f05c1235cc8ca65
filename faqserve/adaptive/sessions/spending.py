"""What a session has spent, and how many more calls a cap has room for."""

import math
from typing import NamedTuple

from faqserve.adaptive.sessions.observations import Observation
from faqserve.adaptive.tuning import TUNING

PRICING_WAVES = 2
"""Where no call's price has a bound, one call goes alone and then only a few."""


class Amount(NamedTuple):
    """Money or tokens, over the observations that state them."""

    calls: int = 0
    total: float = 0.0
    largest: float = 0.0
    paid: int = 0
    """The calls that were not free. A failed or a cached one says nothing of what the next will cost."""

    def plus(self, amount: float | None) -> "Amount":
        """Add one call's amount. None, for a call that stated none, changes nothing."""
        if amount is None:
            return self
        return Amount(
            self.calls + 1, self.total + amount, max(self.largest, amount), self.paid + (amount > 0)
        )


def calls_within(room: float, largest: float, paid: int, bound: float | None) -> float:
    """How many calls may be out at once with `room` left under a cap.

    `bound` is the most that a call can take, if that is known. Otherwise each call is taken to be as dear as
    `largest`, the dearest of the `paid` ones so far, and dearer while those are few. The first goes alone.
    """
    if bound is not None:
        return max(math.floor(min(room / max(bound, largest), 2**53)), 0)
    if room < largest:
        return 0
    if not largest:
        return 1
    return 1 + math.floor(min((room / largest - 1) / (1 + TUNING.price_doubt / max(paid, 1)), 2**53))


class Spent(NamedTuple):
    """What a session has asked and paid so far."""

    questions: int = 0
    """The draws that have an observation from some model."""
    in_flight: int = 0
    """The observations that are still to come."""
    cost: Amount = Amount()
    tokens: Amount = Amount()
    typical_cost: tuple[float, float] = (0.0, 0.0)
    """The sums of the draws' weights, and of weights times costs. They undo the unequal chances."""
    priced: frozenset[int] = frozenset()
    """The models that have stated a cost."""
    asked: int = 0
    answered: int = 0
    """These two are the draws that went out, and those of them that have all their scores."""
    waves: int = 0
    """How often a draw was made with none out, since the start or the latest extension."""

    def with_draw(self, calls: int, begins_a_wave: bool) -> "Spent":
        """Add a draw that takes so many calls."""
        return self._replace(
            in_flight=self.in_flight + calls, asked=self.asked + 1, waves=self.waves + begins_a_wave
        )

    def with_score(self, observation: Observation, first: bool, last: bool, weight: float) -> "Spent":
        """Add one model's score for a draw.

        `first` and `last` are its place among its draw's scores. `weight` undoes the draw's chance.
        """
        (weights, weighted_costs), priced = self.typical_cost, self.priced
        if observation.cost is not None:
            weights, weighted_costs = weights + weight, weighted_costs + weight * observation.cost
            priced |= {observation.model}
        return Spent(
            self.questions + first,
            self.in_flight - 1,
            self.cost.plus(observation.cost),
            self.tokens.plus(observation.tokens),
            (weights, weighted_costs),
            priced,
            self.asked,
            self.answered + last,
            self.waves,
        )
