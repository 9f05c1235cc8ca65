"""The anytime interval: a betting confidence sequence (Waudby-Smith and Ramdas) on the draws' terms.

A gambler who bets that the mean exceeds m gains nothing on average if it does not, so by Ville's
inequality the capital reaches 2/α, at any time at all, in at most α/2 of runs.
"""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, Mask
from faqserve.adaptive.tuning import TUNING

MOST_STAKED = TUNING.most_staked
_GRID = 4096
_STRIDE = 32
# Two rounds of this many probes span the grid.
_PROBES = 11
# The log is kept and replayed in blocks of this many steps, which bounds the memory of a replay.
_BLOCK = 512
_MOST_WAITING = 64

Step = tuple[float, float, float, float, bool]
"""A draw's term, the least that it could have been, its variance, the typical size of its falls, and whether
the capital may be counted after it. Within a sweep it may not."""


class Gamblers(NamedTuple):
    """A test's bettors. Each stakes what would be best if the mean lay its gap above the value."""

    gaps: tuple[float, ...]
    capitals: tuple[float, ...]
    """At the start. They sum to one."""

    def within(self, room: float) -> "Gamblers":
        """Shrink the gaps for a gate, where the mean can lie at most `room` above the bar."""
        return self._replace(gaps=tuple(gap / math.hypot(1, gap / max(room, 1e-12)) for gap in self.gaps))


USUAL_GAMBLERS = Gamblers(TUNING.gaps, TUNING.capitals)


def gamblers_for_a_margin(margin: float) -> Gamblers:
    """The bettors for a mean that is expected to lie `margin` above the tested value."""
    gaps = tuple(margin * gap for gap in TUNING.margin_gaps)
    return Gamblers(gaps, TUNING.margin_capitals) if margin else USUAL_GAMBLERS


def mean_exceeds(steps: Iterable[Step], value: float, level: float, gamblers: Gamblers) -> bool:
    """Whether the steps show that the mean exceeds `value`: the whole test, written plainly.

    `BettingTest` does this a step at a time, and `LowerBound` for every value at once. Both are checked
    against it.
    """
    capitals = list(gamblers.capitals)
    for term, least, variance, typical_fall, counts in steps:
        for number, gap in enumerate(gamblers.gaps):
            # The stake is fixed before the term is known, so the bet is fair if the mean is `value`.
            stake = gap / (variance + gap * typical_fall)
            if value > least:
                stake = min(stake, MOST_STAKED / (value - least))
            capitals[number] *= 1 + stake * (term - value)
        if counts and sum(capitals) >= 2 / (1 - level):
            return True
    return False


def foreseen_half_width(variance: float, reach: float, level: float) -> float:
    """About how far from a mean its anytime bound will lie. One surprise can move the mean by `reach`."""
    evidence = math.log(2 / (1 - level)) + TUNING.mixing
    stake = min(math.sqrt(2 * evidence / (variance + 1e-300)), MOST_STAKED / (reach + 1e-150))
    return evidence / stake + stake * variance / 2


class BettingTest:
    """Tests whether the mean exceeds one value."""

    def __init__(self, value: float, level: float, gamblers: Gamblers):
        self.value = value
        self.won = False
        self._bar = 2 / (1 - level)
        self._gaps, self._capitals = gamblers.gaps, list(gamblers.capitals)

    def add(self, step: Step) -> None:
        """Bet on one more step. `won` stays true once the capital has reached the bar."""
        if not self.won:
            self._capitals = _after(step, self.value, self._gaps, self._capitals)
            self.won = step[-1] and sum(self._capitals) >= self._bar


def _after(step: Step, value: float, gaps: Sequence[float], capitals: Sequence[float]) -> list[float]:
    """The capitals of those who bet that the mean exceeds the value. Plain floats are quick for a step."""
    term, least, variance, typical_fall, _ = step
    largest, gain = MOST_STAKED / max(value - least, 1e-12), term - value
    return [
        capital * (1 + min(gap / (variance + gap * typical_fall), largest) * gain)
        for gap, capital in zip(gaps, capitals, strict=True)
    ]


