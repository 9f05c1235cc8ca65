"""Results by group, each from the draws that fell in it, as if they were a session of their own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faqserve.adaptive.arrays import sums_before
from faqserve.adaptive.inference.estimator import Estimator, possible_interval
from faqserve.adaptive.inference.fixed import Moments, spread_of, summands
from faqserve.adaptive.sampling.candidates import draw_weights
from faqserve.adaptive.sampling.draws import Draw
from faqserve.banks.bank import Bank


@dataclass(frozen=True)
class GroupResult:
    """The score on one group of questions. Each interval holds by itself, not for all groups at once."""

    name: str
    questions: int
    """Without those whose scores were known beforehand."""
    labels: int
    """How many scores from the group the estimate uses."""
    estimate: float | None
    """None until one of the group's questions has a score."""
    low: float
    high: float

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain values for JSON."""
        return dict(vars(self))


def hull_of_groups(
    results: Sequence[tuple[GroupResult, ...]], bank: Bank, gaps: Sequence[Draw]
) -> tuple[GroupResult, ...]:
    """Join the groups' results with the missing scores of `gaps` at their lowest and at their highest."""
    missing = Counter(bank.questions[bank.question_positions[gap.question]].group for gap in gaps)
    found = []
    for one, other in zip(results[0], results[-1], strict=True):
        labels, estimate = one.labels - missing[one.name], None
        if (labels or not one.questions) and one.estimate is not None and other.estimate is not None:
            estimate = (one.estimate + other.estimate) / 2
        ends = min(one.low, other.low), max(one.high, other.high)
        found.append(replace(one, labels=labels, estimate=estimate, low=ends[0], high=ends[1]))
    return tuple(found)


class GroupEstimator:
    """The labelled draws of a session as arrays, from which any group's result follows."""

    def __init__(self, overall: Estimator, draws: Sequence[Draw], scores: Sequence[float]):
        self._overall, self._estimand = overall, overall.estimand
        bank = self._bank = overall.estimand.bank
        self._shares = overall.estimand.shares
        positions = np.array([bank.question_positions[draw.question] for draw in draws], dtype=int)
        self._group_of_draw = bank.group_numbers[positions]
        self._fresh_samples = any(draw.sweep for draw in draws[:1])
        self._first_time = np.full(len(draws), self._fresh_samples)
        self._first_time[np.unique(positions, return_index=True)[1]] = True
        self._scores = np.array(scores, dtype=float)
        columns = [(draw.share, draw.probability, draw.prediction, draw.weight) for draw in draws]
        self._share, self._chance, self._prediction, self._weight = np.array(columns).reshape(-1, 4).T
        self._summaries = [draw.groups for draw in draws if draw.groups]
        self._chances = [draw.group_chances or {} for draw in draws if draw.groups]
        has_summary = np.array([bool(draw.groups) for draw in draws], dtype=bool)
        self._summary_of_draw = np.cumsum(has_summary) - 1
        self._summarised_at = np.flatnonzero(has_summary)[self._summary_of_draw]
        # The part of the propensities that is left since the summary. A last candidate leaves none.
        taken = np.log1p(-np.minimum(self._chance, 1 - 1e-12)) * (not overall.with_replacement)
        before = sums_before(taken)
        self._left = np.exp(before - before[self._summarised_at])

    def results(self, level: float | None = None) -> tuple[GroupResult, ...]:
        """Each group's result, at the session's level unless another is given."""
        level = level or self._overall.fixed_level
        counted = (self._estimand.whole_shares > 0) & (self._bank.group_numbers >= 0)
        return tuple(
            self._result(int(group), level) for group in np.unique(self._bank.group_numbers[counted])
        )

    def moments(self, group: int) -> Moments:
        """The moments of the terms of the group with this number.

        Given that a draw falls in the group, its term is unbiased for the group's score.
        """
        name, inside = self._bank.group_names[group], self._group_of_draw == group
        summaries = np.array([summary[name] for summary in self._summaries])
        expected, fall, rise, variance, skew = summaries[self._summary_of_draw].T
        chance = np.array([chances.get(name, 0.0) for chances in self._chances])[self._summary_of_draw]
        shares, weights, mass = self._shares[self._bank.group_numbers == group], self._weight, chance
        if not self._overall.with_replacement:
            predicted = sums_before(inside * (self._share * self._prediction))
            expected -= predicted - predicted[self._summarised_at]
            expected += sums_before(inside * (self._share * self._scores))
            taken = sums_before(inside * (self._chance * self._left))
            mass = np.maximum(chance - taken + taken[self._summarised_at], self._chance * self._left)
        size, errors = shares.sum(), self._scores - self._prediction
        importance = self._share / self._chance / size
        centre, fall, rise = expected / size, fall / size, rise / size
        variance, skew = variance / size**2, skew / size**3
        if not chance[inside].all():
            # The log lacks the group's chances, so every draw gives a term, with scores outside it as zero.
            added = summands(
                weights, centre + inside * importance * errors, centre, fall, rise, variance, skew
            )
        else:
            importance, still_open = importance * mass / self._left, mass / np.maximum(chance, 1e-300)
            columns = (centre + importance * errors, centre, mass * fall, mass * rise)
            moments = (mass * still_open * variance, mass**2 * still_open * skew)
            weights = weights[inside] if self._overall.with_replacement else draw_weights(shares / size)
            added = summands(weights[: inside.sum()], *(column[inside] for column in (*columns, *moments)))
        return Moments._make(float(column.sum()) for column in added)

    def _result(self, group: int, level: float) -> GroupResult:
        whole = (self._bank.group_numbers == group) & (self._estimand.whole_shares > 0)
        members, to_scale = whole & (self._shares > 0), self._estimand.scale_of(whole).from_unit
        if not members.any():
            return GroupResult(self._bank.group_names[group], 0, 0, *[to_scale(0.0)] * 3)
        asked = (self._group_of_draw == group) & self._first_time
        questions, labels, size = int(members.sum()), int(asked.sum()), self._shares[members].sum()
        worst = self._estimand.lowest
        low, high = worst, 1.0
        if not self._fresh_samples:
            known = float(self._share[asked] @ self._scores[asked] / size)
            open_share = 0.0 if labels == questions else 1 - float(self._share[asked].sum() / size)
            low, high = (float(np.clip(known + end * open_share, worst, 1.0)) for end in (worst, 1.0))
        estimate = None
        if labels:
            moments = self.moments(group)
            ends = spread_of(moments, level).interval(moments.mean, level)
            low, high = possible_interval(moments.mean, *ends, low, high)
            mean, shares = min(max(moments.mean, low), high), self._shares[members] / size
            low, high = self._overall.widened(mean, low, high, float(shares @ shares))
            estimate = to_scale(mean)
        return GroupResult(
            self._bank.group_names[group], questions, labels, estimate, to_scale(low), to_scale(high)
        )
