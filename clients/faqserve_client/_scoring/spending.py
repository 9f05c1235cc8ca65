"""Counting the tokens and the money that a model's calls take."""

import asyncio
import operator
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any, Self, TypeVar

from faqserve_client._scoring.calls import CallCancelledError, this_call
from faqserve_client.errors import CapError
from faqserve_client.types import CAPS, Json, Observation

Price = tuple[float, float]
"""The price of a million input tokens, and of a million output tokens."""


SHORTFALLS = {
    "out_of_tokens": "ran out of tokens",
    "refused": "ended in a refusal or at a content filter",
    "empty": "had no text",
    "no_answer": "gave no answer that the grader could find",
}
"""The replies that are the model's own failures. They are graded, and counted for the report."""

_TEMPLATE_TOKENS = 256
_LOOK_AGAIN_SECONDS = 0.02
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True)
class Usage:
    """A count of requests and of their tokens."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, vars(self).values(), vars(other).values()))

    @property
    def tokens(self) -> int:
        """The input and output tokens together."""
        return self.input_tokens + self.output_tokens

    def cost_at(self, price: Price) -> float:
        """Return what the tokens cost at this price."""
        return (price[0] * self.input_tokens + price[1] * self.output_tokens) / 1e6


def usage_in(answer: Any) -> Usage:
    """Return the usage that one answer states, in OpenAI's form or in Anthropic's."""
    counts = answer.get("usage") if isinstance(answer, dict) else None
    stated = counts.items() if isinstance(counts, dict) else ()
    given = {name: count for name, count in stated if type(count) is int and count >= 0}
    prompt = given.get("prompt_tokens", given.get("input_tokens", 0))
    output = given.get("completion_tokens", given.get("output_tokens", 0))
    # Gemini bills thinking as output, but counts it only in the total.
    return Usage(1, prompt, max(output, given.get("total_tokens", 0) - prompt))


def most_prompt_tokens(text: str) -> int:
    """Return an upper bound on a prompt's tokens, for any tokenizer.

    No token is shorter than a byte, and a chat template adds a few more.
    """
    return len(text.encode(errors="replace")) + _TEMPLATE_TOKENS


def most_usage_of(request: Mapping[str, Any]) -> Usage | None:
    """Return the most that a request in OpenAI's form can use.

    None unless it sends only text and limits the reply.
    """
    limits = [request[name] for name in _LIMITS if request.get(name) is not None]
    replies = [request.get(name) or 1 for name in ("n", "best_of")]
    contents = [message.get("content") for message in request.get("messages", ())]
    parts = [part for content in contents if isinstance(content, list) for part in content]
    only_text = all(isinstance(part, Mapping) and part.get("type") == "text" for part in parts)
    if not limits or not only_text or not all(type(count) is int and count > 0 for count in limits + replies):
        return None
    prompt = request.get("prompt")
    prompts = len(prompt) if isinstance(prompt, list) and prompt and not isinstance(prompt[0], int) else 1
    # Parameters such as `tools` become a part of the prompt.
    return Usage(
        1, _most_tokens_in(request) + _TEMPLATE_TOKENS * prompts, max(limits) * max(replies) * prompts
    )


def _most_tokens_in(value: Any) -> int:
    if isinstance(value, Mapping):
        return sum(len(str(name)) + _most_tokens_in(inner) for name, inner in value.items())
    if isinstance(value, list | tuple):
        return sum(map(_most_tokens_in, value))
    return len(value.encode(errors="replace")) if isinstance(value, str) else 1


def _plus(one: _Number | None, other: _Number | None) -> _Number | None:
    return one if other is None else other + (one or 0)


@dataclass(frozen=True)
class Bill:
    """An amount of money and of tokens. Either is None if it is not known."""

    cost: float | None = None
    tokens: int | None = None

    @classmethod
    def of(cls, usage: Usage, price: Price | None) -> Self:
        """Return what this usage costs at the price, if there is one, and its tokens."""
        return cls(price and usage.cost_at(price), usage.tokens)

    def __add__(self, other: "Bill | Observation") -> "Bill":
        return Bill(_plus(self.cost, other.cost), _plus(self.tokens, other.tokens))

    def split(self, parts: int) -> list["Bill"]:
        """Split the bill evenly into `parts`, in whole tokens."""
        cost, tokens = self.cost and self.cost / parts, self.tokens
        return [Bill(cost, tokens and (tokens + place) // parts) for place in range(parts)]


@dataclass(frozen=True)
class Flags:
    """What a runner's command calls the settings that a message may tell the user to change."""

    model: str
    key: str
    timeout: str
    concurrency: str
    system: str
    max_tokens: str
    temperature: str
    other: str
    """The flag for any other field of a request, with {} for the field's name."""

    def of(self, field: str) -> str:
        """Return the flag that sets this field of a request."""
        if field.lower().startswith("max") and field.lower().endswith("tokens"):
            return self.max_tokens
        return self.temperature if field.lower() == "temperature" else self.other.format(field)


