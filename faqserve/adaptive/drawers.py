"""The part of a session that picks questions. Its state is a cache: the log and the seed determine it."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Protocol

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers
from faqserve.adaptive.draws import Draw
from faqserve.adaptive.forecast import Forecast, Predictor
from faqserve.adaptive.policy import propensities
from faqserve.adaptive.sampling import Urn, draw_weights, drawing_order, figures_in_order
from faqserve.adaptive.settings import Settings
from faqserve.banks.bank import Bank

_GROWTH_BETWEEN_REFITS = 1.2

Label = tuple[float, ...]
"""A draw's score in [0, 1] for each model of the session."""


class Drawer(Protocol):
    urn: Urn | None
    """What the latest draw was made from. A backtest gets exact variances from it."""
    first_index: int | None
    """The draw that took the urn's first question; the next takes the next. None with replacement."""

    def draw(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Draw:
        """The next draw after `draws`, of which the first have these labels."""
        ...

    def forecast(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Forecast:
        """The best predictions that the labels allow."""
        ...

    def copy(self) -> "Drawer": ...


def positions_of(bank: Bank, draws: Sequence[Draw]) -> Integers:
    return np.array([bank.question_positions[draw.question] for draw in draws], dtype=int)


def is_new_basis(draws: Sequence[Draw], basis: int) -> bool:
    return not draws or draws[-1].basis != basis


class OrderedDrawer:
    """Never asks twice. The predictor is refitted at fixed numbers of labels, however they were batched."""

    def __init__(self, bank: Bank, settings: Settings, predictor: Predictor, seed: int):
        self._bank, self._settings, self._predictor, self._seed = bank, settings, predictor, seed
        self._shares: Floats = settings.shares(bank)
        self._weights = draw_weights(self._shares)
        self._basis = 0
        self._drawn: Integers = np.empty(0, int)
        self.urn: Urn | None = None
        self.first_index: int | None = None

    def copy(self) -> "OrderedDrawer":
        return copy(self)

    def draw(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Draw:
        self._catch_up(draws, labels)
        index = len(draws)
        if self.urn is None or self.first_index is None:
            self.urn, self.first_index = self._filled_urn(draws), index
            self._figures = figures_in_order(self.urn)
        place = index - self.first_index
        question = self._bank.questions[self.urn.positions[place]].id
        groups = self.urn.group_summaries(self._bank, place) if is_new_basis(draws, self._basis) else None
        fields: list[Any] = [float(self._weights[index]), *self._figures[:, place].tolist(), groups]
        return Draw(index, question, self._basis, *fields)

    def forecast(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Forecast:
        self._catch_up(draws, labels)
        if len(labels) == self._basis:
            return self._predictor.forecast
        return self._predictor.after(self._positions(draws)[: len(labels)], np.array(labels)).forecast

    def _catch_up(self, draws: Sequence[Draw], labels: Sequence[Label]) -> None:
        while (due := max(self._basis + 1, int(self._basis * _GROWTH_BETWEEN_REFITS))) <= len(labels):
            self._predictor = self._predictor.after(self._positions(draws)[:due], np.array(labels[:due]))
            self._basis, self.urn = due, None

    def _positions(self, draws: Sequence[Draw]) -> Integers:
        if len(self._drawn) < len(draws):
            self._drawn = np.concatenate([self._drawn, positions_of(self._bank, draws[len(self._drawn) :])])
        return self._drawn

    def _filled_urn(self, draws: Sequence[Draw]) -> Urn:
        settings, forecast, drawn = self._settings, self._predictor.forecast, self._positions(draws)
        is_open = self._shares > 0
        is_open[drawn[: self._basis]] = False
        if settings.method == "random":
            chances = self._shares
        else:
            chances = propensities(forecast, self._shares, is_open, self._basis)
        is_open[drawn] = False
        order = drawing_order(chances, is_open, self._seed, self._basis)
        return Urn(order, self._shares, forecast, chances, settings.worst)
