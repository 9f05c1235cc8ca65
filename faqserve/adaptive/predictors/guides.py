"""Experts that lean on the user's guesses: a parent's scores, or hints."""

from dataclasses import dataclass

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, logit, sigmoid
from faqserve.adaptive.predictors.logistic import Normal, dispersion_of, posterior

# A guess of 0 or 1 is first read as a chance this far from certain. The labels correct that.
_DOUBT = 0.04


@dataclass(frozen=True, eq=False)
class Guide:
    """A logistic regression of the labels on the history's logit and on that of each kind of guess."""

    guesses: Floats
    """A column of logits for each kind. NaN where there is no guess: the history's logit stands in."""
    prior: Normal
    first_trust: float
    standardised: bool = False
    """Whether the guesses are in standard deviations, and so have less to explain where scores vary less."""

    def chances(self, history_logits: Floats, asked: Integers, foreseen: Floats, scores: Floats) -> Floats:
        """Fit the regression to the labels so far, and predict every question."""
        dispersion = dispersion_of(scores)
        guesses = self.guesses * np.sqrt(dispersion) if self.standardised else self.guesses
        fitted = posterior(self.prior, _features(foreseen, guesses[asked]), scores, dispersion=dispersion)
        return sigmoid(_features(history_logits, guesses) @ fitted.mean)


def _features(history_logits: Floats, guesses: Floats) -> Floats:
    filled = np.where(np.isnan(guesses), history_logits[:, None], guesses)
    return np.column_stack([np.ones(len(filled)), history_logits, filled])


def logits_of(guesses: Floats) -> Floats:
    """Read guesses in [0, 1] as logits."""
    return logit(_DOUBT + (1 - 2 * _DOUBT) * guesses)


def guides_for(parent: Floats | None, hints: Floats | None, earlier: Floats | None = None) -> list[Guide]:
    """Make the experts that use a parent's scores, hints, and the scores of the checkpoints before the
    parent.

    From guesses in [0, 1] with NaN for holes. Each kind gets an expert with history and one without.
    """
    guides, kinds = [], []
    for guesses, slope, trust in ((parent, 0.9, 0.4), (hints, 0.6, 0.3)):
        if guesses is not None:
            logits = logits_of(guesses)[:, None]
            kinds.append(logits)
            guides.append(Guide(logits, Normal.independent([0, 0, slope], [0.5, 0.01, 0.25]), trust))
            guides.append(Guide(logits, Normal.independent([0, 0.6, slope / 2], [0.4, 0.3, 0.3]), trust))
    if len(kinds) == 2:
        guides.append(
            Guide(np.hstack(kinds), Normal.independent([0, 0.3, 0.5, 0.4], [0.4, 0.3, 0.3, 0.3]), 0.4)
        )
    if parent is not None and earlier is not None:
        # An answer that comes and goes is better foreseen by the whole series than by its last checkpoint.
        both = np.hstack([kinds[0], logits_of(earlier)[:, None]])
        guides.append(Guide(both, Normal.independent([0, 0, 0.55, 0.5], [0.4, 0.1, 0.25, 0.25]), 0.8))
    return guides
