"""What a race's labels show of one model against the others."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.inference.duels import Course, Duel, has_won
from faqserve.adaptive.inference.estimator import ROUNDING
from faqserve.adaptive.sessions.session import Session


class Round(BaseModel):
    end: int
    """The course's draws up to here."""
    leads: dict[str, float]
    """The models that the bets are on, with their parts of each stake. They answer the whole round."""
    reach: list[float]
    """For each of the round's draws, the largest importance that it could have had."""
    pooled: list[float] | None = None
    """The first round's leads are all the models. This sum of their scores spares reading every one's log."""


class Standings:
    """Scores are turned so that higher is better, and `tolerance` is in the engine's units."""

    def __init__(
        self,
        members: Mapping[str, Session],
        rounds: Sequence[Round],
        lower_is_better: bool,
        tolerance: float,
        level: float,
    ):
        self._members, self._rounds, self._tolerance, self._level = members, rounds, tolerance, level
        self._sign = -1 if lower_is_better else 1
        self._scores: dict[str, Floats] = {}

    @cached_property
    def _course(self) -> Course:
        first = self._members[next(iter(self._rounds[-1].leads))]
        shares, chances = np.array([(draw.share, draw.probability) for draw in first.draws]).reshape(-1, 2).T
        reach = np.concatenate([one.reach for one in self._rounds])
        return Course(shares, shares / chances, reach, first.settings.repeats)

    def scores(self, name: str) -> Floats:
        if name not in self._scores:
            self._scores[name] = self._sign * np.array([label[0] for label in self._members[name].log.labels])
        return self._scores[name]

    def duel(self, name: str, other: str) -> Duel:
        """On the draws that both have answered."""
        own, others = self.scores(name), self.scores(other)
        return Duel(self._course, own[: len(others)] - others[: len(own)])

    def judge(self, name: str, winner: str) -> tuple[bool, bool]:
        """Whether the model is shown not to be the best, and whether it concedes to this winner."""
        own, start = self.scores(name), 0
        returns, credits = [np.empty(0)], [np.empty(0)]
        for one in self._rounds:
            parts = {lead: part for lead, part in one.leads.items() if lead != name}
            end = min([one.end, len(own), *(len(self.scores(lead)) for lead in parts if not one.pooled)])
            if end > start and parts:
                total = sum(parts.values())
                if one.pooled:
                    leads = np.array(one.pooled) - own[:end]
                else:
                    leads = np.sum([part * self.scores(lead)[:end] for lead, part in parts.items()], axis=0)
                duel = Duel(self._course, leads / total - own[:end])
                stakes = duel.stakes(self._tolerance)[start:]
                returns.append(stakes * duel.terms[start:])
                credits.append(stakes * self._tolerance * parts.get(winner, 0.0) / total)
            if end < one.end:
                break
            start = end
        gains, certain = np.concatenate(returns), self.duel(winner, name).certain
        beaten = has_won(gains, self._level)
        concedes = certain >= -self._tolerance - ROUNDING or has_won(
            gains + np.concatenate(credits), self._level
        )
        return beaten, beaten or concedes
