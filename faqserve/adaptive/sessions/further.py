"""A session's further metrics, from what its observations told of them."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from faqserve.adaptive.inference.metrics import Labelled
from faqserve.adaptive.sessions.observations import MODEL, Metric, MetricScores
from faqserve.adaptive.sessions.results import Interval
from faqserve.banks.bank import Bank

Told = Sequence[Sequence[MetricScores | None]]
"""By model and draw. None stands for a missing score."""


def hull_of(intervals: Sequence[Interval]) -> Interval:
    """Join a figure's intervals with the missing scores at their lowest and at their highest."""
    estimates = [one.estimate for one in intervals if one.estimate is not None]
    estimate = fmean(estimates) if len(estimates) == len(intervals) else None
    return Interval(estimate, min(one.low for one in intervals), max(one.high for one in intervals))


def further_metrics(
    runs: Sequence[Labelled], told: Told, declared: Mapping[str, Metric], bank: Bank, anytime: bool
) -> dict[str, Interval]:
    """Estimate each metric that every score came with. `runs` has one entry for each completion."""
    present = [scores for row in told for scores in row if scores is not None]
    found = {}
    for name in present[0]:
        if all(name in scores for scores in present):
            metric = declared.get(name, Metric())
            ends = zip(runs, (0.0, 1.0), strict=False)
            found[name] = hull_of([_figure(run, told, name, metric, bank, end, anytime) for run, end in ends])
    return found


def _figure(
    run: Labelled, told: Told, name: str, metric: Metric, bank: Bank, end: float, anytime: bool
) -> Interval:
    """With the missing scores at this end of their range."""
    if most := metric.most:
        pairs = np.array([(end * most, most) if scores is None else scores[name] for scores in told[MODEL]])
        parts, wholes = pairs.T / most
        return Interval(*run.ratio(parts, wholes, anytime))
    scale = metric.scale_on(bank)
    values = [
        [scale.from_unit(fill) if scores is None else scores[name] for scores in row]
        for row, fill in zip(told, (end, 1 - end), strict=False)
    ]
    positions = (np.array(values) - scale.low) / scale.span
    origin = 0.0 if len(told) > 1 else scale.low
    figures = run.mean(positions[0] - positions[1:].sum(axis=0), anytime)
    return Interval(*(origin + scale.span * figure for figure in figures))
