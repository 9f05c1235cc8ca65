"""Suites and races on the simulated clock, worked as the client works them. Times are in median calls."""

import heapq
from typing import NamedTuple

import numpy as np

from faqserve import Observation
from faqserve.adaptive.holdout.clock import Clock, time_of_list
from faqserve.adaptive.studies.settings import Pace

IN_FLIGHT = (1, 32, 256)


class Timed(NamedTuple):
    calls: int
    """All that were sent."""
    time: float
    rounds: int
    loads: int = 0


def times_of(rows, seed):
    random = np.random.default_rng([seed, 3])
    return {name: Clock().times(scores, random) for name, scores in rows.items()}


def time_suite(suite, rows, times, in_flight, costs=None):
    """A round's tasks share the slots."""
    calls = rounds = 0
    now = 0.0
    while not suite.finished:
        due, out = suite.due, []
        while True:
            for name in due:
                member = suite.members[name]
                for draw in member.draw(in_flight - len(out)):
                    position, calls = member.bank.question_positions[draw.question], calls + 1
                    heapq.heappush(out, (now + times[name][position], name, draw.index, position))
            if not out:
                break
            now, name, index, position = heapq.heappop(out)
            cost = costs and costs[name][position]
            suite.members[name].observe([Observation(rows[name][position], cost, draw=index)])
        rounds += 1
        suite.advance()
    return Timed(calls, now, rounds)


def time_race(race, rows, times, in_flight, load=0.0):
    """The race is told what a load costs after each turn, as the client would measure it."""
    calls = rounds = loads = 0
    now, loaded = 0.0, None
    while not race.finished:
        taken = []
        for name in race.due:
            member = race.members[name]
            asked = {draw.index: member.bank.question_positions[draw.question] for draw in member.log.pending}
            member.observe([Observation(rows[name][place], draw=index) for index, place in asked.items()])
            taken += times[name][list(asked.values())].tolist()
            loads, loaded = loads + (name != loaded), name
        calls, now, rounds = calls + len(taken), now + time_of_list(np.array(taken), in_flight), rounds + 1
        race.note_pace(Pace(load_calls=load * in_flight / times[loaded].mean()))
        race.advance()
    return Timed(calls, now + load * loads, rounds, loads)
