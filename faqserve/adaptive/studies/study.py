"""What suites and races share. A study sets its sessions' limits round by round, and ends them together."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel

from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.inference.random_sample import ENDLESS
from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sessions.changes import Change, Limits, Stint
from faqserve.adaptive.sessions.extending import CAPS, extended_budget
from faqserve.adaptive.sessions.session import Session
from faqserve.adaptive.sessions.spending import PRICING_WAVES
from faqserve.adaptive.sessions.stopping import StopReason, caps_of
from faqserve.adaptive.studies.caps import Account, Purse
from faqserve.adaptive.studies.settings import FEWEST_CALLS_EACH, OnBank, Pace, StudyLimits, StudySettings
from faqserve.checks import checked
from faqserve.errors import InputError, SettingsError


class Progress(BaseModel):
    """Where a study stands. A study is rebuilt from this, its settings and its members' logs."""

    allowances: dict[str, int] = {}
    accounts: dict[str, Account] = {}
    due: list[str] = []
    """The members that have questions to answer in the present round."""
    waves: int = 0
    """How often questions have been given out since the start or the last extension."""
    pace: Pace = Pace()
    stop_reason: StopReason | None = None


class Order(NamedTuple):
    """What the study has added to a member's log."""

    member: str
    draws: Sequence[Draw]
    change: Change


S = TypeVar("S", bound=StudySettings)
P = TypeVar("P", bound=Progress)
R = TypeVar("R")


