"""Hands samples from the run's threads to a running Inspect task, and their outcomes back."""

import asyncio
import contextvars
import re
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from inspect_ai import SampleSource, enqueue_sample

from faqserve_client._scoring.calls import CallCancelledError, this_call
from faqserve_client._scoring.failures import (
    PROVIDERS_FAULTS,
    Halt,
    Outcome,
    fault_in,
    outcome_of,
    text_and_outcome,
)
from faqserve_client.errors import CapError, ModelError
from faqserve_client.formats.redaction import scrub
from faqserve_client.harnesses.inspect import internals
from faqserve_client.harnesses.inspect.loading import Loaded
from faqserve_client.harnesses.inspect.usage import Ledger, Used

_ENDED = "Inspect's task ended early"
_REQUEST = re.compile(r"(?s)(?:\n|\\n)Request:(?:\n|\\n).*\}(?:\n|\\n){2}")
"""Inspect puts the request into its error, where a prompt's words would be taken for the provider's."""
_LOOK_AGAIN_SECONDS = 0.01
_Key = tuple[str, int]
"""A sample's id and an epoch."""


@dataclass(frozen=True)
class Epoch:
    """One run of a sample, without its transcript."""

    scores: Mapping[str, Any]
    error: str | None = None
    """Why Inspect failed it, or why it ran out of time. It may have scores by the task's own rule."""
    cut_off: str | None = None
    """Why a reply in it is not the model's own."""
    used: Sequence[Used] = ()
    reply: str | None = None
    outcomes: Sequence[Outcome] = ()
    """How each of the model's replies ended."""
    held_back: CapError | None = None
    """The cap that kept one of its calls from being made."""
    cancelled: bool = False
    """Whether the run cancelled it before it was scored."""

    @classmethod
    def of(cls, sample: Any, used: Sequence[Used]) -> "Epoch":
        """Summarise one of Inspect's finished samples. `used` is what its calls took."""
        calls = [event for event in sample.events if event.event == "model"]
        error = sample.error and scrub(_REQUEST.sub("", sample.error.message))
        if not error and sample.limit is not None and sample.limit.type in ("time", "working"):
            # Inspect retries a provider that is down until the time is up, and then scores the empty reply.
            faults = [call.error or "it was retried" for call in calls if call.error or call.retries]
            if calls and not any(call.completed and not call.error for call in calls[-2:]):
                error = f"it reached its time limit while waiting for the model: {faults[:1] or 'no reply'}"
        # A cut-off reply is made good only by a later reply to the same messages.
        last = {(c.model, *(message.text for message in c.input)): c for c in calls if not c.error}
        cut_off = next(filter(None, map(_cut_off, last.values())), None)
        outcomes = [outcome for call in last.values() for outcome, _ in _outcomes(call)[:1]]
        return cls(sample.scores or {}, error or None, cut_off, used, sample.output.completion, outcomes)


def _outcomes(call: Any) -> list[tuple[Outcome, object]]:
    """Return the outcome of each of a call's choices, with the reason that the provider gave.

    The raw answer comes first, since Inspect turns a `finish_reason` that it does not know into "unknown".
    """
    raw = call.call and call.call.response
    if isinstance(choices := raw.get("choices") if isinstance(raw, dict) else None, list) and choices:
        return [(text_and_outcome(choice)[1], choice.get("finish_reason")) for choice in choices]
    reasons = [(c, "stop" if c.stop_reason == "unknown" else c.stop_reason) for c in call.output.choices]
    return [
        (outcome_of(c.message.text, why, {"tool_calls": c.message.tool_calls}), why) for c, why in reasons
    ]


def _cut_off(call: Any) -> str | None:
    if fault := fault_in(call.call and call.call.response):
        return f"the reply holds the error {scrub(fault[1])[:300]}"
    faults = (f"the reply was {how}, with {why!r}" for how, why in _outcomes(call) if how in PROVIDERS_FAULTS)
    return next(faults, None)


