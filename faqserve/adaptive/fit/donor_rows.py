"""A donor's history, laid out on the questions of the bank that borrows it."""

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, logit, sigmoid
from faqserve.adaptive.fit.donors import FEWEST_TEACHERS
from faqserve.adaptive.fit.factors import Factors
from faqserve.banks.bank import Bank, PublishedFactors
from faqserve.progress import Progress

_MOST_ROWS = 400
_MOST_CELLS = 3_000_000
_WEAKEST_AXIS = 1e-3


def _some_of(count: int, most: int) -> Integers:
    """The same ones for every bank, and in an order of which each beginning is a fair sample."""
    return np.random.default_rng(0).permutation(count)[:most]


def donor_table(donor: Bank, places: Integers) -> tuple[list[str], Floats]:
    """Lay out the donor's rows on the bank's questions. `places` has each one's position there, or −1.

    The names of the donor's models, and their scores on the bank's questions, with NaN for holes.
    """
    most, matched = min(_MOST_ROWS, max(_MOST_CELLS // len(places), 32)), places >= 0
    if donor.factors is not None and not donor.rows:
        rows = _some_of(len(donor.factors.models), most)
        names = [f"model {row}" for row in rows]
        table = sigmoid(donor.factors.models[rows] @ donor.factors.questions[places].T).astype(np.float64)
    else:
        shared = np.zeros(len(donor.questions), bool)
        shared[places[matched]] = True
        sizes = np.diff(np.concatenate([[0], np.cumsum(shared[donor.cells.columns])])[donor.cells.starts])
        rows = _some_of(len(sizes), len(sizes))
        rows = rows[np.argsort(-sizes[rows], kind="stable")][: min(most, np.count_nonzero(sizes))]
        names = [donor.rows[row].name for row in rows]
        table = np.array([donor.dense_row(row)[places] for row in rows]).reshape(len(rows), len(places))
    table[:, ~matched] = np.nan
    return names, table


def guess_from_texts(bank: Bank, table: Floats, embedding: str, progress: Progress) -> int:
    """Fills the table's empty columns with chances learned from the others' texts, and says how many."""
    known, has_text = ~np.isnan(table), np.array([bool(question.text) for question in bank.questions])
    teachers, guessed = known.any(axis=0) & has_text, ~known.any(axis=0) & has_text
    if not guessed.any() or teachers.sum() < FEWEST_TEACHERS:
        return 0
    from faqserve.adaptive.fit.borrowing import predicted_chances  # scikit-learn is slow to import.

    scores = np.where(known, table, np.nanmean(table, axis=1, keepdims=True))[:, teachers].T
    taught, new = ([bank.questions[n] for n in np.flatnonzero(mask)] for mask in (teachers, guessed))
    chances = predicted_chances(taught, scores, bank.group_numbers[teachers], new, embedding, progress)
    table[:, guessed] = chances.T.clip(0.02, 0.98)
    return len(new)


def published_factors(published: PublishedFactors, places: Integers, guesses: Floats) -> Factors:
    """The borrowed models' part of a fit made elsewhere, as it stands.

    `guesses` has their chances on the unmatched questions, and NaN where the text gives none.
    """
    models = published.models[_some_of(len(published.models), len(guesses))].astype(np.float64)
    matched = places >= 0
    questions = published.questions[places].astype(np.float64)
    typical = questions[matched].mean(axis=0)
    questions[~matched] = typical
    if (guessed := ~matched & ~np.isnan(guesses[0])).any():
        unusual = logit(guesses[:, guessed]) - (models @ typical)[:, None]
        questions[guessed] += np.linalg.lstsq(models, unusual, rcond=1e-2)[0].T
    usual, questions = models.mean(axis=0), questions - typical
    return Factors(0.0, models @ typical, questions @ usual, models - usual, questions).orthogonal(
        _WEAKEST_AXIS
    )
