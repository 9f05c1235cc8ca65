"""What a session has spent, and whether a cap leaves room for more."""

import math
from typing import NamedTuple


class Amount(NamedTuple):
    """Money or tokens, over the observations that state them."""

    calls: int = 0
    total: float = 0.0
    squares: float = 0.0
    largest: float = 0.0

    def plus(self, amount: float | None) -> "Amount":
        if amount is None:
            return self
        return Amount(
            self.calls + 1, self.total + amount, self.squares + amount**2, max(self.largest, amount)
        )

    def allowance(self, calls: int) -> float:
        """What so many more calls will seldom exceed. One of them may be as dear as the dearest so far."""
        mean = self.total / self.calls
        spread = math.sqrt(max(self.squares / self.calls - mean**2, 0.0))
        return calls * mean + max(self.largest - mean, 2 * spread * math.sqrt(calls + calls**2 / self.calls))


class Spent(NamedTuple):
    questions: int = 0
    """The draws that have an observation from some model."""
    in_flight: int = 0
    """The observations that are still to come."""
    cost: Amount = Amount()
    tokens: Amount = Amount()
    typical_cost: tuple[float, float] = (0.0, 0.0)
    """The sums of the draws' weights, and of weights times costs. They undo the unequal chances."""
