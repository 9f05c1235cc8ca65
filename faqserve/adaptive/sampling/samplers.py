"""The part of a session that picks questions. Its state is a cache: the log and the seed determine it."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Protocol

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers
from faqserve.adaptive.predictors.forecast import Clues, Forecast, Predictor
from faqserve.adaptive.sampling.candidates import Candidates, draw_weights, drawing_order, figures_in_order
from faqserve.adaptive.sampling.draws import Draw, Label
from faqserve.adaptive.sampling.policy import Policy
from faqserve.banks.bank import Bank

_GROWTH_BETWEEN_REFITS = 1.2

Kinships = tuple[tuple[int, Floats], ...]
"""What a suite's other tasks have said of the model, each with the number of draws at which they said it."""
Margins = Callable[[int], Floats | None]
"""Gives the model's own margins on so many of the first labels."""


class Sampler(Protocol):
    candidates: Candidates | None
    """What the latest draw was made from. A backtest gets exact variances from it."""
    first_index: int | None
    """The draw that took the first candidate; the next takes the next. None with replacement."""
    kinships: Kinships
    margins: Margins | None

    def draw(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Draw:
        """The next draw after `draws`, of which the first have these labels."""
        ...

    def forecast(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Forecast:
        """The best predictions that the labels allow."""
        ...

    def copy(self) -> "Sampler": ...


def positions_of(bank: Bank, draws: Sequence[Draw]) -> Integers:
    return np.array([bank.question_positions[draw.question] for draw in draws], dtype=int)


def next_refit(basis: int) -> int:
    return max(basis + 1, int(basis * _GROWTH_BETWEEN_REFITS))


def clues_at(sampler: Sampler, basis: int) -> Clues:
    """Only a kinship from before the basis's last draw is sure to be known whenever the refit is made."""
    kinship = next((kinship for draws, kinship in reversed(sampler.kinships) if draws < basis), None)
    return Clues(kinship, sampler.margins(basis) if sampler.margins else None)


def is_new_basis(draws: Sequence[Draw], basis: int) -> bool:
    return not draws or draws[-1].basis != basis


class OrderedSampler:
    """Never asks twice. The predictor is refitted at fixed numbers of labels, however they were batched."""

    kinships: Kinships = ()
    margins: Margins | None = None

    def __init__(
        self, bank: Bank, shares: Floats, lowest: float, predictor: Predictor, policy: Policy, seed: int
    ):
        self._bank, self._shares, self._lowest = bank, shares, lowest
        self._predictor, self._policy, self._seed = predictor, policy, seed
        self._weights = draw_weights(self._shares)
        self._basis = 0
        self._drawn: Integers = np.empty(0, int)
        self.candidates: Candidates | None = None
        self.first_index: int | None = None

    def copy(self) -> "OrderedSampler":
        return copy(self)

    def draw(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Draw:
        self._catch_up(draws, labels)
        index = len(draws)
        if self.candidates is None or self.first_index is None:
            self.candidates, self.first_index = self._in_drawing_order(draws), index
            self._figures = figures_in_order(self.candidates)
        place = index - self.first_index
        question = self._bank.questions[self.candidates.positions[place]].id
        groups = self.candidates.by_group(self._bank, place) if is_new_basis(draws, self._basis) else {}
        fields: list[Any] = [float(self._weights[index]), *self._figures[:, place].tolist()]
        return Draw(index, question, self._basis, *fields, **groups)

    def forecast(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Forecast:
        self._catch_up(draws, labels)
        if len(labels) == self._basis:
            return self._predictor.forecast
        return self._after(len(labels), draws, labels).forecast

    def _after(self, basis: int, draws: Sequence[Draw], labels: Sequence[Label]) -> Predictor:
        asked, scores = self._positions(draws)[:basis], np.array(labels[:basis])
        return self._predictor.after(asked, scores, clues_at(self, basis))

    def _catch_up(self, draws: Sequence[Draw], labels: Sequence[Label]) -> None:
        while (due := next_refit(self._basis)) <= len(labels):
            self._predictor = self._after(due, draws, labels)
            self._basis, self.candidates = due, None

    def _positions(self, draws: Sequence[Draw]) -> Integers:
        if len(self._drawn) < len(draws):
            self._drawn = np.concatenate([self._drawn, positions_of(self._bank, draws[len(self._drawn) :])])
        return self._drawn

    def _in_drawing_order(self, draws: Sequence[Draw]) -> Candidates:
        forecast, drawn = self._predictor.forecast, self._positions(draws)
        is_open = self._shares > 0
        is_open[drawn[: self._basis]] = False
        chances = self._policy(forecast, self._shares, is_open, self._basis)
        is_open[drawn] = False
        order = drawing_order(chances, is_open, self._seed, self._basis)
        return Candidates(order, self._shares, forecast, chances, self._lowest)
