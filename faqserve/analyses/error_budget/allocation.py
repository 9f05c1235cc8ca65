"""The whole numbers of items, facet levels and repeats that buy the least error.

Variance is a/n + b and cost is c·n + d in the number of items n, so every choice of the other numbers is
tried, and n follows in closed form. The result is that of an exhaustive search.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from faqserve.analyses.columns import Floats
from faqserve.errors import LimitError

MAX_DESIGNS = 2_000_000
_SLACK = 1e-9

Amounts = Sequence[tuple[frozenset[str], float]]
"""Variances or costs, each with the factors over whose combinations it is averaged or paid."""


@dataclass(frozen=True)
class Allocation:
    """One design of a study, with its cost and its error."""

    counts: dict[str, int]
    """How many of the item, of each facet, and of `repeats`."""
    cost: float
    error: float
    """The projected standard error of the mean."""


class Allocator:
    """Searches all designs for the best one within a budget, or the cheapest for an error."""

    def __init__(
        self, variances: Amounts, costs: Amounts, item: str, most_items: int, choices: Mapping[str, range]
    ):
        if (designs := math.prod(map(len, choices.values()))) > MAX_DESIGNS:
            raise LimitError(
                f"{designs:,} designs are more than the limit of {MAX_DESIGNS:,}: lower max_levels"
            )
        self._item, self._most_items = item, most_items
        grids = np.meshgrid(*(np.array(each, dtype=np.float64) for each in choices.values()), indexing="ij")
        self._grid = {name: grid.ravel() for name, grid in zip(choices, grids, strict=True)}

        def total(amounts: Amounts, power: int, with_item: bool) -> Floats:
            sums = np.zeros(designs)
            for factors, amount in amounts:
                if (item in factors) == with_item:
                    sums += amount * math.prod(self._grid[name] for name in sorted(factors - {item})) ** power
            return sums

        self._shrinking, self._floor = total(variances, -1, True), total(variances, -1, False)
        self._per_item, self._overhead = total(costs, 1, True), total(costs, 1, False)

    def best_for_budget(self, budget: float) -> Allocation | None:
        """Return the design with the least error, or None if the budget pays for none."""
        items = np.minimum(np.floor((budget - self._overhead) / self._per_item + _SLACK), self._most_items)
        return self._best(items, items >= 1, by_error=True)

    def cheapest_for_error(self, error: float) -> Allocation | None:
        """Return the cheapest design with at most this standard error, or None."""
        room = error**2 - self._floor
        items = np.maximum(np.ceil(self._shrinking / np.where(room > 0, room, np.inf) - _SLACK), 1)
        return self._best(items, (room > 0) & (items <= self._most_items), by_error=False)

    def least_error(self) -> float:
        """Return the least standard error that any design reaches."""
        return float(np.sqrt(self._shrinking / self._most_items + self._floor).min())

    def _best(self, items: Floats, allowed: np.ndarray, by_error: bool) -> Allocation | None:
        if not allowed.any():
            return None
        items = np.where(allowed, items, 1)
        variance, cost = self._shrinking / items + self._floor, self._per_item * items + self._overhead
        first, second = (variance, cost) if by_error else (cost, variance)
        tied = allowed & (first <= first[allowed].min() * (1 + 1e-12))
        best = int(np.argmin(np.where(tied, second, np.inf)))
        counts = {self._item: int(items[best])} | {name: int(grid[best]) for name, grid in self._grid.items()}
        return Allocation(counts, float(cost[best]), math.sqrt(variance[best]))
