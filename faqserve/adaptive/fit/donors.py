"""Whether one bank can borrow from another. Unlike the borrowing itself, this needs no scikit-learn."""

import numpy as np

from faqserve.adaptive.arrays import Mask
from faqserve.banks.bank import Bank
from faqserve.errors import SettingsError

_FEWEST_DONOR_QUESTIONS = 20


def teaching_questions(donor: Bank) -> Mask:
    """Those with both a text and history."""
    teachers = np.zeros(len(donor.questions), bool)
    teachers[donor.cells.columns] = True
    teachers &= np.array([bool(question.text) for question in donor.questions], dtype=bool)
    return teachers


def can_lend(donor: Bank) -> bool:
    return bool(teaching_questions(donor).sum() >= _FEWEST_DONOR_QUESTIONS)


def check_donor(bank: Bank, donor: Bank) -> None:
    if not any(question.text for question in bank.questions):
        raise SettingsError("a bank can borrow only if its questions have texts: give a questions file")
    if not can_lend(donor):
        raise SettingsError(
            f"the donor needs at least {_FEWEST_DONOR_QUESTIONS} questions with a text and history"
        )
