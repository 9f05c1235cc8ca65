"""Counting the tokens and the money that a model's calls take."""

import operator
import threading
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from faqserve_client.models import Observation

Price = tuple[float, float]
"""For a million tokens in, and a million out."""
CAPS = {"cost": "max_cost", "tokens": "max_tokens_total"}
"""The amounts that an observation may state, each with the setting that caps it."""

_TEMPLATE_TOKENS = 256
_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True)
class Usage:
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, vars(self).values(), vars(other).values()))

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def cost_at(self, price: Price) -> float:
        return (price[0] * self.input_tokens + price[1] * self.output_tokens) / 1e6


def usage_in(answer: Any) -> Usage:
    """Of one answer in OpenAI's form or in Anthropic's."""
    counts = answer.get("usage") if isinstance(answer, dict) else None
    stated = counts.items() if isinstance(counts, dict) else ()
    given = {name: count for name, count in stated if type(count) is int and count >= 0}
    prompt = given.get("prompt_tokens", given.get("input_tokens", 0))
    output = given.get("completion_tokens", given.get("output_tokens", 0))
    # Gemini bills thinking as output, but counts it only in the total.
    return Usage(1, prompt, max(output, given.get("total_tokens", 0) - prompt))


def most_prompt_tokens(text: str) -> int:
    """A bound for any tokenizer: no token is shorter than a byte, and a chat template adds a few more."""
    return len(text.encode(errors="replace")) + _TEMPLATE_TOKENS


def _plus(one: _Number | None, other: _Number | None) -> _Number | None:
    return one if other is None else other + (one or 0)


@dataclass(frozen=True)
class Bill:
    """None is an amount that is not known."""

    cost: float | None = None
    tokens: int | None = None

    def __add__(self, other: "Bill | Observation") -> "Bill":
        return Bill(_plus(self.cost, other.cost), _plus(self.tokens, other.tokens))

    def split(self, parts: int) -> list["Bill"]:
        """Evenly, in whole tokens."""
        cost, tokens = self.cost and self.cost / parts, self.tokens
        return [Bill(cost, tokens and (tokens + place) // parts) for place in range(parts)]


class Meter:
    """One model's spending in this process. Safe to share between threads."""

    def __init__(
        self, price: Price | None = None, *, counts_tokens: bool = True, knows_prices: bool = False
    ) -> None:
        self.price, self.counts_tokens, self.priced = price, counts_tokens, knows_prices or price is not None
        self.usage, self.total = Usage(), Bill()
        self.cancelled = 0
        """Requests that were sent and then cancelled. `usage` lacks them, since their tokens are unknown."""
        self.most: Usage | None = None
        """The most that one question can take, where the runner knows that."""
        self._untold, self._lock = Bill(), threading.Lock()

    def charge(self, usage: Usage, cost: float | None = None) -> Bill:
        """Adds calls to the totals. Without `cost`, the price gives it."""
        # No real answer takes no tokens, so that is a provider which does not count them.
        tokens = None if usage.requests and not usage.tokens else usage.tokens
        if cost is None and tokens is not None and self.price is not None:
            cost = usage.cost_at(self.price)
        bill = Bill(cost, tokens)
        with self._lock:
            self.usage, self.total = self.usage + usage, self.total + bill
        return bill

    def count_cancelled(self, requests: int) -> None:
        with self._lock:
            self.cancelled += requests

    def carry(self, unscored: Bill | Observation) -> None:
        """The server takes money only with a score, so what a failed call cost goes with the next one."""
        with self._lock:
            self._untold += unscored

    def settle(self, observation: Observation) -> Observation:
        with self._lock:
            untold, self._untold = self._untold, Bill()
        bill = Bill(untold.cost or None, untold.tokens or None) + observation
        return replace(observation, cost=bill.cost, tokens=bill.tokens)
