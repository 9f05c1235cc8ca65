"""The offline fit: everything that sessions learn from a bank's history before their first question."""

from dataclasses import replace

import numpy as np

from faqserve.adaptive.fit import donor_rows
from faqserve.adaptive.fit.donors import (
    Borrowing,
    can_be_donor,
    check_donor,
    matched_to,
    matched_to_itself,
    own_runs,
)
from faqserve.adaptive.fit.factors import Factors
from faqserve.adaptive.fit.selection import select_factors
from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.holdout.paper_tuning import with_paper_model
from faqserve.adaptive.predictors.blend import Blend, tune_blend
from faqserve.banks.appending import unrelatedness
from faqserve.banks.bank import Bank, Cells, HistoryRow
from faqserve.banks.matching import Matching
from faqserve.errors import SettingsError
from faqserve.progress import Progress, portion, silent

EMBEDDINGS = ("tfidf", "minilm")
_PAPER_BUDGET_SHARES = (0.025, 0.1, 0.25)
# With a smaller share of matches than this, all the donor's questions teach more than the matched ones do.
_FEW = 0.05


def fit(
    bank: Bank,
    *,
    donor: Bank | None = None,
    embedding: str = "tfidf",
    paper: bool = False,
    donor_fit: FittedBank | None = None,
    progress: Progress = silent,
) -> FittedBank:
    """Learn from a bank's history how to predict a new model's scores. Every session starts from a fit.

    The factor model's rank and penalties are chosen on scores that are held out. A bank with no history can
    be fitted too.

    Args:
        bank: What `read_bank` returned.
        donor: Another bank, whose history steers wherever its questions match. It gives way where the bank's
            own predicts better. Questions without a match are predicted from their texts.
        embedding: How texts are compared: "tfidf", or "minilm", which needs the `text` extra.
        paper: Also fit and tune the published method, for sessions with `method="paper"`.
        donor_fit: That of an earlier fit on the same questions. It saves time if the donor is unchanged.
        progress: Called with the fraction that is done, and the name of the present step.
    """
    if not isinstance(bank, Bank) or not isinstance(donor, Bank | None):
        raise SettingsError("fit needs the result of read_bank")
    if embedding not in EMBEDDINGS:
        raise SettingsError(f"embedding must be one of {', '.join(EMBEDDINGS)}, not {embedding!r}")
    own_part = portion(progress, 0, 0.4 if paper else 1)
    if donor is not None:
        fitted = _borrow(bank, donor, matched_to(bank, donor), embedding, donor_fit, own_part)
    elif bank.factors is not None:
        # A pulled bank is its own donor.
        donor = bank.with_rows([])
        fitted = _borrow(bank, donor, matched_to_itself(donor), embedding, donor_fit, own_part)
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


def _borrow(
    bank: Bank,
    donor: Bank,
    matching: Matching,
    embedding: str,
    earlier: FittedBank | None,
    progress: Progress,
) -> FittedBank:
    places, matched = matching.places, int((matching.places >= 0).sum())
    account = Borrowing(len(places), matched, 0, matching.by, 0, donor.credit, list(matching.warnings))
    by_text = matched < _FEW * len(places) and can_be_donor(donor) and any(one.text for one in bank.questions)
    if own_runs(bank) < 1 and (by_text or not matched):
        check_donor(bank, donor, matching)
        account = replace(account, matched=0, by={}, predicted=len(places), rows=len(donor.rows))
        return replace(_from_texts(bank, donor, embedding, progress), borrowing=account)
    own_fit = _fit_history(bank, portion(progress, 0, 0.3 if matched else 1))
    if not matched:
        return replace(own_fit, borrowing=account)
    names, table = donor_rows.donor_table(donor, places)
    predicted = donor_rows.guess_from_texts(bank, table, embedding, portion(progress, 0.3, 0.5))
    donated = Bank(bank.questions, tuple(map(HistoryRow, names)), Cells.from_dense(table))
    if found := unrelatedness(bank, donated):
        account.warnings.append(
            "the borrowed history does not find the same questions hard as the bank's own models (a "
            f"correlation of {found[0]:.2f}, against {found[1]:.2f} among them). Is it in another order?"
        )
    if donor.factors is not None and not donor.rows:
        factors = donor_rows.published_factors(donor.factors, places, table)
        donated = replace(donated, cells=Cells.from_dense(table[:, :0]))
        donor_fit = FittedBank(donated, factors, np.zeros(factors.rank), Blend.of_full_rows(), penalty=0.0)
    elif earlier is not None and _is_the_same(earlier.bank, donated):
        donor_fit = replace(earlier, bank=donated)
    else:
        donor_fit = _fit_history(donated, portion(progress, 0.5, 1))
    account = replace(account, predicted=predicted, rows=len(names))
    return replace(own_fit, borrowed=True, donor_fit=donor_fit, borrowing=account)


def _is_the_same(one: Bank, other: Bank) -> bool:
    parts = map(np.array_equal, vars(one.cells).values(), vars(other.cells).values())
    return one.questions == other.questions and all(parts)


def _from_texts(bank: Bank, donor: Bank, embedding: str, progress: Progress) -> FittedBank:
    # scikit-learn is slow to import, and only this path needs it.
    from faqserve.adaptive.fit.borrowing import borrowed_factors

    selection = select_factors(donor.cells, len(donor.questions), progress=portion(progress, 0, 0.3))
    factors = borrowed_factors(bank, donor, selection.factors, embedding, portion(progress, 0.3, 1))
    return FittedBank(
        bank, factors, np.zeros(factors.rank), Blend.usual(bank), selection.penalty.factors, borrowed=True
    )
