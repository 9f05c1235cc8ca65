"""Learns whether questions with exactly the same hints have the same score.

They do where several systems gave the same answer, which a judge and a person then each mark alike.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, log_likelihood
from faqserve.adaptive.predictors.forecast import NO_CLUES, Clues, Forecast, Predictor
from faqserve.adaptive.predictors.logistic import dispersion_of

# How many twins' scores the other experts' prediction is worth. The last ignores the twins.
_WORTHS = np.array([0.05, 0.25, 1, 5, 1e9])[:, None]
_FIRST_TRUST = np.array([0.1, 0.05, 0.05, 0.1, 0.7])
_SUREST = 0.002


@dataclass(frozen=True, eq=False)
class Twins:
    """Moves a predictor's forecast towards the scores of a question's twins, as far as that has paid."""

    inner: Predictor
    sets: Integers
    """For each question, the number of its set of twins."""
    counts: Floats
    sums: Floats
    """These two are of each set's scores so far, known ones included."""
    evidence: Floats
    """The log-posterior of each of `_WORTHS`."""
    seen: int = 0
    dispersion: float = 1.0

    @classmethod
    def before_labels(cls, inner: Predictor, hints: Floats, known: Floats | None) -> "Twins":
        """`hints` has a row for each question and `known` a score, both with NaN for gaps."""
        sets = np.unique(np.nan_to_num(hints, nan=-1), axis=0, return_inverse=True)[1].ravel()
        known = np.full(len(sets), np.nan) if known is None else known
        counts, sums = np.bincount(sets, ~np.isnan(known)), np.bincount(sets, np.nan_to_num(known))
        return cls(inner, sets, counts.astype(float), sums.astype(float), np.log(_FIRST_TRUST))

    @cached_property
    def _opinions(self) -> Floats:
        opinions: Floats = (_WORTHS * self.inner.forecast.mean + self.sums[self.sets]) / (
            _WORTHS + self.counts[self.sets]
        )
        return opinions

    @cached_property
    def forecast(self) -> Forecast:
        chances = np.average(self._opinions, axis=0, weights=np.exp(self.evidence - self.evidence.max()))
        return Forecast.of_chances(chances.clip(_SUREST, 1 - _SUREST), self.dispersion)

    def after(self, asked: Integers, scores: Floats, clues: Clues = NO_CLUES) -> "Twins":
        new, their_scores, dispersion = (
            asked[self.seen :],
            scores[self.seen :, 0],
            dispersion_of(scores[:, 0]),
        )
        opinions = self._opinions[:, new].clip(_SUREST, 1 - _SUREST)
        return replace(
            self,
            inner=self.inner.after(asked, scores, clues),
            counts=self.counts + np.bincount(self.sets[new], minlength=len(self.counts)),
            sums=self.sums + np.bincount(self.sets[new], their_scores, len(self.sums)),
            evidence=self.evidence + log_likelihood(opinions, their_scores).sum(axis=1) / dispersion,
            seen=len(asked),
            dispersion=dispersion,
        )
