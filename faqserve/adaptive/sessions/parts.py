"""Intervals for parts of the bank, each from the draws that fell in it, as if those were a session.

A log says too little for that: it has the chances of the drawn questions, and not of the others in a part.
So the session's forecasts are made again. As the first time, none sees the score of a draw that it steers.
"""

from collections.abc import Iterator, Sequence
from copy import copy

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers
from faqserve.adaptive.inference.estimands import Estimand
from faqserve.adaptive.inference.estimator import Aim, Estimator, within
from faqserve.adaptive.sampling.candidates import Candidates, draw_weights, figures_in_order
from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sampling.ordered import OrderedSampler, Stage
from faqserve.adaptive.sessions.results import Interval
from faqserve.adaptive.sessions.session import Session

Stages = Sequence[tuple[Stage, int]]
"""Each with how many of its draws were made."""


def stages_of(session: Session) -> Stages | None:
    """Work out again the stages of a session's counted draws. None if its chances cannot be had again."""
    sampler, stages = session.new_sampler(), []
    if not isinstance(sampler, OrderedSampler):
        return None
    for stage in sampler.retrace(session.log):
        if stage is None:
            return None
        stages.append(stage)
    return stages


def part_means(
    stages: Stages,
    estimand: Estimand,
    parts: Integers,
    outcomes: Floats,
    aim: Aim,
    anytime: bool,
) -> Iterator[tuple[int, Interval]]:
    """Each part's number and its mean outcome, in the engine's units. A question in no part has −1."""
    count = int(parts.max()) + 1
    sizes = np.bincount(parts[parts >= 0], estimand.shares[parts >= 0], count)
    shares = np.where(parts >= 0, estimand.shares / np.append(sizes, 1)[parts], 0.0)
    estimators, weights = {}, {}
    for part, members in _by_part(parts, np.arange(len(parts))):
        alone = copy(estimand)
        alone.questions, alone.usual_threshold = len(members), None
        estimators[part], weights[part] = Estimator(alone, aim), draw_weights(shares[members])
    for stage, drawn in stages:
        forecast, propensities, order = stage.forecast, stage.propensities, stage.order
        counts = np.bincount(parts[order[:drawn]] + 1, minlength=count + 1)[1:]
        for part, members in _by_part(parts, order):
            if not counts[part]:
                continue
            figures = figures_in_order(Candidates(members, shares, forecast, propensities, estimand.lowest))
            estimator = estimators[part]
            for position, column in zip(members, figures[:, : counts[part]].T.tolist(), strict=False):
                draw = Draw(estimator.labels, "", 0, float(weights[part][estimator.labels]), *column)
                estimator.add(draw, float(outcomes[position]), repeat=False)
    for part, estimator in estimators.items():
        low, high = estimator.anytime_interval() if anytime else estimator.fixed_interval()
        yield part, Interval(within(estimator.unclipped, low, high) if estimator.labels else None, low, high)


def _by_part(parts: Integers, positions: Integers) -> Iterator[tuple[int, Integers]]:
    """The positions of each part, in the order given."""
    ordered = positions[np.argsort(parts[positions], kind="stable")]
    numbers, starts = np.unique(parts[ordered], return_index=True)
    for part, members in zip(numbers.tolist(), np.split(ordered, starts[1:]), strict=False):
        if part >= 0:
            yield part, members
