"""A race: the best of several models on one bank, to within a tolerance."""

import math
from collections import Counter
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import Field

from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.sessions.changes import Change, Stint
from faqserve.adaptive.sessions.methods import steered_seed
from faqserve.adaptive.sessions.stopping import StopReason, caps_of
from faqserve.adaptive.studies.race_pace import RacePace
from faqserve.adaptive.studies.results import Choice, EarlierChoice, Standing
from faqserve.adaptive.studies.settings import FEWEST_CALLS_EACH, MAX_MEMBERS, RaceSettings
from faqserve.adaptive.studies.shared_order import next_draws
from faqserve.adaptive.studies.standings import Round, Standings, holder_of
from faqserve.adaptive.studies.study import (
    Faults,
    Progress,
    Study,
    member_session,
    most_draws,
    spending_faults,
)
from faqserve.checks import checked
from faqserve.errors import SettingsError

# These were set on rows inside the histories, never on held-out rows.
_MOST_GROWTH = 4
_HOPE = 0.3
"""A model is next looked at where it would concede, if it were this many standard errors further behind."""
_LEAST_ODDS = 0.02
_MOST_LEADS = 3
_LEAST_PART = 0.25
# Under a budget, no round takes more than this part of what is left. The least likely models sit it out.
_ROUND_OF_THE_REST = 0.3


class RaceProgress(Progress):
    """Where a race stands between two requests."""

    rounds: list[Round] = Field(default=[])
    queue: list[str] = Field(default=[])
    """Who still has to answer this round, one at a time. The leads come first."""
    leader: str | None = None
    open: list[str] = Field(default=[])
    """Those that have not conceded to the leader, the likeliest first."""
    standings: dict[str, Standing] = Field(default={})
    """Kept, so that a result reads only the logs that have grown."""
    earlier: list[EarlierChoice] = Field(default=[])
    loads: int = 0
    loaded: str | None = None
    """How often the race has turned to another model, and the last that it turned to."""


