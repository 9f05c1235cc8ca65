"""A suite: one model on several tasks, under one budget."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field

from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.inference.random_sample import ENDLESS
from faqserve.adaptive.sessions.changes import Change, Stint
from faqserve.adaptive.sessions.results import Earlier
from faqserve.adaptive.sessions.settings import checked_width
from faqserve.adaptive.sessions.stopping import FEWEST_LABELS_FOR_A_WIDTH, StopReason, Width
from faqserve.adaptive.studies.allocation import shared_out, spread_per_label, weight_between
from faqserve.adaptive.studies.kinship import kinships
from faqserve.adaptive.studies.overall import Tally, common_scale
from faqserve.adaptive.studies.results import SuiteResult
from faqserve.adaptive.studies.settings import FEWEST_CALLS_EACH, MAX_MEMBERS, SuiteSettings
from faqserve.adaptive.studies.study import Faults, Progress, Study, budget_faults, member_session
from faqserve.checks import checked
from faqserve.errors import SettingsError

_FIRST_ROUND = 10
"""Labels for each task."""
_GROWTH, _GROWTH_WITH_A_GATE = 1.6, 1.25
# A round goes only this part of the way to where a width is foreseen, since going too far cannot be undone.
_APPROACH = 0.75


class SuiteProgress(Progress):
    rounds: list[dict[str, int]] = Field(default=[])
    """Each task's labels at the end of every complete round."""
    weights: dict[str, float] = Field(default={})
    """What each task's draws have their weights multiplied by."""
    unspent: dict[str, float] | None = None
    """Under a budget alone, the weight that each task's remaining draws share. The total is fixed in advance,
    so the estimate stays unbiased however the calls are moved between the tasks."""
    failed: dict[str, str] = Field(default={})
    earlier: list[Earlier] = Field(default=[])


def _open_ended(settings: SuiteSettings) -> bool:
    return not any(
        (settings.budget, settings.width, settings.task_width, settings.max_cost, settings.max_tokens_total)
    )


