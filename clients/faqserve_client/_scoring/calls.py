"""How a run and one of its scoring calls reach each other across threads."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")


class CallCancelledError(Exception):
    """The run no longer needs this call's score."""


class Errand:
    """A function that one thread asks another to call."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function
        self.outcome: Future[Any] = Future()

    def run(self) -> None:
        if self.outcome.set_running_or_notify_cancel():
            try:
                self.outcome.set_result(self._function())
            except BaseException as error:
                self.outcome.set_exception(error)
                if not isinstance(error, Exception):
                    raise


class CallControl:
    """Lets a run cancel a call. A scoring function gets its own from `this_call`."""

    def __init__(self) -> None:
        self._lock, self._cancelled = threading.Lock(), threading.Event()
        self._hooks: list[Callable[[], object]] = []
        self.send_errand: Callable[[Errand], None] = Errand.run
        """A driver that puts the call on another thread replaces this."""

    @property
    def cancelled(self) -> bool:
        return self._cancelled.is_set()

    def cancel(self) -> None:
        with self._lock:
            if not self.cancelled:
                self._cancelled.set()
                for hook in self._hooks:
                    hook()

    @contextmanager
    def on_cancel(self, hook: Callable[[], object]) -> Iterator[None]:
        """Calls `hook`, on the run's thread, if the call is cancelled during the block. It must not wait.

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
        """Sleeps, but no longer than until the call is cancelled."""
        self._cancelled.wait(seconds)

    def on_the_runs_thread(self, function: Callable[[], T]) -> T:
        """Calls the function on the thread that started the run, for code that needs the main thread."""
        self.send_errand(errand := Errand(function))
        result: T = errand.outcome.result()
        return result

    @contextmanager
    def as_current(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[CallControl] = ContextVar("call")


def this_call() -> CallControl:
    """The control of the scoring call that is running. Outside a run, one that nothing cancels."""
    return _current.get(None) or CallControl()
