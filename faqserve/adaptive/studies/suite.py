"""A suite: one model on several tasks, under one budget."""

import math
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.inference.random_sample import ENDLESS
from faqserve.adaptive.sessions.changes import Change, Stint
from faqserve.adaptive.sessions.extending import RUN_OUT
from faqserve.adaptive.sessions.results import Earlier, count_looks
from faqserve.adaptive.sessions.settings import checked_width
from faqserve.adaptive.sessions.stopping import FEWEST_LABELS_FOR_A_WIDTH, StopReason, caps_of
from faqserve.adaptive.studies.kinship import kinships
from faqserve.adaptive.studies.overall import Tally, common_scale
from faqserve.adaptive.studies.pacing import IDLE_PRICE, wait_in_calls
from faqserve.adaptive.studies.results import Overall, SuiteResult
from faqserve.adaptive.studies.round_plan import RoundPlan
from faqserve.adaptive.studies.settings import MAX_MEMBERS, SuiteSettings
from faqserve.adaptive.studies.study import (
    Faults,
    Progress,
    Study,
    member_session,
    most_draws,
    spending_faults,
)
from faqserve.adaptive.studies.suite_gating import margins_of, with_overall_bar, with_references
from faqserve.adaptive.studies.suite_pace import SuitePace
from faqserve.adaptive.tuning import TUNING
from faqserve.checks import checked
from faqserve.errors import SettingsError

_LEAST_WORTH_A_ROUND = 0.03
"""Of the calls so far. What a cap has left for less than this may not be worth waiting for."""
_FEW_MISSING = 2
"""A round can end without so many scores, however short it is."""


