"""A simulated clock on which a session keeps many calls in flight. Times are in a call's median."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sessions.observations import Observation
from faqserve.adaptive.sessions.session import Session

# A harness hands in together the scores that came while its last turn was under way.
_TURN = 0.1

Answer = Callable[[Draw], tuple[list[Observation], float]]
"""Makes a draw's calls: their observations, and how long they take."""


@dataclass(frozen=True)
class Clock:
    """How long simulated calls take. A time is lognormal, and a wrong answer's is twice a right one's."""

    sigma: float = 0.7
    stragglers: float = 0.0
    """The share of calls that take ten times as long."""
    longest: float = 12.0

    def times(self, scores: Floats, random: np.random.Generator) -> Floats:
        """Draw a time for each call with these scores in [0, 1]."""
        times = random.lognormal(0, self.sigma, scores.shape) * (2 - scores)
        slowed = np.where(random.random(scores.shape) < self.stragglers, 10 * times, times)
        return np.minimum(slowed, self.longest)


class Timed(NamedTuple):
    """What a run on the clock paid, and how long it took."""

    calls: int
    """The questions that were sent, whether or not their scores came in time."""
    time: float


def time_of_list(times: Floats, slots: int) -> float:
    """How long calls that are known beforehand take, so many at a time."""
    free = times[:slots].tolist()
    heapq.heapify(free)
    for time in times[slots:].tolist():
        heapq.heapreplace(free, free[0] + time)
    return float(max(free, default=0.0))


def answers_from(
    session: Session,
    rows: Floats,
    random: np.random.Generator,
    clock: Clock,
    costs: Floats | None = None,
) -> Answer:
    """Make the function that answers a session's draws, and says how long each takes.

    `rows` has each model's scores in [0, 1] by position, or for a sampled session its rates.
    """
    scale, positions, sampled = session.bank.scale, session.bank.question_positions, session.settings.sampled
    # A pair's two calls run one after the other.
    times = clock.times(rows, random).sum(axis=0).tolist()

    def answer(draw: Draw) -> tuple[list[Observation], float]:
        position = positions[draw.question]
        scores, time = rows[:, position], times[position]
        if sampled:
            scores = (random.random(len(rows)) < scores).astype(float)
            time = float(clock.times(scores, random).sum())
        cost = None if costs is None else float(costs[position])
        told = [min(scale.from_unit(score), scale.high) for score in scores.tolist()]
        return [Observation(score, cost, draw=draw.index, model=n) for n, score in enumerate(told)], time

    return answer


def run_on_clock(session: Session, answer: Answer, slots: int) -> Timed:
    """Keeps up to `slots` questions out until the session finishes. Those still out then are cancelled."""
    now, calls, due = 0.0, 0, list[tuple[float, int, list[Observation]]]()
    while not session.finished:
        for draw in session.draw(slots - len(due)):
            observations, time = answer(draw)
            heapq.heappush(due, (now + time, draw.index, observations))
            calls += 1
        if not due:
            break
        until, back = due[0][0] + _TURN * (slots > 1), list[Observation]()
        while due and due[0][0] <= until:
            now, _, observations = heapq.heappop(due)
            back += observations
        session.observe(back)
    return Timed(calls, now)
