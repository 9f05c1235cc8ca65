"""Fixed factors and their interactions, in treatment coding with each first level as the reference."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import combinations, product

import numpy as np

from faqserve.analyses.columns import Factor, Floats, combine

Term = tuple[int, ...]
"""Positions of the factors that interact. The intercept has none."""


def terms_up_to(factors: Sequence[Factor], order: int) -> list[Term]:
    """List the intercept, the factors, and their interactions of up to `order` factors."""
    return [term for size in range(order + 1) for term in combinations(range(len(factors)), size)]


def count_columns(factors: Sequence[Factor], order: int) -> int:
    """Count the coefficients that the terms up to `order` need."""
    return sum(math.prod(len(factors[f].levels) - 1 for f in term) for term in terms_up_to(factors, order))


class FixedEffects:
    """The matrix of the fixed effects, and the contrasts that give means and tests."""

    def __init__(self, factors: Sequence[Factor], order: int, rows: int):
        self.factors = tuple(factors)
        self.terms = terms_up_to(factors, order)
        self.codes = combine(np.zeros(rows, dtype=np.int64), *(factor.codes for factor in factors))
        """Each row's combination of levels."""
        examples = np.unique(self.codes, return_index=True)[1]
        dummies = [np.eye(len(factor.levels))[factor.codes[examples], 1:] for factor in factors]
        self._blocks = [
            reduce(_row_products, (dummies[f] for f in term), np.ones((len(examples), 1)))
            for term in self.terms
        ]
        self.matrix: Floats = np.hstack(self._blocks)
        """A row for each combination that occurs."""

    def name(self, term: Term) -> str:
        """Name a term, as in `model:temperature`."""
        return ":".join(self.factors[f].name for f in term)

    def column_names(self) -> list[str]:
        """Name each coefficient."""
        levels = [[f"{factor.name}={level}" for level in factor.levels[1:]] for factor in self.factors]
        return [
            ":".join(each) or "intercept"
            for term in self.terms
            for each in product(*(levels[f] for f in term))
        ]

    def confounded(self) -> list[str]:
        """The first term that cannot be estimated, after the terms it is mixed up with. Empty if all can."""
        products = self.matrix.T @ self.matrix
        if np.linalg.matrix_rank(products, hermitian=True) == len(products):
            return []
        owners = np.repeat(np.arange(len(self.terms)), [block.shape[1] for block in self._blocks])
        for end in np.cumsum([block.shape[1] for block in self._blocks]):
            values, vectors = np.linalg.eigh(products[:end, :end])
            null = vectors[:, values < 1e-9 * values[-1]]
            if null.size:
                involved = {*owners[:end][np.abs(null).max(axis=1) > 1e-6], owners[end - 1]} - {0}
                return [self.name(self.terms[position]) for position in sorted(involved)]
        return []

    def means(self, kept: Term) -> Floats:
        """Rows that turn coefficients into the mean at each combination of these factors' levels."""
        return self._query({f: np.eye(len(self.factors[f].levels)) for f in kept})

    def hypothesis(self, term: Term) -> Floats:
        """Rows that are all zero if the term has no effect: type III, with other factors averaged over."""
        identities = {f: np.eye(len(self.factors[f].levels)) for f in term}
        return self._query({f: identity[1:] - identity[0] for f, identity in identities.items()})

    def _query(self, weights: Mapping[int, Floats]) -> Floats:
        """Weighted sums over the full grid, built factor by factor so that the grid is never formed."""
        each = [
            weights.get(f, np.full((1, len(factor.levels)), 1 / len(factor.levels)))
            for f, factor in enumerate(self.factors)
        ]
        blocks = []
        one: Floats = np.ones((1, 1))
        for term in self.terms:
            parts = (w[:, 1:] if f in term else w.sum(axis=1, keepdims=True) for f, w in enumerate(each))
            blocks.append(reduce(np.kron, parts, one))
        return np.hstack(blocks)


def _row_products(left: Floats, right: Floats) -> Floats:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
