"""The default predictor: several experts, each weighted by how well it foresaw the labels so far."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, log_likelihood, sigmoid
from faqserve.adaptive.predictors.forecast import NO_CLUES, Clues, Forecast
from faqserve.adaptive.predictors.guides import Guide
from faqserve.adaptive.predictors.logistic import dispersion_of
from faqserve.adaptive.predictors.margins import NearTies
from faqserve.adaptive.predictors.sources import Sources

# Of the blend of history, the mixture alone (right for a close relative), and one chance for all questions.
_FIRST_TRUST = (0.53, 0.07, 0.4)
_TRUST_IN_TIES = 8.0
# An expert that was slow to learn gets this much of a fresh start at each refit.
_FORGIVENESS = 0.005
_SUREST = 0.002


def mean_so_far(scores: Floats) -> float:
    """The mean of the scores, with half a right answer added so that it is never 0 or 1."""
    return (float(scores.sum()) + 0.5) / (len(scores) + 1)


@dataclass(frozen=True, eq=False)
class Constant:
    """Predicts the mean of the labels so far for every question, as a plain random sample does."""

    questions: int
    chance: float = 0.5

    @property
    def forecast(self) -> Forecast:
        return Forecast.of_chances(np.full(self.questions, self.chance))

    def after(self, asked: Integers, scores: Floats, clues: Clues = NO_CLUES) -> "Constant":
        return Constant(self.questions, mean_so_far(scores[:, 0]))


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A predictor that weighs several experts by how well each has foreseen the labels."""

    sources: Sources
    guides: Sequence[Guide]
    scores: Floats
    foreseen: Floats
    """The history's logit for each label, from before that label was known."""
    asked: Integers
    trust: Floats
    ties: NearTies | None

    @classmethod
    def before_labels(
        cls, sources: Sources, guides: Sequence[Guide], ties: NearTies | None = None
    ) -> "Ensemble":
        """Start with the history's experts, and those that use a parent, hints or margins."""
        nothing = np.empty(0)
        return cls(sources, guides, nothing, nothing, np.empty(0, int), _first_trust(guides, ties), ties)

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
        if self.ties is not None:
            # Where the parent has no margin, this expert goes with the others.
            others = np.average(opinions, axis=0, weights=self.trust[:-1])
            opinions.append(np.where(np.isnan(self.ties.chances), others, self.ties.chances))
        return np.array(opinions)

    @cached_property
    def forecast(self) -> Forecast:
        chances = np.clip(self.trust @ self._opinions, _SUREST, 1 - _SUREST)
        return Forecast.of_chances(chances, dispersion_of(self.scores))

    def after(self, asked: Integers, scores: Floats, clues: Clues = NO_CLUES) -> "Ensemble":
        scores, new = scores[:, 0], slice(len(self.scores), None)
        evidence = log_likelihood(self._opinions[:, asked[new]], scores[new]).sum(axis=1) / dispersion_of(
            scores
        )
        trust = self.trust * np.exp(evidence - evidence.max())
        trust = (1 - _FORGIVENESS) * trust / trust.sum() + _FORGIVENESS * _first_trust(self.guides, self.ties)
        foreseen = np.concatenate([self.foreseen, self.sources.logits[asked[new]]])
        ties = self.ties and self.ties.after(
            asked, scores, None if clues.margins is None else clues.margins[:, 0]
        )
        sources = self.sources.after(asked, scores, clues.kinship)
        return Ensemble(sources, self.guides, scores, foreseen, asked, trust, ties)


def _first_trust(guides: Sequence[Guide], ties: NearTies | None) -> Floats:
    trust = np.array(
        [*_FIRST_TRUST, *(guide.first_trust for guide in guides), *[_TRUST_IN_TIES] * bool(ties)]
    )
    shares: Floats = trust / trust.sum()
    return shares