class SuiteProgress(Progress):
    """Where a suite stands between two requests."""

    rounds: list[dict[str, int]] = Field(default=[])
    """Each task's draws at the end of every complete round."""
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
    """Evaluates one model on several tasks, and gives each round's calls to those that need them most."""

    limits = ("width", "task_width", "budget", "max_cost", "max_tokens_total")
    quoted: Overall | None = None
    """What a stored suite finished with, perhaps under an older release. An extension records it."""

    @classmethod
    def begin(
        cls,
        fits: Mapping[str, FittedBank],
        settings: SuiteSettings,
        relatives: Mapping[str, Mapping[str, Any]] | None = None,
        faults: Faults | None = None,
    ) -> Self:
        """Check the settings, and start a session for each task.

        `relatives` has each task's `parent`, `parent_margins` and `reference`.

        `faults` are those that the caller has found. A task at fault may be missing from `fits`.
        """
        faults, tasks = Faults(faults or ()), settings.tasks
        gated = [name for name, task in tasks.items() if task.threshold is not None]
        if not 1 <= len(tasks) <= MAX_MEMBERS:
            raise SettingsError(f"a suite takes 1 to {MAX_MEMBERS} tasks, not {len(tasks):,}")
        if gated and (len(gated) < len(tasks) or settings.threshold is not None):
            faults.append("give either every task a threshold, or the overall score one")
        if settings.margin is None and (settings.series or settings.max_drift is not None):
            faults.append("a series needs a margin")
        is_relative = settings.margin is not None and not gated and settings.threshold is None
        if is_relative and settings.baseline and settings.gate == "overall":
            settings, is_relative = with_overall_bar(settings, fits), False
        repeats, members = settings.gated or not _open_ended(settings), {}
        for name, fitted in fits.items():
            given = tasks[name].model_dump(include={"threshold", "threshold_error", "metrics"})
            given |= {"baseline": settings.baseline, **(relatives or {}).get(name, {})}
            if settings.judges_tasks_apart:
                # The error rate is split across the tasks, so that all the tasks' verdicts hold together.
                given["level"] = 1 - (1 - settings.level) / len(tasks)
            if is_relative or (gated and given.get("reference")):
                given |= margins_of(settings, name, fits)
            place = f"task {name!r}"
            member = faults.attempt(
                place, member_session, fitted, settings, name, tasks[name], repeats, **given
            )
            if member is not None:
                members[name] = member
        faults += spending_faults(settings, len(tasks), "task")
        _check_on_scale(settings, [fitted.bank for fitted in fits.values()], faults)
        faults.refuse()
        if is_relative:
            settings, members = with_references(settings, members)
        return cls(settings, members, SuiteProgress())

    def withdraw(self, name: str, cause: str) -> None:
        """Give up a task that has failed. The others go on, and there is no overall score."""
        if name not in self.settings.tasks:
            raise SettingsError(f"the suite has no task {name!r}")
        if not self.finished and not self.members[name].finished:
            self.progress.failed[name] = cause
            self._order(name, Change(ending="stopped"))

    @property
    def milestone(self) -> object:
        progress = self.progress
        return dict(progress.allowances), len(progress.failed), len(progress.earlier), progress.stop_reason

    def _waits_for(self, name: str) -> list[int]:
        closed = self.progress.rounds[-1][name] if self.progress.rounds else 0
        return [index for index in self.members[name].log.out if index >= closed]

    def go_on(self) -> None:
        """Ends the round without its last scores, if they are few. Until they come, the result bounds them.

        A full run waits all the same, since it is there for the exact score, and so does a wave.
        """
        if not (self.finished or self._asks_all or self.settings.waves):
            self._close_round()

    def stop(self) -> None:
        if not self.finished:
            self._close_round()
        super().stop()

    def _close_round(self) -> None:
        due, allowances = {name: self.members[name] for name in self.due}, self.progress.allowances
        few = max(_FEW_MISSING, sum(allowances.values()) // TUNING.scores_per_gap)
        all_drawn = all(len(member.draws) >= allowances[name] for name, member in due.items())
        if not due or not all_drawn or sum(len(member.log.out) for member in due.values()) > few:
            return
        for name, member in due.items():
            twin = member.copy()
            twin.count_to(len(member.draws))
            stint = Stint(allowance=allowances[name], weight=self.progress.weights.get(name, 1.0))
            self._order(name, Change(stint=stint), twin.log.draws.entries[len(member.log.draws.entries) :])
        self.progress.rounds = self._rounds()

    def _rounds(self) -> list[dict[str, int]]:
        """With the present one, if every task's estimate covers it."""
        progress, ends = self.progress, {name: member.log.counted for name, member in self.members.items()}
        covered = all(
            ends[name] >= progress.allowances[name] or self.members[name].finished for name in progress.due
        )
        is_new = any(ends.values()) and [ends] != progress.rounds[-1:]
        return [*progress.rounds, ends] if covered and is_new and not self.finished else progress.rounds

    def tally(self) -> Tally:
        """Add up the tasks that have not failed."""
        progress, rounds = self.progress, self._rounds()
        names = [name for name in self.settings.tasks if name not in progress.failed]
        looks = count_looks(progress.earlier)
        return Tally(
            self.settings, self.members, {name: [ends[name] for ends in rounds] for name in names}, looks
        )

    @property
    def result(self) -> SuiteResult:
        self._count(list(self.members))
        progress, tally = self.progress, self.tally()
        tasks = {name: member.result for name, member in self.members.items()}
        costs = [task.full_run_cost for task in tasks.values()]
        whole, earlier = not progress.failed, tuple(progress.earlier)
        overall = tally.overall(progress.stop_reason) if whole else None
        if self.finished and overall and earlier and _added_nothing(overall, before := earlier[-1]):
            overall = Overall(before.estimate, before.low, before.high, before.interval, before.labels)
            earlier = earlier[:-1]
        return SuiteResult(
            **self._totals(),
            questions=sum(task.questions or 0 for task in tasks.values()),
            overall=overall,
            scale=(tally.scale.low, tally.scale.high),
            tasks=tasks,
            verdict=tally.verdict(overall) if overall else None,
            gate=tally.gate() if whole or tally.has_task_gate or not self.settings.gated else "undecided",
            full_run_cost=None if None in costs else sum(filter(None, costs), 0.0),
            failed=dict(progress.failed),
            earlier=earlier,
            comparisons=tally.comparisons() if whole else (),
        )

    def _plan(self) -> StopReason | None:
        progress, settings = self.progress, self.settings
        progress.rounds = self._rounds()
        if len(progress.failed) == len(self.members):
            return "stopped"
        tally = self.tally()
        names = [name for name in tally.strata if self._may_go_on(name, tally)]
        left = self._budget - self._calls - sum(account.out for account in progress.accounts.values())
        if (reason := self._reason_to_stop(tally, names, left)) is not None:
            return reason
        pace = SuitePace(IDLE_PRICE * wait_in_calls(self._concurrency), self._waves_left)
        counts, cap = self._affordable(
            self._round(tally, names, left, pace), 1 + (settings.baseline is not None)
        )
        if not counts or (cap and sum(counts.values()) < min(_LEAST_WORTH_A_ROUND * self._calls, pace.price)):
            return cap or "budget"
        said = kinships(self.members) if progress.rounds and not self._asks_all else {}
        for name, count in counts.items():
            allowance, weight = len(self.members[name].draws) + count, progress.weights.get(name, 1.0)
            self._allow(name, Stint(allowance=allowance, weight=weight, kinship=said.get(name)))
        return None

    @property
    def _asks_all(self) -> bool:
        return _open_ended(self.settings) and not self.settings.gated

    @property
    def _budget(self) -> int:
        """With no limit at all, even tasks that sample stay within the calls of one full run."""
        settings = self.settings
        if not any((settings.budget, settings.width, settings.task_width, self._cap_limits)):
            return sum(member.log.estimand.questions for member in self.members.values())
        return self.settings.budget or ENDLESS

    def _round(self, tally: Tally, names: list[str], left: int, pace: SuitePace) -> dict[str, int]:
        """How many more labels each task gets."""
        settings, progress = self.settings, self.progress
        room = min([settings.budget or math.inf, *(purse.draws_at_most for purse in self._purses().values())])
        questions = sum(member.log.estimand.questions for member in self.members.values())
        # Tasks that sample have no last question, so only a limit lets a round pass one full run.
        longest = min(left, max(questions, self._calls, room if room < math.inf else 0))
        plan = RoundPlan(settings, tally, {name: self.members[name] for name in names}, left, pace)
        if self._asks_all:
            return plan.all_the_rest()
        if settings.series and not (progress.earlier or settings.width or settings.task_width):
            # A night that passes asks all of these anyway, and a task that fails ends by itself.
            return plan.all_the_rest()
        if any((settings.gated, settings.width, settings.task_width, caps_of(settings), progress.earlier)):
            return plan.towards_the_rules(longest)
        progress.unspent = progress.unspent or {}
        return plan.of_a_budget(progress.weights, progress.unspent)

    def _may_go_on(self, name: str, tally: Tally) -> bool:
        log, width = self.members[name].log, tally.task_width(name)
        narrow = width is not None and width.is_reached(log.hull)
        return not (log.finished or narrow or len(log.draws) >= most_draws(self.members[name]))

    def _reason_to_stop(self, tally: Tally, names: list[str], left: int) -> StopReason | None:
        settings, progress = self.settings, self.progress
        if tally.exact:
            return "exhausted"
        # After an extension, the verdict that ended the suite before stands, and ends it no more.
        was_decided = any(earlier.stop_reason == "decided" for earlier in progress.earlier)
        if (
            not was_decided
            and (tally.has_task_gate or not progress.failed)
            and tally.gate() in (("fail",) if settings.series and names else ("pass", "fail"))
        ):
            return "decided"
        if self._is_narrow(tally):
            return "width"
        if tally.references_have_run_out:
            return "reference"
        if names:
            return "budget" if left <= 0 else "waves" if self._waves_left <= 0 else None
        if settings.task_width and not any(
            self._is_wide(name, tally) for name in tally.strata if not self.members[name].finished
        ):
            return "width"
        if any(account.out for account in progress.accounts.values()):
            # Only scores that the suite was told not to wait for could add anything.
            return "stopped"
        reasons = {member.log.stop_reason for member in self.members.values()}
        if "reference" in reasons or "series" in reasons:
            return "series"
        return "decided" if tally.has_task_gate else "budget"

    def _is_narrow(self, tally: Tally) -> bool:
        width = self.settings.width
        return (
            width is not None
            and tally.labels >= FEWEST_LABELS_FOR_A_WIDTH
            and tally.width_to_stop_on <= width
        )

    def _ending(self, name: str, reason: StopReason) -> StopReason:
        return "stopped" if reason == "decided" else reason

    def _reached(self) -> dict[str, None]:
        reached, tally = dict[str, None](), self.tally()
        if self.progress.stop_reason == "width" and not self.progress.failed:
            if self._is_narrow(tally):
                reached["width"] = None
            if not any(self._is_wide(name, tally) for name in tally.strata):
                reached["task_width"] = None
        return reached

    def _stays_finished(self, name: str, named: bool) -> bool:
        """Taking up a withdrawn task is no second look at another that has reached its own width."""
        is_done = not named and self.members[name].log.stop_reason == "width" and self.settings.width is None
        return is_done or super()._stays_finished(name, named)

    def _is_wide(self, name: str, tally: Tally) -> bool:
        log, width = self.members[name].log, tally.task_width(name)
        return width is not None and not (log.hull.exhausted or width.is_reached(log.hull))

    def _reopen(self, settings: SuiteSettings, named: bool) -> None:
        progress, faults = self.progress, Faults()
        if not progress.failed:
            if not named:
                faults.append(f"an extension needs one of {', '.join(self.limits)}")
            if all(member.log.hull.exhausted for member in self.members.values()):
                faults.append("the suite cannot be extended: every question has been asked")
            elif self.tally().references_have_run_out:
                faults.append(f"the suite cannot be extended: {RUN_OUT}")
        _check_on_scale(settings, [member.bank for member in self.members.values()], faults)
        faults.refuse()
        result = self.result
        low, high = result.scale
        figures = (
            vars(self.quoted or result.overall)
            if result.overall
            else {"estimate": None, "low": low, "high": high, "interval": "anytime", "labels": result.labels}
        )
        last = Earlier(**figures, stop_reason=None if progress.failed else progress.stop_reason)
        progress.earlier, progress.failed = [*result.earlier, last], {}


def _added_nothing(overall: Overall, before: Earlier) -> bool:
    """Whether an extension gave no new score and no narrower interval. The earlier result then stands."""
    is_no_narrower = overall.width >= before.high - before.low
    return before.estimate is not None and overall.labels == before.labels and is_no_narrower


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
