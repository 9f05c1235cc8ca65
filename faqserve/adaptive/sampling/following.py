"""Asks a reference's draws again, in their order, and then goes on with draws of its own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sampling.ordered import OrderedSampler, Stage
from faqserve.adaptive.sampling.samplers import Record


class FollowingSampler(OrderedSampler):
    """A sampler whose first draws are those of an earlier session, with their chances and predictions.

    A draw's figures depend only on the draws before it, so they are valid for any model that knows nothing of
    which questions were drawn.
    """

    _given: Sequence[Mapping[str, Any]] = ()

    def follow(self, draws: Sequence[Mapping[str, Any]], count: int) -> "FollowingSampler":
        """Begin with `count` draws of the reference. `draws` may lack the first ones, if they are logged."""
        self._given, self._first_own = draws, count
        return self

    def draw(self, log: Record) -> Draw:
        if (index := len(log.draws)) >= self._first_own:
            return super().draw(log)
        return replace(Draw.from_dict(self._given[index - self._first_own]), seen=len(log.arrivals))

    def retrace(self, log: Record) -> Iterator[tuple[Stage, int] | None]:
        # This session's history may hold the reference's scores, and so know which draws were to come.
        yield None
