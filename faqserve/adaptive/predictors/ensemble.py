"""The default predictor: several experts, each weighted by how well it foresaw the labels so far."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, log_likelihood, sigmoid
from faqserve.adaptive.predictors.forecast import Forecast
from faqserve.adaptive.predictors.guides import Guide
from faqserve.adaptive.predictors.logistic import dispersion_of
from faqserve.adaptive.predictors.sources import Sources

# Of the blend of history, the mixture alone (right for a close relative), and one chance for all questions.
_FIRST_TRUST = (0.53, 0.07, 0.4)
# An expert that was slow to learn gets this much of a fresh start at each refit.
_FORGIVENESS = 0.005
_SUREST = 0.002


def mean_so_far(scores: Floats) -> float:
    return (float(scores.sum()) + 0.5) / (len(scores) + 1)


@dataclass(frozen=True, eq=False)
class Constant:
    """Predicts the mean of the labels so far for every question, as a plain random sample does."""

    questions: int
    chance: float = 0.5

    @property
    def forecast(self) -> Forecast:
        return Forecast.of_chances(np.full(self.questions, self.chance))

    def after(self, asked: Integers, scores: Floats, kinship: Floats | None = None) -> "Constant":
        return Constant(self.questions, mean_so_far(scores[:, 0]))


@dataclass(frozen=True, eq=False)
class Ensemble:
    sources: Sources
    guides: Sequence[Guide]
    scores: Floats
    foreseen: Floats
    """The history's logit for each label, from before that label was known."""
    asked: Integers
    trust: Floats

    @classmethod
    def before_labels(cls, sources: Sources, guides: Sequence[Guide]) -> "Ensemble":
        nothing = np.empty(0)
        return cls(sources, guides, nothing, nothing, np.empty(0, int), _first_trust(guides))

    @cached_property
    def _opinions(self) -> Floats:
        logits, mixture = self.sources.logits, self.sources.mixture
        blended = sigmoid(logits)
        opinions = [
            blended,
            blended if mixture is None else mixture,
            np.full(len(logits), mean_so_far(self.scores)),
        ]
        opinions += [guide.chances(logits, self.asked, self.foreseen, self.scores) for guide in self.guides]
        return np.array(opinions)

    @cached_property
    def forecast(self) -> Forecast:
        chances = np.clip(self.trust @ self._opinions, _SUREST, 1 - _SUREST)
        return Forecast.of_chances(chances, dispersion_of(self.scores))

    def after(self, asked: Integers, scores: Floats, kinship: Floats | None = None) -> "Ensemble":
        scores, new = scores[:, 0], slice(len(self.scores), None)
        evidence = log_likelihood(self._opinions[:, asked[new]], scores[new]).sum(axis=1) / dispersion_of(
            scores
        )
        trust = self.trust * np.exp(evidence - evidence.max())
        trust = (1 - _FORGIVENESS) * trust / trust.sum() + _FORGIVENESS * _first_trust(self.guides)
        foreseen = np.concatenate([self.foreseen, self.sources.logits[asked[new]]])
        return Ensemble(
            self.sources.after(asked, scores, kinship), self.guides, scores, foreseen, asked, trust
        )


def _first_trust(guides: Sequence[Guide]) -> Floats:
    trust = np.array([*_FIRST_TRUST, *(guide.first_trust for guide in guides)])
    shares: Floats = trust / trust.sum()
    return shares
