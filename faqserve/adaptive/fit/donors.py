"""What a bank can borrow from a donor, which is another bank whose history steers it.

Unlike predicting from texts, this needs no scikit-learn.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from faqserve.adaptive.arrays import Mask
from faqserve.banks.bank import Bank
from faqserve.banks.matching import Matching, match_questions
from faqserve.errors import SettingsError
from faqserve.tables.spelling import in_words
from faqserve_client._views.formatting import counted

FEWEST_TEACHERS = 20


@dataclass(frozen=True)
class Borrowing:
    """An account of what a fit took from its donor."""

    questions: int
    matched: int
    """The questions that the donor has too."""
    predicted: int
    """The others whose difficulty was predicted from their text."""
    by: Mapping[str, int]
    """How many were matched by id, by position and by text."""
    rows: int
    """How many of the donor's models steer."""
    credit: str | None = None
    """The source of a public history."""
    warnings: list[str] = field(default_factory=list)

    @property
    def sentence(self) -> str:
        """The account in words."""
        ways = [f"{count:,} by {way}" if len(self.by) > 1 else f"by {way}" for way, count in self.by.items()]
        words = f"{self.matched:,} of {counted(self.questions, 'question')} match the borrowed history"
        words += f" ({in_words(ways)})" if ways else ""
        words += f", and {self.predicted:,} are predicted from their text" * bool(self.predicted)
        steering = (
            f"{counted(self.rows, 'model')} of it will steer"
            if self.rows
            else "The bank's own history steers alone"
        )
        return f"{words}. {steering}."

    def to_dict(self) -> dict[str, Any]:
        """The fields and the sentence, as plain values for JSON."""
        return asdict(self) | {"sentence": self.sentence}


def own_runs(bank: Bank) -> float:
    """The bank's own history, in full runs."""
    return len(bank.cells.values) / max(len(bank.questions), 1)


def with_history(donor: Bank) -> Mask:
    """Mark the questions for which the donor has a score or a published factor."""
    known: Mask = np.bincount(donor.cells.columns, minlength=len(donor.questions)) > 0
    return known if donor.factors is None else known | donor.factors.questions.any(axis=1)


def teaching_questions(donor: Bank) -> Mask:
    """Mark the donor's questions that have both a text and history, from which difficulty can be learned."""
    teachers = np.zeros(len(donor.questions), bool)
    teachers[donor.cells.columns] = True
    teachers &= np.array([bool(question.text) for question in donor.questions], dtype=bool)
    return teachers


def can_be_donor(donor: Bank) -> bool:
    """Whether any bank with texts could borrow from this one, even with no question in common."""
    return bool(teaching_questions(donor).sum() >= FEWEST_TEACHERS)


def matched_to(bank: Bank, donor: Bank) -> Matching:
    """Match the bank's questions to those of the donor's that have history."""
    return match_questions(bank, donor).among(with_history(donor))


def matched_to_itself(bank: Bank) -> Matching:
    """Match each question that has history to itself, for a pulled bank that is its own donor."""
    matching = Matching(np.full(len(bank.questions), -1))
    matching.add("id", enumerate(range(len(bank.questions))))
    return matching.among(with_history(bank))


def check_donor(bank: Bank, donor: Bank, matching: Matching | None = None) -> None:
    """Raise `SettingsError` if the bank can borrow nothing, by matching questions or by their texts."""
    matching = matching or matched_to(bank, donor)
    if matching.by:
        return
    if matching.warnings and not can_be_donor(donor):
        raise SettingsError(f"nothing can be borrowed: {'; '.join(matching.warnings[:3])}")
    if not any(question.text for question in bank.questions):
        raise SettingsError(
            "no question matches the donor's, and a bank can then borrow only if its questions have texts: "
            "give a questions file"
        )
    if not can_be_donor(donor):
        raise SettingsError(
            f"no question matches the donor's, and the donor then needs at least {FEWEST_TEACHERS} questions "
            "with a text and history"
        )
