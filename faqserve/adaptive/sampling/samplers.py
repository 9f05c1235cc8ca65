"""The part of a session that picks questions and predicts their scores.

Its state is a cache: the log and the seed determine it. A predictor learns in two orders. To steer new draws
it takes the scores as they come back. To predict a draw's score it takes those of the draws before it.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from math import isclose
from typing import Any, Protocol, Self

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, Mask
from faqserve.adaptive.predictors.forecast import Clues, Forecast, Predictor
from faqserve.adaptive.sampling.draws import Draw, Label
from faqserve.adaptive.sampling.policy import Policy
from faqserve.adaptive.tuning import TUNING
from faqserve.banks.bank import Bank

_GROWTH_BETWEEN_REFITS = 1.2

Kinships = tuple[tuple[int, Floats], ...]
"""The kinships (see `Clues`) that a suite has sent, each with the number of draws at which it came."""


class Record(Protocol):
    """What a sampler reads of a session's log. `Log` explains each part."""

    in_order: int
    kinships: Kinships

    @property
    def draws(self) -> Sequence[Draw]: ...
    @property
    def arrivals(self) -> Sequence[int]: ...
    @property
    def counted(self) -> int: ...
    def first_label_of(self, draw: Draw) -> Label | None: ...
    def margins_of(self, indices: Sequence[int]) -> Floats | None: ...


class Sampler(Protocol):
    """Chooses a session's questions, and predicts their scores."""

    def draw(self, log: Record) -> Draw:
        """Make the log's next draw."""
        ...

    def predict(self, log: Record, draw: Draw) -> Draw:
        """A provisional draw with its prediction made again. All the draws before it must be counted."""
        ...

    def forecast(self, log: Record) -> Forecast:
        """The best predictions that the scores allow."""
        ...

    def steering(self, log: Record) -> Forecast:
        """The predictions as of the latest refit, which cost nothing more."""
        ...

    def foreseen(self, log: Record, since: int) -> Floats:
        """A row for each arrival from this one on: the bank's predicted score before it, and its surprise."""
        ...

    def copy(self) -> "Sampler": ...


def positions_of(bank: Bank, draws: Sequence[Draw]) -> Integers:
    """The position in the bank of each draw's question."""
    return np.array([bank.question_positions[draw.question] for draw in draws], dtype=int)


def next_refit(basis: int) -> int:
    """The number of scores at which a predictor that has seen `basis` of them is refitted next.

    A predictor is refitted at fixed numbers of scores, however they were batched.
    """
    return max(basis + 1, int(basis * _GROWTH_BETWEEN_REFITS))


_REFITS = [0]
while _REFITS[-1] < 2**63:
    _REFITS.append(next_refit(_REFITS[-1]))


def last_refit(scores: int) -> int:
    """The number of scores at the latest refit that so many scores have reached."""
    return _REFITS[bisect_right(_REFITS, scores) - 1]


@dataclass(frozen=True, eq=False)
class Learner:
    """A predictor, with the draws that it has learned from."""

    predictor: Predictor
    basis: int
    """How many draws it has been offered. It has left out the overdue ones."""
    indices: list[int]
    asked: Integers
    scores: Floats
    foreseen: Floats
    """For each draw, the bank's predicted score before it, and its outcome less its prediction."""

    @classmethod
    def before_labels(cls, predictor: Predictor) -> "Learner":
        """Wrap a predictor that has seen no label."""
        return cls(predictor, 0, [], np.empty(0, int), np.empty(0), np.empty((0, 2)))


