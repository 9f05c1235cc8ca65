"""A race: the best of several models on one bank, to within a tolerance."""

import math
from collections import Counter
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import Field

from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.sessions.changes import Stint
from faqserve.adaptive.sessions.methods import steered_seed
from faqserve.adaptive.sessions.stopping import StopReason
from faqserve.adaptive.studies.course import next_draws
from faqserve.adaptive.studies.results import Choice, EarlierChoice, Standing
from faqserve.adaptive.studies.settings import FEWEST_CALLS_EACH, MAX_MEMBERS, RaceSettings
from faqserve.adaptive.studies.standings import Round, Standings
from faqserve.adaptive.studies.study import Faults, Progress, Study, budget_faults, member_session
from faqserve.checks import checked
from faqserve.errors import SettingsError

# These were set on rows inside the histories, never on held-out rows.
_FIRST_ROUND = 32
_GROWTH, _LEAST_GROWTH = 2.0, 1.25
_MOST_LEADS = 3
_LEAST_PART = 0.25
_STINT_GROWTH, _SHORTEST_STINT = 1.08, 8
# Under a budget, no round takes more than this part of what is left. The least likely models sit it out.
_ROUND_OF_THE_REST = 0.3


class RaceProgress(Progress):
    rounds: list[Round] = Field(default=[])
    queue: list[str] = Field(default=[])
    """Who still has to answer this round, one at a time. The leads come first."""
    leader: str | None = None
    open: list[str] = Field(default=[])
    """Those that have not conceded to the leader, the likeliest first."""
    standings: dict[str, Standing] = Field(default={})
    """Kept, so that a result reads only the logs that have grown."""
    earlier: list[EarlierChoice] = Field(default=[])


