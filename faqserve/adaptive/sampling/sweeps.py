"""Draws for a model that samples. A question can come up again, and gets a fresh sample each time.

A short run's draws are independent. A long run goes on in sweeps: within one, each question comes up very
nearly its expected number of times, which takes out the luck of which questions were drawn.
"""

from typing import Any, NamedTuple

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers
from faqserve.adaptive.predictors.rates import Rates
from faqserve.adaptive.sampling.candidates import Candidates
from faqserve.adaptive.sampling.draws import Draw, SweepPlace
from faqserve.adaptive.sampling.policy import Policy
from faqserve.adaptive.sampling.samplers import Learner, LearningSampler, Record, last_refit, next_refit
from faqserve.banks.bank import Bank

_SWEEP_GROWTH = 0.2
# An independent draw tells less than one in a sweep, so it weighs less in a run that has both.
_INDEPENDENT_WEIGHT = 0.6


def sweep_weight(sweep: range) -> float:
    """The weight in the estimate of each draw of the sweep with these indices."""
    return (sweep.stop + 3) / (sweep.stop + 6) * (_INDEPENDENT_WEIGHT if len(sweep) == 1 else 1.0)


def sweep_of(expected: Floats, random: np.random.Generator) -> tuple[Integers, Floats]:
    """Places in random order, each about its `expected` number of times, and the evenness of each count.

    Whole parts are certain. The fractions are laid end to end and cut into cells of length one, and each cell
    gives one independent draw. Evenness is 1 less the count's variance over that of independent draws.
    """
    whole, order = np.floor(expected + 1e-9), random.permutation(len(expected))
    fractions = np.maximum(expected - whole, 0)[order]
    ends = np.cumsum(fractions)
    spots = np.arange(round(ends[-1])) + random.random(round(ends[-1]))
    chosen = order[np.minimum(ends.searchsorted(spots, side="right"), len(order) - 1)]
    last_part = np.minimum(ends % 1, fractions)
    variance = np.empty(len(expected))
    variance[order] = fractions - last_part**2 - (fractions - last_part) ** 2
    places = np.concatenate([np.repeat(np.arange(len(expected)), whole.astype(int)), chosen])
    return random.permutation(places), 1 - variance / expected


class _Offer(NamedTuple):
    """The questions with their chances in a draw, and one predictor's view of them."""

    rates: Rates
    basis: int
    chances: Floats
    candidates: Candidates
    totals: list[float]
    cumulative: Floats


class _Sweep(NamedTuple):
    draws: range
    offer: _Offer
    places: Integers
    evenness: Floats | None


