"""What a session has spent."""

from typing import NamedTuple


class Amount(NamedTuple):
    """Money or tokens, over the observations that state them."""

    calls: int = 0
    total: float = 0.0
    largest: float = 0.0
    paid: int = 0
    """The calls that were not free. A failed or a cached one says nothing of what the next will cost."""

    def plus(self, amount: float | None) -> "Amount":
        if amount is None:
            return self
        return Amount(
            self.calls + 1, self.total + amount, max(self.largest, amount), self.paid + (amount > 0)
        )


class Spent(NamedTuple):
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
