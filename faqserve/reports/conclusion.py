"""What a session's result allows one to say, in one sentence, and which interval to quote."""

import math
from collections.abc import Mapping
from typing import Any


def conclusion(settings: Mapping[str, Any], result: Mapping[str, Any]) -> str:
    """`settings` are a session's, with the bank's `scale`."""
    if result["estimate"] is None:
        return "No score has counted yet, so nothing can be concluded."
    decimals = max(0, 3 - round(math.log10(settings["scale"][1] - settings["scale"][0])))
    reason, verdict, threshold = result["stop_reason"], result["verdict"], settings["threshold"]
    subject = "the difference" if settings["baseline"] else "the score"
    if verdict is not None:
        judged = f"is {verdict} {threshold or 0:g} and "
    elif threshold is not None or settings["baseline"]:
        judged = f"cannot {'' if reason else 'yet '}be placed above or below {threshold or 0:g}, and "
    else:
        judged = ""
    if reason == "exhausted":
        judged = judged if verdict else ""
        return f"Every question was asked: {subject} {judged}is exactly {result['estimate']:.{decimals}f}."
    low, high = (result[end if reason else f"anytime_{end}"] for end in ("low", "high"))
    claim = f"{subject} {judged}lies between {low:.{decimals}f} and {high:.{decimals}f}"
    confidence = f"{100 * result['level']:g}% confidence"
    if reason is None:
        return (
            f"So far {claim}, with {confidence}: quote this anytime interval until the run stops by itself."
        )
    if settings["method"] == "paper" and result["interval"] == "fixed":
        return f"By the published method {claim}, but its interval can miss: quote the anytime one instead."
    kind = (
        "this anytime interval, which allows for when the run stopped"
        if result["interval"] == "anytime"
        else "this interval"
    )
    return f"With {confidence}, {claim}: quote {kind}."
