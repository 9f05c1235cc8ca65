"""Event streams. They read the log in the store, so any replica can serve any session's or study's."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Header, Query, Request
from prometheus_client import Gauge
from pydantic_core import to_json
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from faqserve.api.problems import Refusal
from faqserve.service.errors import NotFoundError
from faqserve.service.limits import MAX_INTEGER
from faqserve.service.server import Service
from faqserve.service.sessions import EVENTS_PER_READ, Sessions
from faqserve.service.studies import Studies
from faqserve.service.views import View
from faqserve.store.database import StoreUnavailableError

POLL_SECONDS = 0.1
SEND_SECONDS = 30
"""A reader that takes nothing for this long is dropped. It can resume from its last event."""

EVENT_RESPONSES: dict[int, Any] = {
    200: {"content": {"text/event-stream": {}}},
    204: {"description": "It has finished, and has no later event."},
}
After = Annotated[int, Query(ge=-1, le=MAX_INTEGER, description="Start after this revision.")]
LastEventId = Annotated[int | None, Header(ge=-1, le=MAX_INTEGER)]
Source = Sessions | Studies


@dataclass(eq=False)
class _Waiter:
    source: Source
    id: str
    revision: int
    is_admitted: Callable[[], bool]
    moved: asyncio.Event = field(default_factory=asyncio.Event)


class Streams:
    """The open event streams.

    One query serves all the streams that wait, and none of them holds a connection.
    """

    def __init__(self, service: Service, gauge: Gauge) -> None:
        self._most = service.limits.max_streams
        self._waiters: set[_Waiter] = set()
        self.open = 0
        gauge.set_function(lambda: self.open)

    async def watch(self) -> None:
        """Poll the store until cancelled, and wake the streams that have news or must end."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            for waiter in self._waiters:
                if not waiter.is_admitted():
                    waiter.moved.set()
            for source in {waiter.source for waiter in self._waiters}:
                waiters = [waiter for waiter in self._waiters if waiter.source is source]
                with suppress(StoreUnavailableError):
                    wanted = list({waiter.id for waiter in waiters})
                    revisions = await run_in_threadpool(source.revisions, wanted)
                    for waiter in waiters:
                        # A session that is gone wakes its streams too, so that they end.
                        if revisions.get(waiter.id, waiter.revision + 1) > waiter.revision:
                            waiter.moved.set()

    async def respond(
        self, request: Request, source: Source, id: str, after: int, last_event_id: int | None
    ) -> Response:
        """Answer with an event stream.

        The stream also ends once its caller would no longer be let in, as when a token is revoked.
        """
        after = after if last_event_id is None else last_event_id
        events, reached = await run_in_threadpool(source.events, id, after)
        if not events and reached is None:
            # The one answer after which a browser stops reconnecting.
            return Response(status_code=204)
        if self.open >= self._most:
            raise Refusal(429, "too_many_streams", f"{self._most} event streams are open, which is the limit")
        return _Stream(self, self._follow(source, id, events, reached, request.state.is_still_admitted))

    async def _follow(
        self,
        source: Source,
        id: str,
        events: list[View],
        reached: int | None,
        is_admitted: Callable[[], bool],
    ) -> AsyncIterator[ServerSentEvent]:
        while True:
            for event in events:
                if not is_admitted():
                    return
                yield ServerSentEvent(to_json(event).decode(), id=str(event["revision"]), retry=1000)
            if reached is None or not is_admitted():
                return
            if len(events) < EVENTS_PER_READ:
                await self._wait(_Waiter(source, id, reached, is_admitted))
            try:
                events, reached = await run_in_threadpool(source.events, id, reached)
            except StoreUnavailableError:
                events = []
            except NotFoundError:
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
