"""A history's cells, laid out for the repeated passes of a fit. A pass costs by the number of cells."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from faqserve.adaptive.arrays import Floats, Integers, Mask
from faqserve.banks.bank import Cells

# A block's logits then stay in the processor's cache, and memory does not grow with the history.
_CELLS_PER_BLOCK = 1_000_000
# From these densities on, a full matrix product beats gathering each cell's factors, and then
# working on the full matrix beats gathering the cells' logits from it.
_PRODUCT_FROM = 0.03
_FULL_FROM = 0.6


class _SparseBlock:
    """The observed cells of a run of rows. Every kind of block keeps `offsets`, one half less each score."""

    def __init__(self, rows: slice, width: int, starts: Integers, columns: Integers, values: Floats):
        self.rows, self.shape = rows, (rows.stop - rows.start, width)
        self.count = len(values)
        self.offsets: Floats = (0.5 - values).astype(np.float32)
        self._lay_out(starts, np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(starts)), columns)

    def _lay_out(self, starts: Integers, row_of_cell: Integers, columns: Integers) -> None:
        self._starts, self._row_of_cell, self._columns = starts, row_of_cell, columns

    def products(self, left: Floats, right: Floats) -> Floats:
        """The entries of `left @ right.T` that go with `offsets`."""
        products: Floats = np.einsum("ck,ck->c", left[self.rows][self._row_of_cell], right[self._columns])
        return products

    def matrix(self, entries: Floats) -> Floats:
        """`entries` in the places of the observed cells, and zero elsewhere."""
        matrix: Floats = sparse.csr_array((entries, self._columns, self._starts), shape=self.shape)
        return matrix


class _GatheredBlock(_SparseBlock):
    def _lay_out(self, starts: Integers, row_of_cell: Integers, columns: Integers) -> None:
        self._places = row_of_cell * np.int32(self.shape[1]) + columns

    def products(self, left: Floats, right: Floats) -> Floats:
        products: Floats = (left[self.rows] @ right.T).take(self._places)
        return products

    def matrix(self, entries: Floats) -> Floats:
        matrix = np.zeros(self.shape, np.float32)
        matrix.ravel()[self._places] = entries
        return matrix


class _FullBlock(_SparseBlock):
    """Has an entry for each hole too, with an offset and a product of zero, which add no gradient."""

    def _lay_out(self, starts: Integers, row_of_cell: Integers, columns: Integers) -> None:
        offsets = np.full(self.shape, np.nan, np.float32)
        offsets[row_of_cell, columns] = self.offsets
        self._holes = np.flatnonzero(np.isnan(offsets))
        self.offsets = np.nan_to_num(offsets.ravel(), copy=False)

    def products(self, left: Floats, right: Floats) -> Floats:
        products: Floats = (left[self.rows] @ right.T).ravel()
        products[self._holes] = 0
        return products

    def matrix(self, entries: Floats) -> Floats:
        entries[self._holes] = 0
        return entries.reshape(self.shape)


def _loss_and_errors(block: _SparseBlock, half_left: Floats, right: Floats) -> tuple[float, Floats]:
    """The log loss, and each predicted chance less its score.

    This is most of a fit's time, so it shares one tanh between the two and works in place. With h half
    the logit and o the offset, the error is tanh(h)/2 + o and the loss 2oh + |h| + log(2/(1 + |tanh h|)).
    """
    halves = block.products(half_left, right)
    errors = np.multiply(halves, block.offsets)
    loss = 2 * float(errors.sum()) + block.count * math.log(2)
    np.tanh(halves, out=errors)
    loss += float(np.abs(halves, out=halves).sum())
    np.abs(errors, out=halves)
    halves += 1
    # Thirty-two numbers between 1 and 2 multiply without overflow, and then need one logarithm.
    whole = len(halves) // 32 * 32
    loss -= float(np.log(halves[:whole].reshape(32, -1).prod(axis=0)).sum() + np.log(halves[whole:]).sum())
    errors *= 0.5
    errors += block.offsets
    return loss, errors


class ObservedCells:
    """A history's scores, laid out for the passes of a fit.

    Every method takes two matrices whose product, `left @ right.T`, holds the logits.
    """

    def __init__(self, cells: Cells, questions: int, kept: Mask | None = None):
        self.shape = (len(cells.starts) - 1, questions)
        self._blocks = [_block(cells, rows, questions, kept) for rows in _row_runs(cells, questions)]
        self.row_penalties = _row_penalties(cells.row_sizes)
        self.count = sum(block.count for block in self._blocks)
        offsets = sum(float(block.offsets.sum()) for block in self._blocks)
        self.mean = 0.5 - offsets / (self.count + 1)

    @property
    def work(self) -> float:
        """What a pass costs, in cells of a full matrix."""
        return min(self.shape[0] * self.shape[1], self.count / _PRODUCT_FROM)

    def _errors(self, left: Floats, right: Floats) -> Iterator[tuple[_SparseBlock, float, Floats]]:
        half_left, right = (0.5 * left).astype(np.float32), right.astype(np.float32, copy=False)
        return ((block, *_loss_and_errors(block, half_left, right)) for block in self._blocks)

    def mean_loss(self, left: Floats, right: Floats) -> float:
        """The mean log loss over the observed cells."""
        return sum(loss for _, loss, _ in self._errors(left, right)) / max(self.count, 1)

    def loss_and_gradients(self, left: Floats, right: Floats) -> tuple[float, Floats, Floats]:
        """The total log loss, and its gradients by `left` and by `right`."""
        left, right = left.astype(np.float32), right.astype(np.float32)
        total, by_left, by_right = 0.0, np.empty_like(left), np.zeros_like(right)
        for block, loss, entries in self._errors(left, right):
            errors = block.matrix(entries)
            total += loss
            by_left[block.rows] = errors @ right
            by_right += errors.T @ left[block.rows]
        return total, by_left, by_right

    def curvatures(self, left: Floats, right: Floats) -> tuple[Floats, Floats]:
        """The diagonal of the loss's Hessian, laid out like the gradients."""
        left_squared, right_squared = np.square(left, dtype=np.float32), np.square(right, dtype=np.float32)
        by_left, by_right = np.empty_like(left_squared), np.zeros_like(right_squared)
        for block, _, entries in self._errors(left, right):
            variances = block.matrix(np.maximum(0.25 - (entries - block.offsets) ** 2, 0))
            by_left[block.rows] = variances @ right_squared
            by_right += variances.T @ left_squared[block.rows]
        return by_left, by_right

    def residual_axes(self, left: Floats, right: Floats, rank: int) -> tuple[Floats, Floats, Floats]:
        """The leading singular vectors and values of what is left unexplained (a randomised SVD)."""
        residuals = [(block, -entries) for block, _, entries in self._errors(left, right)]
        sketch: Floats = np.random.default_rng(0).standard_normal((self.shape[0], rank), dtype=np.float32)
        damping = (1 / np.sqrt(self.row_penalties, dtype=np.float32))[:, None]
        for _ in range(3):
            across, damped = np.zeros((self.shape[1], rank), np.float32), damping * sketch
            for block, entries in residuals:
                across += block.matrix(entries).T @ damped[block.rows]
            axes = np.linalg.qr(across)[0]
            sketch = damping * np.vstack([block.matrix(entries) @ axes for block, entries in residuals])
        model_axes, singular, turn = np.linalg.svd(sketch, full_matrices=False)
        return damping * model_axes, singular, axes @ turn.T


