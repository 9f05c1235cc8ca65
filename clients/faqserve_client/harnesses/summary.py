"""A run's result in words: for the terminal, and as Markdown for a pull request."""

import math
import re
from collections.abc import Mapping
from typing import Any

from faqserve_client.commands import printable
from faqserve_client.models import Json, Result

_TITLES = {None: "Evaluation", "pass": "✅ Pass", "fail": "❌ Fail", "undecided": "⚠️ Undecided"}
_MOST_GROUPS = 200


def _code(text: object) -> str:
    """Inside a code span, a name can be no link, image, mention or HTML."""
    shown = printable(text).replace("|", "¦")
    fence = "`" * (max(map(len, re.findall("`+", shown)), default=0) + 1)
    return f"{fence} {shown} {fence}" if len(fence) > 1 else f"`{shown}`"


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:.4f}"


def _interval(low: float, high: float) -> str:
    """Rounded outwards, so that the printed interval contains the real one."""
    return f"{math.floor(low * 1e4 + 1e-7) / 1e4:.4f} to {math.ceil(high * 1e4 - 1e-7) / 1e4:.4f}"


def usage_line(usage: Mapping[str, Any]) -> str:
    cost = "" if usage["cost"] is None else f", costing {usage['cost']:.4f}"
    tokens = f"{usage['input_tokens']:,} tokens in and {usage['output_tokens']:,} out"
    return f"{usage['requests']:,} requests, {tokens}{cost}"


def markdown(session: Json, result: Result, gate: str | None, details: Mapping[str, Any]) -> str:
    versus = f" minus {_code(session['baseline'])}" if session["baseline"] else ""
    kind = "anytime interval" if result.interval == "anytime" or not result.stop_reason else "interval"
    ends = (result.low, result.high) if result.stop_reason else (result.anytime_low, result.anytime_high)
    facts = {
        "Difference" if versus else "Score": _number(result.estimate),
        f"{result.level * 100:g}% {kind}": _interval(*ends),
        "Questions asked": f"{result.scored:,}",
    }
    if gate is not None:
        facts["Needed to pass"] = _number(session["threshold"])
    if "reference" in details:
        facts["Reference"] = f"{_code(details['reference'])}, less a margin of {details.get('margin', 0):g}"
    if session["average"] == "macro":
        facts["Average"] = "macro: each group weighs the same"
    if "failed" in details:
        facts["Failed calls"] = f"{details['failed']:,}, scored {session['failure_score']:g}"
    if "usage" in details:
        facts["Usage"] = usage_line(details["usage"])
    facts["Session"] = f"{_code(session['id'])}, on version {session['bank_version']} of the bank"
    lines = [f"### {_TITLES[gate]}: {_code(session['model'])}{versus} on {_code(session['bank'])}", ""]
    lines += [session["conclusion"], "", "| | |", "|---|---|"]
    lines += [f"| {name} | {value} |" for name, value in facts.items()]
    if len(result.groups) > 1:
        lines += ["", "<details><summary>By group (each interval holds by itself)</summary>", ""]
        lines += ["| Group | Estimate | Interval | Asked |", "|---|---|---|---|"]
        lines += [
            f"| {_code(g.name)} | {_number(g.estimate)} | {_interval(g.low, g.high)} "
            f"| {g.labels:,} of {g.questions:,} |"
            for g in result.groups[:_MOST_GROUPS]
        ]
        if len(result.groups) > _MOST_GROUPS:
            lines += ["", f"And {len(result.groups) - _MOST_GROUPS:,} more groups."]
        lines += ["", "</details>"]
    return "\n".join([*lines, ""])
