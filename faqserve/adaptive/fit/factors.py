"""The logistic factor model of a history, and its penalised fit on the observed cells."""

from dataclasses import dataclass, replace

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.fit.cells import ObservedCells

_ABILITY_PENALTY = 0.3


@dataclass(frozen=True, eq=False)
class Factors:
    """A fitted logistic factor model of a history.

    Model i's logit on question j is centre + abilities[i] + easiness[j] + models[i]·questions[j].
    """

    centre: float
    abilities: Floats
    easiness: Floats
    models: Floats
    questions: Floats

    @property
    def rank(self) -> int:
        """The number of axes, beside the intercepts."""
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
    """The ridge penalties on the factors and on the questions' easiness."""

    factors: float
    easiness: float | None
    """None leaves out all intercepts, as the published model does."""


def flat_factors(observed: ObservedCells, intercepts: bool = True) -> Factors:
    """The model of rank zero that predicts one chance everywhere."""
    models, questions = observed.shape
    centre = float(np.log(observed.mean / (1 - observed.mean))) if intercepts else 0.0
    return Factors(
        centre, np.zeros(models), np.zeros(questions), np.zeros((models, 0)), np.zeros((questions, 0))
    )


def with_more_axes(observed: ObservedCells, factors: Factors, rank: int, penalty: float) -> Factors:
    """Adds, up to `rank`, the residual's axes that are strong enough to outweigh the penalty."""
    room = min(rank, *observed.shape) - factors.rank
    if room <= 0:
        return factors
    model_axes, singular, question_axes = observed.residual_axes(*factors.as_product(), room)
    strong = singular > penalty
    density = observed.count / (observed.shape[0] * observed.shape[1])
    # One Newton step along each axis, at the largest curvature that a cell can have. On sparse history
    # an axis rests on few cells, which the floor under the density allows for.
    size = np.sqrt((singular[strong] - penalty) / (0.25 * max(density, 0.05)))
    return replace(
        factors,
        models=np.hstack([factors.models, model_axes[:, strong] * size]),
        questions=np.hstack([factors.questions, question_axes[:, strong] * size]),
    )


def refine(observed: ObservedCells, start: Factors, penalty: Penalty, passes: int) -> Factors:
    """Lowers the penalised log loss by L-BFGS, with each parameter scaled by its curvature."""
    from scipy.optimize import minimize  # Slow to import, and a server never fits in its own process.

    start = start.orthogonal()
    models = observed.shape[0]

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
    ridge[:models] *= observed.row_penalties[:, None]
    ridge[:models, 0] = _ABILITY_PENALTY
    ridge[models:, 0] = penalty.easiness or 1.0
    scale = 1 / np.sqrt(stacked(*observed.curvatures(*start.as_product())) + ridge)
    if penalty.easiness is None:
        scale[:, 0] = 0

    def objective(step: Floats) -> tuple[float, Floats]:
        table = origin + scale * step.reshape(origin.shape)
        loss, by_left, by_right = observed.loss_and_gradients(*unstacked(table).as_product())
        pull = ridge * table
        return loss + 0.5 * float(np.vdot(pull, table)), (scale * (stacked(by_left, by_right) + pull)).ravel()

    options = {"maxfun": passes, "maxiter": passes, "maxcor": 5, "ftol": 2e-6}
    found = minimize(objective, np.zeros(origin.size), jac=True, method="L-BFGS-B", options=options)
    return unstacked(origin + scale * found.x.reshape(origin.shape))
