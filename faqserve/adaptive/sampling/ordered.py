"""Draws without replacement, for a model that answers the same every time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers
from faqserve.adaptive.predictors.forecast import Forecast, Predictor
from faqserve.adaptive.sampling.candidates import (
    Candidates,
    draw_weights,
    drawing_order,
    figures_in_order,
    reaches_in_order,
)
from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sampling.policy import Policy
from faqserve.adaptive.sampling.samplers import LearningSampler, Record, last_refit, positions_of
from faqserve.banks.bank import Bank

_OPENING, _ENDED = -1, -2
"""In the place of a basis: the opening draws, which nothing steers, and a stage that another process left."""


@dataclass(frozen=True, eq=False)
class Stage:
    """Draws in a row that share their propensities and their predictions."""

    forecast: Forecast
    propensities: Floats
    order: Integers
    """The positions of the open questions, in the order in which they come up."""
    first: int
    """The index of the draw that takes the first of them."""
    shares: Floats
    lowest: float

    @cached_property
    def candidates(self) -> Candidates:
        """The open questions, in their order."""
        return Candidates(self.order, self.shares, self.forecast, self.propensities, self.lowest)

    @cached_property
    def figures(self) -> Floats:
        """What each of the stage's draws will record, as `figures_in_order` gives it."""
        return figures_in_order(self.candidates)

    @cached_property
    def reaches(self) -> Floats:
        """Each draw's `reach`, rounded up so that it is short to store."""
        return np.ceil(1000 * reaches_in_order(self.candidates)) / 1000


class OrderedSampler(LearningSampler):
    """A sampler that asks each question at most once, in an order that it sorts again at each refit."""

    def __init__(
        self,
        bank: Bank,
        shares: Floats,
        lowest: float,
        predictor: Predictor,
        policy: Policy,
        seed: int,
        opening: tuple[Integers, int] | None = None,
    ):
        """`opening` has all the questions in a uniform order, and how many of the first draws follow it."""
        super().__init__(bank, shares, lowest, predictor, policy, seed)
        self._weights = draw_weights(shares)
        self._opening: Integers = opening[0] if opening else np.empty(0, int)
        self._opening_draws = opening[1] if opening else 0
        self._stages: tuple[tuple[int, Stage], ...] = ()
        """Each with its basis. The last is the present one, and the others have provisional draws."""
        self._predicting: tuple[Stage, int, Stage] | None = None
        """The latest stage to have been predicted again, with the basis and the result of that."""
        self._followed = self._first_own = 0
        self._drawn: Integers = np.empty(0, int)

    @property
    def stage(self) -> Stage:
        """The stage of the latest draw."""
        return self._stages[-1][1]

    def draw(self, log: Record) -> Draw:
        self._follow(log)
        index, seen = len(log.draws), len(log.arrivals)
        basis, stage = self._stage_at(log, index, seen)
        self._followed, place = index + 1, index - stage.first
        last = log.draws[-1] if index > self._first_own else None
        is_new = last is None or last.seen is None or self._basis_of(index - 1, last.seen) != basis
        further = stage.candidates.by_group(self._bank, place) if is_new else {}
        question = self._bank.questions[stage.order[place]].id
        figures: list[Any] = [float(self._weights[index]), *stage.figures[:, place].tolist()]
        # Scores that came back in order have taught the steering all that a later prediction would know.
        provisional = not last_refit(index) == max(basis, 0) <= log.in_order
        further |= {"seen": seen, "provisional": provisional, "reach": float(stage.reaches[place])}
        return Draw(index, question, max(basis, 0), *figures, **further)

    def predict(self, log: Record, draw: Draw) -> Draw:
        self._follow(log)
        index, learner = draw.index, self._scoring(log, draw.index)
        drawn = next(stage for _, stage in reversed(self._stages) if stage.first <= index)
        if self._predicting is None or self._predicting[:2] != (drawn, learner.basis):
            self._predicting = drawn, learner.basis, replace(drawn, forecast=learner.predictor.forecast)
        stage, place = self._predicting[2], index - drawn.first
        chance, prediction, _, expected, fall, rise, variance, skew = stage.figures[:, place].tolist()
        fields = {"basis": learner.basis, "prediction": prediction, "expected": expected}
        fields |= {"fall": fall, "rise": rise, "variance": variance, "skew": skew}
        return self._revised(log, draw, chance, fields, lambda: stage.candidates.by_group(self._bank, place))

    def retrace(self, log: Record) -> Iterator[tuple[Stage, int] | None]:
        """The counted draws' stages, each with its number of draws, from a sampler that has seen nothing.

        None stands for one whose logged chances cannot be had again.
        """

        def bases(draw: Draw) -> tuple[int, int]:
            return self._basis_of(draw.index, draw.basis if draw.seen is None else draw.seen), draw.basis

        for (steering, basis), run in groupby(log.draws[: log.counted], bases):
            draws = list(run)
            stage = self._new_stage(log, draws[0].index, steering, draws)
            stage = replace(stage, forecast=self._scoring(log, basis).predictor.forecast)
            logged = [draw.probability for draw in draws]
            yield (
                (stage, len(draws)) if np.allclose(stage.figures[0, : len(draws)], logged, 1e-3, 0) else None
            )

    def _basis_of(self, index: int, seen: int) -> int:
        return _OPENING if index < self._opening_draws else last_refit(seen)

    def _follow(self, log: Record) -> None:
        start, self._followed = self._followed, len(log.draws)
        for draw in log.draws[start:]:
            if draw.provisional:
                assert draw.seen is not None
                self._stage_at(log, draw.index, draw.seen, draw)
            elif self._stages and not self._comes_next(draw):
                self._stages = (*self._stages[:-1], (_ENDED, self.stage))

    def _comes_next(self, draw: Draw) -> bool:
        place = draw.index - self.stage.first
        return bool(self.stage.order[place] == self._bank.question_positions[draw.question])

    def _stage_at(self, log: Record, index: int, seen: int, drawn: Draw | None = None) -> tuple[int, Stage]:
        """`drawn` is the draw at that index, if it has been made already."""
        basis = self._basis_of(index, seen)
        if not self._stages or self._stages[-1][0] != basis or (drawn and not self._comes_next(drawn)):
            stages = (*self._stages, (basis, self._new_stage(log, index, basis, [drawn] if drawn else [])))
            done = sum(stage.first <= log.counted for _, stage in stages)
            self._stages = stages[max(done - 1, 0) :]
        return self._stages[-1]

    def _new_stage(self, log: Record, index: int, basis: int, drawn: Sequence[Draw]) -> Stage:
        """`drawn` are the stage's draws that have been made already."""
        learner, is_open = self._steering(log, max(basis, 0)), self._shares > 0
        forecast = learner.predictor.forecast
        if basis == _OPENING:
            propensities, order = is_open.astype(float), self._opening[index:]
        else:
            is_open[learner.asked] = False
            propensities = self._propensities(learner, is_open)
            is_open[self._positions(log)[:index]] = False
            order = drawing_order(propensities, is_open, self._seed, basis)
        if drawn:
            first = positions_of(self._bank, drawn)
            order = np.concatenate([first, order[~np.isin(order, first)]])
        return Stage(forecast, propensities, order, index, self._shares, self._lowest)

    def _positions(self, log: Record) -> Integers:
        if len(self._drawn) < len(log.draws):
            later = positions_of(self._bank, log.draws[len(self._drawn) :])
            self._drawn = np.concatenate([self._drawn, later])
        return self._drawn
