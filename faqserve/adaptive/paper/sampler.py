"""The published method's draws."""

from copy import copy
from typing import Any

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.paper.model import PaperModel
from faqserve.adaptive.predictors.forecast import Forecast
from faqserve.adaptive.sampling.candidates import Candidates
from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sampling.samplers import Record, positions_of
from faqserve.banks.bank import Bank


def pick(cumulative_chances: Floats, seed: int, index: int) -> int:
    """Draw a position by its chance. The same seed and index give the same one."""
    spot = np.random.default_rng([seed, index]).random() * cumulative_chances[-1]
    return int(cumulative_chances.searchsorted(spot, side="right"))


class PaperSampler:
    """Draws with replacement, and updates its belief after every label, in the order of the draws."""

    def __init__(self, bank: Bank, shares: Floats, budget: int | None, model: PaperModel, seed: int):
        self._bank, self._seed, self._model = bank, seed, model
        self._shares = shares
        self._planned = budget or len(bank.questions)
        self._policy = model.policy_for(self._planned)
        self._basis = 0
        self.candidates: Candidates | None = None
        """What the latest draw was made from."""

    def copy(self) -> "PaperSampler":
        return copy(self)

    def predict(self, log: Record, draw: Draw) -> Draw:
        """The published method keeps the prediction that it made at the draw."""
        return draw

    def forecast(self, log: Record) -> Forecast:
        self._catch_up(log)
        return Forecast.of_chances(self._model.chances)

    steering = forecast

    def foreseen(self, log: Record, since: int) -> Floats:
        draws = [log.draws[index] for index in log.arrivals[since:]]
        return np.array(
            [(d.expected, label[0] - d.prediction) for d in draws if (label := log.first_label_of(d))]
        )

    def _catch_up(self, log: Record) -> None:
        if draws := [log.draws[index] for index in log.arrivals[self._basis :]]:
            scores = [label[0] for label in map(log.first_label_of, draws) if label]
            self._model = self._model.after(positions_of(self._bank, draws), scores)
            self._basis, self.candidates = len(log.arrivals), None

    def draw(self, log: Record) -> Draw:
        self._catch_up(log)
        if self.candidates is None:
            forecast = Forecast.of_chances(self._model.chances)
            chances = self._model.draw_chances(self._policy, self._shares, (self._basis + 1) / self._planned)
            self.candidates = candidates = Candidates(
                np.flatnonzero(self._shares), self._shares, forecast, chances, lowest=0.0
            )
            self._cumulative = np.cumsum(candidates.propensities)
            self._totals = candidates.totals()
        candidates, index = self.candidates, len(log.draws)
        place = pick(self._cumulative, self._seed, index)
        figures = (
            1.0,
            candidates.propensities[place],
            candidates.predictions[place],
            candidates.shares[place],
            *self._totals,
        )
        is_new = not index or log.draws[-1].basis != self._basis
        groups = candidates.by_group(self._bank) if is_new else {}
        fields: list[Any] = list(map(float, figures))
        return Draw(
            index, self._bank.questions[candidates.positions[place]].id, self._basis, *fields, **groups
        )
