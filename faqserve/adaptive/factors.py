"""The logistic factor model of a history, and its penalised fit on the observed cells."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from faqserve.adaptive.arrays import Floats, Integers, Mask, sigmoid
from faqserve.banks.bank import Cells

# A block's logits then stay in the processor's cache, and memory does not grow with the history.
_CELLS_PER_BLOCK = 1_500_000
# Above this density, a full matrix product is cheaper than gathering each observed cell's factors.
_DENSE_FROM = 0.03
_ABILITY_PENALTY = 0.3


@dataclass(frozen=True, eq=False)
class Factors:
    """Model i's logit on question j is centre + abilities[i] + easiness[j] + models[i]·questions[j]."""

    centre: float
    abilities: Floats
    easiness: Floats
    models: Floats
    questions: Floats

    @property
    def rank(self) -> int:
        return int(self.models.shape[1])

    def as_product(self) -> tuple[Floats, Floats]:
        """Two matrices whose product holds the logits, with the intercepts as their first two columns."""
        return (
            np.column_stack([self.centre + self.abilities, np.ones(len(self.models)), self.models]),
            np.column_stack([np.ones(len(self.questions)), self.easiness, self.questions]),
        )

    def orthogonal(self, smallest: float = 0.0) -> "Factors":
        """The same logits on balanced, orthogonal axes, less those with a singular value under `smallest`."""
        if self.rank == 0:
            return self
        model_axes, model_parts = np.linalg.qr(self.models)
        question_axes, question_parts = np.linalg.qr(self.questions)
        left, singular, right = np.linalg.svd(model_parts @ question_parts.T, full_matrices=False)
        kept = singular >= smallest
        size = np.sqrt(singular[kept])
        return replace(
            self, models=model_axes @ left[:, kept] * size, questions=question_axes @ right[kept].T * size
        )


@dataclass(frozen=True)
class Penalty:
    factors: float
    easiness: float | None
    """None leaves out all intercepts, as the published model does."""


class _Block:
    """The observed cells of a run of rows."""

    def __init__(self, rows: slice, width: int, starts: Integers, columns: Integers, values: Floats):
        self.rows = rows
        self.shape = (rows.stop - rows.start, width)
        self.values = values.astype(np.float32)
        self.dense = len(values) >= _DENSE_FROM * self.shape[0] * width
        row_of_cell = np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(starts))
        if self.dense:
            self.places = row_of_cell * np.int32(width) + columns
        else:
            self.starts, self.row_of_cell, self.columns = starts, row_of_cell, columns

    def logits(self, left: Floats, right: Floats) -> Floats:
        logits: Floats
        if self.dense:
            logits = (left[self.rows] @ right.T).take(self.places)
        else:
            logits = np.einsum("ck,ck->c", left[self.rows][self.row_of_cell], right[self.columns])
        return logits

    def matrix(self, entries: Floats) -> Floats:
        """`entries` in the places of the observed cells, and zero elsewhere."""
        matrix: Floats
        if self.dense:
            matrix = np.zeros(self.shape, np.float32)
            matrix.ravel()[self.places] = entries
        else:
            matrix = sparse.csr_array((entries, self.columns, self.starts), shape=self.shape)
        return matrix

    def loss(self, logits: Floats) -> float:
        softplus = np.maximum(logits, 0) + np.log(1 + np.exp(-np.abs(logits)))
        return float((softplus - self.values * logits).sum(dtype=np.float64))


class Observations:
    """A history's cells, laid out for repeated passes. A pass costs by the number of cells."""

    def __init__(self, cells: Cells, questions: int, kept: Mask | None = None):
        self.shape = (len(cells.starts) - 1, questions)
        self.blocks = [_block(cells, rows, questions, kept) for rows in _row_runs(cells, questions)]
        self.count = sum(len(block.values) for block in self.blocks)
        total = sum(float(block.values.sum(dtype=np.float64)) for block in self.blocks)
        self.mean = (total + 0.5) / (self.count + 1)

    def mean_loss(self, factors: Factors) -> float:
        left, right = _single_precision(factors)
        return sum(block.loss(block.logits(left, right)) for block in self.blocks) / max(self.count, 1)

    def loss_and_gradients(self, factors: Factors) -> tuple[float, Floats, Floats]:
        """The gradients are with respect to the two matrices of `Factors.as_product`."""
        left, right = _single_precision(factors)
        loss, by_left, by_right = 0.0, np.empty_like(left), np.zeros_like(right)
        for block in self.blocks:
            logits = block.logits(left, right)
            loss += block.loss(logits)
            errors = block.matrix(sigmoid(logits) - block.values)
            by_left[block.rows] = errors @ right
            by_right += errors.T @ left[block.rows]
        return loss, by_left, by_right

    def curvatures(self, factors: Factors) -> tuple[Floats, Floats]:
        """The diagonal of the loss's Hessian, laid out like the gradients."""
        left, right = _single_precision(factors)
        by_left, by_right = np.empty_like(left), np.zeros_like(right)
        for block in self.blocks:
            chances = sigmoid(block.logits(left, right))
            variances = block.matrix(chances * (1 - chances))
            by_left[block.rows] = variances @ right**2
            by_right += variances.T @ left[block.rows] ** 2
        return by_left, by_right

    def residual_axes(self, factors: Factors, rank: int) -> tuple[Floats, Floats, Floats]:
        """The leading singular vectors and values of what `factors` leaves unexplained (randomised SVD)."""
        left, right = _single_precision(factors)
        residuals = [block.values - sigmoid(block.logits(left, right)) for block in self.blocks]
        sketch: Floats = np.random.default_rng(0).standard_normal((self.shape[0], rank), dtype=np.float32)
        for _ in range(3):
            across = np.zeros((self.shape[1], rank), np.float32)
            for block, entries in zip(self.blocks, residuals, strict=True):
                across += block.matrix(entries).T @ sketch[block.rows]
            axes = np.linalg.qr(across)[0]
            sketch = np.vstack(
                [block.matrix(entries) @ axes for block, entries in zip(self.blocks, residuals, strict=True)]
            )
        model_axes, singular, turn = np.linalg.svd(sketch, full_matrices=False)
        return model_axes, singular, axes @ turn.T