class Race(Study[RaceSettings, RaceProgress, Choice]):
    """A model that has conceded only rests. If the lead changes hands, it may have to catch up."""

    limits = ("tolerance", "budget", "max_cost", "max_tokens_total")

    @classmethod
    def begin(cls, fitted: FittedBank, settings: RaceSettings, faults: Faults | None = None) -> Self:
        faults, models = Faults(faults or ()), settings.models
        faults += race_faults(settings)
        faults.attempt("", checked, float, settings.tolerance, "tolerance", lt=fitted.bank.scale.span)
        faults.attempt("", member_session, fitted, settings, "", settings, True)
        faults.refuse()
        members = {name: member_session(fitted, settings, name, settings, True) for name in models}
        return cls(settings, members, RaceProgress(open=list(models)))

    @property
    def result(self) -> Choice:
        progress, models = self.progress, self.settings.models
        self._count(progress.due)
        some = self.members[progress.leader or models[0]]
        contenders = [*filter(None, [progress.leader]), *progress.open]
        standings = {
            name: replace(own := self._standing(name), out_at=None if name in contenders else own.labels)
            for name in models
        }
        return Choice(
            **self._totals(),
            questions=some.log.estimand.questions * len(models),
            best=progress.leader,
            decided=progress.leader is not None and not progress.open,
            contenders=contenders,
            tolerance=self.settings.tolerance,
            models=standings,
            earlier=tuple(progress.earlier),
            credit=some.settings.credit,
        )

    @property
    def milestone(self) -> object:
        return len(self.progress.rounds), len(self.progress.earlier), self.progress.stop_reason

    def _standing(self, name: str) -> Standing:
        known, labels = self.progress.standings, self._account(name).labels
        if name not in known or known[name].labels != labels:
            quoted = self.members[name].log.summary.quoted
            known[name] = Standing(quoted.estimate, quoted.low, quoted.high, labels, None)
        return known[name]

    def _standings(self, settings: RaceSettings) -> Standings:
        span = self.members[self.progress.leader or settings.models[0]].bank.scale.span
        return Standings(
            self.members,
            self.progress.rounds,
            settings.lower_is_better,
            settings.tolerance / span,
            settings.level,
        )

    @property
    def _left(self) -> float:
        """With no limit, even models that sample stay within the calls of one full run each."""
        settings, budget = self.settings, self.settings.budget
        if settings.sampled and not (budget or self._cap_limits):
            budget = self.members[settings.models[0]].log.estimand.questions * len(settings.models)
        return (budget or math.inf) - self._calls

    def _plan(self) -> StopReason | None:
        progress, standings = self.progress, self._standings(self.settings)
        while progress.queue:
            name, this = progress.queue[0], progress.rounds[-1]
            labels = self._account(name).labels
            if labels >= this.end:
                progress.queue.pop(0)
            elif name not in this.leads and progress.leader and standings.judge(name, progress.leader)[1]:
                progress.open.remove(progress.queue.pop(0))
            else:
                reach = (
                    this.end
                    if name in this.leads
                    else max(int(labels * _STINT_GROWTH), labels + _SHORTEST_STINT)
                )
                return self._stint(name, min(reach, this.end) - labels)
        if progress.rounds:
            self._rank(standings)
            if not progress.open:
                return "decided"
        return self._next_round(standings)

    def _stint(self, name: str, count: int) -> StopReason | None:
        counts, cap = self._affordable({name: int(min(count, self._left))})
        if not counts:
            return cap or "budget"
        start, course = (
            self._account(name).labels,
            self.members[next(iter(self.progress.rounds[-1].leads))].draws,
        )
        end = start + counts[name]
        self._allow(name, Stint(allowance=end), course[len(self.members[name].draws) : end])
        return None

    def _rank(self, standings: Standings) -> None:
        """The leader is the best of those that have answered every draw, and are not shown to be beaten."""
        progress, end = self.progress, self.progress.rounds[-1].end
        if len(progress.rounds) == 1:
            progress.rounds[0].pooled = np.sum(
                list(map(standings.scores, progress.rounds[0].leads)), axis=0
            ).tolist()
        complete = [name for name in self.settings.models if self._account(name).labels >= end]
        by_gap = sorted(complete, key=lambda name: standings.duel(complete[0], name).gap)
        # Once every question is asked, the scores outrank any test.
        exact = self.members[by_gap[0]].log.estimator.exhausted
        leader = next((name for name in by_gap if exact or not standings.judge(name, name)[0]), by_gap[0])
        others = [
            name for name in self.settings.models if name != leader and not standings.judge(name, leader)[1]
        ]
        progress.leader, progress.open = (
            leader,
            sorted(others, key=lambda name: self._behind(standings, leader, name)),
        )

    def _behind(self, standings: Standings, leader: str, name: str) -> float:
        """In standard errors."""
        duel = standings.duel(leader, name)
        return duel.gap / max(duel.error, 1e-12)

    def _next_round(self, standings: Standings) -> StopReason | None:
        progress, left, leader = self.progress, self._left, self.progress.leader
        names = list(progress.open)
        if leader is None:
            size = min(_FIRST_ROUND, max(_ROUND_OF_THE_REST * left / len(names), FEWEST_CALLS_EACH))
            # Under a cap nobody may have more out than it has paid for.
            size = 1 if self.settings.max_cost or self.settings.max_tokens_total else size
            return self._open_round(dict.fromkeys(names, 1.0), names, names[1], int(size))
        start, left = progress.rounds[-1].end, min(left, self._room_in_caps())
        size = int(min(self._round_size(standings, leader, start), max(self._paid(leader), 1)))
        while len(names) > 1 and self._calls_for([leader, *names], start + size) > _ROUND_OF_THE_REST * left:
            names.pop()
        level = [name for name in names if self._account(name).labels == start]
        behind = self._calls_for(names, start)
        if not level or (behind and self._calls_for([leader, *names], start + 1) > left):
            progress.queue = [name for name in names if name not in level]
            return None
        size = int(min(size, (left - behind) / (1 + len(names))))
        if size < 1:
            return "budget" if self._left == left else "cost" if self.settings.max_cost else "tokens"
        odds = {
            name: math.erfc(max(self._behind(standings, leader, name), 0) / math.sqrt(2))
            for name in level[: _MOST_LEADS - 1]
        }
        leads = {leader: 1.0} | {
            name: odd / (2 - odd) for name, odd in odds.items() if odd / (2 - odd) >= _LEAST_PART
        }
        return self._open_round(
            leads, [*leads, *(name for name in names if name not in leads)], level[0], size
        )

    def _round_size(self, standings: Standings, leader: str, start: int) -> int:
        """The leader answers a round whole, so it is short when the closest rival is about to concede."""
        span, questions = self.members[leader].bank.scale.span, self._most_draws(leader)
        evidence, needs = -math.log(1 - self.settings.level), []
        for duel in (standings.duel(leader, name) for name in self.progress.open):
            shrink = (max(duel.gap, 0) + self.settings.tolerance / span) ** 2 / (
                2 * evidence * duel.error**2 + 1e-300
            )
            needs.append(1 / (shrink * (1 / start - 1 / questions) + 1 / questions))
        return math.ceil(min(max(max(needs), _LEAST_GROWTH * start), _GROWTH * start)) - start

    def _calls_for(self, names: list[str], end: int) -> int:
        return sum(end - self._account(name).labels for name in names)

    def _room_in_caps(self) -> float:
        """In calls as dear as the dearest so far."""
        room = math.inf
        for most, counted in ((self.settings.max_cost, "cost"), (self.settings.max_tokens_total, "tokens")):
            amounts = [getattr(account, counted) for account in self.progress.accounts.values()]
            if most is not None and (dearest := max(amount.largest for amount in amounts)):
                room = min(room, (most * (1 + 1e-9) - sum(amount.total for amount in amounts)) / dearest)
        return room

    def _open_round(
        self, leads: dict[str, float], queue: list[str], rival: str, size: int
    ) -> StopReason | None:
        """The first lead's log holds the course, so it gets all the round's draws at once."""
        progress, first = self.progress, self.members[queue[0]]
        start = len(first.draws)
        size = min(size, self._most_draws(queue[0]) - start)
        seed = steered_seed(self.settings.seed, first.fitted)
        draws, reach = next_draws(first, self.members[rival], size, seed)
        progress.rounds.append(Round(end=start + size, leads=leads, reach=reach))
        progress.queue = queue
        self._allow(queue[0], Stint(allowance=start + size), draws)
        return None

    def _reopen(self, settings: RaceSettings, named: bool) -> None:
        result, span = self.result, self.members[settings.models[0]].bank.scale.span
        checked(float, settings.tolerance, "tolerance", lt=span)
        if not named or (result.decided and settings.tolerance >= result.tolerance):
            wanted = (
                "a smaller tolerance, since it is decided"
                if result.decided
                else f"one of {', '.join(self.limits)}"
            )
            raise SettingsError(f"to extend the race, give {wanted}")
        self.progress.earlier.append(
            EarlierChoice(result.best, result.decided, result.tolerance, result.calls)
        )
        if result.best is not None and settings.tolerance < result.tolerance:
            # The race may end again before its next ranking, and a concession is only for its own tolerance.
            standings = self._standings(settings)
            rested = (name for name in settings.models if name not in result.contenders)
            self.progress.open += [name for name in rested if not standings.judge(name, result.best)[1]]


def race_faults(settings: RaceSettings) -> list[str]:
    """Those that need no bank."""
    models, faults = settings.models, []
    if not 2 <= len(models) <= MAX_MEMBERS:
        faults.append(f"a race takes 2 to {MAX_MEMBERS} models, not {len(models):,}")
    faults += [
        f"model {name!r} is named {count} times" for name, count in Counter(models).items() if count > 1
    ]
    return faults + budget_faults(settings.budget, len(models), "model")
