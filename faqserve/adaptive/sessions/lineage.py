"""What a session knows of the checkpoints before its model, and what it hands down to the next."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.sessions.settings import Settings
from faqserve.banks.bank import Bank

# Each checkpoint counts this much less than the one after it.
_FADING = 0.7


def by_position(bank: Bank, values: Mapping[str, float] | None) -> Floats | None:
    """Lay values by question id out as an array in the bank's order, with NaN for holes. None if there are
    none.
    """
    if not values:
        return None
    found = np.full(len(bank.questions), np.nan)
    found[[bank.question_positions[question] for question in values]] = list(values.values())
    return found


def unit_scores(bank: Bank, scores: Mapping[str, float] | None) -> Floats | None:
    """`by_position`, for scores on the bank's scale, which it maps to [0, 1]."""
    found = by_position(bank, scores)
    return None if found is None else (found - bank.scale.low) / bank.scale.span


class Lineage(NamedTuple):
    """What is known of the checkpoints before a session's model.

    By question position, with scores in [0, 1] and NaN for holes.
    """

    scores: Floats | None
    """The parent's."""
    earlier: Floats | None
    """The fading mean of the checkpoints before the parent."""
    margins: Floats | None
    """The latest that any checkpoint has."""
    ages: Floats
    """How many checkpoints back each margin was seen."""

    @classmethod
    def of(cls, bank: Bank, settings: Settings) -> "Lineage":
        """Gather it from a session's settings, and from the rows that those name."""
        scores, margins = (
            unit_scores(bank, settings.parent_scores),
            by_position(bank, settings.parent_margins),
        )
        if settings.parent is not None:
            scores = bank.dense_row(bank.row_positions[settings.parent])
            if margins is None and settings.parent in bank.margins:
                margins = bank.margins[settings.parent].astype(np.float64)
        if scores is None and margins is not None:
            scores = np.where(np.isnan(margins), np.nan, margins > 0)
        ages = by_position(bank, settings.margin_ages)
        ages = np.ones(len(bank.questions)) if ages is None else np.nan_to_num(ages, nan=1)
        earlier = unit_scores(bank, settings.earlier_scores)
        if settings.reference is not None and settings.reference != settings.parent:
            # It is taken for a checkpoint before the parent.
            if earlier is None:
                earlier = bank.dense_row(bank.row_positions[settings.reference])
            if (theirs := bank.margins.get(settings.reference)) is not None:
                parents = np.full(len(theirs), np.nan) if margins is None else margins
                margins, ages = (
                    np.where(np.isnan(parents), theirs, parents),
                    np.where(np.isnan(parents), 2, ages),
                )
        return cls(scores, earlier, margins, ages)

    def handed_down(self, bank: Bank, own_margins: Mapping[str, float], to: Bank) -> dict[str, Any]:
        """The settings with which a child session on the bank `to` inherits this lineage and the model's
        margins.
        """

        def by_id(values: Floats | None) -> dict[str, float]:
            pairs = zip(bank.question_positions, () if values is None else values.tolist(), strict=False)
            return {id: value for id, value in pairs if value == value and id in to.question_positions}

        earlier = self.scores
        if earlier is not None and self.earlier is not None:
            earlier = np.where(np.isnan(self.earlier), earlier, earlier + _FADING * (self.earlier - earlier))
        scale, inherited = to.scale, by_id(self.margins)
        newest = {id: margin for id, margin in own_margins.items() if id in to.question_positions}
        found = {
            "earlier_scores": {
                id: min(scale.from_unit(score), scale.high) for id, score in by_id(earlier).items()
            },
            "parent_margins": inherited | newest,
            "margin_ages": {
                id: age for id, age in by_id(self.ages + 1).items() if id in inherited and id not in newest
            },
        }
        return {name: values for name, values in found.items() if values}