def _row_runs(cells: Cells, questions: int) -> Iterator[slice]:
    rows = len(cells.starts) - 1
    # A sparse block holds its cells' factors, not a full matrix, so it may span more rows.
    per_row = min(questions, max(1.0, len(cells.values) / max(rows, 1) / _DENSE_FROM))
    step = max(1, int(_CELLS_PER_BLOCK / per_row))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def _block(cells: Cells, rows: slice, questions: int, kept: Mask | None) -> _Block:
    entries = slice(cells.starts[rows.start], cells.starts[rows.stop])
    starts = cells.starts[rows.start : rows.stop + 1] - entries.start
    columns, values = cells.columns[entries], cells.values[entries]
    if kept is not None:
        starts = np.concatenate([[0], np.cumsum(kept[entries])])[starts]
        columns, values = columns[kept[entries]], values[kept[entries]]
    return _Block(rows, questions, starts, columns, values)


def _single_precision(factors: Factors) -> tuple[Floats, Floats]:
    left, right = factors.as_product()
    return left.astype(np.float32), right.astype(np.float32)


def flat_factors(observations: Observations, intercepts: bool = True) -> Factors:
    """The model of rank zero that predicts one chance everywhere."""
    models, questions = observations.shape
    centre = float(np.log(observations.mean / (1 - observations.mean))) if intercepts else 0.0
    return Factors(
        centre, np.zeros(models), np.zeros(questions), np.zeros((models, 0)), np.zeros((questions, 0))
    )


def with_more_axes(observations: Observations, factors: Factors, rank: int, penalty: float) -> Factors:
    """Adds, up to `rank`, the residual's axes that are strong enough to outweigh the penalty."""
    room = min(rank, *observations.shape) - factors.rank
    if room <= 0:
        return factors
    model_axes, singular, question_axes = observations.residual_axes(factors, room)
    strong = singular > penalty
    density = observations.count / (observations.shape[0] * observations.shape[1])
    # One Newton step along each axis, at the largest curvature that a cell can have. On sparse history
    # an axis rests on few cells, which the floor under the density allows for.
    size = np.sqrt((singular[strong] - penalty) / (0.25 * max(density, 0.05)))
    return replace(
        factors,
        models=np.hstack([factors.models, model_axes[:, strong] * size]),
        questions=np.hstack([factors.questions, question_axes[:, strong] * size]),
    )


def refine(observations: Observations, start: Factors, penalty: Penalty, passes: int) -> Factors:
    """Lowers the penalised log loss by L-BFGS, with each parameter scaled by its curvature."""
    start = start.orthogonal()
    models = observations.shape[0]

    def stacked(left: Floats, right: Floats) -> Floats:
        """One row for each model, then each question: its intercept, then its factors."""
        return np.vstack([np.delete(left, 1, axis=1), right[:, 1:]])

    def unstacked(table: Floats) -> Factors:
        return Factors(
            start.centre, table[:models, 0], table[models:, 0], table[:models, 1:], table[models:, 1:]
        )

    origin = stacked(*start.as_product())
    origin[:models, 0] -= start.centre
    ridge = np.full(origin.shape, penalty.factors)
    ridge[:models, 0] = _ABILITY_PENALTY
    ridge[models:, 0] = penalty.easiness or 1.0
    scale = 1 / np.sqrt(stacked(*observations.curvatures(start)) + ridge)
    if penalty.easiness is None:
        scale[:, 0] = 0

    def objective(step: Floats) -> tuple[float, Floats]:
        table = origin + scale * step.reshape(origin.shape)
        loss, by_left, by_right = observations.loss_and_gradients(unstacked(table))
        pull = ridge * table
        return loss + 0.5 * float(np.vdot(pull, table)), (scale * (stacked(by_left, by_right) + pull)).ravel()

    options = {"maxfun": passes, "maxiter": passes, "maxcor": 5, "ftol": 2e-6}
    found = minimize(objective, np.zeros(origin.size), jac=True, method="L-BFGS-B", options=options)
    return unstacked(origin + scale * found.x.reshape(origin.shape))
