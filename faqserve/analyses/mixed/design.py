"""The layout of a mixed model, arranged so that the work grows linearly with its largest factor.

Rows fall into blocks: the levels of one factor, usually the item. A random term is *local* if each of
its levels lies within one block (item, item:judge), and otherwise *shared* (judge, prompt:judge). Local
terms are eliminated block by block, which leaves one small dense system for the shared terms and the
fixed effects. Only sums of squares and products enter, so a bootstrap over blocks merely reweights them.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from faqserve.analyses.columns import Codes, Floats, combine, count_levels, refines
from faqserve.errors import LimitError

MAX_SHARED_COLUMNS = 3_000
MAX_NUMBERS = 60_000_000


@dataclass(frozen=True, eq=False)
class Sums:
    """Cross-products of the local indicators Z and of W = [shared indicators, fixed effects, response]."""

    zz: Floats
    """Z'Z, by block."""
    zw: Floats
    """Z'W, by block."""
    ww: Floats
    """W'W, over all blocks with their weights."""
    weights: Floats
    """How often each block counts."""
    rows: float


class Design:
    """Which levels and fixed effects each row has, arranged in blocks."""

    def __init__(self, random: Mapping[str, Codes], fixed: Floats, fixed_codes: Codes):
        """`random` has each row's level of each term. `fixed[fixed_codes]` is the fixed effects' matrix."""
        self.terms = tuple(random)
        self.codes = tuple(random.values())
        self.block_term = min(random, key=lambda term: self._work(random[term]))
        self.blocks = random[self.block_term]
        self.block_count = count_levels(self.blocks)
        self.fixed_count = fixed.shape[1]
        local = [term for term, codes in enumerate(self.codes) if refines(codes, self.blocks)]
        shared = [term for term in range(len(self.terms)) if term not in local]

        slots = [self._slots(self.codes[term]) for term in local]
        self.local_terms = np.repeat(local, [count_levels(each) for each in slots])
        self.shared_terms = np.repeat(shared, [count_levels(self.codes[t]) for t in shared]).astype(np.int64)
        # Rows with the same shared levels and fixed effects have the same row of W, which is kept once.
        self._cells = combine(fixed_codes, *(self.codes[term] for term in shared))
        width, columns = len(self.local_terms), len(self.shared_terms) + self.fixed_count
        largest = max(self.block_count * width * (width + columns), count_levels(self._cells) * columns)
        if columns > MAX_SHARED_COLUMNS or largest > MAX_NUMBERS:
            raise LimitError(
                f"the model is too large: beside its largest factor it has {columns:,} columns (the limit is "
                f"{MAX_SHARED_COLUMNS:,}) and needs {largest:,} numbers (the limit is {MAX_NUMBERS:,})"
            )
        examples = np.unique(self._cells, return_index=True)[1]
        indicators = [np.eye(count_levels(self.codes[t]))[self.codes[t][examples]] for t in shared]
        self._cell_rows = np.hstack([*indicators, fixed[fixed_codes[examples]]])

        offsets = np.cumsum([0] + [count_levels(each) for each in slots[:-1]])
        self._positions = np.array(
            [self.blocks * width + at + s for at, s in zip(offsets, slots, strict=True)]
        )
        size = self.block_count * width
        pairs = self._positions[:, None] * width + self._positions[None] % width
        self._zz = np.bincount(pairs.ravel(), minlength=size * width).reshape(-1, width, width).astype(float)
        entries = (self._positions.ravel(), np.tile(self._cells, len(local)))
        by_cell = sparse.csr_array((np.ones(self._positions.size), entries), (size, len(examples)))
        self._zw = (by_cell @ self._cell_rows).reshape(self.block_count, width, columns)

    def _work(self, blocks: Codes) -> float:
        """Roughly the operations in one evaluation, were these the blocks."""
        count = count_levels(blocks)
        width = sum(count_levels(codes) for codes in self.codes if refines(codes, blocks)) / count
        shared = 1 + sum(count_levels(codes) for codes in self.codes if not refines(codes, blocks))
        return count * width * (width + shared) ** 2 + float(shared) ** 3

    def _slots(self, codes: Codes) -> Codes:
        """Each row's level of a local term, counted within its block."""
        ranked = combine(self.blocks, codes)
        first = np.full(self.block_count, len(codes))
        np.minimum.at(first, self.blocks, ranked)
        return np.asarray(ranked - first[self.blocks])

    def sums(self, response: Floats, weights: Floats | None = None) -> Sums:
        """Compute the cross-products for a response. `weights` says how often each block counts."""
        weights = np.ones(self.block_count) if weights is None else weights
        row_weights = weights[self.blocks]
        weighted = row_weights * response
        ww = np.empty((self._cell_rows.shape[1] + 1,) * 2)
        ww[:-1, :-1] = self._cell_rows.T @ (self._cell_rows * np.bincount(self._cells, row_weights)[:, None])
        ww[-1, :-1] = ww[:-1, -1] = np.bincount(self._cells, weighted) @ self._cell_rows
        ww[-1, -1] = weighted @ response
        repeated = np.tile(response, len(self._positions))
        zy = np.bincount(self._positions.ravel(), repeated, self.block_count * len(self.local_terms))
        zw = np.concatenate([self._zw, zy.reshape(self.block_count, -1, 1)], axis=2)
        kept = weights > 0
        return Sums(self._zz[kept], zw[kept], ww, weights[kept], float(row_weights.sum()))

    def spread(self, local: Floats, shared: Floats) -> Floats:
        """For each row, the sum of the values of its levels."""
        by_cell = self._cell_rows[:, : len(shared)] @ shared
        return np.asarray(local.ravel()[self._positions].sum(axis=0) + by_cell[self._cells])
