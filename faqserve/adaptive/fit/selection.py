"""Chooses the factor model's rank and penalties on cells that the fit does not see."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.fit.cells import ObservedCells
from faqserve.adaptive.fit.factors import Factors, Penalty, flat_factors, refine, with_more_axes
from faqserve.banks.bank import Cells
from faqserve.progress import Progress, silent

MAX_RANK = 64
_CHECKED_SHARE = 0.1
_MOST_CHECKED_CELLS = 400_000
_EASINESS_PENALTIES = (16.0, 4.0, 1.5, 0.6, 0.25, 0.1)
_PENALTY_STEP = 0.62
_MOST_STEPS = 12
_PASSES, _PASSES_WHEN_LARGE, _LARGE = 25, 8, 5_000_000
_WORTH_ANOTHER_STEP = 0.001
# An axis this weak moves no logit noticeably.
_WEAKEST_AXIS = 0.5


class Selection(NamedTuple):
    """A fit, with the penalty that was chosen for it."""

    factors: Factors
    penalty: Penalty
    uncertainty: Floats
    """For each axis, the variance left in a model's factor. Sparse rows hide part of the models' spread."""


def select_factors(
    cells: Cells, questions: int, *, intercepts: bool = True, progress: Progress = silent
) -> Selection:
    """Fit a history's factors, with the rank and the penalties that predict held-out cells best.

    Walks the penalty down from where no axis survives, until the loss on the checked cells turns up.

    A ridge on both factors is a penalty on the singular values of their product, so the penalty
    chooses the rank too. Each fit starts from the last, and so needs few passes.
    """
    count = len(cells.values)
    checked = np.zeros(count, bool)
    size = min(int(_CHECKED_SHARE * count), _MOST_CHECKED_CELLS)
    checked[np.random.default_rng(0).integers(0, max(count, 1), size)] = True
    training, checking = ObservedCells(cells, questions, ~checked), ObservedCells(cells, questions, checked)
    passes = _PASSES if training.work < _LARGE else _PASSES_WHEN_LARGE

    best, penalty = flat_factors(training, intercepts), Penalty(1.0, None)
    if intercepts:
        progress(0.02, "fitting question difficulty")
        best, penalty = _select_easiness(training, checking, best, passes)
    best_loss = checking.mean_loss(*best.as_product())

    factors, last_loss = best, best_loss
    strength = float(training.residual_axes(*best.as_product(), min(2, *training.shape))[1][0])
    penalty = replace(penalty, factors=max(strength, 1.0))
    for step in range(_MOST_STEPS):
        progress(0.1 + 0.75 * step / _MOST_STEPS, f"choosing the rank (now {factors.rank})")
        trial = replace(penalty, factors=strength * _PENALTY_STEP ** (step + 1))
        if trial.factors < 0.2:
            break
        grown = with_more_axes(training, factors, MAX_RANK, trial.factors)
        factors = refine(training, grown, trial, passes).orthogonal(_WEAKEST_AXIS)
        loss = checking.mean_loss(*factors.as_product())
        if loss < best_loss:
            best, best_loss, penalty = factors, loss, trial
        if loss > last_loss * (1 - _WORTH_ANOTHER_STEP * (factors.rank == MAX_RANK)):
            break
        last_loss = loss

    del training, checking
    progress(0.85, f"fitting rank {best.rank} on all scores")
    return settle(ObservedCells(cells, questions), best, penalty, 2 * passes)


def settle(observed: ObservedCells, start: Factors, penalty: Penalty, passes: int) -> Selection:
    """Make the final fit at a penalty that has been chosen."""
    factors = refine(observed, start, penalty, passes).orthogonal(_WEAKEST_AXIS)
    curvatures = observed.curvatures(*factors.as_product())[0][:, 2:]
    return Selection(factors, penalty, (1 / (curvatures + penalty.factors)).mean(axis=0, dtype=np.float64))


def _select_easiness(
    training: ObservedCells, checking: ObservedCells, start: Factors, passes: int
) -> tuple[Factors, Penalty]:
    # The search is skipped where the penalty hardly matters (many scores for each question), and where
    # too few cells are held out to tell penalties apart.
    if training.count > 200 * training.shape[1] or checking.count < 50:
        penalty = Penalty(1.0, 0.6)
        return refine(training, start, penalty, passes), penalty
    fits = []
    for easiness in _EASINESS_PENALTIES:
        penalty = Penalty(1.0, easiness)
        start = refine(training, start, penalty, passes)
        fits.append((checking.mean_loss(*start.as_product()), start, penalty))
    return min(fits, key=lambda fit: fit[0])[1:]
