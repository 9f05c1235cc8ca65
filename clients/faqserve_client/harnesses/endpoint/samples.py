"""A question's score from several samples: their mean, pass@k, pass^k or a majority vote."""

import contextvars
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Literal, TypeVar, get_args

from faqserve_client._scoring.calls import DeferredCall
from faqserve_client.errors import InputError
from faqserve_client.types import Json

T = TypeVar("T")
Reduce = Literal["mean", "any", "all", "vote"]
MOST_REPEATS = 1024


@dataclass(frozen=True)
class Samples:
    """How many samples make up a question's score, and how."""

    count: int = 1
    reduce: Reduce = "mean"

    def __post_init__(self) -> None:
        if type(self.count) is not int or not 1 <= self.count <= MOST_REPEATS:
            raise InputError(
                f"--repeats must be a whole number from 1 to {MOST_REPEATS:,}, not {self.count!r}"
            )
        if self.reduce not in get_args(Reduce):
            raise InputError(f"--reduce is {', '.join(get_args(Reduce))}, not {self.reduce!r}")
        if self.count == 1 and self.reduce != "mean":
            raise InputError("--reduce goes with --repeats")

    def in_settings(self, settings: Json) -> Json:
        """Return a benchmark's settings with a name for this score, such as `math pass@4`."""
        kind = {"mean": "avg@", "any": "pass@", "all": "pass^", "vote": "maj@"}[self.reduce]
        return settings | ({"metric": f"{settings['metric']} {kind}{self.count}"} if self.count > 1 else {})

    def score(self, scores: Sequence[float]) -> float:
        """Reduce the samples' scores, in any way but a vote."""
        return max(scores) if self.reduce == "any" else min(scores) if self.reduce == "all" else fmean(scores)


def share_of_the_win(votes: Sequence[int]) -> float:
    """Score a vote from the counts for the right answer and then for each other one.

    A tie counts as it would on average if it were broken at random.

    >>> share_of_the_win([3, 3, 1]), share_of_the_win([0])
    (0.5, 0.0)
    """
    right, *others = votes
    most = max(right, *others, 1)
    return (right == most) / (1 + others.count(most))


def side_by_side(calls: Sequence[Callable[[], T]]) -> list[T | BaseException]:
    """Make the calls at once, as parts of the current scoring call. Return each one's value or error."""
    deferred = [DeferredCall(partial(contextvars.copy_context().run, call)) for call in calls]
    for one in deferred[1:]:
        threading.Thread(target=one.run, name="faqserve-sample", daemon=True).start()
    deferred[0].run()
    return [one.outcome.exception() or one.outcome.result() for one in deferred]
