"""The asynchronous client. It runs sessions and studies; `Client` also manages banks and jobs."""

import asyncio
import json as jsonlib
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from typing import Any, Self, Unpack

import httpx
import tenacity
from httpx_sse import EventSource

from faqserve_client._clients import evaluate as evaluating
from faqserve_client._clients import evaluate_studies as studying
from faqserve_client._http import jobs
from faqserve_client._http.session_handle import SessionHandle, new_session
from faqserve_client._http.steps import awaiting
from faqserve_client._http.study_handle import StudyHandle, new_race, new_suite
from faqserve_client._http.transport import POLL_SECONDS, BaseClient, Send, segment
from faqserve_client._scoring import drivers as running
from faqserve_client._scoring.session_loop import Loop
from faqserve_client.types import (
    Json,
    RaceSettings,
    Result,
    SessionSettings,
    StudyResult,
    SuiteSettings,
    Tasks,
    result_of,
)


class AsyncClient(BaseClient):
    """A client of a faqserve server for asyncio. It takes the same arguments as `Client`.

    Its methods are awaited. Scoring functions may be async, and those that are not run on threads. Use it in
    an `async with` block, or call `aclose`. To add or change banks, use `Client`.
    """

    _http_class = httpx.AsyncClient
    request = awaiting(BaseClient._request)
    leaderboard = awaiting(BaseClient._leaderboard)
    catalog = awaiting(jobs.catalog)
    pull = awaiting(jobs.pull)
    evaluate = awaiting(evaluating.evaluate)
    evaluate_suite = awaiting(studying.evaluate_suite)
    select_best = awaiting(studying.select_best)

    async def aclose(self) -> None:
        """Close the connections to the server."""
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _perform(self, step: Send | Loop | float) -> Any:
        if isinstance(step, int | float):
            return await asyncio.sleep(step)
        if isinstance(step, Loop):
            return await running.run_async(step)
        return await tenacity.AsyncRetrying(**self._retry_policy(step))(self._send_once, step)

    async def _send_once(self, send: Send) -> httpx.Response:
        with self._reaching():
            request = self._http.build_request(send.method, send.path, **send.options)
            response = await self._http.send(request, stream=send.stream)
            if not response.is_success:
                await response.aread()
        return self._checked(response)

    async def create_session(
        self, bank: str, model: str, **settings: Unpack[SessionSettings]
    ) -> "AsyncSession":
        """Start a session of `model` on `bank`, to ask and tell in a loop of your own.

        The arguments are those of `Client.create_session`.
        """
        info = await self.request("POST", "/v1/sessions", json=new_session(bank, model, settings))
        return AsyncSession(self, info)

    async def session(self, session_id: str) -> "AsyncSession":
        """Fetch an existing session by its id."""
        return AsyncSession(self, await self.request("GET", f"/v1/sessions/{segment(session_id)}"))

    async def create_suite(
        self,
        tasks: Tasks | Sequence[str],
        model: str,
        *,
        concurrency: int | None = None,
        **settings: Unpack[SuiteSettings],
    ) -> "AsyncStudy":
        """Start a suite of `model` on several tasks, to ask and tell in a loop of your own.

        The arguments are those of `Client.create_suite`.
        """
        body = new_suite(tasks, model, {**settings, "concurrency": concurrency})
        return AsyncStudy(self, await self.request("POST", "/v1/studies", json=body))

    async def create_race(
        self,
        bank: str,
        models: Sequence[str],
        *,
        concurrency: int | None = None,
        **settings: Unpack[RaceSettings],
    ) -> "AsyncStudy":
        """Start a race of `models` on `bank`, to ask and tell in a loop of your own.

        The arguments are those of `Client.create_race`.
        """
        body = new_race(bank, models, {**settings, "concurrency": concurrency})
        return AsyncStudy(self, await self.request("POST", "/v1/studies", json=body))

    async def study(self, study_id: str) -> "AsyncStudy":
        """Fetch an existing suite or race by its id."""
        return AsyncStudy(self, await self.request("GET", f"/v1/studies/{segment(study_id)}"))


class AsyncSession(SessionHandle):
    """One evaluation of a model on a bank, like `Session` but with methods that are awaited.

    Get one from `AsyncClient.create_session` or `AsyncClient.session`.
    """

    ask = awaiting(SessionHandle._ask)
    tell = awaiting(SessionHandle._tell)
    renew = awaiting(SessionHandle._renew)
    set_scorer = awaiting(SessionHandle._set_scorer)
    stop = awaiting(SessionHandle._stop)
    extend = awaiting(SessionHandle._extend)
    refresh = awaiting(SessionHandle._refresh)
    export = awaiting(SessionHandle._export)
    groups = awaiting(SessionHandle._groups)
    draws = awaiting(SessionHandle._draws)
    flips = awaiting(SessionHandle._flips)
    send_replies = awaiting(SessionHandle._send_replies)
    keep_leases = running.keep_leases_async

    async def events(self, after: int = -1) -> AsyncIterator[Result]:
        """Yield each result after revision `after` as it comes, until the session finishes."""
        async with aclosing(_events(self, after)) as events:
            async for event in events:
                yield Result.from_dict(event["result"], self.id)


class AsyncStudy(StudyHandle):
    """A suite or a race, like `Study` but with methods that are awaited.

    Get one from an `AsyncClient`'s `create_suite`, `create_race` or `study`.
    """

    next = awaiting(StudyHandle._next)
    ask = awaiting(StudyHandle._ask)
    tell = awaiting(StudyHandle._tell)
    renew = awaiting(StudyHandle._renew)
    stop = awaiting(StudyHandle._stop)
    extend = awaiting(StudyHandle._extend)
    withdraw = awaiting(StudyHandle._withdraw)
    refresh = awaiting(StudyHandle._refresh)
    export = awaiting(StudyHandle._export)
    keep_leases = running.keep_leases_async

    async def events(self, after: int = -1) -> AsyncIterator[StudyResult]:
        """Yield each round's result after revision `after` as it comes, until the study finishes."""
        async with aclosing(_events(self, after)) as events:
            async for event in events:
                yield result_of(self.info | {"result": event["result"]})


async def _events(handle: SessionHandle | StudyHandle, after: int) -> AsyncGenerator[Json, None]:
    while True:
        options = {"params": {"after": after}}
        response = await handle._perform(Send("GET", handle._path("events"), options, stream=True))
        try:
            if response.status_code == 204:
                return
            async for event in EventSource(response).aiter_sse():
                if event.data:
                    after = int(event.id)
                    yield jsonlib.loads(event.data)
        except httpx.TransportError:
            await asyncio.sleep(POLL_SECONDS)
        finally:
            await response.aclose()
