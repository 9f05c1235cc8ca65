"""Where a suite's next calls narrow its overall interval most."""

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers
from faqserve.adaptive.inference.strata import Terms
from faqserve.adaptive.sampling.candidates import draw_weights
from faqserve.adaptive.sampling.sweeps import sweep_weight
from faqserve.adaptive.sessions.session import Session

_USUAL_VARIANCE, _USUAL_LABELS = 0.15, 6
# This many whole surprises keep a task that has shown no spread yet from being starved.
_SURPRISES = 1.0


def spread_per_label(terms: Terms) -> float:
    """The standard deviation of a further term, from the later half's predicted variances and all errors."""
    count = len(terms.terms)
    seen = float(np.square((terms.terms - terms.centres) / terms.open_shares).sum())
    foreseen = float((terms.variance / terms.open_shares**2)[count // 2 :].mean()) * count if count else 0.0
    total = 0.3 * seen + 0.7 * foreseen + _USUAL_LABELS * _USUAL_VARIANCE + _SURPRISES
    return float(np.sqrt(total / (count + _USUAL_LABELS)))


def shared_out(total: int, claims: Floats, least: Floats, most: Floats) -> Integers:
    """Whole numbers within their bounds that sum to `total`, about in proportion to the claims."""
    most, claims = np.minimum(most, least + total), np.maximum(claims / claims.max(), 1e-9)
    total = int(np.clip(total, least.sum(), most.sum()))
    # The sum is linear in the common factor, between the points at which a number reaches a bound.
    factors = np.sort(np.concatenate([least / claims, most / claims]))
    sums = np.clip(factors[:, None] * claims, least, most).sum(axis=1)
    exact = np.clip(np.interp(total, sums, factors) * claims, least, most)
    counts: Integers = np.floor(exact + 1e-9).astype(int)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts


def weight_between(member: Session, start: int, end: int) -> float:
    """The total weight that a member's sampler gives its draws from `start` up to `end`."""
    if member.settings.repeats:
        near = min(end, start + 1000)
        return sum(sweep_weight(range(index, index + 1)) for index in range(start, near)) + (
            end - near
        ) * sweep_weight(range(end, end + 1))
    return float(draw_weights(member.log.estimand.shares)[start:end].sum())
