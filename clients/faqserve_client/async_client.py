"""The asynchronous client. It runs sessions; `Client` also manages banks and jobs."""

import asyncio
import json as jsonlib
from collections.abc import AsyncIterator
from typing import Any, Self, Unpack

import httpx
import tenacity
from httpx_sse import EventSource

from faqserve_client import evaluating, running
from faqserve_client.handle import Handle, new_session
from faqserve_client.models import Result, SessionSettings
from faqserve_client.run_loop import RunLoop
from faqserve_client.steps import awaiting
from faqserve_client.transport import POLL_SECONDS, BaseClient, Send, segment


class AsyncClient(BaseClient):
    """`Client` for asyncio, with the same arguments. Scoring functions that are not async run on threads."""

    _http_class = httpx.AsyncClient
    request = awaiting(BaseClient._request)
    evaluate = awaiting(evaluating.evaluate)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _perform(self, step: Send | RunLoop) -> Any:
        if isinstance(step, RunLoop):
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
        info = await self.request("POST", "/v1/sessions", json=new_session(bank, model, settings))
        return AsyncSession(self, info)

    async def session(self, session_id: str) -> "AsyncSession":
        return AsyncSession(self, await self.request("GET", f"/v1/sessions/{segment(session_id)}"))


class AsyncSession(Handle):
    """`Session` for asyncio. Get one from an `AsyncClient`."""

    ask = awaiting(Handle._ask)
    tell = awaiting(Handle._tell)
    renew = awaiting(Handle._renew)
    stop = awaiting(Handle._stop)
    refresh = awaiting(Handle._refresh)
    groups = awaiting(Handle._groups)
    draws = awaiting(Handle._draws)
    keep_leases = running.keep_leases_async

    async def events(self, after: int = -1) -> AsyncIterator[Result]:
        while True:
            options = {"params": {"after": after}}
            response = await self._perform(Send("GET", self._path("events"), options, stream=True))
            try:
                if response.status_code == 204:
                    return
                async for event in EventSource(response).aiter_sse():
                    if event.data:
                        after = int(event.id)
                        yield Result.from_dict(jsonlib.loads(event.data)["result"], self.id)
            except httpx.TransportError:
                await asyncio.sleep(POLL_SECONDS)
            finally:
                await response.aclose()
