"""What the history predicts: one history, or the bank's own together with a borrowed one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, log_likelihood, sigmoid
from faqserve.adaptive.predictors.blend import Blend
from faqserve.adaptive.predictors.history import History, Resemblance
from faqserve.adaptive.predictors.logistic import dispersion_of

_SHARES = np.linspace(0, 1, 9)
_DOUBT_OF_THE_SHARE = 0.3


class Sources(Protocol):
    """What one history, or two together, predict of the model."""

    @property
    def logits(self) -> Floats:
        """The logit of each question's predicted score."""

    @property
    def mixture(self) -> Floats | None:
        """The chances of a mix of earlier models alone. None where there are no rows to mix."""

    def after(self, asked: Integers, scores: Floats, kinship: Floats | None = None) -> "Sources":
        """Return the sources updated with all the labels so far. `Clues` explains `kinship`."""


@dataclass(frozen=True, eq=False)
class OneHistory:
    """The predictions of a single history."""

    blend: Blend
    resemblance: Resemblance

    @classmethod
    def before_labels(cls, history: History, blend: Blend) -> "OneHistory":
        """Start from the history's average model."""
        return cls(blend, Resemblance.before_labels(history))

    @cached_property
    def logits(self) -> Floats:
        return self.blend.logits(self.resemblance)

    @property
    def mixture(self) -> Floats | None:
        return self.resemblance.mixture

    def after(self, asked: Integers, scores: Floats, kinship: Floats | None = None) -> "OneHistory":
        return OneHistory(self.blend, self.resemblance.after(asked, scores, kinship))


@dataclass(frozen=True, eq=False)
class TwoHistories:
    """The predictions of a bank's own history together with a donor's.

    Each is fitted alone. The labels show how to weigh them, so the one that suits a model takes over.
    """

    first: OneHistory
    second: OneHistory
    evidence: Floats
    """The log-posterior of each of `_SHARES` as the second's share of the logits."""

    @classmethod
    def before_labels(cls, first: OneHistory, second: OneHistory, share: float) -> "TwoHistories":
        """Start with about this `share` of the say for the second history."""
        return cls(first, second, -0.5 * ((_SHARES - share) / _DOUBT_OF_THE_SHARE) ** 2)

    @cached_property
    def _share(self) -> float:
        return float(np.average(_SHARES, weights=np.exp(self.evidence - self.evidence.max())))

    @cached_property
    def logits(self) -> Floats:
        return self.first.logits + self._share * (self.second.logits - self.first.logits)

    @property
    def mixture(self) -> Floats | None:
        return (self.second if self._share > 0.5 else self.first).mixture

    def after(self, asked: Integers, scores: Floats, kinship: Floats | None = None) -> "TwoHistories":
        new = slice(self.first.resemblance.seen, None)
        first, second = self.first.logits[asked[new]], self.second.logits[asked[new]]
        chances = sigmoid(first + _SHARES[:, None] * (second - first))
        evidence = self.evidence + log_likelihood(chances, scores[new]).sum(axis=1) / dispersion_of(scores)
        # A suite's kinship is about the first history's rows.
        return TwoHistories(
            self.first.after(asked, scores, kinship), self.second.after(asked, scores), evidence
        )
