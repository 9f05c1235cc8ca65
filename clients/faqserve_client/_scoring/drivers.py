"""The two drivers of the run loop: one makes the calls on threads, and one as asyncio tasks."""

import asyncio
import inspect
import queue
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from typing import Any

from faqserve_client._http.session_handle import SessionHandle
from faqserve_client._http.steps import drive, drive_async
from faqserve_client._http.study_handle import StudyHandle
from faqserve_client._scoring.batches import Batch, Call, Scoring, score_steps
from faqserve_client._scoring.calls import CallCancelledError, CallControl, DeferredCall
from faqserve_client._scoring.session_loop import LEAVING_SECONDS, Loop, Work
from faqserve_client.errors import ClientError


@contextmanager
def keep_leases(self: SessionHandle | StudyHandle) -> Iterator[None]:
    """Renew the leases of this handle's questions in the background, during a `with` block."""
    done = threading.Event()

    def renew_until_done() -> None:
        while not done.wait(min(self.lease_seconds / 3, threading.TIMEOUT_MAX)):
            # The next ask or tell reports a lasting fault. RuntimeError is a client that was closed.
            with suppress(ClientError, RuntimeError):
                drive(self._renew(), self._perform)

    threading.Thread(target=renew_until_done, name="faqserve-leases", daemon=True).start()
    try:
        yield
    finally:
        done.set()


@asynccontextmanager
async def keep_leases_async(self: SessionHandle | StudyHandle) -> AsyncIterator[None]:
    """Renew the leases of this handle's questions in the background, during an `async with` block."""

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


def _call(control: CallControl, step: Call | float) -> Any:
    if not isinstance(step, Call):
        return control.pause(step)
    try:
        with control.as_current():
            return step.function(step.argument)
    except Exception as error:
        return error


class Workers:
    """Makes calls on daemon threads, so that neither a finished run nor Ctrl-C waits for a slow model.

    With a concurrency of 1, the calls stay on the caller's thread.
    """

    def __init__(self, scoring: Scoring) -> None:
        self._scoring = scoring
        self._todo: queue.SimpleQueue[Batch | None] = queue.SimpleQueue()
        self._news: queue.SimpleQueue[Batch | DeferredCall | BaseException] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._busy: set[Batch] = set()
        self._interruptible = False
        self._lock, self._closed = threading.Lock(), False

    def perform(self, work: Work) -> list[Batch]:
        """Start the batches, and return those that are done once one is or the time is up."""
        for batch in work.batches:
            if (scoring := batch.scoring or self._scoring).concurrency == 1:
                self._score(batch)
                return [batch]
            batch.control.send_to_run = self._send_to_run
            self._busy.add(batch)
            self._interruptible |= scoring.interruptible
            if len(self._threads) < min(len(self._busy), self._scoring.concurrency):
                (thread := threading.Thread(target=self._work, name="faqserve-score", daemon=True)).start()
                self._threads.append(thread)
            self._todo.put(batch)
        done: list[Batch] = []
        with suppress(queue.Empty):
            while True:
                news = self._news.get(block=not done, timeout=work.timeout)
                if isinstance(news, BaseException):
                    raise news
                if isinstance(news, DeferredCall):
                    news.run()
                else:
                    done.append(news)
        self._busy.difference_update(done)
        return done

    def give_again(self, done: Sequence[Batch]) -> None:
        """Put finished batches back, so that the next `perform` returns them too."""
        self._busy.update(done)
        for batch in done:
            self._news.put(batch)

    def _score(self, batch: Batch) -> None:
        drive(score_steps(self._scoring, batch), partial(_call, batch.control))

    def _work(self) -> None:
        while (batch := self._todo.get()) is not None:
            try:
                self._score(batch)
                self._news.put(batch)
            except BaseException as error:
                self._news.put(error)

    def _send_to_run(self, deferred: DeferredCall) -> None:
        with self._lock:
            if self._closed:
                raise CallCancelledError
            self._news.put(deferred)

    def close(self) -> None:
        """End the threads once their calls return, and refuse their requests for the run's thread."""
        with self._lock:
            self._closed = True
        while not self._news.empty():
            if isinstance(news := self._news.get(), DeferredCall):
                news.outcome.set_exception(CallCancelledError())
        for _ in self._threads:
            self._todo.put(None)
        if self._interruptible and self._busy:
            # A cancelled call puts itself on the bill as it returns, and the run reports that bill next.
            # The time runs from the cancellation, since a loop that finishes has waited already.
            cancelled = max(batch.control.cancelled_at or time.monotonic() for batch in self._busy)
            deadline = cancelled + LEAVING_SECONDS
            for thread in self._threads:
                thread.join(max(deadline - time.monotonic(), 0))


def run(loop: Loop, workers: Workers | None = None) -> None:
    """Run the loop to its end, on threads. `workers` are those that have begun its first calls, if any."""
    send = loop.session._perform
    with keep_leases(loop.session), closing(workers or Workers(loop.scoring)) as calling:
        drive(loop.steps(), lambda step: calling.perform(step) if isinstance(step, Work) else send(step))


async def run_async(loop: Loop) -> None:
    """Run the loop to its end, with its calls as asyncio tasks."""
    threads = ThreadPoolExecutor(loop.scoring.concurrency, "faqserve-score")
    tasks: set[asyncio.Task[Batch]] = set()
    slots = asyncio.Semaphore(loop.scoring.concurrency)

    async def call(control: CallControl, step: Call | float) -> Any:
        try:
            if not isinstance(step, Call):
                value: Any = asyncio.sleep(step)
            elif inspect.iscoroutinefunction(step.function):
                value = step.function(step.argument)
            else:
                # It may block, or be a lambda that hands back a coroutine.
                value = await asyncio.get_running_loop().run_in_executor(threads, _call, control, step)
            return await _until_cancelled(value, control) if inspect.isawaitable(value) else value
        except Exception as error:
            return error

    async def score(batch: Batch) -> Batch:
        async with slots:
            await drive_async(score_steps(loop.scoring, batch), partial(call, batch.control))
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
        threads.shutdown(wait=False, cancel_futures=True)
        for task in tasks:
            # A second cancellation would cut the call's cleaning up short.
            if not task.cancelling():
                task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=LEAVING_SECONDS)


async def _until_cancelled(awaitable: Awaitable[Any], control: CallControl) -> Any:
    task = asyncio.current_task()
    assert task is not None
    try:
        with control.on_cancel(task.cancel):
            return await awaitable
    except asyncio.CancelledError:
        if control.cancelled:
            raise CallCancelledError from None
        raise
    finally:
        # One that was cancelled before it began would warn that it was never awaited.
        if inspect.iscoroutine(awaitable):
            awaitable.close()
