"""The questions of a race. All its models answer the same draws, in the same order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from faqserve.adaptive.predictors.calibration import Calibrated
from faqserve.adaptive.predictors.ensemble import Ensemble
from faqserve.adaptive.predictors.forecast import Forecast
from faqserve.adaptive.predictors.pairs import Pair
from faqserve.adaptive.sampling.candidates import (
    Candidates,
    draw_weights,
    drawing_order,
    figures_in_order,
    reaches_in_order,
)
from faqserve.adaptive.sampling.draws import Draw, SweepPlace
from faqserve.adaptive.sampling.samplers import positions_of
from faqserve.adaptive.sampling.sweeps import sweep_weight
from faqserve.adaptive.sessions.session import Session

# No question's chance is less than this part of the average, which bounds what one surprise can cost a bet.
_FLOOR = 0.45


def next_draws(leader: Session, rival: Session, count: int, seed: int) -> tuple[list[Draw], list[float]]:
    """Make a race's next `count` shared draws, where the leader and its rival are likeliest to differ.

    Returns the draws, which follow those in the leader's log, and the largest importance that each could have
    had.
    """
    bank, shares, start = leader.bank, leader.log.estimand.shares, len(leader.draws)
    asked, pair = positions_of(bank, leader.draws), _predictor(leader, rival)
    is_open = shares > 0
    if not leader.settings.repeats:
        is_open[asked] = False
    spread = np.sqrt(pair.forecast.variance)
    propensities = shares * np.maximum(spread / np.average(spread[is_open], weights=shares[is_open]), _FLOOR)
    propensities /= propensities[is_open].sum()
    # Each model's own interval uses one prediction for all, since the draws are shared.
    first, second = pair.model.forecast, pair.baseline.forecast
    chances = (first.mean + second.mean) / 2
    dispersion = sum(one.variance.sum() / (one.mean @ (1 - one.mean)) for one in (first, second)) / 2
    forecast, rows = Forecast.of_chances(chances, dispersion), list[Sequence[Any]]()
    if leader.settings.repeats:
        candidates = Candidates(np.flatnonzero(is_open), shares, forecast, propensities, 0.0)
        places = np.random.default_rng([seed, start]).choice(
            len(candidates.shares), count, p=candidates.propensities
        )
        columns = np.array([candidates.propensities, candidates.predictions, candidates.shares])[:, places]
        for index, figures in enumerate(columns.T.tolist(), start):
            rows.append([sweep_weight(range(index, index + 1)), *figures, *candidates.totals()])
        reach = np.full(count, (candidates.shares / candidates.propensities).max())
        sweeps: list[Any] = [
            SweepPlace(1.0, 0.0, float(one), 1.0) for one in forecast.variance[candidates.positions[places]]
        ]
    else:
        order = drawing_order(propensities, is_open, seed, start)
        candidates, places = Candidates(order, shares, forecast, propensities, 0.0), np.arange(count)
        figures = np.vstack(
            [draw_weights(shares)[start : start + count], figures_in_order(candidates)[:, :count]]
        )
        rows, sweeps = figures.T.tolist(), [None] * count
        reach = reaches_in_order(candidates)[:count]
    draws = []
    for index, (place, row, sweep) in enumerate(zip(places, rows, sweeps, strict=True), start):
        further = {"sweep": sweep} | (candidates.by_group(bank) if index == start else {})
        draws.append(Draw(index, bank.questions[candidates.positions[place]].id, start, *row, **further))
    return draws, reach.tolist()


def _predictor(leader: Session, rival: Session) -> Pair:
    """Built afresh for each round, since the lead changes hands. Its experts earn trust in a few steps."""
    fitted, count = leader.fitted, len(rival.log.labels)
    predictor = Calibrated(Ensemble.before_labels(fitted.sources(), []), fitted.history)
    pair = Pair.before_labels(predictor, predictor)
    asked = positions_of(leader.bank, leader.draws[:count])
    scores = np.array([leader.log.labels[:count], rival.log.labels]).reshape(2, -1).T
    for seen in sorted({count // 16, count // 4, count // 2, count} - {0}):
        pair = pair.after(asked[:seen], scores[:seen])
    return pair
