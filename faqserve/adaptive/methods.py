"""Puts together the predictor and the drawer that a session's settings ask for."""

from collections.abc import Mapping

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.drawers import Drawer, OrderedDrawer
from faqserve.adaptive.ensemble import Constant, Ensemble
from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.forecast import Predictor
from faqserve.adaptive.guides import guides_for
from faqserve.adaptive.pairs import Pair
from faqserve.adaptive.paper import PaperDrawer
from faqserve.adaptive.settings import Settings
from faqserve.banks.bank import Bank


def drawer_for(fitted: FittedBank, settings: Settings) -> Drawer:
    bank = fitted.bank
    if settings.method == "paper":
        return PaperDrawer(bank, settings, fitted.paper_model)
    predictor: Predictor = Constant(len(bank.questions))
    if settings.method == "adaptive":
        parent = _by_position(bank, settings.parent_scores)
        if settings.parent is not None:
            parent = bank.dense_row(bank.row_positions[settings.parent])
        guides = guides_for(parent, _by_position(bank, settings.hints))
        predictor = Ensemble.before_labels(fitted.history, fitted.blend, guides)
    return OrderedDrawer(bank, settings, Pair.before_labels(predictor) if settings.paired else predictor)


def _by_position(bank: Bank, guesses: Mapping[str, float] | None) -> Floats | None:
    if not guesses:
        return None
    values = np.full(len(bank.questions), np.nan)
    values[[bank.question_positions[question] for question in guesses]] = [
        bank.scale.to_unit(guess) for guess in guesses.values()
    ]
    return values
