"""Draws for a model that samples. A question can come up again, and gets a fresh sample each time.

A short run's draws are independent. A long run goes on in sweeps: within one, each question comes up very
nearly its expected number of times, which takes out the luck of which questions were drawn.
"""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers
from faqserve.adaptive.predictors.forecast import Forecast
from faqserve.adaptive.predictors.rates import Rates
from faqserve.adaptive.sampling.candidates import Candidates
from faqserve.adaptive.sampling.draws import Draw, Label, SweepPlace
from faqserve.adaptive.sampling.policy import Policy
from faqserve.adaptive.sampling.samplers import (
    Kinships,
    Margins,
    clues_at,
    is_new_basis,
    next_refit,
    positions_of,
)
from faqserve.banks.bank import Bank

_SWEEP_GROWTH = 0.2
# An independent draw tells less than one in a sweep, so it weighs less in a run that has both.
_INDEPENDENT_WEIGHT = 0.6


def sweep_weight(sweep: range) -> float:
    """Of each of the sweep's draws."""
    return (sweep.stop + 3) / (sweep.stop + 6) * (_INDEPENDENT_WEIGHT if len(sweep) == 1 else 1.0)


def sweep_of(expected: Floats, random: np.random.Generator) -> tuple[Integers, Floats]:
    """Places in random order, each about its `expected` number of times, and the evenness of each count.

    Whole parts are certain. The fractions are laid end to end and cut into cells of length one, and each cell
    gives one independent draw. Evenness is 1 less the count's variance over that of independent draws.
    """
    whole, order = np.floor(expected + 1e-9), random.permutation(len(expected))
    fractions = np.maximum(expected - whole, 0)[order]
    ends = np.cumsum(fractions)
    spots = np.arange(round(ends[-1])) + random.random(round(ends[-1]))
    chosen = order[np.minimum(ends.searchsorted(spots, side="right"), len(order) - 1)]
    last_part = np.minimum(ends % 1, fractions)
    variance = np.empty(len(expected))
    variance[order] = fractions - last_part**2 - (fractions - last_part) ** 2
    places = np.concatenate([np.repeat(np.arange(len(expected)), whole.astype(int)), chosen])
    return random.permutation(places), 1 - variance / expected


class SweepSampler:
    """The sweeps' bounds and the draws' weights follow from the settings alone, which keeps out any bias."""

    first_index: int | None = None
    kinships: Kinships = ()
    margins: Margins | None = None

    def __init__(
        self,
        bank: Bank,
        shares: Floats,
        lowest: float,
        predictor: Rates,
        policy: Policy,
        seed: int,
        independent_draws: float,
        budget: float,
    ):
        self._bank, self._shares, self._lowest = bank, shares, lowest
        self._predictor, self._policy, self._seed = predictor, policy, seed
        self._independent_draws, self._questions = independent_draws, int(np.count_nonzero(shares))
        self._budget = budget
        self._basis = self._followed = 0
        self._sweep, self._is_first = range(0), False
        self._places: Integers | None = None
        self.candidates: Candidates | None = None

    def copy(self) -> "SweepSampler":
        return copy(self)

    def draw(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Draw:
        self._follow(draws, labels)
        index = len(draws)
        if index >= self._sweep.stop:
            independent = index < self._independent_draws
            due = not independent or len(labels) >= next_refit(self._basis)
            self._begin_sweep(index, len(labels) if due else self._basis, draws, labels)
        self._followed, sweep, candidates = index + 1, self._sweep, self._refreshed()
        if self._places is None:
            random = np.random.default_rng([self._seed, sweep.start])
            if len(sweep) == 1:
                place = self._cumulative.searchsorted(random.random() * self._cumulative[-1], side="right")
                self._places, self._evenness = np.array([place]), None
            else:
                self._places, self._evenness = sweep_of(len(sweep) * candidates.propensities, random)
        place = self._places[index - sweep.start]
        figures = (
            sweep_weight(sweep),
            candidates.propensities[place],
            candidates.predictions[place],
            candidates.shares[place],
        )
        is_new = is_new_basis(draws, self._basis) or (index == sweep.start >= self._independent_draws)
        further = candidates.by_group(self._bank) if is_new else {}
        evenness = 0.0 if self._evenness is None else float(self._evenness[place])
        fields: list[Any] = [*map(float, figures), *self._totals]
        question = self._bank.questions[candidates.positions[place]].id
        forecast, position = self._predictor.forecast, candidates.positions[place]
        known = float(forecast.variance[position]), float(self._predictor.samples[position])
        done = (index + 1 - sweep.start) / len(sweep)
        further["sweep"] = SweepPlace(done, evenness, *known)
        return Draw(index, question, self._basis, *fields, **further)

    def forecast(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Forecast:
        self._follow(draws, labels)
        return self._after(len(labels), draws, labels).forecast

    def _follow(self, draws: Sequence[Draw], labels: Sequence[Label]) -> None:
        """Goes through the sweeps that another process began."""
        while self._followed < len(draws):
            if (start := self._followed) >= self._sweep.stop:
                self._begin_sweep(start, draws[start].basis, draws, labels)
            self._followed = min(self._sweep.stop, len(draws))

    def _begin_sweep(self, start: int, basis: int, draws: Sequence[Draw], labels: Sequence[Label]) -> None:
        # The first sweep is one full run, which shows each question's own rate. Later ones are steered.
        self._is_first = start == self._independent_draws
        if start >= self._independent_draws:
            self.candidates = None
        epochs = max(int(_SWEEP_GROWTH * start / self._questions), 1)
        size = 1 if start < self._independent_draws else self._questions * epochs
        # Only a session that was extended gets past the budget that it began with.
        self._sweep = range(
            start, start + int(min(size, self._budget - start) if start < self._budget else size)
        )
        self._places = None
        if basis > self._basis:
            self._predictor, self._basis, self.candidates = self._after(basis, draws, labels), basis, None

    def _after(self, basis: int, draws: Sequence[Draw], labels: Sequence[Label]) -> Rates:
        if basis == self._basis:
            return self._predictor
        asked, scores = positions_of(self._bank, draws[:basis]), np.array(labels[:basis])
        return self._predictor.after(asked, scores, clues_at(self, basis))

    def _refreshed(self) -> Candidates:
        if self.candidates is None:
            forecast, shares = self._predictor.forecast, self._shares
            chances = shares if self._is_first else self._policy(forecast, shares, shares > 0, self._basis)
            self.candidates = Candidates(
                np.flatnonzero(shares), shares, forecast, chances / chances.sum(), self._lowest
            )
            self._cumulative, self._totals = np.cumsum(self.candidates.propensities), self.candidates.totals()
        return self.candidates
