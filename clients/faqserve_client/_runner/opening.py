"""Scoring a run's first questions while the server still prepares its bank."""

import math
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from faqserve_client._clients.blocking import Client
from faqserve_client._runner.options import RunOptions
from faqserve_client._scoring.batches import MAX_BATCH, Batch, Scoring
from faqserve_client._scoring.drivers import Workers
from faqserve_client._scoring.session_loop import Work
from faqserve_client.errors import AccessError, InvalidRequestError, NotFoundError
from faqserve_client.formats.opening import opening_order
from faqserve_client.types import Json, Question, without_none

_USUAL_SIZE = 30
_SIZE_TIMES_WIDTH = 4
"""For a width as a share of the scale. That is about what a score near either end of the scale takes."""
_SHARE_OF_A_BUDGET = 0.2
_LOOK_UP_SECONDS = 0.02
_NO_SUCH_VERSION = 2**31 - 1
_RULE_IT_OUT = (
    *("draw_seed", "max_cost", "max_tokens_total", "waves", "parent", "not_worse_than", "top_up"),
    *("known", "hints"),
)


def may_open(options: RunOptions, sampled: bool) -> bool:
    """Whether the first questions may be a plain random sample, which needs no fit."""
    steered = any(getattr(options, name) is not None for name in _RULE_IT_OUT)
    return not (steered or sampled or options.resumed or options.method == "paper")


def opening_size(options: RunOptions, span: float, has_a_bar: bool) -> int:
    """Return the most questions to ask before the bank is ready.

    It is kept low, since a random sample is less precise, and could be more than the run needs.
    """
    sizes = [MAX_BATCH]
    if options.width is not None:
        sizes.append(max(_USUAL_SIZE, math.floor(_SIZE_TIMES_WIDTH * span / options.width)))
    if options.budget is not None:
        sizes += [options.budget, max(_USUAL_SIZE, math.floor(_SHARE_OF_A_BUDGET * options.budget))]
    return min(sizes + [_USUAL_SIZE] * has_a_bar)


def would_be_accepted(client: Client, body: Json) -> bool:
    """Whether the server takes such a session from this token, as far as it can tell without the bank.

    The request names a version that no bank has, so it is checked and nothing is made.
    """
    trial = {"bank_version": _NO_SUCH_VERSION, "opening": {"key": secrets.token_hex(16), "count": 0}}
    try:
        client.request("POST", "/v1/sessions", json=without_none(body) | trial)
    except NotFoundError:
        return True
    except (InvalidRequestError, AccessError):
        pass
    return False


class Opening:
    """The calls that a run makes before it has a session. The session then draws the same questions first."""

    def __init__(self, scoring: Scoring, ids: Iterable[str], most: int) -> None:
        self._scoring, self._key = scoring, secrets.token_hex(16)
        order = opening_order(self._key, ids)[:most]
        self._waiting = deque(Question(id, draw=place) for place, id in enumerate(order))
        self.workers = Workers(scoring)
        self.batches: list[Batch] = []
        """The batches that were started. `workers` gives each one back when it is done."""

    @property
    def questions(self) -> list[Question]:
        """The questions that have been asked so far, in order."""
        return [question for batch in self.batches for question in batch.questions]

    @property
    def setting(self) -> Json | None:
        """The session's setting `opening`, which makes it draw these questions first."""
        return {"key": self._key, "count": len(self.questions)} if self.batches else None

    def score_until(self, ready: Callable[[], bool]) -> None:
        """Score questions until `ready` returns True. No more are started after a failure."""
        done: list[Batch] = []
        while not ready():
            # What a failure means is for the run's loop to find out.
            failed = any(batch.error or batch.failures or batch.split for batch in done)
            room = 0 if failed else self._scoring.calls_at_once() - (len(self.batches) - len(done))
            done += self.workers.perform(Work(self._start(room), _LOOK_UP_SECONDS))
        self.workers.give_again(done)

    def _start(self, calls: int) -> Sequence[Batch]:
        scoring, starting = self._scoring, list[Batch]()
        while self._waiting and len(starting) < calls:
            size = min(scoring.questions_per_call, len(self._waiting))
            questions = [self._waiting.popleft() for _ in range(size)]
            # Earlier than any failure on the loop's clock, so these never show that a model is up again.
            starting.append(Batch(questions, range(len(scoring.functions)), scoring.attempts, opened_at=-1))
        self.batches += starting
        return starting

    def abandon(self) -> None:
        """Cancel the calls, and end the workers."""
        for batch in self.batches:
            batch.control.cancel()
        self.workers.close()
