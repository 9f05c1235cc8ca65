"""The two drivers of the run loop: one makes the calls on threads, and one as asyncio tasks."""

import asyncio
import inspect
import queue
import threading
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from typing import Any

from faqserve_client.errors import ClientError
from faqserve_client.handle import Handle
from faqserve_client.run_loop import RunLoop, Work
from faqserve_client.scoring import Batch, Call, Scoring, score_steps
from faqserve_client.steps import drive, drive_async
from faqserve_client.study_handle import StudyHandle


@contextmanager
def keep_leases(self: Handle | StudyHandle) -> Iterator[None]:
    """Renew this handle's leases in the background while the block runs."""
    done = threading.Event()

    def renew_until_done() -> None:
        while not done.wait(self.lease_seconds / 3):
            # The next ask or tell reports a lasting fault. RuntimeError is a client that was closed.
            with suppress(ClientError, RuntimeError):
                drive(self._renew(), self._perform)

    threading.Thread(target=renew_until_done, name="faqserve-leases", daemon=True).start()
    try:
        yield
    finally:
        done.set()


@asynccontextmanager
async def keep_leases_async(self: Handle | StudyHandle) -> AsyncIterator[None]:
    async def renew_until_cancelled() -> None:
        while True:
            await asyncio.sleep(self.lease_seconds / 3)
            with suppress(ClientError):
                await drive_async(self._renew(), self._perform)

    renewer = asyncio.create_task(renew_until_cancelled())
    try:
        yield
    finally:
        renewer.cancel()


def _call(step: Call | float) -> Any:
    try:
        return step.function(step.argument) if isinstance(step, Call) else time.sleep(step)
    except Exception as error:
        return error


class _Workers:
    """Daemon threads, so that Ctrl-C need not wait for a slow model. A lone call stays on the caller's."""

    def __init__(self, scoring: Scoring) -> None:
        self._scoring = scoring
        self._todo: queue.SimpleQueue[Batch | None] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[Batch | BaseException] = queue.SimpleQueue()
        self._threads = self._busy = 0

    def perform(self, work: Work) -> list[Batch]:
        for batch in work.batches:
            if self._scoring.concurrency == 1:
                drive(score_steps(self._scoring, batch), _call)
                return [batch]
            self._busy += 1
            if self._threads < self._busy:
                self._threads += 1
                threading.Thread(target=self._work, name="faqserve-score", daemon=True).start()
            self._todo.put(batch)
        done: list[Batch] = []
        with suppress(queue.Empty):
            while True:
                finished = self._done.get(block=not done, timeout=work.timeout)
                if isinstance(finished, BaseException):
                    raise finished
                done.append(finished)
        self._busy -= len(done)
        return done

    def _work(self) -> None:
        while (batch := self._todo.get()) is not None:
            try:
                drive(score_steps(self._scoring, batch), _call)
                self._done.put(batch)
            except BaseException as error:
                self._done.put(error)

    def close(self) -> None:
        for _ in range(self._threads):
            self._todo.put(None)


def run(loop: RunLoop) -> None:
    send = loop.session._perform
    with keep_leases(loop.session), closing(_Workers(loop.scoring)) as workers:
        drive(loop.steps(), lambda step: workers.perform(step) if isinstance(step, Work) else send(step))


async def run_async(loop: RunLoop) -> None:
    threads = ThreadPoolExecutor(loop.scoring.concurrency, "faqserve-score")
    tasks: set[asyncio.Task[Batch]] = set()

    async def call(step: Call | float) -> Any:
        if not isinstance(step, Call):
            return await asyncio.sleep(step)
        try:
            if inspect.iscoroutinefunction(step.function):
                return await step.function(step.argument)
            # It may block, or be a lambda that hands back a coroutine.
            value = await asyncio.get_running_loop().run_in_executor(threads, _call, step)
            return await value if inspect.isawaitable(value) else value
        except Exception as error:
            return error

    async def score(batch: Batch) -> Batch:
        await drive_async(score_steps(loop.scoring, batch), call)
        return batch

    async def perform(step: Any) -> Any:
        if not isinstance(step, Work):
            return await loop.session._perform(step)
        tasks.update(asyncio.create_task(score(batch)) for batch in step.batches)
        if not tasks:
            return await asyncio.sleep(step.timeout or 0, [])
        done, _ = await asyncio.wait(tasks, timeout=step.timeout, return_when=asyncio.FIRST_COMPLETED)
        tasks.difference_update(done)
        return [task.result() for task in done]

    try:
        async with keep_leases_async(loop.session):
            await drive_async(loop.steps(), perform)
    finally:
        for task in tasks:
            task.cancel()
        threads.shutdown(wait=False, cancel_futures=True)