class Feed(SampleSource):  # type: ignore[misc]
    """The dataset of a running Inspect task, to which the run's threads add samples one by one.

    Inspect asks a source for more only when nothing is in flight, so samples are enqueued instead.
    """

    def __init__(self, ledger: Ledger, loaded: Loaded) -> None:
        self._ledger, self._loaded, self._lock = ledger, loaded, threading.Lock()
        self._name = loaded.task.name
        self._limiter: Any = None
        self._unwanted: set[_Key] = set()
        self._started = threading.Event()
        self._waiting: dict[_Key, Future[Epoch]] = {}
        self._wake = asyncio.Event()
        self._closed, self._ending = False, _ENDED
        self._loop: asyncio.AbstractEventLoop | None = None
        self.epochs_run: Counter[Any] = Counter()
        self.scores: dict[str, float] = {}
        """Both are by sample id. A sample's score is the first that it got."""
        self.epochs_before: Mapping[Any, int] = {}
        """By sample id, how many epochs to pass over, since an earlier process may have used them."""

    def most_samples(self) -> int:
        """Return how many samples Inspect would run at once now. Waits until the task has started."""
        self._started.wait()
        return 1 if self._limiter is None else int(self._limiter.limit)

    def run(self, sample: Any, count: int) -> list[Epoch]:
        """Run `count` epochs of a sample, and wait for them. A sample that is run again gets later epochs."""
        self._started.wait()
        futures: dict[_Key, Future[Epoch]] = {}
        # The hook takes the lock, so it sees all of the futures, or none and `cancelled` is then seen here.
        with this_call().on_cancel(partial(self._cancel, futures)):
            with self._lock:
                if self._closed or self._loop is None:
                    raise Halt(ModelError(self._ending))
                if this_call().cancelled:
                    raise CallCancelledError
                for _ in range(count):
                    self.epochs_run[sample.id] += 1
                    epoch = self.epochs_before.get(sample.id, 0) + self.epochs_run[sample.id]
                    key = str(sample.id), epoch
                    futures[key] = self._waiting[key] = Future()
                    self._loop.call_soon_threadsafe(self._add, sample, epoch, context=self._context)
            return [future.result() for future in futures.values()]

    def _cancel(self, keys: Iterable[_Key]) -> None:
        with self._lock:
            if self._loop is not None and not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._interrupt, list(keys))

    def _interrupt(self, keys: list[_Key]) -> None:
        """Cancel these samples, on Inspect's loop. One in Inspect's queue is reached only once it starts."""
        self._unwanted.update(keys)
        for active in internals.active_samples():
            if active.task == self._name and (str(active.sample.id), active.epoch) in keys:
                active.interrupt("cancel")
        if left := [key for key in keys if key in self._waiting]:
            asyncio.get_running_loop().call_later(_LOOK_AGAIN_SECONDS, self._interrupt, left)

    def close(self, cause: str | None = None) -> None:
        """End the task once its samples are done, and free any thread that still waits."""
        with self._lock:
            self._ending = f"{_ENDED}: {cause}" if cause else self._ending
            self._closed = True
            self._started.set()
            while self._waiting:
                self._waiting.popitem()[1].set_exception(Halt(ModelError(self._ending)))
            if self._loop is not None and not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._wake.set)

    def _add(self, sample: Any, epoch: int) -> None:
        if not self._closed:
            enqueue_sample(sample, epoch=epoch)
        self._wake.set()

    async def next_samples(self) -> list[Any] | None:
        """Inspect's hook: wait until a sample is enqueued, or return None once the feed is closed."""
        if self._loop is None:
            self._limiter = self._loaded.sample_limiter()
            self._context, self._loop = contextvars.copy_context(), asyncio.get_running_loop()
            self._started.set()
        if not self._closed:
            await self._wake.wait()
            self._wake.clear()
        return None if self._closed else []

    async def sample_complete(self, sample: Any) -> None:
        """Inspect's hook: hand a finished sample to the thread that waits for it."""
        epoch = Epoch.of(sample, self._ledger.take(sample))
        self._note(
            sample.id, sample.epoch, replace(epoch, held_back=self._ledger.held_back.pop(sample.uuid, None))
        )

    async def sample_abandoned(self, sample: Any, epoch: int) -> None:
        """Inspect's hook: tell the waiting thread that its sample will not finish."""
        self._note(sample.id, epoch, Epoch({}, "Inspect abandoned the sample"))

    def _note(self, id: Any, number: int, epoch: Epoch) -> None:
        with self._lock:
            if future := self._waiting.pop(key := (str(id), number), None):
                future.set_result(replace(epoch, cancelled=key in self._unwanted and epoch.error is not None))