class Purse:
    """What is left under the caps of a session or a study. Its models and their threads share one.

    The server leaves room for one call for each question that it hands out. It cannot foresee a retry, a
    probe or an agent's next turn, so each request sets aside the most that it can take before it is sent.
    """

    def __init__(self, settings: Mapping[str, Any], spent: Bill) -> None:
        self.caps = {name: settings[cap] for name, cap in CAPS.items() if settings.get(cap) is not None}
        self.spent_before = spent
        self._left = {
            name: most * (1 + 1e-9) - (getattr(spent, name) or 0) for name, most in self.caps.items()
        }
        self._lock, self._holders = threading.Lock(), 0
        self.ran_out = False

    def hold(self, most: Bill) -> bool:
        """Set aside the most that a request can take, and return whether there was room.

        Raises `CapError` if there will be none even after the other requests end.
        """
        with self._lock:
            short = [name for name, left in self._left.items() if (getattr(most, name) or 0) > left]
            if short and not self._holders:
                self.ran_out, name = True, short[0]
                if getattr(most, name) is None:
                    raise CapError(f"{flag_of(name)} {self.caps[name]:g} is spent")
                raise CapError(
                    f"{flag_of(name)} {self.caps[name]:g} leaves {max(self._left[name], 0):.4g}, and the "
                    f"next call may take {getattr(most, name):.4g}. Raise it, or lower the token limit"
                )
            if not short:
                self._holders += 1
                self._add(most, -1)
            return not short

    def wait_to_hold(self, most: Bill) -> None:
        """`hold` as soon as there is room. Raises `CallCancelledError` if the call is cancelled first."""
        while not self.hold(most):
            this_call().pause(_LOOK_AGAIN_SECONDS)
            if this_call().cancelled:
                raise CallCancelledError

    def release(self, held: Bill | None, spent: Bill) -> None:
        """Free what a request had set aside, and take off what it spent."""
        with self._lock:
            self._holders -= held is not None
            self._add(held or Bill(), 1)
            self._add(spent, -1)

    def _add(self, bill: Bill, sign: int) -> None:
        for name in self._left:
            self._left[name] += sign * (getattr(bill, name) or 0)


def shortfalls_in_words(counts: Mapping[str, Any]) -> str:
    """Say in words how many replies ran out of tokens, were refused, or had no answer."""
    return ", ".join(f"{counts[name]:,} {words}" for name, words in SHORTFALLS.items() if counts.get(name))


def flag_of(amount: str) -> str:
    """Return the flag that caps an amount, which is `cost` or `tokens`."""
    return f"--{CAPS[amount].replace('_', '-')}"


class Attempt:
    """One request, as a context manager that waits for room under the caps.

    Say what came of it with `answered` or `lost`. Otherwise it was refused or never sent, and is free.
    """

    def __init__(self, meter: "Meter", most: Usage | None, price: Price | None = None) -> None:
        """`most` bounds the request. `price` is for another model than the meter's, such as a grader."""
        self._meter, self._price = meter, price or meter.price
        self._most, self._purse = most, meter.purse
        self._held = Bill.of(most, self._price) if most and self._purse else None
        self._spent, self.is_answered = Bill(), False

    def _must_wait(self) -> bool:
        return self._purse is not None and self._held is not None and not self._purse.hold(self._held)

    def __enter__(self) -> Self:
        if self._purse is not None and self._held is not None:
            self._purse.wait_to_hold(self._held)
        return self

    async def __aenter__(self) -> Self:
        while self._must_wait():
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        if self._purse is not None:
            self._purse.release(self._held, self._spent)

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def answered(self, usage: Usage) -> None:
        """Note the answer's usage. The caller must still `charge` the meter, maybe for several at once."""
        self._spent, self.is_answered = Bill.of(usage, self._price), True
        self._meter.saw(usage)

    def lost(self, *, cancelled: bool = False) -> None:
        """Note that the request was sent and got no answer. The provider may bill it all the same."""
        self._spent = self._held or Bill()
        self._meter.lose(_Lost(self._most, self._price, cancelled, self._held is not None))