def _row_penalties(sizes: Integers) -> Floats:
    """How many times the usual penalty each row's factors bear: more, for a row far fuller than the usual.

    Among sparse rows, each such row would otherwise win an axis for its own noise, and end the search for
    a penalty before the axes that all rows share had appeared.
    """
    ascending = np.sort(sizes)
    usual = ascending[np.searchsorted(np.cumsum(ascending), sizes.sum() / 2)]
    penalties: Floats = np.where(sizes > 1.5 * usual, sizes / max(usual, 1), 1.0)
    return penalties


def _row_runs(cells: Cells, questions: int) -> Iterator[slice]:
    rows = len(cells.starts) - 1
    # A sparse block holds its cells' factors, not a full matrix, so it may span more rows.
    per_row = min(questions, max(1.0, len(cells.values) / max(rows, 1) / _PRODUCT_FROM))
    # Each block adds to every question's gradient, which only pays with enough rows in it.
    step = max(64, int(_CELLS_PER_BLOCK / per_row))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def _block(cells: Cells, rows: slice, questions: int, kept: Mask | None) -> _SparseBlock:
    entries = slice(cells.starts[rows.start], cells.starts[rows.stop])
    starts = cells.starts[rows.start : rows.stop + 1] - entries.start
    columns, values = cells.columns[entries], cells.values[entries]
    if kept is not None:
        starts = np.concatenate([[0], np.cumsum(kept[entries])])[starts]
        columns, values = columns[kept[entries]], values[kept[entries]]
    density = len(values) / ((rows.stop - rows.start) * questions)
    kind = (
        _FullBlock if density >= _FULL_FROM else _GatheredBlock if density >= _PRODUCT_FROM else _SparseBlock
    )
    return kind(rows, questions, starts, columns, values)
