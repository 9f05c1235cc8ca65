"""The tokens and the cost of an Inspect sample, its graders' included."""

import asyncio
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from faqserve_client._scoring.failures import (
    MOST_UNANSWERED,
    described,
    is_out_of_credit,
    may_be_billed,
    status_and_text,
    was_never_sent,
)
from faqserve_client._scoring.spending import Attempt, Bill, Flags, Meter, Price, Usage, most_prompt_tokens
from faqserve_client.errors import CapError
from faqserve_client.formats.redaction import scrub
from faqserve_client.harnesses.inspect import internals
from faqserve_client.harnesses.inspect.loading import Loaded
from faqserve_client.harnesses.inspect.models import LazyProvider

FLAGS = Flags(
    model="--model and its address",
    key="the provider's key in the environment",
    timeout="-M client_timeout=SECONDS and any -E attempt_timeout",
    concurrency="--max-connections",
    system="-E system_message",
    max_tokens="--max-tokens",
    temperature="--temperature",
    other="-E {}",
)
_ONE_CALL_STEPS = ("generate", "multiple_choice")
_NO_CALL_STEPS = ("system_message", "prompt_template", "user_message", "chain_of_thought")
_NO_CALL_SCORERS = ("match", "includes", "pattern", "answer", "choice", "exact", "f1")
_TEMPLATE_BYTES = 400
"""For the wording that `multiple_choice` or `chain_of_thought` adds."""


_calling: ContextVar[Any] = ContextVar("calling", default=None)


class Used(NamedTuple):
    """What one model's calls took in one sample."""

    model: str
    usage: Usage
    cost: float | None
    """The cost at Inspect's prices, if it has them."""


