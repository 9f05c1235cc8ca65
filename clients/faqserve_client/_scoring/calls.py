"""How a run and one of its scoring calls reach each other across threads."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")


class CallCancelledError(Exception):
    """The run no longer needs this call's score."""


class DeferredCall:
    """A function to be called on another thread, with a future for its outcome."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function
        self.outcome: Future[Any] = Future()

    def run(self) -> None:
        """Call the function, and put its value or its exception in `outcome`."""
        if self.outcome.set_running_or_notify_cancel():
            try:
                self.outcome.set_result(self._function())
            except BaseException as error:
                self.outcome.set_exception(error)
                if not isinstance(error, Exception):
                    raise


class CallControl:
    """Lets a run cancel one scoring call. The scoring function gets it from `this_call`."""

    def __init__(self) -> None:
        self._lock, self._cancelled = threading.Lock(), threading.Event()
        self._hooks: list[Callable[[], object]] = []
        self.cancelled_at: float | None = None
        """By `time.monotonic`."""
        self.send_to_run: Callable[[DeferredCall], None] = DeferredCall.run
        """Gets a function called on the run's thread. A driver that uses threads replaces this."""

    @property
    def cancelled(self) -> bool:
        """Whether the run has cancelled the call."""
        return self._cancelled.is_set()

    def cancel(self) -> None:
        """Cancel the call, and run its `on_cancel` hooks."""
        with self._lock:
            if not self.cancelled:
                self.cancelled_at = time.monotonic()
                self._cancelled.set()
                for hook in self._hooks:
                    hook()

    @contextmanager
    def on_cancel(self, hook: Callable[[], object]) -> Iterator[None]:
        """Call `hook`, on the run's thread, if the call is cancelled during the block. It must not wait.

        Raises `CallCancelledError` if the call has been cancelled already.
        """
        with self._lock:
            if self.cancelled:
                raise CallCancelledError
            self._hooks.append(hook)
        try:
            yield
        finally:
            with self._lock:
                self._hooks.remove(hook)

    def pause(self, seconds: float) -> None:
        """Sleep for `seconds`, or until the call is cancelled."""
        self._cancelled.wait(seconds)

    def on_the_runs_thread(self, function: Callable[[], T]) -> T:
        """Call the function on the thread that started the run, for code that needs the main thread."""
        self.send_to_run(deferred := DeferredCall(function))
        result: T = deferred.outcome.result()
        return result

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Make this the control that `this_call` returns during the block."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[CallControl] = ContextVar("call")


def this_call() -> CallControl:
    """Return the control of the running scoring call or, outside a run, one that nothing cancels."""
    return _current.get(None) or CallControl()