class LearningSampler:
    """The base of samplers whose predictor learns from the scores.

    One learner takes the scores as they come back, and steers new draws. The other takes them in the order of
    the draws, and predicts. While both orders agree, they are the same learner.
    """

    def __init__(
        self, bank: Bank, shares: Floats, lowest: float, predictor: Predictor, policy: Policy, seed: int
    ):
        self._bank, self._shares, self._lowest = bank, shares, lowest
        self._policy, self._seed = policy, seed
        self._by_arrival = self._by_draw = Learner.before_labels(predictor)

    def copy(self) -> Self:
        """Return a copy that can go on without changing this sampler."""
        return copy(self)

    def forecast(self, log: Record) -> Forecast:
        self._follow(log)
        return self._informed(log, len(log.arrivals)).predictor.forecast

    def steering(self, log: Record) -> Forecast:
        self._follow(log)
        return self._steering(log, len(log.arrivals)).predictor.forecast

    def foreseen(self, log: Record, since: int) -> Floats:
        self._follow(log)
        learner = self._steering(log, len(log.arrivals))
        if not (fresh := [log.draws[index] for index in log.arrivals[max(learner.basis, since) :]]):
            return learner.foreseen[since:]
        return np.concatenate([learner.foreseen[since:], self._foreseen(learner, *self._scored(log, fresh))])

    def _follow(self, log: Record) -> None:
        """Catches up with the draws that another process has made."""
        raise NotImplementedError

    def _revised(
        self,
        log: Record,
        draw: Draw,
        chance: float,
        fields: dict[str, Any],
        by_group: Callable[[], dict[str, Any]],
    ) -> Draw:
        """A provisional draw with the `fields` of its final prediction. `chance` is as worked out now."""
        if not isclose(chance, draw.probability, rel_tol=1e-3):
            # Another machine's rounding has led to other chances. This bounds a surprise for any prediction.
            fields = fields | dict.fromkeys(("fall", "rise"), draw.fall + draw.rise)
        if draw.groups or (draw.index and log.draws[draw.index - 1].basis != fields["basis"]):
            fields = fields | by_group()
        return replace(draw, **fields, provisional=False)

    def _next_refit(self, basis: int) -> int:
        return next_refit(basis)

    def _steering(self, log: Record, seen: int) -> Learner:
        """As of the last refit within the first `seen` arrivals. It never goes back."""
        learner = self._further(self._by_arrival, self._by_draw, min(seen, log.in_order))
        while (due := self._next_refit(learner.basis)) <= seen:
            learner = self._with_arrivals(log, learner, due)
        self._by_arrival = learner
        return learner

    def _propensities(self, learner: Learner, available: Mask) -> Floats:
        """The policy's, allowing for the draws that the learner's scores have overtaken."""
        forecast, drawn = learner.predictor.forecast, max(learner.indices, default=-1) + 1
        if drawn > learner.basis and self._lowest == 0:
            # The scores that are back are more often right than those that are still out.
            forecast = forecast.with_odds(TUNING.lateness ** (learner.basis / drawn - 1))
        return self._policy(forecast, self._shares, available, drawn)

    def _informed(self, log: Record, seen: int) -> Learner:
        """With all of the first `seen` arrivals, whether or not a refit is due."""
        return self._with_arrivals(log, self._steering(log, seen), seen)

    def _with_arrivals(self, log: Record, learner: Learner, seen: int) -> Learner:
        draws = [log.draws[index] for index in log.arrivals[learner.basis : seen]]
        return self._taught(log, learner, draws, seen)

    def _scoring(self, log: Record, index: int) -> Learner:
        """As of the last refit before this draw, from the draws before that. It never goes back."""
        learner = self._further(self._by_draw, self._by_arrival, min(index, log.in_order))
        while (due := self._next_refit(learner.basis)) <= index:
            draws = [draw for draw in log.draws[learner.basis : due] if not draw.overdue]
            learner = self._taught(log, learner, draws, due)
        self._by_draw = learner
        return learner

    def _taught(self, log: Record, learner: Learner, draws: Sequence[Draw], basis: int) -> Learner:
        """The learner that has seen these draws too, which must all have their scores."""
        if not draws:
            return replace(learner, basis=basis)
        new, labels = self._scored(log, draws)
        indices, asked = (
            learner.indices + [draw.index for draw in draws],
            np.concatenate([learner.asked, new]),
        )
        scores = np.concatenate([learner.scores.reshape(-1, labels.shape[1]), labels])
        # Only a kinship from before the basis's last draw is sure to be known whenever the refit is made.
        kinship = next((kinship for since, kinship in reversed(log.kinships) if since < basis), None)
        predictor = learner.predictor.after(asked, scores, Clues(kinship, log.margins_of(indices)))
        foreseen = np.concatenate([learner.foreseen, self._foreseen(learner, new, labels)])
        return Learner(predictor, basis, indices, asked, scores, foreseen)

    def _scored(self, log: Record, draws: Sequence[Draw]) -> tuple[Integers, Floats]:
        return positions_of(self._bank, draws), np.array([log.first_label_of(draw) for draw in draws])

    def _foreseen(self, learner: Learner, asked: Integers, labels: Floats) -> Floats:
        predictions, rows = learner.predictor.forecast.mean, np.empty((len(asked), 2))
        rows[:, 0] = self._shares @ predictions
        rows[:, 1] = labels[:, 0] - labels[:, 1:].sum(axis=1) - predictions[asked]
        return rows

    @staticmethod
    def _further(learner: Learner, other: Learner, shared: int) -> Learner:
        """Up to `shared` the two learn the same, so neither need repeat the other's work."""
        return other if learner.basis < other.basis <= shared else learner
