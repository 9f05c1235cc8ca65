"""The part of a session that picks questions. Its state is a cache: the log and the seed determine it."""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Protocol

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers
from faqserve.adaptive.draws import Draw
from faqserve.adaptive.forecast import Forecast, Predictor
from faqserve.adaptive.policy import propensities
from faqserve.adaptive.sampling import Round, draw_weights, drawing_order
from faqserve.adaptive.settings import Settings
from faqserve.banks.bank import Bank

_GROWTH_BETWEEN_REFITS = 1.2

Label = tuple[float, ...]
"""A draw's score in [0, 1] for each model of the session."""


class Urn(NamedTuple):
    """What the latest draw was made from. A backtest, which knows all scores, gets exact variances from it."""

    positions: Integers
    predictions: Floats
    propensities: Floats
    first_index: int | None
    """The draw that took `positions[0]`; each later draw takes the next. None if draws are put back."""


class Drawer(Protocol):
    def draw(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Draw:
        """The next draw after `draws`, of which the first have these labels."""
        ...

    def forecast(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Forecast:
        """The best predictions that the labels allow."""
        ...

    def urn(self) -> Urn: ...

    def copy(self) -> "Drawer": ...


def positions_of(bank: Bank, draws: Sequence[Draw]) -> Integers:
    return np.array([bank.question_positions[draw.question] for draw in draws], dtype=int)


class OrderedDrawer:
    """Never asks twice. The predictor is refitted at fixed numbers of labels, however they were batched."""

    def __init__(self, bank: Bank, settings: Settings, predictor: Predictor):
        self._bank, self._settings, self._predictor = bank, settings, predictor
        self._shares: Floats = settings.shares(bank)
        self._weights = draw_weights(self._shares)
        self._basis = 0
        self._drawn: Integers = np.empty(0, int)
        self._round: Round | None = None
        self._round_start = 0

    def copy(self) -> "OrderedDrawer":
        return copy(self)

    def draw(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Draw:
        self._catch_up(draws, labels)
        index = len(draws)
        if self._round is None:
            self._round, self._round_start = self._new_round(draws), index
        first_on_basis = not draws or draws[-1].basis != self._basis
        return self._round.draw(index - self._round_start, index, float(self._weights[index]), first_on_basis)

    def forecast(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Forecast:
        self._catch_up(draws, labels)
        if len(labels) == self._basis:
            return self._predictor.forecast
        return self._predictor.after(self._positions(draws)[: len(labels)], np.array(labels)).forecast

    def urn(self) -> Urn:
        assert self._round is not None
        return Urn(self._round.order, self._round.predictions, self._round.propensities, self._round_start)

    def _catch_up(self, draws: Sequence[Draw], labels: Sequence[Label]) -> None:
        while (due := max(self._basis + 1, int(self._basis * _GROWTH_BETWEEN_REFITS))) <= len(labels):
            self._predictor = self._predictor.after(self._positions(draws)[:due], np.array(labels[:due]))
            self._basis, self._round = due, None

    def _positions(self, draws: Sequence[Draw]) -> Integers:
        if len(self._drawn) < len(draws):
            self._drawn = np.concatenate([self._drawn, positions_of(self._bank, draws[len(self._drawn) :])])
        return self._drawn

    def _new_round(self, draws: Sequence[Draw]) -> Round:
        settings, forecast, drawn = self._settings, self._predictor.forecast, self._positions(draws)
        is_open = self._shares > 0
        is_open[drawn[: self._basis]] = False
        if settings.method == "random":
            chances = self._shares
        else:
            chances = propensities(forecast, self._shares, is_open, self._basis)
        is_open[drawn] = False
        order = drawing_order(chances, is_open, settings.seed, self._basis)
        worst = -1.0 if settings.paired else 0.0
        return Round(self._bank, self._shares, forecast, chances, order, self._basis, worst)
