"""The tokens and the cost of an Inspect sample, its graders' included."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from faqserve_client.harnesses.inspect import internals
from faqserve_client.harnesses.inspect.loading import Loaded
from faqserve_client.harnesses.inspect.models import Absent
from faqserve_client.spending import Bill, Meter, Usage


class Used(NamedTuple):
    model: str
    usage: Usage
    cost: float | None
    """By Inspect's own prices."""


class Ledger:
    """A sample's own `model_usage` starts anew when Inspect retries it, so this keeps every attempt's."""

    def __init__(self) -> None:
        self._attempts: dict[str, dict[int, Any]] = defaultdict(dict)
        self._calls: dict[str, Counter[str]] = defaultdict(Counter)

    @contextmanager
    def recording(self) -> Iterator[None]:
        async def record(generate: Any, model: Any, *given: Any, **named: Any) -> Any:
            if (state := internals.sample_state()) is None:
                return await generate(model, *given, **named)
            usage = internals.sample_model_usage()
            self._attempts[state.uuid][id(usage)] = usage
            output = await generate(model, *given, **named)
            self._calls[state.uuid][str(model)] += 1
            return output

        with internals.around_every_call(record):
            yield

    def take(self, sample: Any) -> list[Used]:
        attempts = self._attempts.pop(sample.uuid, {}).values() or [sample.model_usage]
        calls = self._calls.pop(sample.uuid, Counter())
        totals: dict[str, Any] = {}
        for model, usage in (entry for attempt in attempts for entry in attempt.items()):
            totals[model] = totals[model] + usage if model in totals else usage
        billed = [e for e in sample.events if e.event == "model" and e.cache != "read" and not e.error]
        if billed and not totals:
            return [Used(billed[0].model, Usage(len(billed)), None)]
        return [Used(model, _usage(calls[model] or 1, own), own.total_cost) for model, own in totals.items()]


def _usage(requests: int, usage: Any) -> Usage:
    prompt = usage.input_tokens + (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
    return Usage(requests, prompt, max(usage.output_tokens, usage.total_tokens - prompt))


def charge(meter: Meter, model: str, used: list[Used]) -> Bill:
    """The user's price is for the model, and for a grader whose price Inspect does not know."""
    if not used:
        return Bill(0.0, 0) if meter.priced else Bill(None, 0)
    bills = [
        meter.charge(each.usage, None if meter.price and each.model == model else each.cost) for each in used
    ]
    total = sum(bills, Bill())
    # A grader's cost alone must not pass for the whole.
    return total if all(bill.cost is not None for bill in bills) else Bill(None, total.tokens)


def knows_price(loaded: Loaded) -> bool:
    if loaded.arguments.for_eval.get("model_cost_config"):
        return True
    absent = isinstance(loaded.model.api, Absent)
    info = internals._get_model_info_direct(str(loaded.model) if absent else loaded.model)
    return info is not None and info.cost is not None
