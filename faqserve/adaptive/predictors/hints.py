"""Experts for what the user has beforehand: several or graded hints, and scores that are known."""

import numpy as np

from faqserve.adaptive.arrays import Floats, logit
from faqserve.adaptive.predictors.forecast import Predictor
from faqserve.adaptive.predictors.guides import Guide, logits_of
from faqserve.adaptive.predictors.logistic import Normal

# The slopes of the standardised hints: their sum's mean and spread, and how much they may differ.
_SUM_OF_SLOPES, _DOUBT_OF_THE_SUM, _DOUBT_OF_EACH = 1.0, 0.7, 0.7
_DOUBT_OF_A_SHAPE = 0.5
_DOUBT_OF_A_GAP = 0.7
_FIRST_TRUST = 2.0
_FEWEST_TO_STANDARDISE = 3
_GROWTH = 2


def mean_hint(hints: Floats) -> Floats:
    """Each question's mean over the hints that it has, or NaN if it has none."""
    counts = (~np.isnan(hints)).sum(axis=1)
    means: Floats = np.nansum(hints, axis=1) / np.where(counts > 0, counts, np.nan)
    return means


def guides_for_hints(hints: Floats) -> list[Guide]:
    """Make the expert that learns each hint's own worth, from a column for each with NaN for gaps.

    A judge may use any part of the scale, so each hint is standardised. A graded one also enters by its rank,
    which allows for a judge that is badly calibrated. Gaps are not taken to be at random: each hint's have a
    term of their own. A single hint of right or wrong has no more to give than `guides_for` takes from it.
    """
    if hints.shape[1] == 1 and np.isin(hints, (0, 1)).all():
        return []
    main, others, doubts = [], [], []
    for column in hints.T:
        present = ~np.isnan(column)
        values, places, counts = np.unique(column[present], return_inverse=True, return_counts=True)
        if len(values) < 2 or present.sum() < _FEWEST_TO_STANDARDISE:
            continue
        main.append(standard := np.zeros(len(column)))
        standard[present] = _standardised(logits_of(column[present]))
        if len(values) > 2:
            others.append(shape := np.zeros(len(column)))
            shape[present] = _standardised((np.cumsum(counts) - counts / 2)[places]) - standard[present]
            doubts.append(_DOUBT_OF_A_SHAPE)
        if not present.all():
            others.append(1.0 - present)
            doubts.append(_DOUBT_OF_A_GAP)
    if not (count := len(main)):
        return []
    # Before these come the intercept and the slope of the history's logit.
    means = np.array([0, 0.3, *[_SUM_OF_SLOPES / count] * count, *[0] * len(others)])
    covariance = np.diag(np.square([1.0, 0.4, *[_DOUBT_OF_EACH / np.sqrt(count)] * count, *doubts]))
    covariance[2 : 2 + count, 2 : 2 + count] += (_DOUBT_OF_THE_SUM / count) ** 2
    prior = Normal(means, np.linalg.inv(covariance))
    return [Guide(np.column_stack(main + others), prior, _FIRST_TRUST, standardised=True)]


def _standardised(values: Floats) -> Floats:
    standard: Floats = (values - values.mean()) / max(float(values.std()), 1e-12)
    return standard


def guide_from_known(predictor: Predictor, known: Floats) -> Guide:
    """Make the expert that starts from what `predictor` learns of the known scores, NaN where there is none.

    They may have been chosen in any way, such as only failures. So they do not teach the other experts, and
    this one's level and slope are fitted again to the scores that the session draws.
    """
    # Any order that does not follow the bank's, since the experts are weighed as the scores come.
    asked, count = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(known))), 1
    while count < _GROWTH * len(asked):
        predictor, count = predictor.after(asked[:count], known[asked[:count], None]), _GROWTH * count
    logits = logit(predictor.forecast.mean)[:, None]
    return Guide(logits, Normal.independent([0, 0, 1], [0.4, 0.01, 0.15]), 2 * _FIRST_TRUST)
