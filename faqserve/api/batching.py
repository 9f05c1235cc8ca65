"""Small turns that arrive while others are under way share one thread and one commit.

A thread for each costs more in handing over the interpreter's lock than the turns themselves do.
"""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from starlette.concurrency import run_in_threadpool

from faqserve.service.live import LiveSessions, TurnRequest
from faqserve.service.views import View

_MOST_AT_ONCE = 64


class Batcher:
    """Gathers the small turns that wait, and takes them together."""

    def __init__(self, live: LiveSessions) -> None:
        self._live = live
        # Its own, so that turns never wait for a thread behind uploads and reports.
        self._thread = ThreadPoolExecutor(1, "turns")
        self._waiting: deque[tuple[TurnRequest, asyncio.Future[View | None]]] = deque()
        self._working: asyncio.Task[None] | None = None

    async def take_turn(self, request: TurnRequest) -> View:
        """Take a turn, in a batch if it suits one and otherwise alone, and return its answer."""
        if self._live.suits_a_batch(request):
            done: asyncio.Future[View | None] = asyncio.get_running_loop().create_future()
            self._waiting.append((request, done))
            if self._working is None or self._working.done():
                self._working = asyncio.create_task(self._work())
            if (answer := await done) is not None:
                return answer
        return await run_in_threadpool(self._live.take_turn, *request)

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MOST_AT_ONCE))]
            requests = [request for request, _ in batch]
            try:
                answers = await loop.run_in_executor(self._thread, self._live.take_turns, requests)
            except Exception as error:
                for _, done in batch:
                    if not done.cancelled():
                        done.set_exception(error)
            else:
                for (_, done), answer in zip(batch, answers, strict=True):
                    if not done.cancelled():
                        done.set_result(answer)