class Suite(Study[SuiteSettings, SuiteProgress, SuiteResult]):
    limits = ("width", "task_width", "budget", "max_cost", "max_tokens_total")

    @classmethod
    def begin(
        cls,
        fits: Mapping[str, FittedBank],
        settings: SuiteSettings,
        relatives: Mapping[str, Mapping[str, Any]] | None = None,
        faults: Faults | None = None,
    ) -> Self:
        """`relatives` has each task's `parent`, `parent_margins` and `reference`.

        `faults` are those that the caller has found. A task at fault may be missing from `fits`.
        """
        faults, tasks = Faults(faults or ()), settings.tasks
        gated = [name for name, task in tasks.items() if task.threshold is not None]
        if not 1 <= len(tasks) <= MAX_MEMBERS:
            raise SettingsError(f"a suite takes 1 to {MAX_MEMBERS} tasks, not {len(tasks):,}")
        if gated and (len(gated) < len(tasks) or settings.threshold is not None):
            faults.append("give either every task a threshold, or the overall score one")
        repeats = bool(gated) or settings.threshold is not None or not _open_ended(settings)
        members = {}
        for name, fitted in fits.items():
            own = tasks[name].model_dump(include={"threshold", "threshold_error", "metrics"})
            own |= {"baseline": settings.baseline, **(relatives or {}).get(name, {})}
            if gated:
                # The error is shared out, so that all the tasks' verdicts hold together.
                own["level"] = 1 - (1 - settings.level) / len(tasks)
            member = faults.attempt(
                f"task {name!r}", member_session, fitted, settings, name, tasks[name], repeats, **own
            )
            if member is not None:
                members[name] = member
        faults += budget_faults(settings.budget, len(tasks), "task")
        _check_on_scale(settings, [fitted.bank for fitted in fits.values()], faults)
        faults.refuse()
        return cls(settings, members, SuiteProgress())

    def withdraw(self, name: str, cause: str) -> None:
        """For a task that has failed. The others go on, and there is no overall score."""
        if name not in self.settings.tasks:
            raise SettingsError(f"the suite has no task {name!r}")
        if not self.finished and not self.members[name].finished:
            self.progress.failed[name] = cause
            self._order(name, Change(ending="stopped"))

    @property
    def milestone(self) -> object:
        progress = self.progress
        return dict(progress.allowances), len(progress.failed), len(progress.earlier), progress.stop_reason

    def tally(self) -> Tally:
        progress = self.progress
        names = [name for name in self.settings.tasks if name not in progress.failed]
        return Tally(
            self.settings, self.members, {name: [ends[name] for ends in progress.rounds] for name in names}
        )

    @property
    def result(self) -> SuiteResult:
        self._count(list(self.members))
        progress, tally = self.progress, self.tally()
        tasks = {name: member.result for name, member in self.members.items()}
        costs = [task.full_run_cost for task in tasks.values()]
        whole = not progress.failed
        return SuiteResult(
            **self._totals(),
            questions=sum(task.questions or 0 for task in tasks.values()),
            overall=tally.overall(progress.stop_reason) if whole else None,
            scale=(tally.scale.low, tally.scale.high),
            tasks=tasks,
            verdict=tally.verdict() if whole else None,
            gate=tally.gate() if whole or self.settings.threshold is None else "undecided",
            full_run_cost=None if None in costs else sum(filter(None, costs), 0.0),
            failed=dict(progress.failed),
            earlier=tuple(progress.earlier),
        )

    def _plan(self) -> StopReason | None:
        progress, settings = self.progress, self.settings
        ends = {name: len(member.log.labels) for name, member in self.members.items()}
        if any(ends.values()) and [ends] != progress.rounds[-1:]:
            progress.rounds.append(ends)
        if len(progress.failed) == len(ends):
            return "stopped"
        tally = self.tally()
        names = [name for name in tally.strata if self._may_go_on(name, tally)]
        left = self._budget - self._calls
        if (reason := self._reason_to_stop(tally, names, left)) is not None:
            return reason
        wanted = self._round(tally, names, left)
        counts, cap = self._affordable(wanted, 1 + (settings.baseline is not None))
        said = kinships(self.members) if any(ends.values()) and not self._asks_all else {}
        for name, count in counts.items():
            weight = progress.weights.get(name, 1.0)
            self._allow(name, Stint(allowance=ends[name] + count, weight=weight, kinship=said.get(name)))
        return None if counts else cap or "budget"

    @property
    def _asks_all(self) -> bool:
        gated = self.settings.threshold is not None or any(
            task.threshold is not None for task in self.settings.tasks.values()
        )
        return _open_ended(self.settings) and not gated

    @property
    def _budget(self) -> int:
        """With no limit at all, even tasks that sample stay within the calls of one full run."""
        settings = self.settings
        if not any((settings.budget, settings.width, settings.task_width, self._cap_limits)):
            return sum(member.log.estimand.questions for member in self.members.values())
        return self.settings.budget or ENDLESS

    def _task_width(self, name: str, tally: Tally) -> Width | None:
        width = self.settings.task_width
        return Width(width / tally.scale.span * self.members[name].bank.scale.span) if width else None

    def _may_go_on(self, name: str, tally: Tally) -> bool:
        log, width = self.members[name].log, self._task_width(name, tally)
        narrow = width is not None and width.is_reached(log.estimator)
        return not (log.finished or narrow or len(log.labels) >= self._most_draws(name))

    def _reason_to_stop(self, tally: Tally, names: list[str], left: int) -> StopReason | None:
        settings, progress = self.settings, self.progress
        if tally.exact:
            return "exhausted"
        # After an extension, the verdict that ended the suite before stands, and ends it no more.
        was_decided = any(earlier.stop_reason == "decided" for earlier in progress.earlier)
        if (
            not was_decided
            and (tally.has_task_gate or not progress.failed)
            and tally.gate() in ("pass", "fail")
        ):
            return "decided"
        if settings.width is not None and tally.labels >= FEWEST_LABELS_FOR_A_WIDTH:
            low, high = tally.fixed
            if high - low <= settings.width:
                return "width"
        if not names:
            return "width" if settings.task_width else "decided" if tally.has_task_gate else "budget"
        return "budget" if left <= 0 else None

    def _round(self, tally: Tally, names: list[str], left: int) -> dict[str, int]:
        """How many more labels each task gets."""
        settings, parts = self.settings, [tally.strata[name] for name in names]
        have = np.array([part.estimator.labels for part in parts])
        room = np.array([self._most_draws(name) for name in names], dtype=float) - have
        if self._asks_all:
            return dict(zip(names, room.astype(int).tolist(), strict=True))
        spreads = np.array([spread_per_label(part.terms) for part in parts])
        claims = np.abs([part.weight for part in parts]) * spreads
        gated = tally.has_task_gate or settings.threshold is not None
        size = max(int(have.sum() * ((_GROWTH_WITH_A_GATE if gated else _GROWTH) - 1)), len(names))
        if not have.any():
            size = max(min(_FIRST_ROUND * len(names), left // 3), FEWEST_CALLS_EACH * len(names))
        only_a_budget = not any(
            (gated, settings.width, settings.task_width, settings.max_cost, settings.max_tokens_total)
        )
        if only_a_budget and not self.progress.earlier:
            return self._round_of_a_budget(names, claims, have, room, size, left)
        if tally.has_task_gate:
            claims = np.ones(len(names))
        elif settings.task_width is not None and settings.width is None:
            claims = spreads**2
        for place, name in enumerate(names):
            if (width := self._task_width(name, tally)) is not None and have[place]:
                log = self.members[name].log
                missing = width.labels_in_all(log.estimator, log.spent) - have[place]
                room[place] = min(room[place], max(math.ceil(_APPROACH * missing), 2, have[place] // 100))
        if settings.width is not None and have.min() >= FEWEST_CALLS_EACH:
            size = min(
                size,
                max(self._to_the_width(tally, claims, have, spreads, names), len(names), have.sum() // 100),
            )
        least = np.minimum(np.where(have, 1, FEWEST_CALLS_EACH), room) * (left >= len(names))
        if left < FEWEST_CALLS_EACH * len(names):
            least = np.minimum(least, 1)
        totals = shared_out(int(have.sum()) + min(size, left), claims, have + least, have + room)
        return dict(zip(names, (totals - have).tolist(), strict=True))

    def _to_the_width(self, tally: Tally, claims: Any, have: Any, spreads: Any, names: list[str]) -> int:
        """The squared width falls as 1/labels − 1/questions, if every task grows in step."""
        (low, high), wanted = tally.fixed, self.settings.width or 0.0
        now, floor = claims**2 @ (1 / have), claims**2 @ [1 / self._most_draws(name) for name in names]
        factor = now / (floor + (now - floor) * (wanted / max(high - low, wanted)) ** 2)
        return math.ceil(float(_APPROACH * have.sum() * (factor - 1)))

    def _round_of_a_budget(
        self, names: list[str], claims: Any, have: Any, room: Any, size: int, left: int
    ) -> dict[str, int]:
        """Plans the whole budget afresh, and spreads each task's unspent weight over its planned draws."""
        progress, least = self.progress, np.minimum(np.where(have, 1, FEWEST_CALLS_EACH), room)
        planned = shared_out(int(have.sum()) + left, claims, have + least, have + room) - have
        counts = planned
        # Every round but the last leaves each task a draw to carry the rest of its weight.
        if planned.sum() - size >= max(size // 2, len(names)) and (planned > least).any():
            counts = shared_out(size, planned.astype(float), np.minimum(least, planned - 1), planned - 1)
        unspent = progress.unspent = progress.unspent or {}
        for name, start, count, plan in zip(
            names, have.tolist(), counts.tolist(), planned.tolist(), strict=True
        ):
            member = self.members[name]
            whole = weight_between(member, start, start + plan)
            progress.weights[name] = unspent.setdefault(name, whole) / whole
            if count < plan:
                unspent[name] -= progress.weights[name] * weight_between(member, start, start + count)
        return dict(zip(names, counts.tolist(), strict=True))

    def _ending(self, name: str, reason: StopReason) -> StopReason:
        return "stopped" if reason == "decided" else reason

    def _reached(self) -> dict[str, None]:
        reached, tally = super()._reached(), self.tally()
        if self.progress.stop_reason == "width" and not self.progress.failed:
            low, high = tally.fixed
            if self.settings.width is not None and high - low <= self.settings.width:
                reached["width"] = None
            if not any(self._is_wide(name, tally) for name in tally.strata):
                reached["task_width"] = None
        return {} if self.progress.failed and self.progress.stop_reason != "budget" else reached

    def _is_wide(self, name: str, tally: Tally) -> bool:
        log, width = self.members[name].log, self._task_width(name, tally)
        return width is not None and not (log.estimator.exhausted or width.is_reached(log.estimator))

    def _reopen(self, settings: SuiteSettings, named: bool) -> None:
        progress, faults = self.progress, Faults()
        if not progress.failed:
            if not named:
                faults.append(f"an extension needs one of {', '.join(self.limits)}")
            if all(member.log.estimator.exhausted for member in self.members.values()):
                faults.append("the suite cannot be extended: every question has been asked")
        elif progress.stop_reason == "budget" and _open_ended(settings) and not _open_ended(self.settings):
            faults.append(
                f"the other tasks have spent the budget of {self.settings.budget:,}: give a larger one"
            )
        _check_on_scale(settings, [member.bank for member in self.members.values()], faults)
        faults.refuse()
        result = self.result
        low, high = result.scale
        figures = (
            vars(result.overall)
            if result.overall
            else {"estimate": None, "low": low, "high": high, "interval": "anytime", "labels": result.labels}
        )
        progress.earlier.append(
            Earlier(**figures, stop_reason=None if progress.failed else progress.stop_reason)
        )
        progress.failed = {}


def _check_on_scale(settings: SuiteSettings, banks: list[Any], faults: Faults) -> None:
    scale = common_scale(banks)
    if settings.width is not None:
        faults.attempt("", checked_width, settings.width, scale.span)
    if settings.task_width is not None:
        faults.attempt("", checked, float, settings.task_width, "task_width", lt=scale.span)
    if settings.threshold is not None:
        low, high = (-scale.span, scale.span) if settings.baseline else (scale.low, scale.high)
        faults.attempt("", checked, float, settings.threshold, "threshold", gt=low, lt=high)
    elif settings.threshold_error:
        faults.append("threshold_error is the error of a threshold: give one")