class Study(Generic[S, P, R]):
    """Several sessions, its members, that run in rounds under one budget.

    Call `advance`, let each member that is `due` work until it has no question left, and repeat.
    """

    limits: tuple[str, ...]
    """Those of `StudyLimits` that this kind has."""

    def __init__(self, settings: S, members: Mapping[str, Session], progress: P):
        """`members` may load each session only when it is asked for."""
        self.settings, self.members, self.progress = settings, members, progress
        self.orders: list[Order] = []
        """For a caller that stores the members' logs."""

    @property
    def finished(self) -> bool:
        """Whether the study has ended."""
        return self.progress.stop_reason is not None

    @property
    def due(self) -> list[str]:
        """The names of the members that still have questions to answer in this round."""
        return [name for name in self.progress.due if not self.rests(name)]

    @property
    def milestone(self) -> object:
        """A value that changes whenever there is news: a round has ended, or the study has."""
        raise NotImplementedError

    def rests(self, name: str) -> bool:
        """Whether the member has done its part of the round."""
        member = self.members[name]
        return member.finished or (
            len(member.draws) >= self.progress.allowances[name] and not self._waits_for(name)
        )

    def _waits_for(self, name: str) -> list[int]:
        """The member's draws that hold the round up."""
        return self.members[name].log.out

    def advance(self) -> None:
        """Once no member is due, plan the next round or finish."""
        while not self.finished and not self.due:
            self._count(self.progress.due)
            self.progress.due = []
            if (reason := self._plan()) is not None:
                self._finish(reason)
            self.progress.waves += bool(self.progress.due)

    def note_pace(self, pace: Pace) -> None:
        """Take note of what a worker has measured, which sizes the further rounds."""
        self.progress.pace = self.progress.pace.model_copy(update=pace.model_dump(exclude_none=True))

    def stop(self) -> None:
        """Finishes by hand. Results then quote the anytime intervals."""
        if not self.finished:
            self._finish("stopped")

    def extend(self, **limits: float | Literal["none"] | None) -> None:
        """Reopens a finished study. A limit that is not named stays, unless it is a width reached."""
        if unknown := limits.keys() - set(self.limits):
            raise SettingsError(
                f"a {self.settings.kind} has no {unknown.pop()}: give {', '.join(self.limits)}"
            )
        named = checked(StudyLimits, limits).model_dump(exclude_none=True)
        if not self.finished:
            raise SettingsError("the study cannot be extended: it has not finished")
        self._count(list(self.members))
        spent = self.progress.stop_reason == "budget"
        budget = extended_budget(self.settings.budget, named.get("budget"), self._calls, spent)
        settings: Any = self.settings.model_copy(update=self._reached() | named | {"budget": budget})
        if (settings.budget or math.inf) < (drawn := sum(len(one.draws) for one in self.members.values())):
            raise SettingsError(f"the questions that were out are owed, so budget must be at least {drawn:,}")
        for cap, counted in CAPS.items():
            amounts = [
                (getattr(account, counted).calls, account.calls)
                for account in self.progress.accounts.values()
            ]
            if cap in named and any(stated < calls for stated, calls in amounts):
                raise SettingsError(f"{cap} cannot be kept: earlier scores came without their {counted}")
            if counted == self.progress.stop_reason and named.get(cap, 0) <= getattr(self.settings, cap):
                raise SettingsError(f"the study stopped at {cap}={getattr(self.settings, cap):g}: raise it")
        self._reopen(settings, bool(named))
        self.settings, self.progress.stop_reason = settings, None
        caps = Limits(max_cost=settings.max_cost, max_tokens_total=settings.max_tokens_total)
        for name, member in self.members.items():
            # Draws that were pending at a stop by hand are asked first.
            self.progress.allowances[name] = len(member.draws)
            if not self._stays_finished(name, bool(named)):
                self._order(name, Change(limits=caps, stint=Stint(allowance=len(member.draws))))
        self.progress.due = list(self.members)
        self.progress.waves = int(bool(self.due))
        self.advance()

    @property
    def result(self) -> R:
        """The study's result as it stands."""
        raise NotImplementedError

    def _plan(self) -> StopReason | None:
        """Give the members their stints for the next round, or return why there is none."""
        raise NotImplementedError

    def _reached(self) -> dict[str, None]:
        """The widths that an extension drops."""
        return {}

    def _stays_finished(self, name: str, named: bool) -> bool:
        """At an extension. `named` says whether that has any new limit."""
        return self.members[name].log.stop_reason == "exhausted"

    def _reopen(self, settings: S, named: bool) -> None:
        """Refuses the extension before anything has changed, or records the result so far."""
        raise NotImplementedError

    def _ending(self, name: str, reason: StopReason) -> StopReason:
        """The member's own reason, from which follows the interval that it quotes."""
        return "stopped"

    def _finish(self, reason: StopReason) -> None:
        self._count(list(self.members))
        for name, member in self.members.items():
            if not member.finished:
                self._order(name, Change(ending=self._ending(name, reason)))
        self.progress.stop_reason, self.progress.due = reason, []

    def _order(self, name: str, change: Change, draws: Sequence[Draw] = ()) -> None:
        member = self.members[name]
        member.log.extend(draws)
        member.apply(change)
        self.orders.append(Order(name, draws, change))

    def _allow(self, name: str, stint: Stint, draws: Sequence[Draw] = ()) -> None:
        self._order(name, Change(stint=stint), draws)
        self.progress.allowances[name] = stint.allowance
        self.progress.due.append(name)

    def _count(self, names: Sequence[str]) -> None:
        for name in names:
            log = self.members[name].log
            self.progress.accounts[name] = Account(
                log.hull.labels,
                log.spent.questions,
                log.spent.cost,
                log.spent.tokens,
                0 if log.finished else len(log.out),
            )

    def _account(self, name: str) -> Account:
        return self.progress.accounts.get(name, Account())

    @property
    def _calls(self) -> int:
        return sum(account.calls for account in self.progress.accounts.values())

    @property
    def _concurrency(self) -> int:
        return self.progress.pace.concurrency or self.settings.concurrency

    @property
    def _waves_left(self) -> float:
        return (self.settings.waves or math.inf) - self.progress.waves

    def _paid(self, name: str) -> float:
        """Under a cap, the member's calls that were not free. Without one there is no need to know."""
        caps = [counted for cap, counted in CAPS.items() if getattr(self.settings, cap)]
        return min((getattr(self._account(name), counted).paid for counted in caps), default=math.inf)

    @property
    def _cap_limits(self) -> bool:
        """Free calls never reach a cap, which then limits nothing."""
        return any(0 < self._paid(name) < math.inf for name in self.progress.accounts)

    def _totals(self) -> dict[str, Any]:
        accounts = self.progress.accounts.values()
        cost, tokens = (
            [
                getattr(member_account, name)
                for member_account in accounts
                if getattr(member_account, name).calls
            ]
            for name in CAPS.values()
        )
        return {
            "level": self.settings.level,
            "stop_reason": self.progress.stop_reason,
            "labels": sum(account.labels for account in accounts),
            "calls": self._calls,
            "cost": math.fsum(amount.total for amount in cost) if cost else None,
            "tokens": round(sum(amount.total for amount in tokens)) if tokens else None,
        }

    def _purses(self, models: int = 1) -> dict[StopReason, Purse]:
        return {cap.reason: Purse(cap, self.progress.accounts, models) for cap in caps_of(self.settings)}

    def _affordable(
        self, wanted: Mapping[str, int], models: int = 1
    ) -> tuple[dict[str, int], StopReason | None]:
        """The part of these draws that the caps have room for, and the cap that cut them."""
        counts, binding = {name: count for name, count in wanted.items() if count > 0}, None
        for reason, purse in self._purses(models).items():
            counts, is_cut = purse.affordable(counts)
            binding = reason if is_cut else binding
        return counts, binding


