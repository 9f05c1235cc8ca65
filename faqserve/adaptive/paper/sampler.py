"""The published method's draws."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.paper.model import PaperModel
from faqserve.adaptive.predictors.forecast import Forecast
from faqserve.adaptive.sampling.candidates import Candidates
from faqserve.adaptive.sampling.draws import Draw, Label
from faqserve.adaptive.sampling.samplers import Kinships, Margins, is_new_basis, positions_of
from faqserve.banks.bank import Bank


def pick(cumulative_chances: Floats, seed: int, index: int) -> int:
    spot = np.random.default_rng([seed, index]).random() * cumulative_chances[-1]
    return int(cumulative_chances.searchsorted(spot, side="right"))


class PaperSampler:
    """Draws with replacement, and updates its belief after every label."""

    kinships: Kinships = ()
    margins: Margins | None = None

    def __init__(self, bank: Bank, shares: Floats, budget: int | None, model: PaperModel, seed: int):
        self._bank, self._seed, self._model = bank, seed, model
        self._shares = shares
        self._planned = budget or len(bank.questions)
        self._policy = model.policy_for(self._planned)
        self._basis = 0
        self.candidates: Candidates | None = None
        self.first_index: int | None = None

    def copy(self) -> "PaperSampler":
        return copy(self)

    def forecast(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Forecast:
        self._catch_up(draws, labels)
        return Forecast.of_chances(self._model.chances)

    def _catch_up(self, draws: Sequence[Draw], labels: Sequence[Label]) -> None:
        if len(labels) > self._basis:
            asked = positions_of(self._bank, draws[self._basis : len(labels)])
            self._model = self._model.after(asked, [label[0] for label in labels[self._basis :]])
            self._basis, self.candidates = len(labels), None

    def draw(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Draw:
        self._catch_up(draws, labels)
        if self.candidates is None:
            forecast = Forecast.of_chances(self._model.chances)
            chances = self._model.draw_chances(self._policy, self._shares, (self._basis + 1) / self._planned)
            self.candidates = candidates = Candidates(
                np.flatnonzero(self._shares), self._shares, forecast, chances, lowest=0.0
            )
            self._cumulative = np.cumsum(candidates.propensities)
            self._totals = candidates.totals()
        candidates, index = self.candidates, len(draws)
        place = pick(self._cumulative, self._seed, index)
        figures = (
            1.0,
            candidates.propensities[place],
            candidates.predictions[place],
            candidates.shares[place],
            *self._totals,
        )
        groups = candidates.by_group(self._bank) if is_new_basis(draws, self._basis) else {}
        fields: list[Any] = list(map(float, figures))
        return Draw(
            index, self._bank.questions[candidates.positions[place]].id, self._basis, *fields, **groups
        )
