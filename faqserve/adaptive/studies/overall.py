"""A suite's overall score, on the user's scale, and its gate."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from statistics import fmean

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.inference import strata
from faqserve.adaptive.inference.estimator import ROUNDING, Verdict, bar_allowance, within
from faqserve.adaptive.inference.fixed import level_after
from faqserve.adaptive.sessions.against import margins_by_role
from faqserve.adaptive.sessions.log import Completion, Log
from faqserve.adaptive.sessions.results import Compared, Gate, Quoted, gate_of, joint_gate
from faqserve.adaptive.sessions.session import Session
from faqserve.adaptive.sessions.stopping import StopReason, Width
from faqserve.adaptive.studies.results import Overall
from faqserve.adaptive.studies.settings import SuiteSettings
from faqserve.banks.bank import Bank, Scale


def common_scale(banks: Sequence[Bank]) -> Scale:
    """The banks' scale if they share one, and else 0 to 1."""
    scales = {bank.scale for bank in banks}
    return scales.pop() if len(scales) == 1 else Scale()


class Tally:
    """A suite's tasks, added up to its overall score and its gate.

    Where the tasks' directions differ, those in which lower is better are turned round.
    """

    def __init__(
        self,
        settings: SuiteSettings,
        members: Mapping[str, Session],
        ends: Mapping[str, Sequence[int]],
        looks: int,
    ):
        """`ends` has the tasks that count, each with its draws at the end of every complete round.

        `looks` are the fixed intervals that were quoted before the suite was extended.
        """
        self._settings, self._members, tasks = settings, members, settings.tasks
        self.scale = common_scale([member.bank for member in members.values()])
        self.lower_is_better = all(task.lower_is_better for task in tasks.values())
        self.fixed_level = level_after(settings.level, looks)
        total = math.fsum(tasks[name].weight for name in ends)
        completed = {}
        for name, task_ends in ends.items():
            log, turned = members[name].log, tasks[name].lower_is_better != self.lower_is_better
            weight = tasks[name].weight / total * (-1 if turned else 1)
            completed[name] = [_stratum(log, one, weight, task_ends) for one in log.completions][
                :: -1 if turned else 1
            ]
        self._sums = [[task[end] for task in completed.values()] for end in (0, -1)]
        """The strata with the missing scores set to make the sum lowest and, if there are any, highest."""
        if all(len(task) == 1 for task in completed.values()):
            self._sums.pop()
        # A bound on a missing score is no surprise that the run has met.
        self.strata = {
            name: min(task, key=lambda one: one.estimator.moments.x2) for name, task in completed.items()
        }
        """For planning."""
        turned_weight = sum(max(-part.weight, 0.0) for part in self._sums[0])
        self._origin = 0.0 if settings.baseline else self.scale.from_unit(turned_weight)
        self.labels = sum(members[name].log.hull.labels for name in ends)
        self.exact = all(members[name].log.stop_reason == "exhausted" for name in ends)
        self.has_task_gate = settings.judges_tasks_apart and not settings.gates_the_sum

    def _on_scale(self, figures: Sequence[float]) -> tuple[float, float]:
        low, high = (self._origin + self.scale.span * figure for figure in figures)
        return low, high

    def combined(self, scores: Mapping[str, float]) -> float:
        """The overall score of these scores, each in [0, 1]."""
        return self._origin + self.scale.span * sum(
            one.weight * scores[name] for name, one in self.strata.items()
        )

    def task_width(self, name: str) -> Width | None:
        """The rule that stops the task by itself, on its own scale."""
        width = self._settings.task_width
        return Width(width / self.scale.span * self._members[name].bank.scale.span) if width else None

    def _hull(self, interval: Callable[[Sequence[strata.Stratum]], Sequence[float]]) -> tuple[float, float]:
        lows, highs = zip(*map(interval, self._sums), strict=True)
        return self._on_scale((min(lows), max(highs)))

    @cached_property
    def fixed(self) -> tuple[float, float]:
        """The overall score's fixed interval."""
        return self._hull(lambda parts: strata.fixed_sum(parts, self.fixed_level))

    @cached_property
    def anytime(self) -> tuple[float, float]:
        """The overall score's anytime interval."""
        if self._settings.judges_tasks_apart:
            # Tasks end one by one, which leaves no whole rounds. Their own intervals hold all at once.
            return self._hull(_sum_of_intervals)
        return self._hull(lambda parts: strata.anytime_sum(parts, self._settings.level))

    @property
    def width_to_stop_on(self) -> float:
        """The width of the interval that will be quoted."""
        low, high = self.anytime if self._settings.gated else self.fixed
        return high - low

    @property
    def unclipped(self) -> float:
        """The unbiased overall estimate. With scores missing, the middle of those that they could give."""
        return self._origin + self.scale.span * fmean(map(strata.unclipped_sum, self._sums))

    def overall(self, stop_reason: StopReason | None) -> Overall:
        """The overall score, with the interval that may be quoted.

        A suite that could have stopped on a verdict quotes the interval that verdicts come from.
        """
        looked = stop_reason in (None, "stopped") or self._settings.gated
        low, high = self.anytime if looked and not self.exact else self.fixed
        kind = "exact" if self.exact else "anytime" if looked else "fixed"
        scored = all(self._members[name].log.hull.labels for name in self.strata)
        estimate = within(self.unclipped, low, high) if scored else None
        return Overall(estimate, low, high, kind, self.labels)  # type: ignore[arg-type]

    def verdict(self, quoted: Overall) -> Verdict | None:
        """Where the quoted interval lies against the threshold or, in a paired suite without one, against 0.

        As in a session, a bar's own error and the interval's add up in squares.
        """
        settings = self._settings
        bar = 0.0 if settings.threshold is None and settings.baseline else settings.threshold
        if bar is None or (estimate := quoted.estimate) is None:
            return None
        half_width = estimate - quoted.low if estimate > bar else quoted.high - estimate
        allowance = bar_allowance(settings.threshold_error, settings.level)
        if abs(estimate - bar) <= math.hypot(half_width, allowance) + ROUNDING * self.scale.span:
            return None
        return "above" if estimate > bar else "below"

    def gate(self) -> Gate | None:
        """Whether the suite passes its threshold, or every task its own. None if there is no threshold."""
        settings = self._settings
        if settings.threshold is not None:
            tie = self.exact and not settings.threshold_error
            return gate_of(self.verdict(self.overall(None)), self.lower_is_better, tie)
        if settings.gates_the_sum:
            return joint_gate(one.gate for one in self.comparisons())
        return joint_gate(map(self.task_gate, settings.tasks)) if self.has_task_gate else None

    @property
    def references_have_run_out(self) -> bool:
        """Whether the gate is open, and more scores would say nothing about it."""
        is_whole = len(self.strata) == len(self._settings.tasks)
        if not is_whole or self.gate() != "undecided" or self._settings.threshold is not None:
            return False
        logs = {name: self._members[name].log for name in self.strata}
        if self._settings.gates_the_sum:
            ends = [
                (log, log.comparisons.each[0].most_draws) for log in logs.values() if log.comparisons.each
            ]
            return all(log.hull.exhausted or log.hull.labels >= most for log, most in ends)
        waiting = (log for name, log in logs.items() if self.task_gate(name) == "undecided")
        return all(log.comparisons.have_run_out(log.hull.labels) for log in waiting)

    def task_gate(self, name: str) -> Gate | None:
        """Whether one task passes its own threshold or its references. None if it has neither."""
        log, task = self._members[name].log, self._settings.tasks[name]
        if task.threshold is None:
            return joint_gate(one.gate for one in log.summary.comparisons)
        tie = log.stop_reason == "exhausted" and not task.threshold_error
        # The verdict that ended a task stands, whatever scores came after it.
        verdict = log.summary.verdict if log.stop_reason == "decided" else log.hull.verdict()
        return gate_of(verdict, task.lower_is_better, tie)

    def comparisons(self) -> tuple[Compared, ...]:
        """The overall differences from the references and from the first runs, over the tasks that have any.

        The tasks' intervals hold all at once, so their weighted mean holds too.
        """
        compared = (name for name in self.strata if self._members[name].settings.comparisons)
        if not (by_task := {name: self._members[name].log.summary.comparisons for name in compared}):
            return ()
        settings, roles = self._settings, max(map(len, by_task.values()))
        margins = margins_by_role(settings.margin or 0.0, settings.max_drift, roles)
        # A task that joined the series later has its reference as its first run.
        return tuple(
            self._averaged({name: each[-role] for name, each in by_task.items()}, role, margin)
            for role, margin in enumerate(margins)
        )

    def _averaged(self, tasks: Mapping[str, Compared], role: int, margin: float | None) -> Compared:
        scales = [self._members[name].bank.scale for name in tasks]
        weights = np.array([self.strata[name].weight for name in tasks])
        weights *= self.scale.span / np.abs(weights).sum() / [scale.span for scale in scales]
        each = list(tasks.values())
        estimate, low, high = _weighted_sum(weights, each, 0.0, 0.0)
        is_exact, gate = all(one.interval == "exact" for one in each), None
        if self._settings.gates_the_sum and margin is not None:
            bar, slack = margin if self.lower_is_better else -margin, ROUNDING * self.scale.span
            side: Verdict | None = "above" if low > bar + slack else "below" if high < bar - slack else None
            gate = gate_of(side, self.lower_is_better, is_exact)
        score = Quoted(None, self.scale.low, self.scale.high, "anytime")
        if len(tasks) == len(self.strata):
            scores, lows = [one.score for one in each], np.array([[scale.low] for scale in scales])
            kinds = {one.interval for one in scores}
            kind = kinds.pop() if len(kinds) == 1 else "fixed"
            score = Quoted(*_weighted_sum(weights, scores, lows, self._origin), kind)
        return Compared(
            role="first" if role else "reference",
            name=", ".join(dict.fromkeys(one.name for one in each)),
            session=None,
            score=score,
            estimate=estimate,
            low=low,
            high=high,
            interval="exact" if is_exact else "anytime",
            draws=None,
            margin=margin if gate else None,
            gate=gate,
        )


def _weighted_sum(
    weights: Floats, figures: Sequence[Compared | Quoted], starts: Floats | float, origin: float
) -> tuple[float | None, float, float]:
    """The estimate and the ends of `origin` + Σ weight × (figure − start). A weight may be negative."""
    parts = weights[:, None] * (
        np.array([[one.estimate, one.low, one.high] for one in figures], float) - starts
    )
    estimate, (low, high) = origin + parts[:, 0].sum(), (origin + np.sort(parts[:, 1:]).sum(axis=0)).tolist()
    return None if np.isnan(estimate) else float(estimate), low, high


def _stratum(log: Log, completion: Completion, weight: float, ends: Sequence[int]) -> strata.Stratum:
    estimator, labels = completion
    outcomes = np.array(list(map(log.estimand.outcome, labels)))
    terms = strata.Terms.of(log.draws[: len(outcomes)], outcomes, estimator.with_replacement)
    return strata.Stratum(weight, estimator, terms, ends)


def _sum_of_intervals(parts: Sequence[strata.Stratum]) -> list[float]:
    ends = [part.weight * np.array(part.estimator.anytime_interval()) for part in parts]
    return list(np.sort(ends, axis=1).sum(axis=0).tolist())
