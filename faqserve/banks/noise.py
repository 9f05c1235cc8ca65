"""How far a sampled row's score may lie from the model's expected score."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faqserve.banks.bank import Bank

Floats = NDArray[np.floating[Any]]

_MOST_ROWS = 256
_MOST_CELLS = 4_000_000
_QUESTIONS_COMPARED = 1024
_NEIGHBOURS = 8
_QUESTIONS_PER_PREDICTOR = 6
# A second run differs from the first by twice the noise. Rows that differ by less than this part of the
# others' mean squared error are taken for the same answers, perhaps graded anew.
_COPY = 0.3


class Noise:
    """Standard errors of a bank's rows, in [0, 1]. A large history is represented by evenly spaced rows."""

    def __init__(self, bank: Bank) -> None:
        self._cells, self._questions = bank.cells, len(bank.questions)
        sizes = bank.cells.row_sizes
        # A session's questions were chosen by its answers, so only its full run describes them fairly.
        fair = [n for n, row in enumerate(bank.rows) if row.origin == "file" or sizes[n] == self._questions]
        most = max(min(_MOST_ROWS, _MOST_CELLS // max(self._questions, 1)), 2)
        self._others = np.array(fair[:: max(-(-len(fair) // most), 1)], dtype=np.int64)
        scores = np.zeros((len(self._others), self._questions), dtype=np.float32)
        self._seen = np.zeros_like(scores)
        for place, position in enumerate(self._others):
            columns, values = bank.cells.row(position)
            scores[place, columns], self._seen[place, columns] = values, 1
        means = scores.sum(axis=1) / np.maximum(self._seen.sum(axis=1), 1)
        self._centred = (scores - means[:, None]) * self._seen
        self._totals = self._centred.sum(axis=0, dtype=float), self._seen.sum(axis=0, dtype=float)
        step = max(-(-self._questions // _QUESTIONS_COMPARED), 1)
        self._compared = [np.arange(first, self._questions, 2 * step) for first in (0, step)]
        self._half = np.arange(self._questions) // step % 2
        self._halves = [
            (scores[:, half], scores[:, half] ** 2, self._seen[:, half]) for half in self._compared
        ]

    def variances(self, position: int, epochs: float) -> Floats:
        """For each of the row's scores, an estimate of its variance that does not run low on average."""
        _, scores = self._cells.row(position)
        if epochs >= 2:
            return scores * (1 - scores) / (epochs - 1)
        if len(scores) < 2:
            return np.full(len(scores), 0.25)
        # One sample cannot tell noise from a prediction's bias, but its squared error bounds both.
        predictors = self._predictors(position)[: len(scores) // _QUESTIONS_PER_PREDICTOR]
        design = np.array([np.ones(len(scores)), *predictors])
        inverse = np.linalg.pinv(design @ design.T, rcond=1e-9, hermitian=True) @ design
        errors = scores - (inverse @ scores @ design).clip(0, 1)
        freedom = 1 - (design * inverse).sum(axis=0)
        return np.where(freedom > 0.01, errors**2 / np.maximum(freedom, 0.01), 0.25)

    def _predictors(self, position: int) -> list[Floats]:
        """What the other rows say of each of this row's questions: all of them, the nearest few, and one."""
        columns, scores = self._cells.row(position)
        row, seen = np.zeros((2, self._questions), dtype=np.float32)
        row[columns], seen[columns] = scores, 1
        shared, squares = np.zeros((2, 2, len(self._others)))
        for half, (some, (theirs, squared, known)) in enumerate(
            zip(self._compared, self._halves, strict=True)
        ):
            shared[half] = known @ seen[some]
            squares[half] = squared @ seen[some] - 2 * (theirs @ row[some]) + known @ row[some] ** 2
        apart = squares.sum(axis=0) / np.maximum(shared.sum(axis=0), 1)
        usable = (self._others != position) & (apart > 1e-6)
        if not usable.any():
            return []
        everyone = self._mean_without(~usable)[columns]
        usable &= apart > _COPY * min(np.var(scores - everyone), np.var(scores))
        if not usable.any():
            return []
        everyone = self._mean_without(~usable)[columns]
        few, one = np.zeros((2, self._questions))
        for half in (0, 1):
            # Neighbours are chosen on the other half of the questions, so that they cannot share this luck.
            distances = (squares[1 - half] + 1) / (shared[1 - half] + 1)
            nearest = np.flatnonzero(usable)[np.argsort(distances[usable], kind="stable")[:_NEIGHBOURS]]
            mean = self._centred[nearest].sum(axis=0) / np.maximum(self._seen[nearest].sum(axis=0), 1)
            few += mean * (self._half == half)
            one += self._centred[nearest[0]] * (self._half == half)
        return [everyone, few[columns], one[columns], everyone**2]

    def _mean_without(self, left_out: NDArray[np.bool_]) -> Floats:
        total = self._totals[0] - self._centred[left_out].sum(axis=0, dtype=float)
        return np.asarray(total / np.maximum(self._totals[1] - self._seen[left_out].sum(axis=0), 1))


def standard_error(variances: Floats, shares: Floats, epochs: float) -> float:
    """The standard error of a mean of scores with these variances.

    Of a mean with these shares. Samples that all agree count as if one of them had not.
    """
    squares = (shares / shares.sum()) ** 2
    return math.sqrt(max(squares @ variances, min(squares.mean() / epochs**2, squares.sum() / 4)))
