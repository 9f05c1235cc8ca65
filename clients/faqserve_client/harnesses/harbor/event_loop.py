"""The thread on which Harbor's coroutines run."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import CancelledError, Future
from typing import Any, Self, TypeVar

from harbor.cli.utils import run_async

from faqserve_client._scoring.calls import CallCancelledError, this_call

T = TypeVar("T")


class EventLoop:
    """One event loop for a whole run, since Harbor's clients are tied to the loop that made them."""

    def __enter__(self) -> Self:
        ready: Future[None] = Future()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._is_draining = False
        self._thread = threading.Thread(
            target=run_async, args=(self._serve(ready),), name="faqserve-harbor", daemon=True
        )
        self._thread.start()
        ready.result()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        # After a second Ctrl-C, the user does not want to wait for the containers.
        if not self._is_draining:
            self._thread.join()

    def call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run the coroutine and wait for it. It is cancelled if the scoring call is, or on Ctrl-C."""
        if this_call().cancelled:
            coroutine.close()
            raise CallCancelledError
        future = asyncio.run_coroutine_threadsafe(self._tracked(coroutine), self._loop)
        try:
            with this_call().on_cancel(future.cancel):
                return future.result()
        except CancelledError:
            raise CallCancelledError from None
        finally:
            future.cancel()

    def drain(self) -> None:
        """Cancel what is still running, and wait until it has cleaned up."""
        self._is_draining = True
        asyncio.run_coroutine_threadsafe(self._drain(), self._loop).result()
        self._is_draining = False

    async def _serve(self, ready: Future[None]) -> None:
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        ready.set_result(None)
        await self._stop.wait()

    async def _tracked(self, coroutine: Coroutine[Any, Any, T]) -> T:
        task = asyncio.current_task()
        assert task is not None
        self._tasks.add(task)
        try:
            return await coroutine
        except SystemExit as exit:
            # It would end the loop, and leave every other call waiting.
            raise RuntimeError(f"Harbor exited: {exit.code}") from None
        finally:
            self._tasks.remove(task)

    async def _drain(self) -> None:
        while self._tasks:
            for task in self._tasks:
                # A second cancellation would cut the removal of a container short.
                if not task.cancelling():
                    task.cancel()
            await asyncio.wait(set(self._tasks))
