"""One run on all the processes of `accelerate launch`. The first has the session, and deals out each list.

The first rank builds every prompt and marks every reply, so those are a single process's. The others only
hold a copy of the model, and answer their share.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from importlib import import_module
from typing import Any

from faqserve_client.errors import ModelError

_PATIENCE = timedelta(weeks=52)
"""That of lm-eval. A rank may wait long for another, as while the history is fitted."""


def are_launched(kind: object, model_args: object) -> bool:
    """Whether this is one of several processes that each hold the whole of a transformers model."""
    is_hf = str(kind).startswith(("hf", "huggingface")) and "tp_plan" not in str(model_args)
    return is_hf and int(os.environ.get("WORLD_SIZE") or 1) > 1


def is_first() -> bool:
    """Whether this process is the one that has the session."""
    return int(os.environ.get("RANK") or 0) == 0


class Ranks:
    """The processes of one launch. Making this waits for all of them."""

    def __init__(self) -> None:
        import_module("accelerate").PartialState(timeout=_PATIENCE)
        self._distributed = import_module("torch.distributed")
        # Requests and replies are Python objects, which need not pass through the GPUs.
        self._group = self._distributed.new_group(backend="gloo", timeout=_PATIENCE)
        self.count: int = self._distributed.get_world_size()
        self._is_in_step = True

    def on_all(self, worker: object, method: str, arguments: Sequence[Sequence[Any]]) -> list[Any]:
        """Call a method of each rank's worker with that rank's arguments, and return what they give."""
        self._is_in_step = False
        self._deal([(method, each) for each in arguments])
        mine = _outcome(getattr(worker, method), arguments[0])
        outcomes: list[Any] = [None] * self.count
        self._distributed.gather_object(None, outcomes, group=self._group)
        self._is_in_step = True
        for outcome in (mine, *outcomes[1:]):
            if isinstance(outcome, Exception):
                raise outcome
        return [mine, *outcomes[1:]]

    def serve(self, worker: object) -> None:
        """On any rank but the first, call the worker's methods as ordered, until the run ends."""
        while (order := self._deal(None)) is not None:
            method, arguments = order
            if isinstance(outcome := _outcome(getattr(worker, method), arguments), Exception):
                # Not every exception can be pickled.
                kind = ModelError if isinstance(outcome, ModelError) else RuntimeError
                outcome = kind(f"on rank {self._distributed.get_rank()}: {outcome!r}")
            self._distributed.gather_object(outcome, None, group=self._group)

    def dismiss(self) -> None:
        """End `serve` on the other ranks. If they are at work, the launcher ends them with this one."""
        if self._is_in_step:
            self._deal([None] * self.count)

    def _deal(self, orders: list[Any] | None) -> Any:
        received = [None]
        self._distributed.scatter_object_list(received, orders, group=self._group)
        return received[0]


def _outcome(method: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    try:
        return method(*arguments)
    except Exception as error:
        return error


_current: ContextVar[Ranks | None] = ContextVar("ranks", default=None)


def current() -> Ranks | None:
    """Return the ranks of the launch that this process has joined, if any."""
    return _current.get()


@contextmanager
def joined() -> Iterator[Ranks]:
    """Join the launch's other processes for the block. The first dismisses them afterwards."""
    token = _current.set(ranks := Ranks())
    try:
        yield ranks
    finally:
        _current.reset(token)
        if is_first():
            ranks.dismiss()
