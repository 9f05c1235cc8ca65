"""Puts together the predictor and the drawer that a session's settings ask for."""

import hashlib
import json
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
    parent, hints = _by_position(bank, settings.parent_scores), _by_position(bank, settings.hints)
    if settings.parent is not None:
        parent = bank.dense_row(bank.row_positions[settings.parent])
    seed = _stream_seed(settings.seed, bank, parent, hints)
    if settings.method == "paper":
        return PaperDrawer(bank, settings, fitted.paper_model, seed)
    predictor: Predictor = Constant(len(bank.questions))
    if settings.method == "adaptive":
        predictor = Ensemble.before_labels(fitted.history, fitted.blend, guides_for(parent, hints))
    if settings.paired:
        predictor = Pair.before_labels(predictor)
    return OrderedDrawer(bank, settings, predictor, seed)


def _stream_seed(seed: int, bank: Bank, parent: Floats | None, hints: Floats | None) -> int:
    """Mixes the user's seed with everything that steers the draws.

    A parent, hints or a history row may come from an earlier session with the same seed. With the same
    random stream, the draws would fall on just the questions known from it, and the interval would be wrong.
    """
    digest = hashlib.sha256(json.dumps([seed, [row.name for row in bank.rows]]).encode())
    digest.update(bank.cells.starts.astype("<i8").tobytes())
    for guesses in (parent, hints):
        digest.update(b"none" if guesses is None else np.nan_to_num(guesses, nan=-1).astype("<f4").tobytes())
    return int.from_bytes(digest.digest()[:16], "little")


def _by_position(bank: Bank, guesses: Mapping[str, float] | None) -> Floats | None:
    if not guesses:
        return None
    values = np.full(len(bank.questions), np.nan)
    values[[bank.question_positions[question] for question in guesses]] = [
        bank.scale.to_unit(guess) for guess in guesses.values()
    ]
    return values