def most_draws(member: Session) -> int:
    """How many draws a member can make: one for each question unless it repeats them, as its gate allows."""
    most = ENDLESS if member.settings.repeats else member.log.estimand.questions
    return int(min(most, member.log.comparisons.most_draws()))


def member_session(
    fitted: FittedBank,
    study: StudySettings,
    name: str,
    on_bank: OnBank,
    repeats: bool,
    **member_settings: Any,
) -> Session:
    """Start one session of a study. Each has a random stream of its own, even where two share a bank."""
    digest = hashlib.sha256(json.dumps([study.seed, name]).encode()).digest()
    shared = study.model_dump(
        include={"level", "max_pending", "waves", "max_call_cost", "max_call_tokens", *CAPS}
    ) | on_bank.model_dump(include={"average", "sampled", "lower_is_better"})
    session = Session(
        fitted, seed=int.from_bytes(digest[:6], "little"), subset=on_bank.subset, **shared | member_settings
    )
    member = "repeats" if repeats and on_bank.sampled else "once"
    return Session.from_settings(fitted, session.settings.model_copy(update={"member": member}))


def spending_faults(settings: StudySettings, members: int, noun: str) -> list[str]:
    """What is wrong with a study's budget and caps. `noun` is the word for a member: task or model."""
    budget, least, faults = settings.budget, FEWEST_CALLS_EACH * members, []
    if budget is not None and budget < least:
        faults.append(f"a budget of {budget:,} is too small for {members:,} {noun}s: give at least {least:,}")
    if (settings.waves or math.inf) <= PRICING_WAVES and any(cap.bound is None for cap in caps_of(settings)):
        faults.append(
            f"under a cap, {PRICING_WAVES} waves go to learning the prices: allow more, "
            "or give max_call_cost or max_call_tokens"
        )
    return faults


class Faults(list[str]):
    """Gathers what is wrong with a study's settings, so that one message can name it all."""

    def add(self, place: str, error: InputError) -> None:
        """Note an error, with the place that it is about, if any."""
        self.append(f"{place}: {error}" if place else str(error))

    def attempt(self, place: str, action: Callable[..., R], *given: Any, **named: Any) -> R | None:
        """Call `action` and return its result. If it raises `InputError`, note that and return None."""
        try:
            return action(*given, **named)
        except InputError as error:
            self.add(place, error)
            return None

    def error(self) -> SettingsError:
        """One error that names all the faults."""
        return SettingsError("; ".join(self))

    def refuse(self) -> None:
        """Raise that error, if there is any fault."""
        if self:
            raise self.error()
