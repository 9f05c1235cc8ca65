"""A suite's overall score, on the user's scale, and its gate."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from faqserve.adaptive.inference import strata
from faqserve.adaptive.inference.estimator import ROUNDING, Verdict, bar_allowance, within
from faqserve.adaptive.sessions.session import Session
from faqserve.adaptive.sessions.stopping import StopReason
from faqserve.adaptive.studies.results import Gate, Overall
from faqserve.adaptive.studies.settings import SuiteSettings
from faqserve.banks.bank import Bank, Scale


def common_scale(banks: Sequence[Bank]) -> Scale:
    scales = {bank.scale for bank in banks}
    return scales.pop() if len(scales) == 1 else Scale()


class Tally:
    """The tasks, added up. Where their directions differ, the lower-is-better ones are turned round."""

    def __init__(
        self, settings: SuiteSettings, members: Mapping[str, Session], ends: Mapping[str, Sequence[int]]
    ):
        """`ends` has the tasks that count, each with its labels at the end of every complete round."""
        self._settings, self._members, tasks = settings, members, settings.tasks
        self.scale = common_scale([member.bank for member in members.values()])
        self.lower_is_better = all(task.lower_is_better for task in tasks.values())
        total = math.fsum(tasks[name].weight for name in ends)
        self.strata = {}
        for name, own_ends in ends.items():
            log, turned = members[name].log, tasks[name].lower_is_better != self.lower_is_better
            outcomes = np.array(list(map(log.estimand.outcome, log.labels)))
            terms = strata.Terms.of(log.draws[: len(outcomes)], outcomes, log.estimator.with_replacement)
            weight = tasks[name].weight / total * (-1 if turned else 1)
            self.strata[name] = strata.Stratum(weight, log.estimator, terms, own_ends)
        self._parts = list(self.strata.values())
        turned_weight = sum(max(-part.weight, 0.0) for part in self._parts)
        self._origin = 0.0 if settings.baseline else self.scale.from_unit(turned_weight)
        self.labels = sum(part.estimator.labels for part in self._parts)
        self.exact = all(members[name].log.stop_reason == "exhausted" for name in ends)
        self.has_task_gate = any(task.threshold is not None for task in tasks.values())

    def _on_scale(self, figures: Sequence[float]) -> tuple[float, float]:
        low, high = (self._origin + self.scale.span * figure for figure in figures)
        return low, high

    def combined(self, scores: Mapping[str, float]) -> float:
        """The overall score of these scores, each in [0, 1]."""
        return self._origin + self.scale.span * sum(
            one.weight * scores[name] for name, one in self.strata.items()
        )

    @cached_property
    def fixed(self) -> tuple[float, float]:
        return self._on_scale(strata.fixed_sum(self._parts, self._settings.level))

    @cached_property
    def anytime(self) -> tuple[float, float]:
        if not self.has_task_gate:
            return self._on_scale(strata.anytime_sum(self._parts, self._settings.level))
        # Tasks end one by one, which leaves no whole rounds. Their own intervals hold all at once.
        ends = [part.weight * np.array(part.estimator.anytime_interval()) for part in self._parts]
        return self._on_scale(np.sort(ends, axis=1).sum(axis=0).tolist())

    def _estimate(self, low: float, high: float) -> float | None:
        if not all(part.estimator.labels for part in self._parts):
            return None
        return within(self._origin + self.scale.span * strata.unclipped_sum(self._parts), low, high)

    def overall(self, stop_reason: StopReason | None) -> Overall:
        tasks_decided = any(self._members[name].log.stop_reason == "decided" for name in self.strata)
        looked = stop_reason in (None, "decided", "stopped") or tasks_decided
        low, high = self.anytime if looked and not self.exact else self.fixed
        kind = "exact" if self.exact else "anytime" if looked else "fixed"
        return Overall(self._estimate(low, high), low, high, kind, self.labels)  # type: ignore[arg-type]

    def verdict(self) -> Verdict | None:
        """As in a session, a bar's own error and the anytime interval's add up in squares."""
        if (bar := self._settings.threshold) is None or (estimate := self._estimate(*self.anytime)) is None:
            return None
        half_width = estimate - self.anytime[0] if estimate > bar else self.anytime[1] - estimate
        allowance = bar_allowance(self._settings.threshold_error, self._settings.level)
        if abs(estimate - bar) <= math.hypot(half_width, allowance) + ROUNDING * self.scale.span:
            return None
        return "above" if estimate > bar else "below"

    def gate(self) -> Gate | None:
        settings = self._settings
        if settings.threshold is not None:
            tie = self.exact and not settings.threshold_error
            return _gate(self.verdict(), self.lower_is_better, tie)
        if not self.has_task_gate:
            return None
        gates = {self.task_gate(name) for name in settings.tasks}
        return "fail" if "fail" in gates else "undecided" if "undecided" in gates else "pass"

    def task_gate(self, name: str) -> Gate:
        log, task = self._members[name].log, self._settings.tasks[name]
        tie = log.stop_reason == "exhausted" and not task.threshold_error
        return _gate(log.estimator.verdict(), task.lower_is_better, tie)


def _gate(verdict: Verdict | None, lower_is_better: bool, tie: bool) -> Gate:
    if verdict is None:
        return "pass" if tie else "undecided"
    return "pass" if (verdict == "below") == lower_is_better else "fail"