@dataclass(frozen=True)
class _Lost:
    most: Usage | None
    price: Price | None
    cancelled: bool
    under_a_cap: bool


class Meter:
    """One model's spending in this process. Safe to share between threads."""

    def __init__(
        self,
        price: Price | None = None,
        *,
        counts_tokens: bool = True,
        knows_prices: bool = False,
        flags: Flags | None = None,
        stated_bound: Bill | None = None,
    ) -> None:
        """`stated_bound` is for scores that state their own bills. What it leaves out has no known bound."""
        self.stated_bound = stated_bound
        self.price, self.counts_tokens, self.priced = price, counts_tokens, knows_prices or price is not None
        self.flags = flags
        """The flags to name in advice, if the runner calls a provider."""
        self.usage, self.total = Usage(), Bill()
        self.cancelled = self.unanswered = 0
        """Requests that the run hung up on, and those that timed out or broke off."""
        self.shortfalls: Counter[str] = Counter()
        self.has_answered = False
        self.most: Usage | None = None
        """The most that one question can take, where the runner knows that."""
        self.purse: Purse | None = None
        self.judge: JudgeMeter | None = None
        """Counts the calls of a judge that grades this model's replies. They are a part of its bills."""
        self._untold, self._lock = Bill(), threading.RLock()
        self._seen, self._longest_reply = Usage(), 0
        self._lost: list[_Lost] = []

    @property
    def bound(self) -> Bill | None:
        """The most money and tokens that one question can take, as far as that is known."""
        if self.most is None:
            return self.stated_bound
        if self.judge is None:
            return Bill.of(self.most, self.price)
        return self.judge.bound and self.judge.bound + Bill.of(self.most, self.price)

    def spend(self, bill: Bill) -> None:
        """Take a bill off what is left under the caps, where no `Attempt` has done so."""
        if self.purse is not None:
            self.purse.release(None, bill)

    @contextmanager
    def room_for(self, questions: float) -> Iterator[None]:
        """Set aside under the caps, during the block, the most that so many questions can take, if known."""
        # A judge's calls come afterwards, and each makes its own room.
        purse, bound = self.purse, Bill.of(self.most, self.price) if self.most else self.stated_bound
        if purse is None or bound is None:
            yield
            return
        most = Bill(bound.cost and bound.cost * questions, bound.tokens and round(bound.tokens * questions))
        purse.wait_to_hold(most)
        try:
            yield
        finally:
            purse.release(most, Bill())

    def charge(self, usage: Usage, cost: float | None = None) -> Bill:
        """Add calls to the totals, and return their bill. Without `cost`, the price gives it."""
        # No real answer takes no tokens, so that is a provider which does not count them.
        tokens = None if usage.requests and not usage.tokens else usage.tokens
        if cost is None and tokens is not None and self.price is not None:
            cost = usage.cost_at(self.price)
        bill = Bill(cost, tokens)
        with self._lock:
            self.usage, self.total = self.usage + usage, self.total + bill
        return bill

    def charge_grader(self, spent: Observation) -> Bill:
        """Add what a grader says that its calls took, and return that bill.

        Its cost is left out if the model has no price, since it would pass for the whole cost.
        """
        bill = Bill(spent.cost if self.priced else None, spent.tokens)
        with self._lock:
            self.total += bill
        self.spend(bill)
        return bill

    def count(self, outcome: str) -> None:
        """Count how one of the model's replies ended."""
        with self._lock:
            self.has_answered = True
            self.shortfalls.update([outcome] if outcome in SHORTFALLS else [])

    def saw(self, usage: Usage) -> None:
        """Note an answer's usage, from which that of unanswered requests is estimated."""
        with self._lock:
            if usage.tokens:
                self._seen += usage
                self._longest_reply = max(self._longest_reply, usage.output_tokens)

    def lose(self, lost: _Lost) -> None:
        """Note a request that got no answer, for `charge_lost` to charge."""
        with self._lock:
            self._lost.append(lost)
            self.cancelled += lost.cancelled
            self.unanswered += not lost.cancelled

    def charge_lost(self) -> None:
        """Charge the requests that got no answer. This is put off until answers show what they take."""
        with self._lock:
            while self._lost:
                usage = self._estimate(lost := self._lost.pop())
                self.carry(
                    self.charge(usage, usage.cost_at(lost.price) if lost.price and usage.tokens else None)
                )

    def _estimate(self, lost: _Lost) -> Usage:
        """Estimate the usage of a request that got no answer.

        One that timed out counts as the longest reply so far, and under a cap as the longest possible.
        """
        seen = self._seen
        if not seen.requests or (lost.under_a_cap and not lost.cancelled):
            return lost.most or Usage(1)
        reply = round(seen.output_tokens / seen.requests) if lost.cancelled else self._longest_reply
        usual, most = Usage(1, round(seen.input_tokens / seen.requests), reply), lost.most
        return Usage(*map(min, vars(usual).values(), vars(most or usual).values()))

    def carry(self, unscored: Bill | Observation) -> None:
        """Keep the bill of a call that gave no score. The server takes costs only with a score."""
        with self._lock:
            self._untold += unscored

    def settle(self, observation: Observation) -> Observation:
        """Return the observation with the bills that `carry` has kept added to it."""
        with self._lock:
            self.has_answered = True
            untold = self._take_untold() + (self.judge._take_untold() if self.judge else Bill())
        bill = Bill(untold.cost or None, untold.tokens or None) + observation
        return replace(observation, cost=bill.cost, tokens=bill.tokens)

    def _take_untold(self) -> Bill:
        with self._lock:
            self.charge_lost()
            untold, self._untold = self._untold, Bill()
        return untold


