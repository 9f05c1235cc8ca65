"""Fits the published method's own factor model, and tunes its policy on a validation split of the history."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from faqserve.adaptive.fit.cells import ObservedCells
from faqserve.adaptive.fit.selection import Selection, select_factors, settle
from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.holdout.replay import Replay
from faqserve.adaptive.holdout.splitting import Split, TooLittleHistoryError, split_bank
from faqserve.adaptive.paper.model import PaperModel, PaperPolicy
from faqserve.adaptive.sessions.session import Session
from faqserve.progress import Progress, portion, silent

_GRID = {
    "uniform_part": (0.05, 0.25, 0.5, 0.75),
    "tempering": (0.25, 0.5, 0.75, 1.0),
    "learning_part": (0.0, 0.05, 0.25, 0.5, 0.75),
    "warm_up_part": (0.0, 0.05, 0.25, 0.5, 0.75),
}
_VALIDATION_MODELS = 12
# While tuning, the belief is updated in larger batches. That ranks the policies alike at far less cost.
_TUNING_LAG = 0.25


def with_paper_model(fitted: FittedBank, budgets: Sequence[int], progress: Progress = silent) -> FittedBank:
    """Add the published method's own model to a fit, with a policy tuned for each budget.

    A history with no complete row to validate on keeps the policy that the paper usually found best.
    """
    bank = fitted.bank
    if len(bank.cells.values) == 0:
        return fitted
    selection = select_factors(
        bank.cells, len(bank.questions), intercepts=False, progress=portion(progress, 0, 0.3)
    )
    model = PaperModel.of_factors(selection.factors.models, selection.factors.questions)
    try:
        split = split_bank(bank, most_models=_VALIDATION_MODELS)
    except TooLittleHistoryError:
        return replace(fitted, paper=model)
    policies = []
    if budgets and len(split.history.cells.values):
        validation = replace(fitted, bank=split.history, paper=_refitted(fitted, selection, split))
        for number, budget in enumerate(budgets):
            progress(0.4 + 0.6 * number / len(budgets), f"tuning the paper's policy for {budget} labels")
            policies.append((budget, _best_policy(validation, split, budget)))
    return replace(fitted, paper=replace(model, policies=tuple(policies)))


def _refitted(fitted: FittedBank, selection: Selection, split: Split) -> PaperModel:
    rows = [fitted.bank.row_positions[row.name] for row in split.history.rows]
    columns = [fitted.bank.question_positions[question.id] for question in split.history.questions]
    full = selection.factors
    start = replace(
        full,
        abilities=full.abilities[rows],
        models=full.models[rows],
        easiness=full.easiness[columns],
        questions=full.questions[columns],
    )
    factors = settle(ObservedCells(split.history.cells, len(columns)), start, selection.penalty, 20).factors
    return PaperModel.of_factors(factors.models, factors.questions)


def _best_policy(validation: FittedBank, split: Split, budget: int) -> PaperPolicy:
    """Searches the grid one setting at a time, until no single change helps."""

    @cache
    def mean_error(policy: PaperPolicy) -> float:
        trial = replace(validation, paper=replace(validation.paper_model, policies=((budget, policy),)))
        errors = []
        for seed, scores in enumerate(split.scores):
            replay = Replay(Session(trial, method="paper", budget=budget, seed=seed), scores)
            replay.run(lag=_TUNING_LAG)
            errors.append(replay.standard_error())
        return float(np.mean(errors))

    best, previous = PaperPolicy(), None
    while best != previous:
        previous = best
        for name, values in _GRID.items():
            best = min([best, *(replace(best, **{name: value}) for value in values)], key=mean_error)
    return best