class SweepSampler(LearningSampler):
    """A sampler for a model that samples, which may ask a question again.

    The sweeps' bounds and the draws' weights follow from the settings alone, which keeps out any bias.

    A sweep's draws are not independent, so they are all predicted from the scores before its start.
    """

    def __init__(
        self,
        bank: Bank,
        shares: Floats,
        lowest: float,
        predictor: Rates,
        policy: Policy,
        seed: int,
        independent_draws: float,
        budget: float,
    ):
        super().__init__(bank, shares, lowest, predictor, policy, seed)
        self._independent_draws, self._questions = independent_draws, int(np.count_nonzero(shares))
        self._budget = budget
        self._followed = 0
        self._sweep: _Sweep | None = None
        self._offers: tuple[tuple[int, _Offer], ...] = ()
        """Each with its first draw. The last is the present one, and the others have provisional draws."""
        self._predicting: tuple[_Offer, _Offer] | None = None
        """The latest offer to have been predicted again, and the result of that."""

    def draw(self, log: Record) -> Draw:
        self._follow(log)
        index, seen = len(log.draws), len(log.arrivals)
        if self._sweep is None or index >= self._sweep.draws.stop:
            self._sweep = self._new_sweep(log, index, seen)
        self._followed, (sweep, offer, places, evenness) = index + 1, self._sweep
        place, candidates = places[index - sweep.start], offer.candidates
        position, before = candidates.positions[place], log.draws[-1].seen if index else None
        if before is None or index >= self._independent_draws:
            is_new = before is None or index == sweep.start
        else:
            is_new = last_refit(before) != offer.basis
        even = 0.0 if evenness is None else float(evenness[place])
        return Draw(
            index,
            self._bank.questions[position].id,
            weight=sweep_weight(sweep),
            probability=float(candidates.propensities[place]),
            share=float(candidates.shares[place]),
            **self._predicted(
                offer, position, SweepPlace((index + 1 - sweep.start) / len(sweep), even, 0, 0)
            ),
            **(candidates.by_group(self._bank) if is_new else {}),
            seen=seen,
            provisional=not self._last_refit(sweep.start) == offer.basis <= log.in_order,
        )

    def predict(self, log: Record, draw: Draw) -> Draw:
        self._follow(log)
        index, learner = draw.index, self._scoring(log, draw.index)
        drawn = next(offer for first, offer in reversed(self._offers) if first <= index)
        if (
            not self._predicting
            or self._predicting[0] is not drawn
            or self._predicting[1].basis != learner.basis
        ):
            self._predicting = drawn, self._offer(learner, drawn.chances)
        offer, position = self._predicting[1], self._bank.question_positions[draw.question]
        assert draw.sweep is not None
        fields = self._predicted(offer, position, draw.sweep)
        chance = offer.chances[position]
        return self._revised(log, draw, chance, fields, lambda: offer.candidates.by_group(self._bank))

    def _predicted(self, offer: _Offer, position: int, place: SweepPlace) -> dict[str, Any]:
        """The fields of a `Draw` that follow from the predictions."""
        forecast = offer.rates.forecast
        known = {
            "variance": float(forecast.variance[position]),
            "samples": float(offer.rates.samples[position]),
        }
        return {
            "basis": offer.basis,
            "prediction": float(forecast.mean[position]),
            **dict(zip(("expected", "fall", "rise", "variance", "skew"), offer.totals, strict=True)),
            "sweep": place._replace(**known),
        }

    def _follow(self, log: Record) -> None:
        index, self._followed = self._followed, len(log.draws)
        while index < len(log.draws):
            if self._sweep is not None and index < self._sweep.draws.stop:
                index = self._sweep.draws.stop
                continue
            draw, end = log.draws[index], self._end_of_sweep(index)
            # Only a sweep that has draws still to be made, or to be predicted again, is worth working out.
            if end > log.counted:
                self._sweep = self._new_sweep(log, index, draw.basis if draw.seen is None else draw.seen)
            index = end

    def _end_of_sweep(self, start: int) -> int:
        if start < self._independent_draws:
            return start + 1
        size = self._questions * max(int(_SWEEP_GROWTH * start / self._questions), 1)
        # Only a session that was extended gets past the budget that it began with.
        return start + int(min(size, self._budget - start) if start < self._budget else size)

    def _next_refit(self, basis: int) -> int:
        if basis < self._independent_draws:
            return int(min(next_refit(basis), self._independent_draws))
        return self._end_of_sweep(basis)

    def _last_refit(self, start: int) -> int:
        return last_refit(start) if start < self._independent_draws else start

    def _new_sweep(self, log: Record, start: int, seen: int) -> _Sweep:
        independent = start < self._independent_draws
        if not (independent and self._offers and self._offers[-1][1].basis == last_refit(seen)):
            learner = self._steering(log, seen) if independent else self._informed(log, seen)
            shares = chances = self._shares
            # The first sweep is one full run, which shows each question's own rate. Later ones are steered.
            if start != self._independent_draws:
                chances = self._propensities(learner, shares > 0)
            offers = (*self._offers, (start, self._offer(learner, chances / chances.sum())))
            self._offers = offers[max(sum(first <= log.counted for first, _ in offers) - 1, 0) :]
        offer, draws = self._offers[-1][1], range(start, self._end_of_sweep(start))
        random = np.random.default_rng([self._seed, start])
        if len(draws) > 1:
            return _Sweep(draws, offer, *sweep_of(len(draws) * offer.candidates.propensities, random))
        place = offer.cumulative.searchsorted(random.random() * offer.cumulative[-1], side="right")
        return _Sweep(draws, offer, np.array([place]), None)

    def _offer(self, learner: Learner, chances: Floats) -> _Offer:
        rates = learner.predictor
        assert isinstance(rates, Rates)
        candidates = Candidates(
            np.flatnonzero(self._shares), self._shares, rates.forecast, chances, self._lowest
        )
        cumulative = np.cumsum(candidates.propensities)
        return _Offer(rates, learner.basis, chances, candidates, candidates.totals(), cumulative)