class JudgeMeter(Meter):
    """What a judge spends on one model's replies."""

    def __init__(self, price: Price | None, replies: int, rubric_length: int) -> None:
        """For a forecast, `replies` is how many a question has, and `rubric_length` is in characters."""
        super().__init__(price)
        self.replies, self.rubric_length = replies, rubric_length


def keep_to_caps(meters: Iterable[Meter], settings: Mapping[str, Any], spent: Bill) -> None:
    """Give the meters one `Purse`, so that they send no request that could pass the run's caps."""
    purse = Purse(settings, spent)
    for meter in meters:
        for each in filter(None, (meter, meter.judge)):
            each.purse = purse if purse.caps else None


def account_of(meters: Iterable[Meter]) -> Json:
    """Sum up what these models used in this process, for a report. Further counts of 0 are left out."""
    meters = list(meters)
    judges = [meter.judge for meter in meters if meter.judge]
    paying = [*meters, *judges]
    for meter in paying:
        meter.charge_lost()
    costs = [0.0 if m.priced and not m.usage.requests else m.total.cost for m in paying]
    usage, total = sum((m.usage for m in meters), Usage()), sum((m.total for m in paying), Bill())
    further: Json = {name: sum(getattr(m, name) for m in paying) for name in ("cancelled", "unanswered")}
    further["grader_tokens"] = sum(m.total.tokens or 0 for m in meters) - usage.tokens
    if judges:
        judging = account_of(judges)
        further["judge"] = {name: judging[name] for name in (*asdict(usage), "cost")}
    further |= sum((meter.shortfalls for meter in meters), Counter[str]())
    if further.get("out_of_tokens") and meters[0].flags:
        further["token_limit_flag"] = meters[0].flags.max_tokens
    if purse := meters[0].purse:
        all_in = purse.spent_before + total
        passed = {
            name: most
            for name, most in purse.caps.items()
            if (getattr(all_in, name) or 0) > most * (1 + 1e-9)
        }
        further |= {
            "caps_passed": {CAPS[name]: most for name, most in passed.items()},
            "held_back": purse.ran_out,
        }
    cost = None if None in costs else sum(filter(None, costs), 0.0)
    return asdict(usage) | {"cost": cost} | {name: value for name, value in further.items() if value}
