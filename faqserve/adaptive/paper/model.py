"""The published method's belief about a new model, and its policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, sigmoid


@dataclass(frozen=True)
class PaperPolicy:
    """The four settings of the published method's draws."""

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
        """Start from the mean and the covariance of the history's models."""
        if len(models) < 2:
            return cls(questions, models.sum(axis=0), np.eye(questions.shape[1]))
        centred = models - models.mean(axis=0)
        return cls(questions, models.mean(axis=0), centred.T @ centred / (len(models) - 1))

    def policy_for(self, budget: int) -> PaperPolicy:
        """The policy that was tuned for the nearest budget, or the default one."""
        if not self.policies:
            return PaperPolicy()
        return min(self.policies, key=lambda tuned: abs(np.log(tuned[0] / budget)))[1]

    def after(self, asked: Integers, scores: Sequence[float]) -> "PaperModel":
        """Update the belief by one rank-one Laplace step for each of these new labels."""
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
        """The predicted chance of a right answer to each question."""
        return np.clip(sigmoid(self.questions @ self.mean), 1e-9, 1 - 1e-9)

    def draw_chances(self, policy: PaperPolicy, shares: Floats, done: float) -> Floats:
        """Each question's chance of being drawn under the hybrid policy, when the part `done` of the budget
        is spent.
        """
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
