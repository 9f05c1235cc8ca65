"""The two drivers of the run loop: one makes the calls on threads, and one as asyncio tasks."""

import asyncio
import inspect
import queue
import threading
import time
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from faqserve_client.run_loop import RunLoop, Send, Work
from faqserve_client.scoring import Batch, Call, Plan, score_steps


def _drive(steps: Generator[Any, Any, None], perform: Callable[[Any], Any]) -> None:
    """Performs each step, and hands its value or its exception back to the generator."""
    with suppress(StopIteration):
        step = next(steps)
        while True:
            try:
                value = perform(step)
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(value)


async def _drive_async(steps: Generator[Any, Any, None], perform: Callable[[Any], Awaitable[Any]]) -> None:
    with suppress(StopIteration):
        step = next(steps)
        while True:
            try:
                value = await perform(step)
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(value)


def _call(step: Call | float) -> Any:
    try:
        return step.function(step.argument) if isinstance(step, Call) else time.sleep(step)
    except Exception as error:
        return error


class _Workers:
    """Daemon threads, so that Ctrl-C need not wait for a slow model. A lone call stays on the caller's."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._todo: queue.SimpleQueue[Batch | None] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[Batch | BaseException] = queue.SimpleQueue()
        self._threads = self._busy = 0

    def perform(self, work: Work) -> list[Batch]:
        for batch in work.batches:
            if self._plan.concurrency == 1:
                _drive(score_steps(self._plan, batch), _call)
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
                _drive(score_steps(self._plan, batch), _call)
                self._done.put(batch)
            except BaseException as error:
                self._done.put(error)

    def close(self) -> None:
        for _ in range(self._threads):
            self._todo.put(None)


def run(loop: RunLoop, send: Callable[[Send], Any]) -> None:
    workers = _Workers(loop.plan)
    try:
        _drive(loop.steps(), lambda step: send(step) if isinstance(step, Send) else workers.perform(step))
    finally:
        workers.close()


async def run_async(loop: RunLoop, send: Callable[[Send], Awaitable[Any]]) -> None:
    threads = ThreadPoolExecutor(loop.plan.concurrency, "faqserve-score")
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
        await _drive_async(score_steps(loop.plan, batch), call)
        return batch

    async def perform(step: Send | Work) -> Any:
        if isinstance(step, Send):
            return await send(step)
        tasks.update(asyncio.create_task(score(batch)) for batch in step.batches)
        if not tasks:
            return await asyncio.sleep(step.timeout or 0, [])
        done, _ = await asyncio.wait(tasks, timeout=step.timeout, return_when=asyncio.FIRST_COMPLETED)
        tasks.difference_update(done)
        return [task.result() for task in done]

    try:
        await _drive_async(loop.steps(), perform)
    finally:
        for task in tasks:
            task.cancel()
        threads.shutdown(wait=False, cancel_futures=True)