class Race(Study[RaceSettings, RaceProgress, Choice]):
    """Asks the models the same questions in rounds, until all have conceded to one.

    A model that has conceded only rests. If the lead changes hands, it may have to catch up.
    """

    limits = ("tolerance", "budget", "max_cost", "max_tokens_total")

    @classmethod
    def begin(cls, fitted: FittedBank, settings: RaceSettings, faults: Faults | None = None) -> Self:
        """Check the settings, and start a session for each model. `faults` are those that the caller has
        found.
        """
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
            name: replace(
                standing := self._standing(name), out_at=None if name in contenders else standing.labels
            )
            for name in models
        }
        choice = Choice(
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
        return _without_an_empty_extension(choice)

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

    @property
    def _pace(self) -> RacePace:
        settings = self.settings
        return RacePace(
            len(settings.models),
            self.members[self._holder].log.estimand.questions,
            self._concurrency,
            settings.load_calls or self.progress.pace.load_calls or 0.0,
            settings.side_by_side,
        )

    @property
    def _holder(self) -> str:
        return holder_of(self.progress.rounds, self.settings.models)

    def _plan(self) -> StopReason | None:
        progress, standings = self.progress, self._standings(self.settings)
        if wanted := self._whole_round() if self.settings.side_by_side else self._next_turn(standings):
            return self._give_out(wanted)
        if progress.rounds and progress.rounds[-1].leads:
            self._rank(standings)
            if not progress.open:
                return "decided"
        if self._waves_left <= 0:
            return "waves"
        return (
            self._first_round() if progress.leader is None else self._next_round(standings, progress.leader)
        )

    def _whole_round(self) -> dict[str, int]:
        """What each model has yet to answer of the round."""
        progress = self.progress
        missing = {name: progress.rounds[-1].end - self._account(name).labels for name in progress.queue}
        progress.queue = [name for name in missing if missing[name] > 0]
        return {name: missing[name] for name in progress.queue}

    def _next_turn(self, standings: Standings) -> dict[str, int]:
        """The first model in the queue that has not conceded, and its answers until the next look."""
        progress = self.progress
        while progress.queue:
            name, this, leader = progress.queue[0], progress.rounds[-1], progress.leader
            labels = self._account(name).labels
            if labels >= this.end:
                progress.queue.pop(0)
                if this.leaders and name != leader:
                    self._settle(standings, name)
            elif leader is None or name in (this.leaders or this.leads):
                return {name: this.end - labels}
            elif standings.judge(name, leader)[1]:
                progress.open.remove(progress.queue.pop(0))
            else:
                need = self._labels_to_concede(standings, leader, name, _HOPE)
                return {name: self._pace.next_look(labels, need, this.end) - labels}
        return {}

    def _settle(self, standings: Standings, name: str) -> None:
        """A model that has answered every question either takes the lead or is out."""
        progress, leaders = self.progress, self.progress.rounds[-1].leaders
        progress.open = [other for other in progress.open if other != name]
        if progress.leader is None or standings.least_gap(progress.leader, name) < 0:
            progress.leader = name
            leaders += [name] * (name not in leaders)

    def _give_out(self, wanted: dict[str, int]) -> StopReason | None:
        progress, left = self.progress, self._left
        if self._waves_left <= 0:
            return "waves"
        for name, count in wanted.items():
            wanted[name] = int(min(count, left))
            left -= wanted[name]
        counts, cap = self._within_caps(wanted)
        if not counts:
            return cap or "budget"
        order = self.members[self._holder].draws
        for name, count in counts.items():
            end = self._account(name).labels + count
            # A draw that was overdue for one model is not for the next.
            draws = [replace(draw, overdue=False) for draw in order[len(self.members[name].draws) : end]]
            self._allow(name, Stint(allowance=end), draws)
            progress.loads, progress.loaded = progress.loads + (name != progress.loaded), name
        return None

    def _within_caps(self, wanted: dict[str, int]) -> tuple[dict[str, int], StopReason | None]:
        """A new round's draws are out already in the log that stores them. The others share what is left."""
        holder = self._holder
        if holder not in wanted or not self.members[holder].log.out:
            return self._affordable(wanted)
        self._count([holder])
        is_priced = all(purse.knows_price_of(holder) for purse in self._purses().values())
        others = {name: count for name, count in wanted.items() if name != holder and is_priced}
        counts, cap = self._affordable(others)
        return {holder: len(self.members[holder].log.out)} | counts, cap

    def _rank(self, standings: Standings) -> None:
        """The leader is the best of those that have answered every draw, and are not shown to be beaten."""
        progress, latest = self.progress, self.progress.rounds[-1]
        if progress.leader is None:
            latest.pooled = np.sum(list(map(standings.scores, latest.leads)), axis=0).tolist()
        complete = [name for name in self.settings.models if self._account(name).labels >= latest.end]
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
        """How far the model is behind the leader, in standard errors."""
        duel = standings.duel(leader, name)
        return duel.gap / max(duel.error, 1e-12)

    def _odds(self, standings: Standings, leader: str, name: str) -> float:
        """The odds that the model is better than the leader."""
        chance = math.erfc(max(self._behind(standings, leader, name), 0) / math.sqrt(2)) / 2
        return chance / (1 - chance)

    def _labels_to_concede(self, standings: Standings, leader: str, name: str, hope: float = 0.0) -> float:
        """The labels in all until the model concedes, if it is `hope` standard errors further behind than it
        seems.
        """
        duel, labels = standings.duel(leader, name), self._account(name).labels
        if labels <= self._pace.probe:
            return 0.0
        gap = max(duel.gap + hope * duel.error + standings.tolerance, 0)
        shrink = gap**2 / (-2 * math.log(1 - self.settings.level) * duel.error**2 + 1e-300)
        questions = most_draws(self.members[leader])
        return 1 / (shrink * (1 / labels - 1 / questions) + 1 / questions)

    def _can_finish(self, names: list[str]) -> bool:
        """Whether the limits have room for these models to answer every question."""
        return not self.settings.sampled and self._calls_for(names, self._pace.questions) <= self._room

    def _first_round(self) -> StopReason | None:
        progress, pace, names = self.progress, self._pace, list(self.progress.open)
        if (
            not progress.rounds
            and any(cap.bound is None for cap in caps_of(self.settings))
            and most_draws(self.members[names[0]]) > 1
        ):
            # One call of each shows the prices.
            return self._open_round({}, names, names[1], 1)
        if not pace.side_by_side and self._can_finish(names):
            if not progress.rounds and self.settings.load_calls is None and pace.questions > pace.probe:
                # The first model shows what a load costs. Nobody bets on these draws: wrong answers are
                # slower, and the choice of bets must not depend on the scores that they are paid on.
                return self._open_round({}, names[:1], names[1], pace.probe)
            if pace.loads < 2 * len(names):
                return self._open_last_round(dict.fromkeys(names, 1.0))
        room = max(_ROUND_OF_THE_REST, 1 / self._waves_left) * self._room
        end = int(min(pace.first_end(self._waves_left), max(room / len(names), FEWEST_CALLS_EACH)))
        return self._open_round(dict.fromkeys(names, 1.0), names, names[1], end)

    def _next_round(self, standings: Standings, leader: str) -> StopReason | None:
        progress, pace, names = self.progress, self._pace, list(self.progress.open)
        start, left = progress.rounds[-1].end, self._room
        rounds = min(self._waves_left, max((pace.loads - progress.loads) / (1 + len(names)), 1))
        rounds = math.floor(rounds) if rounds < math.inf else rounds
        can_finish, last = self._can_finish([leader, *names]), most_draws(self.members[leader])
        if not can_finish:
            # A limit comes first, so the round is planned as if only the closest two went on to it.
            last = int(
                min(last, start + max(left / 2, 1), math.inf if self.settings.waves else _MOST_GROWTH * start)
            )
        need = max(self._labels_to_concede(standings, leader, name) for name in names)
        end = pace.round_end(start, need, 1 + len(names), rounds, last)
        if can_finish and start < end == last and not pace.side_by_side:
            odds = {name: max(self._odds(standings, leader, name), _LEAST_ODDS) for name in names}
            return self._open_last_round({leader: 1.0} | odds)
        if not can_finish:
            room = max(_ROUND_OF_THE_REST, 1 / rounds) * left
            while len(names) > 1 and self._calls_for([leader, *names], min(end, 2 * start)) > room:
                names.pop()
            end = int(min(end, start + max(room / (1 + len(names)), start)))
        level = [name for name in names if self._account(name).labels == start]
        behind = self._calls_for(names, start)
        if not level or end == start or (behind and self._calls_for([leader, *names], start + 1) > left):
            progress.queue = [name for name in names if name not in level]
            return None
        end = int(min(end, start + (left - behind) / (1 + len(names))))
        if end <= start:
            return "budget" if self._left == left else "cost" if self.settings.max_cost else "tokens"
        odds = {name: self._odds(standings, leader, name) for name in level[: _MOST_LEADS - 1]}
        leads = {leader: 1.0} | {name: odd for name, odd in odds.items() if odd >= _LEAST_PART}
        return self._open_round(
            leads, [*leads, *(name for name in names if name not in leads)], level[0], end
        )

    def _open_last_round(self, odds: dict[str, float]) -> StopReason | None:
        """Each model has one more turn, in which it concedes or answers every question."""
        first, rival, *_ = odds
        reason = self._open_round(odds, list(odds), rival, self._pace.questions)
        # A cap may have cut the round short, and it is then an ordinary one.
        if reason is None and (latest := self.progress.rounds[-1]).end == self._pace.questions:
            latest.leaders = [first]
        return reason

    def _calls_for(self, names: list[str], end: int) -> int:
        return sum(end - self._account(name).labels for name in names)

    @property
    def _room(self) -> float:
        """The calls that the budget and the caps have left."""
        return min([self._left, *(purse.draws_at_most for purse in self._purses().values())])

    def _open_round(
        self, leads: dict[str, float], queue: list[str], rival: str, end: int
    ) -> StopReason | None:
        """The log of the first in the queue stores the shared order, so it gets the round's draws at once."""
        progress, first = self.progress, self.members[queue[0]]
        start = len(first.draws)
        wanted = int(min(max(end - start, 1), most_draws(first) - start, self._left))
        if self.settings.waves and start:
            # A round that a cap cut short could not be ranked, and would take a further wave to complete.
            labels = {name: self._account(name).labels for name in queue}
            shares, _ = self._affordable({name: start + wanted - labels[name] for name in queue})
            wanted = max(min(labels[name] + shares.get(name, 0) for name in queue) - start, 1)
        counts, cap = self._affordable({queue[0]: wanted})
        if not counts:
            return cap or "budget"
        seed = steered_seed(self.settings.seed, first.fitted)
        draws, reach = next_draws(first, self.members[rival], counts[queue[0]], seed)
        progress.rounds.append(Round(end=start + len(draws), leads=leads, reach=reach))
        progress.queue = queue
        self._order(queue[0], Change(stint=Stint(allowance=start)), draws)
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
        last = EarlierChoice(result.best, result.decided, result.tolerance, result.calls)
        self.progress.earlier = [*result.earlier, last]
        if result.best is not None and settings.tolerance < result.tolerance:
            # The race may end again before its next ranking, and a concession is only for its own tolerance.
            standings = self._standings(settings)
            rested = (name for name in settings.models if name not in result.contenders)
            self.progress.open += [name for name in rested if not standings.judge(name, result.best)[1]]


def race_faults(settings: RaceSettings) -> list[str]:
    """What is wrong with a race's settings, as far as that can be told without its bank."""
    models, faults = settings.models, []
    if not 2 <= len(models) <= MAX_MEMBERS:
        faults.append(f"a race takes 2 to {MAX_MEMBERS} models, not {len(models):,}")
    faults += [
        f"model {name!r} is named {count} times" for name, count in Counter(models).items() if count > 1
    ]
    return faults + spending_faults(settings, len(models), "model")


def _without_an_empty_extension(choice: Choice) -> Choice:
    """An extension that ended with no new score leaves no mark, and does not take a winner away."""
    if choice.stop_reason is None or not choice.earlier or choice.earlier[-1].calls != choice.calls:
        return choice
    before, choice = choice.earlier[-1], replace(choice, earlier=choice.earlier[:-1])
    if choice.decided or not before.decided or before.best is None:
        return choice
    models = {
        name: replace(standing, out_at=None if name == before.best else standing.labels)
        for name, standing in choice.models.items()
    }
    return replace(
        choice,
        best=before.best,
        decided=True,
        contenders=[before.best],
        tolerance=before.tolerance,
        models=models,
    )
