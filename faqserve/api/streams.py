"""Event streams. They read the log in the store, so any replica can serve any session's."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field

from prometheus_client import Gauge
from pydantic_core import to_json
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from faqserve.api.problems import Refusal
from faqserve.service.errors import UnknownSessionError
from faqserve.service.server import Service
from faqserve.service.sessions import EVENTS_PER_READ
from faqserve.service.views import View
from faqserve.store.database import StoreUnavailableError

POLL_SECONDS = 0.1
SEND_SECONDS = 30
"""A reader that takes nothing for this long is dropped. It can resume from its last event."""


@dataclass(eq=False)
class _Waiter:
    session_id: str
    revision: int
    moved: asyncio.Event = field(default_factory=asyncio.Event)


class Streams:
    """One query serves all the streams that wait, and none of them holds a connection."""

    def __init__(self, service: Service, gauge: Gauge) -> None:
        self._sessions = service.sessions
        self._most = service.limits.max_streams
        self._waiters: set[_Waiter] = set()
        self.open = 0
        gauge.set_function(lambda: self.open)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if waiters := list(self._waiters):
                with suppress(StoreUnavailableError):
                    wanted = list({waiter.session_id for waiter in waiters})
                    revisions = await run_in_threadpool(self._sessions.revisions, wanted)
                    for waiter in waiters:
                        # A session that is gone wakes its streams too, so that they end.
                        if revisions.get(waiter.session_id, waiter.revision + 1) > waiter.revision:
                            waiter.moved.set()

    async def respond(self, session_id: str, after: int) -> Response:
        events, reached = await run_in_threadpool(self._sessions.events, session_id, after)
        if not events and reached is None:
            # The one answer after which a browser stops reconnecting.
            return Response(status_code=204)
        if self.open >= self._most:
            raise Refusal(429, "too_many_streams", f"{self._most} event streams are open, which is the limit")
        return _Stream(self, self._follow(session_id, events, reached))

    async def _follow(
        self, session_id: str, events: list[View], reached: int | None
    ) -> AsyncIterator[ServerSentEvent]:
        while True:
            for event in events:
                yield ServerSentEvent(to_json(event).decode(), id=str(event["revision"]), retry=1000)
            if reached is None:
                return
            if len(events) < EVENTS_PER_READ:
                await self._wait(_Waiter(session_id, reached))
            try:
                events, reached = await run_in_threadpool(self._sessions.events, session_id, reached)
            except StoreUnavailableError:
                events = []
            except UnknownSessionError:
                return

    async def _wait(self, waiter: _Waiter) -> None:
        self._waiters.add(waiter)
        try:
            await waiter.moved.wait()
        finally:
            self._waiters.discard(waiter)


class _Stream(EventSourceResponse):
    def __init__(self, streams: Streams, events: AsyncIterator[ServerSentEvent]) -> None:
        super().__init__(events, send_timeout=SEND_SECONDS, sep="\n")
        self._streams = streams

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._streams.open += 1
        try:
            with suppress(TimeoutError):
                await super().__call__(scope, receive, send)
        finally:
            self._streams.open -= 1
