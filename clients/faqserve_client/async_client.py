"""The asynchronous client. It runs sessions; `Client` also manages banks and jobs."""

import asyncio
import json as jsonlib
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Self, Unpack

import httpx
import tenacity
from httpx_sse import EventSource

from faqserve_client import running
from faqserve_client.client import POLL_SECONDS, Score, ScoreBatch
from faqserve_client.errors import ClientError
from faqserve_client.handle import Handle, new_session, tell_body
from faqserve_client.models import GroupResult, Json, Question, Result, SessionSettings
from faqserve_client.progress import Progress
from faqserve_client.run_loop import RunLoop, Send
from faqserve_client.scoring import Plan
from faqserve_client.transport import LEAVING_SECONDS, Transport, segment


class AsyncClient:
    """`Client` for asyncio, with the same arguments."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 60,
        retry_seconds: float = 120,
    ) -> None:
        self._transport = Transport(url, token, timeout, retry_seconds)
        self._http = httpx.AsyncClient(**self._transport.http_options)

    @property
    def url(self) -> str:
        return self._transport.url

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _send_once(
        self, method: str, path: str, options: Mapping[str, Any], stream: bool = False
    ) -> httpx.Response:
        try:
            response = await self._http.send(self._http.build_request(method, path, **options), stream=stream)
            if not response.is_success:
                await response.aread()
        except httpx.TransportError as error:
            raise self._transport.unreachable(error) from error
        return self._transport.checked(response)

    async def _send(
        self, method: str, path: str, options: Mapping[str, Any], stream: bool = False
    ) -> httpx.Response:
        retrying = tenacity.AsyncRetrying(**self._transport.retry_policy())
        return await retrying(self._send_once, method, path, options, stream)

    async def request(
        self,
        method: str,
        path: str,
        *,
        json: Any = None,
        params: Mapping[str, Any] | None = None,
        **others: Any,
    ) -> Any:
        """Any route's JSON answer, with retries."""
        options = self._transport.request_options(method, json, params, others)
        return self._transport.json_of(await self._send(method, path, options))

    async def evaluate(
        self,
        bank: str | None = None,
        model: str | None = None,
        score: Score | None = None,
        *,
        baseline_score: Score | None = None,
        score_batch: ScoreBatch | None = None,
        baseline_score_batch: ScoreBatch | None = None,
        batch_size: int = 16,
        concurrency: int = 1,
        attempts: int = 3,
        session_id: str | None = None,
        reclaim: bool = True,
        progress: Progress = True,
        **settings: Unpack[SessionSettings],
    ) -> Result:
        """As `Client.evaluate`. The functions may be async; plain ones run on threads."""
        plan = Plan.of(
            (score, baseline_score), (score_batch, baseline_score_batch), batch_size, concurrency, attempts
        )
        if session_id is None:
            info = await self.request("POST", "/v1/sessions", json=plan.session(bank, model, settings))
            session = AsyncSession(self, info)
        else:
            session = await self.session(session_id)
            session._check_same({"bank": bank, "model": model, **settings})
        loop = RunLoop(session, plan.on(session.info, settings.get("failure_score")), progress, reclaim)
        await session._run(loop)
        loop.warn_of_failures()
        return session.result

    async def create_session(
        self, bank: str, model: str, **settings: Unpack[SessionSettings]
    ) -> "AsyncSession":
        return AsyncSession(
            self, await self.request("POST", "/v1/sessions", json=new_session(bank, model, settings))
        )

    async def session(self, session_id: str) -> "AsyncSession":
        return AsyncSession(self, await self.request("GET", f"/v1/sessions/{segment(session_id)}"))


class AsyncSession(Handle):
    """`Session` for asyncio. Get one from an `AsyncClient`."""

    def __init__(self, client: AsyncClient, info: Json) -> None:
        super().__init__(info)
        self._client = client

    async def ask(self, count: int = 1, *, reclaim: bool = False) -> list[Question]:
        body = {"count": count, "reclaim": reclaim}
        return self._accept(await self._client.request("POST", self._path("ask"), json=body), body)

    async def tell(
        self,
        scores: Mapping[str, float] | None = None,
        baseline_scores: Mapping[str, float] | None = None,
        *,
        failed: Iterable[str] = (),
        release: Iterable[str] = (),
        ask: int = 0,
    ) -> list[Question]:
        body = tell_body(scores, baseline_scores, failed, release, ask)
        return self._accept(await self._client.request("POST", self._path("tell"), json=body), body)

    async def renew(self) -> None:
        if held := self.held:
            self._update(await self._client.request("POST", self._path("renew"), json={"questions": held}))

    async def stop(self) -> Result:
        self._update(await self._client.request("POST", self._path("stop")))
        return self.result

    async def refresh(self) -> None:
        self._update(await self._client.request("GET", self._path()))

    async def groups(self) -> list[GroupResult]:
        page = await self._client.request("GET", self._path("groups"))
        return [GroupResult.from_dict(group) for group in page["items"]]

    async def draws(self) -> list[Json]:
        return list((await self._client.request("GET", self._path("draws")))["items"])

    async def events(self, after: int = -1) -> AsyncIterator[Result]:
        while True:
            options = {"params": {"after": after}}
            response = await self._client._send("GET", self._path("events"), options, stream=True)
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

    @asynccontextmanager
    async def keep_leases(self) -> AsyncIterator[None]:
        async def renew_until_cancelled() -> None:
            while True:
                await asyncio.sleep(self._renewal_seconds)
                with suppress(ClientError):
                    await self.renew()

        renewer = asyncio.create_task(renew_until_cancelled())
        try:
            yield
        finally:
            renewer.cancel()

    async def _run(self, loop: RunLoop) -> None:
        async def send(step: Send) -> Any:
            if step.once:
                options = {"json": step.json, "timeout": LEAVING_SECONDS}
                return (await self._client._send_once(step.method, step.path, options)).json()
            return await self._client.request(step.method, step.path, json=step.json, params=step.params)

        async with self.keep_leases():
            await running.run_async(loop, send)
