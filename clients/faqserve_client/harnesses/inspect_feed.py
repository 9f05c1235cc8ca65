"""Hands samples from the run's threads to a running Inspect task, and their outcomes back."""

import asyncio
import contextvars
import threading
from concurrent.futures import Future
from typing import Any

from inspect_ai import SampleSource, enqueue_sample

from faqserve_client.harnesses.failures import Halt
from faqserve_client.harnesses.run import ModelError


class Feed(SampleSource):  # type: ignore[misc]
    """Inspect asks a source for more only when nothing is in flight, so in between samples are enqueued."""

    def __init__(self, epochs: int) -> None:
        self._epochs = epochs
        self._lock = threading.Lock()
        self._started = threading.Event()
        self._outcomes: dict[str, tuple[Future[list[Any]], list[Any]]] = {}
        self._waiting: list[Any] = []
        self._wake: asyncio.Event | None = None
        self._closed = False
        self.ids: list[Any] = []
        """Of the samples that were run."""
        self._loop: asyncio.AbstractEventLoop | None = None

    def run(self, sample: Any) -> list[Any]:
        """The sample's epochs as Inspect logged them, with None for one that it abandoned. Blocks."""
        self._started.wait()
        with self._lock:
            if self._closed or self._loop is None:
                raise Halt(ModelError("Inspect's task ended early"))
            # Adding an id twice would end the task.
            if str(sample.id) not in self._outcomes:
                self._outcomes[str(sample.id)] = Future(), []
                self.ids.append(sample.id)
                self._loop.call_soon_threadsafe(self._add, sample, context=self._context)
        return self._outcomes[str(sample.id)][0].result()

    def close(self) -> None:
        """Ends the task once its samples are done, and frees any thread that still waits."""
        with self._lock:
            self._closed = True
            self._started.set()
            for outcome, _ in self._outcomes.values():
                if not outcome.done():
                    outcome.set_exception(Halt(ModelError("Inspect's task ended early")))
            if self._loop is not None and not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._wake_up)

    def _wake_up(self) -> None:
        if self._wake is not None:
            self._wake.set()

    def _add(self, sample: Any) -> None:
        if self._wake is not None:
            self._waiting.append(sample)
            self._wake.set()
        elif not self._closed:
            enqueue_sample(sample)

    async def next_samples(self) -> list[Any] | None:
        self._wake = asyncio.Event()
        if self._loop is None:
            self._context, self._loop = contextvars.copy_context(), asyncio.get_running_loop()
            self._started.set()
        if not self._closed:
            await self._wake.wait()
        samples, self._waiting, self._wake = self._waiting, [], None
        return None if self._closed else samples

    async def sample_complete(self, sample: Any) -> None:
        # The transcript is in the log, and can be large.
        self._note(sample.id, sample.model_copy(update={"events": [], "messages": [], "attachments": {}}))

    async def sample_abandoned(self, sample: Any, epoch: int) -> None:
        self._note(sample.id, None)

    def _note(self, id: Any, epoch: Any) -> None:
        with self._lock:
            outcome, epochs = self._outcomes[str(id)]
            epochs.append(epoch)
            if len(epochs) == self._epochs and not outcome.done():
                outcome.set_result(epochs)
