"""Factorized Active Querying as published (Wu, Nair and Candès, arXiv 2601.20251), to compare against."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, sigmoid
from faqserve.adaptive.drawers import Label, is_new_basis, positions_of
from faqserve.adaptive.draws import Draw
from faqserve.adaptive.forecast import Forecast
from faqserve.adaptive.sampling import Urn
from faqserve.adaptive.settings import Settings
from faqserve.banks.bank import Bank


@dataclass(frozen=True)
class PaperPolicy:
    tempering: float = 1.0
    """β₀, the power to which the scores are raised."""
    learning_part: float = 0.0
    """ρ, the part of the session over which the learning score fades out."""
    warm_up_part: float = 0.0
    """γ, the part of the session over which the power rises to β₀."""
    uniform_part: float = 0.25
    """τ, the part of each draw's chances that is uniform."""


@dataclass(frozen=True, eq=False)
class PaperModel:
    """The questions' factors, a normal belief about the new model's, and the policy for each budget."""

    questions: Floats
    mean: Floats
    covariance: Floats
    policies: tuple[tuple[int, PaperPolicy], ...] = ()

    @classmethod
    def of_factors(cls, models: Floats, questions: Floats) -> "PaperModel":
        if len(models) < 2:
            return cls(questions, models.sum(axis=0), np.eye(questions.shape[1]))
        centred = models - models.mean(axis=0)
        return cls(questions, models.mean(axis=0), centred.T @ centred / (len(models) - 1))

    def policy_for(self, budget: int) -> PaperPolicy:
        if not self.policies:
            return PaperPolicy()
        return min(self.policies, key=lambda tuned: abs(np.log(tuned[0] / budget)))[1]

    def after(self, asked: Integers, scores: Sequence[float]) -> "PaperModel":
        """One rank-one Laplace step for each of these new labels."""
        mean, covariance = self.mean, self.covariance
        for factor, score in zip(self.questions[asked], scores, strict=True):
            chance = float(sigmoid(factor @ mean))
            variance, direction = chance * (1 - chance), covariance @ factor
            shrink = 1 / (1 + variance * float(factor @ direction))
            covariance = covariance - np.outer(variance * shrink * direction, direction)
            mean = mean + (score - chance) * shrink * direction
        return PaperModel(self.questions, mean, covariance, self.policies)

    @cached_property
    def chances(self) -> Floats:
        return np.clip(sigmoid(self.questions @ self.mean), 1e-9, 1 - 1e-9)

    def draw_chances(self, policy: PaperPolicy, shares: Floats, done: float) -> Floats:
        """The hybrid policy, when the part `done` of the budget is reached."""
        variances = self.chances * (1 - self.chances)
        scores = np.sqrt(variances)
        scores /= scores.sum()
        if done < policy.learning_part:
            directions = self.questions @ self.covariance
            gradient = (shares * variances) @ self.questions
            leverage = np.einsum("jk,jk->j", directions, self.questions)
            learning = variances * (directions @ gradient) ** 2 / (1 + variances * leverage) + 1e-300
            scores += (1 - done / policy.learning_part) * (learning / learning.sum() - scores)
        power = policy.tempering * (min(1.0, done / policy.warm_up_part) if policy.warm_up_part else 1.0)
        steered = shares * scores**power
        chances: Floats = (1 - policy.uniform_part) * steered / steered.sum() + policy.uniform_part * shares
        return chances


def pick(cumulative_chances: Floats, seed: int, index: int) -> int:
    spot = np.random.default_rng([seed, index]).random() * cumulative_chances[-1]
    return int(cumulative_chances.searchsorted(spot, side="right"))


class PaperDrawer:
    """Draws with replacement, and updates its belief after every label."""

    def __init__(self, bank: Bank, settings: Settings, model: PaperModel, seed: int):
        self._bank, self._seed, self._model = bank, seed, model
        self._shares = settings.shares(bank)
        self._planned = settings.budget or len(bank.questions)
        self._policy = model.policy_for(self._planned)
        self._basis = 0
        self.urn: Urn | None = None
        self.first_index: int | None = None

    def copy(self) -> "PaperDrawer":
        return copy(self)

    def forecast(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Forecast:
        self._catch_up(draws, labels)
        return Forecast.of_chances(self._model.chances)

    def _catch_up(self, draws: Sequence[Draw], labels: Sequence[Label]) -> None:
        if len(labels) > self._basis:
            asked = positions_of(self._bank, draws[self._basis : len(labels)])
            self._model = self._model.after(asked, [label[0] for label in labels[self._basis :]])
            self._basis, self.urn = len(labels), None

    def draw(self, draws: Sequence[Draw], labels: Sequence[Label]) -> Draw:
        self._catch_up(draws, labels)
        if self.urn is None:
            forecast = Forecast.of_chances(self._model.chances)
            chances = self._model.draw_chances(self._policy, self._shares, (self._basis + 1) / self._planned)
            self.urn = urn = Urn(np.flatnonzero(self._shares), self._shares, forecast, chances, worst=0.0)
            self._cumulative = np.cumsum(urn.propensities)
            self._totals = (
                urn.expected.sum(),
                urn.fall.max(),
                urn.rise.max(),
                urn.variance.sum(),
                urn.skew.sum(),
            )
        urn, index = self.urn, len(draws)
        place = pick(self._cumulative, self._seed, index)
        figures = (1.0, urn.propensities[place], urn.predictions[place], urn.shares[place], *self._totals)
        groups = urn.group_summaries(self._bank) if is_new_basis(draws, self._basis) else None
        fields: list[Any] = [*map(float, figures), groups]
        return Draw(index, self._bank.questions[urn.positions[place]].id, self._basis, *fields)
