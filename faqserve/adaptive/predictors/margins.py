"""The expert on near ties: a child answers as its parent did, unless the parent's margin was small.

The child's margin is taken to be the parent's, moved by noise. How large the noise is, which way it leans and
how often an answer changes whatever its margin are learned on a grid, from the child's scores and margins.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, log_likelihood, sigmoid

# These were set on simulated children, never on the real ones that the figures report.
# The noise is logistic, and its scales are parts of the parent's typical margin.
_SCALES = np.geomspace(0.002, 2.0, 19)
_LEANS = {0.0: 0.5, -0.5: 0.17, 0.5: 0.13, -1.5: 0.1, 1.5: 0.1}
_SURPRISES = {0.0005: 0.7, 0.01: 0.2, 0.05: 0.1}
# Near a tie the noise may be other than elsewhere, so the child's margins never count for more than so many.
_MOST_MARGINS = 12
_KNOTS = 129

_SCALE, _LEAN, _SURPRISE = (grid.reshape(-1, 1) for grid in np.meshgrid(_SCALES, [*_LEANS], [*_SURPRISES]))
_PRIOR = np.log([_LEANS[lean] * _SURPRISES[rate] for lean, rate in np.hstack([_LEAN, _SURPRISE]).tolist()])


def _chances(margins: Floats) -> Floats:
    """Of a right answer, under each point of the grid."""
    chances: Floats = _SURPRISE + (1 - 2 * _SURPRISE) * sigmoid(margins / _SCALE + _LEAN)
    return chances


@dataclass(frozen=True, eq=False)
class NearTies:
    """Predicts a model's answers from how nearly its parent tied on each question."""

    margins: Floats
    """The parent's, as parts of its typical one, with NaN for holes."""
    typical: float
    drift: Floats
    """How many times as far as in one step a margin has moved since it was seen."""
    seen: int = 0
    of_scores: Floats | float = 0.0
    of_margins: Floats | float = 0.0
    """These two are log-likelihoods for each point of the grid."""
    told: int = 0

    @classmethod
    def before_labels(cls, margins: Floats, ages: Floats) -> "NearTies":
        """Start from the parent's margins. `ages` say how many checkpoints back each was seen."""
        sizes = np.abs(margins[np.abs(margins) > 0])
        typical = float(np.median(sizes)) if len(sizes) else 1.0
        return cls((margins / typical).clip(-1e3, 1e3), typical, np.sqrt(ages))

    @cached_property
    def chances(self) -> Floats:
        """The chance of a right answer to each question, or NaN where the parent has no margin."""
        belief = _PRIOR + self.of_scores + self.of_margins * _MOST_MARGINS / (self.told + _MOST_MARGINS)
        knots = np.linspace(-1, 1, _KNOTS) * np.arcsinh(1e3 / _SCALES[0])
        curve = np.average(_chances(np.sinh(knots) * _SCALES[0]), 0, np.exp(belief - belief.max()))
        chances: Floats = np.interp(np.arcsinh(self.margins / self.drift / _SCALES[0]), knots, curve)
        return chances

    def after(self, asked: Integers, scores: Floats, own_margins: Floats | None) -> "NearTies":
        """Update with the labels so far, and with the model's own margins if it told any."""
        new = np.arange(self.seen, len(asked))
        new = new[~np.isnan(self.margins[asked[new]])]
        margins, drift = self.margins[asked[new]], self.drift[asked[new]]
        of_scores = self.of_scores + log_likelihood(_chances(margins / drift), scores[new]).sum(axis=1)
        later = replace(self, seen=len(asked), of_scores=of_scores)
        if own_margins is None:
            return later
        moves = ((own_margins[new] / self.typical).clip(-1e3, 1e3) - margins) / drift
        sizes = np.abs(moves[~np.isnan(moves)] / _SCALE - _LEAN)
        densities = np.log(np.exp(-sizes) / (1 + np.exp(-sizes)) ** 2 / _SCALE + _SURPRISE / 10)
        return replace(
            later, of_margins=self.of_margins + densities.sum(axis=1), told=self.told + sizes.shape[1]
        )
