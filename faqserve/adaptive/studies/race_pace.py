"""How long a race's rounds and turns are, given what loading and waiting cost."""

import math
from typing import NamedTuple

from faqserve.adaptive.studies.pacing import IDLE_PRICE, stride, wait_in_calls

# These were set on rows inside the histories, never on held-out rows.
_FIRST_ROUND_IN_TURNS, _FIRST_ROUND_SIDE_BY_SIDE = 48, 32
_LEAST_GROWTH, _GROWTH, _GROWTH_OF_A_WAVE = 1.25, 2.0, 4.0
_LEAST_PROBE, _MOST_PROBE = 4, 16
_FORECAST_MARGIN = 4.0
_LOOK_GROWTH, _SHORTEST_LOOK, _USUAL_NEED = 1.08, 8, 64
_MOST_LOADS, _LOADS_EACH = 24, 3
# Coming back to models may take this part of the time that their full runs' calls would.
_LOADING_SHARE = 0.25


class RacePace(NamedTuple):
    """Sizes a race's rounds and turns, given what it costs to load a model and to wait for calls."""

    models: int
    questions: int
    concurrency: int
    load_calls: float
    side_by_side: bool

    @property
    def loads(self) -> float:
        """How often the race should turn to another model in all."""
        most = max(_MOST_LOADS, _LOADS_EACH * self.models)
        if self.side_by_side or not self.load_calls:
            return math.inf if self.side_by_side else most
        turn = self.load_calls + wait_in_calls(self.concurrency)
        return min(most, self.models * (1 + _LOADING_SHARE * self.questions / turn))

    @property
    def _price_of_a_look(self) -> float:
        """A model that has to be loaded runs on the user's machine, where a call costs only its time."""
        return wait_in_calls(self.concurrency) * (1 if self.load_calls else IDLE_PRICE)

    @property
    def probe(self) -> int:
        """Enough questions to time a usual call by, be it one question or a batch."""
        return min(max(self.concurrency, _LEAST_PROBE), _MOST_PROBE)

    def first_end(self, waves: float) -> int:
        """The number of questions in the first round, with so many waves left."""
        least = _FIRST_ROUND_SIDE_BY_SIDE if self.side_by_side else _FIRST_ROUND_IN_TURNS
        return max(
            least,
            self.concurrency // self.models,
            math.ceil(self.questions * _GROWTH_OF_A_WAVE ** (1 - waves)),
        )

    def round_end(self, start: int, need: float, models: int, rounds: float, last: int) -> int:
        """Where the next round of so many models ends, if `rounds` are left to get to `last`.

        The closest rival is expected to concede at `need`. The leader answers a round whole, so the round is
        short if that is soon.
        """
        if self.side_by_side:
            end = max(_LEAST_GROWTH * start, start + stride(start * models, self._price_of_a_look) / models)
        else:
            end = min(max(need, _LEAST_GROWTH * start), _GROWTH * start)
        horizon = min(last, max(_FORECAST_MARGIN * need, start)) if rounds > 1 else last
        end = max(end, start * (horizon / start) ** (1 / rounds))
        return last if end + (end - start) / 2 >= last else math.ceil(end)

    def next_look(self, labels: int, need: float, end: int) -> int:
        """Where to look next at a model that may concede at `need`, in a round up to `end`."""
        price = self._price_of_a_look
        if end - max(need, labels) < 2 * price:
            return end
        look = labels + max(
            (_LOOK_GROWTH - 1) * labels, _SHORTEST_LOOK, stride(max(labels, _USUAL_NEED), price)
        )
        look = max(look, need) if price else look
        return end if end - look < price else min(int(look), end)