class Ledger:
    """Records the usage of every attempt at each sample, and keeps requests within the caps.

    A sample's `model_usage` would not do, since it starts anew when Inspect retries the sample.
    """

    def __init__(self) -> None:
        self._attempts: dict[str, dict[int, Any]] = defaultdict(dict)
        self._calls: dict[str, Counter[str]] = defaultdict(Counter)
        self._unanswered: dict[str, list[str]] = defaultdict(list)
        """By a sample's uuid, the errors of the requests in a row that were sent and got no answer."""
        self.meters: dict[tuple[str, str], Meter] = {}
        """By the names of a task and of its model."""
        self.held_back: dict[str, CapError] = {}
        """By a sample's uuid, why one of its calls was not made."""

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Record the calls of every model during the block."""

        async def record(generate: Any, model: Any, *given: Any, **named: Any) -> Any:
            if (state := internals.sample_state()) is None:
                return await generate(model, *given, **named)
            if (kind := type(model.api)) not in watched and kind is not LazyProvider:
                watched.add(kind)
                stack.enter_context(internals.around_method(kind, "generate", self._request))
            usage = internals.sample_model_usage()
            self._attempts[state.uuid][id(usage)] = usage
            token = _calling.set(model)
            try:
                output = await generate(model, *given, **named)
            finally:
                _calling.reset(token)
            self._calls[state.uuid][str(model)] += 1
            return output

        watched: set[type] = set()
        with ExitStack() as stack, internals.around_every_call(record):
            yield

    async def _request(self, generate: Any, api: Any, *given: Any, **named: Any) -> Any:
        """One attempt at a call. It keeps to the caps, and is counted even if it gets no answer."""
        model, state, active = _calling.get(), internals.sample_state(), internals.sample_active()
        meter = model and state and active and self.meters.get((active.task, str(state.model)))
        if not meter or "config" not in named:
            return await generate(api, *given, **named)
        if getattr(client := getattr(api, "client", None), "max_retries", 0):
            # A provider's own client would retry out of sight. Inspect retries the same faults.
            client.max_retries = 0  # type: ignore[union-attr]
        if len(unanswered := self._unanswered[state.uuid]) >= MOST_UNANSWERED:
            # Inspect would send it again for ever, and each time it may be billed.
            raise RuntimeError(unanswered[-1])
        price = None if meter.price and str(model) == str(state.model) else _price_of(model)
        # A provider's method may call that of its base class, which may be watched too.
        token = _calling.set(None)
        try:
            async with Attempt(meter, _most_for_call(**named), price) as attempt:
                return await _attempted(attempt, generate(api, *given, **named), unanswered)
        except CapError as error:
            self.held_back[state.uuid] = error
            raise
        finally:
            _calling.reset(token)

    def take(self, sample: Any) -> list[Used]:
        """Return what a finished sample took, for each model, and forget it."""
        attempts = self._attempts.pop(sample.uuid, {}).values() or [sample.model_usage]
        self._unanswered.pop(sample.uuid, None)
        calls = self._calls.pop(sample.uuid, Counter())
        totals: dict[str, Any] = {}
        for model, usage in (entry for attempt in attempts for entry in attempt.items()):
            totals[model] = totals[model] + usage if model in totals else usage
        billed = [e for e in sample.events if e.event == "model" and e.cache != "read" and not e.error]
        if billed and not totals:
            return [Used(billed[0].model, Usage(len(billed)), None)]
        return [
            Used(model, _usage(calls[model] or 1, total), total.total_cost) for model, total in totals.items()
        ]


async def _attempted(attempt: Attempt, request: Any, unanswered: list[str]) -> Any:
    try:
        returned = await request
    except asyncio.CancelledError:
        attempt.lost(cancelled=True)
        raise
    except Exception as error:
        status, text = status_and_text(_without_keys(error))
        if is_out_of_credit(text):
            # Inspect takes this for a rate limit, and would wait for ever.
            raise RuntimeError(described(error)) from None
        if (
            may_be_billed(status)
            and re.search("Timeout|Connection|Protocol|ReadError|Status", text)
            and not was_never_sent(error)
        ):
            attempt.lost()
            unanswered.append(described(error))
        raise
    unanswered.clear()
    output = returned[0] if isinstance(returned, tuple) else returned
    if isinstance(output, Exception):
        _without_keys(output)
    if usage := getattr(output, "usage", None):
        attempt.answered(_usage(1, usage))
    return returned


def _without_keys(error: Exception) -> Exception:
    """Take API keys out of an error now, before Inspect wraps its lines and they cannot be found."""
    error.args = tuple(scrub(each) if isinstance(each, str) else each for each in error.args)
    return error


def _most_reply_tokens(config: Any) -> int:
    return int((config.max_tokens + (config.reasoning_tokens or 0)) * (config.num_choices or 1))


def _most_for_call(input: Any, tools: Any, config: Any, **_: Any) -> Usage | None:
    """Return the most that a call can use, if its reply has a limit and only text is sent."""
    parts = [part for message in input if not isinstance(message.content, str) for part in message.content]
    if not config.max_tokens or any(part.type not in ("text", "reasoning") for part in parts):
        return None
    sent = [message.model_dump_json(include={"role", "content", "tool_calls"}) for message in input]
    prompt = most_prompt_tokens("".join([*sent, *(tool.model_dump_json() for tool in tools)]))
    return Usage(1, prompt, _most_reply_tokens(config))


def most_usage(loaded: Loaded) -> Usage | None:
    """Return the most that one sample can use, if the task makes one limited call and scores it by rule."""
    header = loaded.header()
    steps = [step["solver"] for step in header["plan"]["steps"]]
    config = loaded.config
    calls = [step for step in steps if step not in _NO_CALL_STEPS]
    scorers = {each["name"] for each in header["eval"]["scorers"]}
    if len(calls) != 1 or calls[0] not in _ONE_CALL_STEPS or not scorers <= {*_NO_CALL_SCORERS}:
        return None
    if not config.max_tokens or not all(isinstance(sample.input, str) for sample in loaded.samples):
        return None
    longest = max(
        most_prompt_tokens(json.dumps([s.input, s.choices], ensure_ascii=False)) for s in loaded.samples
    )
    wording = len(json.dumps([header["plan"]["steps"], config.system_message])) + _TEMPLATE_BYTES
    reply = _most_reply_tokens(config)
    epochs = loaded.task.epochs or 1
    return Usage(1, epochs * (longest + wording), epochs * reply)


def _price_of(model: Any) -> Price | None:
    """Return Inspect's price for the model, with every token at the dearest rate."""
    info = internals._get_model_info_direct(model)
    cost = info and info.cost
    return (max(cost.input, cost.input_cache_write), cost.output) if cost else None


def _usage(requests: int, usage: Any) -> Usage:
    prompt = usage.input_tokens + (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
    return Usage(requests, prompt, max(usage.output_tokens, usage.total_tokens - prompt))


def charge(meter: Meter, model: str, used: list[Used]) -> Bill:
    """Charge a sample's usage to the meter, and return its bill.

    The user's price is for the model, and for a grader whose price Inspect does not know.
    """
    if not used:
        return Bill(0.0, 0) if meter.priced else Bill(None, 0)
    bills = [
        meter.charge(each.usage, None if meter.price and each.model == model else each.cost) for each in used
    ]
    total = sum(bills, Bill())
    # A grader's cost alone must not pass for the whole.
    return total if all(bill.cost is not None for bill in bills) else Bill(None, total.tokens)


def knows_price(loaded: Loaded) -> bool:
    """Whether Inspect has a price for the model."""
    if loaded.arguments.for_eval.get("model_cost_config"):
        return True
    is_unloaded = isinstance(loaded.model.api, LazyProvider)
    info = internals._get_model_info_direct(str(loaded.model) if is_unloaded else loaded.model)
    return info is not None and info.cost is not None