class LowerBound:
    """The highest value on a fine grid that the mean has been shown to exceed.

    Capital falls as the tested value rises, so only a window of values just above the bound is kept
    up to date. When the bound passes the window, the next one is found from the whole log. Most steps
    do not even rule out the window's first value. Those wait, and are played together with one that does.
    """

    def __init__(self, lowest: float, highest: float, level: float, gamblers: Gamblers):
        self._lowest, self._spacing = lowest, (highest - lowest) / _GRID
        self._bar = 2 / (1 - level)
        self._gaps, self._start = np.array(gamblers.gaps)[:, None], np.array(gamblers.capitals)
        self._blocks: tuple[Floats, ...] = ()
        self._beaten = 0
        self._window: Integers = np.array([1])
        self._capitals: Floats = self._start[None]
        self._gamblers = gamblers
        self._waiting: list[Step] = []
        self._next_capitals = list(gamblers.capitals)
        """At the value just above the bound, after the waiting steps."""

    @property
    def value(self) -> float:
        """The bound as it stands."""
        return self._lowest + self._beaten * self._spacing

    def extended(self, steps: list[Step]) -> "LowerBound":
        """The bound after these further steps. This one is left as it is, so copies can share it."""
        bound = copy(self)
        bound._waiting = self._waiting + steps
        if len(bound._waiting) < _MOST_WAITING and bound._stays(steps):
            return bound
        new, bound._waiting = np.array(bound._waiting), []
        bound._blocks = (*self._blocks[:-1], *_in_blocks(np.concatenate([*self._blocks[-1:], new])))
        bound._advance(_in_blocks(new))
        if bound._window[-1] == bound._beaten < _GRID:
            bound._move_window()
        bound._next_capitals = bound._capitals[bound._window > bound._beaten][:1].ravel().tolist()
        return bound

    def _stays(self, steps: list[Step]) -> bool:
        """Errs towards no, so that rounding cannot make the bound depend on how the steps were batched."""
        value = self.value + self._spacing
        for step in steps if self._next_capitals else ():
            self._next_capitals = _after(step, value, self._gamblers.gaps, self._next_capitals)
            if sum(self._next_capitals) > 0.999 * self._bar:
                return False
        return bool(self._next_capitals)

    def _advance(self, blocks: Sequence[Floats]) -> None:
        for block in blocks:
            self._capitals, won = self._play(self._window, block, self._capitals)
            if won.any():
                self._beaten = max(self._beaten, int(self._window[won][-1]))
                # The values under the bound need no more bets. The last one marks the window's end.
                kept = self._window >= self._beaten
                self._window, self._capitals = self._window[kept], self._capitals[kept]

    def _move_window(self) -> None:
        """Finds the bound to within a stride by a few probes, and lays the new window over what is left."""
        for stride in (_STRIDE * (_PROBES + 1), _STRIDE):
            self._replay_at(self._beaten + stride * np.arange(1, _PROBES + 1))
        self._replay_at(self._beaten + np.arange(1, 2 * _STRIDE))

    def _replay_at(self, window: Integers) -> None:
        self._window, self._capitals = window, self._start[None].repeat(len(window), axis=0)
        self._advance(self._blocks)

    def _play(self, points: Integers, steps: Floats, start: Floats) -> tuple[Floats, Mask]:
        """Each point's capitals after the steps, and whether they reached the bar on the way."""
        values = (self._lowest + points * self._spacing)[:, None, None]
        terms, least, variances, typical_falls, counts = steps.T
        largest = MOST_STAKED / np.maximum(values - least, 1e-12)
        stakes = np.minimum(self._gaps / (variances + self._gaps * typical_falls), largest)
        # The floor only matters where rounding puts a term a hair under its least.
        growth = np.maximum(1 + stakes * (terms - values), 1 - MOST_STAKED)
        # A capital that overflows has won long before.
        with np.errstate(over="ignore"):
            growth[:, :, 0] *= start
            paths = growth.cumprod(axis=2)
            totals = paths.sum(axis=1)
        return paths[:, :, -1].copy(), (totals >= np.where(counts, self._bar, np.nan)).any(axis=1)


def _in_blocks(steps: Floats) -> list[Floats]:
    return [steps[start : start + _BLOCK] for start in range(0, len(steps), _BLOCK)]
