"""What one process spent on a run."""

from collections.abc import Mapping, Sequence
from typing import Any

from faqserve_client._scoring.spending import Meter, account_of, shortfalls_in_words
from faqserve_client._views.formatting import counted, format_cost
from faqserve_client.types import Json


def usage_of(meters: Sequence[Meter]) -> Json | None:
    """Return the requests, tokens and cost of all the models, or None unless each counts tokens."""
    return account_of(meters) if meters and all(meter.counts_tokens for meter in meters) else None


def _amounts(usage: Mapping[str, Any]) -> str:
    cost = "" if usage["cost"] is None else f", costing {format_cost(usage['cost'])}"
    tokens = f"{usage['input_tokens']:,} tokens in and {usage['output_tokens']:,} out"
    return f"{counted(usage['requests'], 'request')}, {tokens}{cost}"


def usage_line(usage: Mapping[str, Any]) -> str:
    """Put what `usage_of` returned into words."""
    line = _amounts(usage)
    if judge := usage.get("judge"):
        line = f"{_amounts({**usage, 'cost': None})}. The judge took {_amounts(judge)}"
        line += "" if usage["cost"] is None else f". Together they cost {format_cost(usage['cost'])}"
    kinds = {"unanswered": "got no answer", "cancelled": "the run cancelled"}
    if lost := [f"{counted(usage[n], 'request')} that {words}" for n, words in kinds.items() if n in usage]:
        line += f". That has an estimate for {' and '.join(lost)}"
    if "grader_tokens" in usage:
        line += f". The grader took {usage['grader_tokens']:,} more tokens"
    for cap, most in usage.get("caps_passed", {}).items():
        line += f". The run passed its --{cap.replace('_', '-')} of {most:g}"
    if usage.get("held_back"):
        line += ". It stopped since the cap had no room for another call"
    if shortfalls := shortfalls_in_words(usage):
        line += f". Of the replies, {shortfalls}, and these were graded as they stood"
    if "token_limit_flag" in usage:
        line += f". To allow more tokens, raise {usage['token_limit_flag']}"
    return line
