"""The limit on requests in flight, against simulated endpoints on a simulated clock."""

import heapq
import math
import random
from collections import deque
from typing import NamedTuple

import pytest

from faqserve_client._llm.throttle import FIRST_LIMIT, Pace

CALLS = 3000


class Outcome(NamedTuple):
    seconds: float
    refused: int
    timed_out: int
    limits: list[int]


def simulate(pace, slots, seed, *, refuses=False, spread=0.7, timeout=math.inf, slowness=lambda now: 1):
    """The endpoint works on `slots` calls at once, and queues or refuses the rest. A call takes about 1 s."""
    draw, now, working, queue = random.Random(seed).gauss, 0.0, [], deque()
    answered, refused, timed_out, limits = 0, 0, 0, []
    while answered < CALLS:
        while pace.in_flight < pace.limit:
            request = pace.send()
            if refuses and len(working) + len(queue) >= slots:
                request.outcome, refused = "rate limited", refused + 1
                pace.end(request, 0.0)
            else:
                queue.append((request, now))
        while queue and len(working) < slots:
            request, sent = queue.popleft()
            end = now + slowness(now) * math.exp(draw(0, spread))
            request.outcome = "answered" if end - sent <= timeout else "timed out"
            heapq.heappush(working, (max(now, min(end, sent + timeout)), request.number, request, sent))
        now, _, request, sent = heapq.heappop(working)
        pace.end(request, now - sent)
        answered += request.outcome == "answered"
        timed_out += request.outcome == "timed out"
        limits.append(pace.limit)
    return Outcome(now, refused, timed_out, limits)


def at_best(slots, spread=0.7):
    return CALLS * math.exp(spread**2 / 2) / slots


seeds = pytest.mark.parametrize("seed", range(5))


@seeds
@pytest.mark.parametrize("spread", [0.0, 0.7, 1.2])
def test_with_no_queue_it_reaches_its_bound_and_stays(seed, spread):
    limits = simulate(Pace(FIRST_LIMIT, 256), math.inf, seed, spread=spread).limits
    assert set(limits[300:]) == {256}
    assert set(simulate(Pace(256, 256), math.inf, seed, spread=spread).limits) == {256}


@seeds
@pytest.mark.parametrize("start", [FIRST_LIMIT, 1000])
@pytest.mark.parametrize("slots", [1, 4, 32])
def test_a_queue_stays_short_and_the_slots_stay_full(seed, start, slots):
    outcome = simulate(Pace(start, 1000), slots, seed)
    later = sorted(outcome.limits[CALLS // 2 :])
    assert later[len(later) // 2] <= max(6 * slots, 4 * FIRST_LIMIT) and outcome.seconds < 1.1 * at_best(
        slots
    )


@seeds
@pytest.mark.parametrize("start", [FIRST_LIMIT, 256])
@pytest.mark.parametrize("slots", [3, 40])
def test_a_rate_limit_is_met_about_once_a_round(seed, start, slots):
    outcome = simulate(Pace(start, 256), slots, seed, refuses=True)
    assert outcome.refused < 1.5 * CALLS / slots and outcome.seconds < 1.1 * at_best(slots)


@seeds
def test_a_queue_that_outlasts_the_timeout_is_shortened(seed):
    assert simulate(Pace(FIRST_LIMIT, 256), 1, seed, spread=0.1, timeout=5).timed_out < 0.1 * CALLS


@seeds
def test_long_replies_that_time_out_are_no_queue(seed):
    outcome = simulate(Pace(64, 64), math.inf, seed, timeout=4)
    assert outcome.timed_out > 20 and set(outcome.limits) == {64}


@seeds
def test_an_endpoint_that_has_become_slower_gets_its_calls_back(seed):
    limits = simulate(Pace(64, 64), math.inf, seed, slowness=lambda now: 1 if now < 5 else 10).limits
    assert min(limits) < 64 == limits[-1]
