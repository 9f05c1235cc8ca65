"""The tokens and the cost of an Inspect sample, its graders' included."""

from typing import Any, NamedTuple

from inspect_ai.model import get_model_info

from faqserve_client.harnesses.inspect.loading import Loaded
from faqserve_client.spending import Bill, Meter, Usage


class Used(NamedTuple):
    model: str
    usage: Usage
    cost: float | None
    """By Inspect's own prices."""


def used_by(sample: Any) -> list[Used]:
    """A sample's `model_usage` covers its last attempt, and the earlier ones keep their calls as events."""

    def billed(events: Any) -> list[Any]:
        return [e for e in events or () if e.event == "model" and e.cache != "read" and not e.error]

    calls = [call.model for call in billed(sample.events)]
    found = [(model, calls.count(model) or 1, usage) for model, usage in sample.model_usage.items()]
    for retry in sample.error_retries or ():
        found += [(call.model, 1, call.output.usage) for call in billed(retry.events) if call.output.usage]
    if calls and not found:
        return [Used(calls[0], Usage(len(calls)), None)]
    return [Used(model, _usage(count, usage), usage.total_cost) for model, count, usage in found]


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
    info = get_model_info(loaded.model)
    return info is not None and info.cost is not None
