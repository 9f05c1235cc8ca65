"""Finding how many requests an endpoint takes at once, from how it answers them."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median
from typing import Literal

from faqserve_client._scoring.calls import CallCancelledError, this_call

FIRST_LIMIT = 16
"""Where a run starts if the user names no number. Up to here, the endpoint's usual time is measured."""
_QUICK, _SLOW = 1.5, 2.0
"""As multiples of the usual time."""
_QUEUE_SHOWN_BY = 16
"""Replies differ much in length, but only a queue makes this many in a row slow."""

Outcome = Literal["answered", "rate limited", "timed out", "failed"]


@dataclass(eq=False)
class Request:
    """One request in flight, as `Pace` counts it."""

    number: int
    """Counts up in the order in which requests are sent."""
    level: int
    """How many were in flight when it was sent, with itself."""
    outcome: Outcome = "failed"


class Pace:
    """The limit on one model's requests in flight. It has no clock and no lock.

    A quick answer shows that there was no queue at its request's level, so twice that level is allowed.
    A series of slow answers lowers the limit to twice what the endpoint seems to serve at once.
    A rate limit lowers it to what was accepted, and it then passes that level only one request at a time.
    """

    def __init__(self, start: int, most: int) -> None:
        self.in_flight = 0
        self._limit, self._most = float(min(start, most)), most
        self._doubles_to = most
        self._sent = self._sent_at_last_cut = 0
        self._last_answered = self._last_not_slow = Request(0, 1)
        self._being_timed: set[Request] = set()
        self._usual_times: list[float] = []
        self._slow: list[tuple[Request, float]] = []

    @property
    def limit(self) -> int:
        """How many requests may be in flight now."""
        return int(self._limit)

    def send(self) -> Request:
        """Count a request as sent, and return it."""
        self._sent, self.in_flight = self._sent + 1, self.in_flight + 1
        request = Request(self._sent, self.in_flight)
        # The first that are sent, since the first that return are the short ones.
        if request.level <= FIRST_LIMIT and len(self._being_timed) + len(self._usual_times) < FIRST_LIMIT:
            self._being_timed.add(request)
        return request

    def end(self, request: Request, seconds: float) -> None:
        """Count a request as ended after `seconds`, and adjust the limit by its outcome."""
        self.in_flight -= 1
        if request in self._being_timed:
            self._being_timed.remove(request)
            self._usual_times += [seconds] * (request.outcome == "answered")
        if request.outcome == "answered":
            self._answered(request, seconds)
        elif request.outcome == "rate limited":
            self._cut(self.in_flight)
            self._doubles_to = max(self.in_flight, self._last_answered.level)
        elif request.outcome == "timed out":
            # If a later request was answered, this was a long reply and no queue.
            overtaken = request.number < self._last_answered.number
            if not overtaken and request.number > self._sent_at_last_cut:
                self._cut(request.level // 2)
                self._doubles_to = self.limit

    def _answered(self, request: Request, seconds: float) -> None:
        if request.number > self._last_answered.number:
            self._last_answered = request
        if request.number <= self._sent_at_last_cut or not self._usual_times:
            return
        usual = median(self._usual_times)
        if seconds <= _QUICK * usual:
            doubled = min(2 * request.level, self._doubles_to)
            one_more_a_round = self._limit + (request.level >= self.limit) / self._limit
            self._limit = min(max(doubled, one_more_a_round), self._most)
        if request.number < self._last_not_slow.number:
            return
        if seconds <= _SLOW * usual:
            self._last_not_slow = request
            self._slow = [each for each in self._slow if each[0].number > request.number]
        elif len(self._usual_times) >= 0.75 * FIRST_LIMIT:
            self._slow.append((request, seconds))
            if len(self._slow) >= _QUEUE_SHOWN_BY:
                self._shorten_the_queue(usual)

    def _shorten_the_queue(self, usual: float) -> None:
        # By Little's law, requests in flight over their time is the rate of answers.
        served_at_once = usual * median(request.level / seconds for request, seconds in self._slow)
        self._cut(max(math.ceil(2 * served_at_once), FIRST_LIMIT))
        if self.limit <= FIRST_LIMIT:
            # The endpoint may simply have become slower.
            self._being_timed, self._usual_times = set(), []

    def _cut(self, limit: int) -> None:
        self._limit = max(1, min(self._limit, limit))
        self._sent_at_last_cut, self._slow = self._sent, []


class Throttle:
    """Keeps the threads that call one model to its `Pace`."""

    def __init__(self, start: int, most: int) -> None:
        self._pace, self._room = Pace(start, most), threading.Condition()

    @property
    def limit(self) -> int:
        """How many requests may be in flight now."""
        return self._pace.limit

    @contextmanager
    def turn(self) -> Iterator[Request]:
        """Wait for room for one request. The block makes the request, and sets its `outcome`."""
        pace, call = self._pace, this_call()
        with call.on_cancel(self._wake_all), self._room:
            self._room.wait_for(lambda: call.cancelled or pace.in_flight < pace.limit)
            if call.cancelled:
                raise CallCancelledError
            request, began = pace.send(), time.monotonic()
        try:
            yield request
        finally:
            with self._room:
                pace.end(request, time.monotonic() - began)
                self._room.notify(max(pace.limit - pace.in_flight, 0))

    def _wake_all(self) -> None:
        with self._room:
            self._room.notify_all()
