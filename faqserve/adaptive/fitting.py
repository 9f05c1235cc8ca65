"""The offline fit: everything that sessions learn from a bank's history before their first question."""

import numpy as np

from faqserve.adaptive.fit.donors import check_donor
from faqserve.adaptive.fit.factors import Factors
from faqserve.adaptive.fit.selection import select_factors
from faqserve.adaptive.fitted import FittedBank as FittedBank
from faqserve.adaptive.holdout.paper_tuning import with_paper_model
from faqserve.adaptive.predictors.blend import Blend, tune_blend
from faqserve.banks.bank import Bank
from faqserve.errors import SettingsError
from faqserve.progress import Progress, portion, silent

EMBEDDINGS = ("tfidf", "minilm")
_PAPER_BUDGET_SHARES = (0.025, 0.1, 0.25)


def fit(
    bank: Bank,
    *,
    donor: Bank | None = None,
    embedding: str = "tfidf",
    paper: bool = False,
    progress: Progress = silent,
) -> FittedBank:
    """Fits the factor model, with its rank, its penalties and the predictor's blend chosen from the history.

    A bank that has texts, and fewer scores than questions, borrows from the history of `donor`: the
    texts are compared by `embedding`, "tfidf" or "minilm". With `paper`, the published method gets its
    own fit and a tuned policy, for sessions with `method="paper"`.
    """
    if not isinstance(bank, Bank) or not isinstance(donor, Bank | None):
        raise SettingsError("fit needs the result of read_bank")
    if embedding not in EMBEDDINGS:
        raise SettingsError(f"embedding must be one of {', '.join(EMBEDDINGS)}, not {embedding!r}")
    own_part = portion(progress, 0, 0.4 if paper else 1)
    if donor is not None and len(bank.cells.values) < len(bank.questions):
        fitted = _borrow(bank, donor, embedding, own_part)
    else:
        fitted = _fit_history(bank, own_part)
    if paper:
        budgets = sorted({max(2, round(share * len(bank.questions))) for share in _PAPER_BUDGET_SHARES})
        fitted = with_paper_model(fitted, budgets, portion(progress, 0.4, 1))
    progress(1.0, "fitted")
    return fitted


def _fit_history(bank: Bank, progress: Progress) -> FittedBank:
    questions = len(bank.questions)
    if len(bank.cells.values) == 0:
        nothing = Factors(0.0, np.zeros(0), np.zeros(questions), np.zeros((0, 0)), np.zeros((questions, 0)))
        return FittedBank(bank, nothing, np.zeros(0), Blend.usual(bank), penalty=0.0)
    selection = select_factors(bank.cells, questions, progress=portion(progress, 0, 0.8))
    blend = tune_blend(bank, selection, portion(progress, 0.8, 1))
    return FittedBank(bank, selection.factors, selection.uncertainty, blend, selection.penalty.factors)


def _borrow(bank: Bank, donor: Bank, embedding: str, progress: Progress) -> FittedBank:
    # scikit-learn is slow to import, and only this path needs it.
    from faqserve.adaptive.fit.borrowing import borrowed_factors

    check_donor(bank, donor)
    selection = select_factors(donor.cells, len(donor.questions), progress=portion(progress, 0, 0.3))
    factors = borrowed_factors(bank, donor, selection.factors, embedding, portion(progress, 0.3, 1))
    return FittedBank(
        bank, factors, np.zeros(factors.rank), Blend.usual(bank), selection.penalty.factors, borrowed=True
    )
