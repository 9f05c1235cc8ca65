"""What a race's labels show of one model against the others."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import takewhile

import numpy as np
from pydantic import BaseModel

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.inference.duels import Duel, SharedDraws, growth, has_won
from faqserve.adaptive.inference.estimator import ROUNDING
from faqserve.adaptive.sessions.session import Session


class Round(BaseModel):
    """One round of a race, as it is stored."""

    end: int
    """The draws up to here, in the order that the models share."""
    leads: dict[str, float]
    """The models that the bets are on, with their parts of each stake. They answer the whole round."""
    reach: list[float]
    """For each of the round's draws, the largest importance that it could have had."""
    pooled: list[float] | None = None
    """The first round's leads are all the models. This sum of their scores spares reading every one's log."""
    leaders: list[str] = []
    """Only in a last round, which goes to the end of the bank: the models that have led in it, in order.
    Its `leads` are all that take part, in the order of their turns, and they may concede on the way."""


def holder_of(rounds: Sequence[Round], models: Iterable[str]) -> str:
    """The model whose log stores the shared order of questions."""
    return next(iter(rounds[-1].leads if rounds and rounds[-1].leads else models))


class Standings:
    """Compares a race's models on the draws that they have answered.

    Scores are turned so that higher is better, and `tolerance` is in the engine's units.
    """

    def __init__(
        self,
        members: Mapping[str, Session],
        rounds: Sequence[Round],
        lower_is_better: bool,
        tolerance: float,
        level: float,
    ):
        self._members, self._rounds, self.tolerance, self._level = members, rounds, tolerance, level
        self._sign = -1 if lower_is_better else 1
        self._scores: dict[str, Floats] = {}

    @cached_property
    def _shared_draws(self) -> SharedDraws:
        first = self._members[holder_of(self._rounds, self._members)]
        shares, chances = np.array([(draw.share, draw.probability) for draw in first.draws]).reshape(-1, 2).T
        reach = np.concatenate([one.reach for one in self._rounds])
        return SharedDraws(shares, shares / chances, reach, first.settings.repeats)

    def scores(self, name: str) -> Floats:
        """The model's scores in the order of the shared draws."""
        if name not in self._scores:
            self._scores[name] = self._sign * np.array([label[0] for label in self._members[name].log.labels])
        return self._scores[name]

    def duel(self, name: str, other: str) -> Duel:
        """Compare two models on the draws that both have answered."""
        ours, others = self.scores(name), self.scores(other)
        return Duel(self._shared_draws, ours[: len(others)] - others[: len(ours)])

    def least_gap(self, name: str, other: str) -> float:
        """The least that the one's score can still lie above the other's, whatever they would answer."""
        return self._possible(name)[0] - self._possible(other)[1]

    def _possible(self, name: str) -> list[float]:
        if self._shared_draws.with_replacement:
            return sorted((0, self._sign))
        return sorted(self._sign * end for end in self._members[name].log.estimator.possible())

    def judge(self, name: str, winner: str) -> tuple[bool, bool]:
        """Whether the model is shown not to be the best, and whether it concedes to this winner."""
        beaten = has_won(self._capitals(name, ()), self._level)
        if beaten or self.least_gap(winner, name) >= -self.tolerance - ROUNDING:
            return beaten, True
        # If the winner is more than the tolerance behind this model, so is any that the winner has overtaken.
        leads = {lead for one in self._rounds if not one.pooled for lead in one.leaders or one.leads}
        overtaken = (lead for lead in leads if self.least_gap(winner, lead) >= 0)
        return False, has_won(self._capitals(name, {winner, *overtaken}), self._level)

    def _capitals(self, name: str, credited: Collection[str]) -> Floats:
        """The logarithm of the capital of the model's gambler, with the tolerance added to some bets."""
        capitals, start = np.zeros(1), 0
        for one in self._rounds:
            parts = {lead: part for lead, part in one.leads.items() if lead != name}
            if one.leaders:
                gains = self._split_bets(name, one, start, credited)
            else:
                gains = self._bets(name, parts, start, one.end, credited, one.pooled)
            capitals = np.concatenate([capitals, capitals[-1] + gains])
            if len(gains) < one.end - start:
                break
            start = one.end
        return capitals

    def _bets(
        self,
        name: str,
        parts: Mapping[str, float],
        start: int,
        end: int,
        credited: Collection[str],
        pooled: Sequence[float] | None = None,
    ) -> Floats:
        """How bets on the mean of these leads make the capital grow, as far as all have answered."""
        end = min([end, len(self.scores(name)), *(len(self.scores(lead)) for lead in parts if not pooled)])
        if end <= start or not parts:
            return np.zeros(max(end - start, 0))
        ours, total = self.scores(name)[:end], sum(parts.values())
        if pooled:
            leads = np.array(pooled[:end]) - ours
        else:
            leads = np.sum([part * self.scores(lead)[:end] for lead, part in parts.items()], axis=0)
        duel = Duel(self._shared_draws, leads / total - ours)
        credit = self.tolerance * sum(parts.get(lead, 0.0) for lead in sorted(credited)) / total
        return growth((duel.stakes(self.tolerance) * (duel.terms + credit))[start:])

    def _split_bets(self, name: str, last: Round, start: int, credited: Collection[str]) -> Floats:
        """The capital is split over the models whose turn comes earlier, and each part bets on its own.

        Which of them will lead is not known when the bets are placed. The parts of those that never did are
        taken to be lost.
        """
        ahead = {lead: last.leads[lead] for lead in takewhile(name.__ne__, last.leads)}
        total = np.full(max(len(self.scores(name)) - start, 0), -np.inf)
        for lead in filter(ahead.__contains__, last.leaders):
            part = np.log(ahead[lead] / sum(ahead.values())) + self._bets(
                name, {lead: 1}, start, last.end, credited
            )
            total[: len(part)] = np.logaddexp(total[: len(part)], part)
        return total
