"""The offline fit: everything that sessions learn from a bank's history before their first question."""

from dataclasses import replace

import numpy as np

from faqserve.adaptive.blend import Blend, tune_blend
from faqserve.adaptive.factors import Factors
from faqserve.adaptive.fitted import FittedBank as FittedBank
from faqserve.adaptive.selection import select_factors
from faqserve.banks.bank import Bank
from faqserve.errors import SettingsError
from faqserve.progress import Progress, portion, silent


def fit(
    bank: Bank,
    *,
    donor: Bank | None = None,
    embedding: str = "tfidf",
    paper: bool = False,
    progress: Progress = silent,
) -> FittedBank:
    """Fits the factor model, with its rank, its penalties and the predictor's blend chosen from the history."""
    if not isinstance(bank, Bank):
        raise SettingsError(f"fit needs the result of read_bank, not a {type(bank).__name__}")
    fitted = _fit_history(bank, progress)
    progress(1.0, "fitted")
    return fitted


def _fit_history(bank: Bank, progress: Progress) -> FittedBank:
    questions = len(bank.questions)
    if len(bank.cells.values) == 0:
        nothing = Factors(0.0, np.zeros(0), np.zeros(questions), np.zeros((0, 0)), np.zeros((questions, 0)))
        return FittedBank(bank, nothing, np.zeros(0), Blend.usual(), penalty=0.0)
    selection = select_factors(bank.cells, questions, progress=portion(progress, 0, 0.8))
    blend = tune_blend(bank, selection, portion(progress, 0.8, 1))
    return FittedBank(bank, selection.factors, selection.uncertainty, blend, selection.penalty.factors)
