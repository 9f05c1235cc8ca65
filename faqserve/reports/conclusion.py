"""What a session's result allows one to say, in words."""

from collections.abc import Mapping
from typing import Any

from faqserve.adaptive.sessions.results import Result
from faqserve_client.formatting import Figures, format_figures, format_level, format_threshold
from faqserve_client.progress import threshold_of


def conclusion(settings: Mapping[str, Any], result: Result) -> str:
    """`settings` are a session's, with the bank's `scale`."""
    quoted, verdict = result.quoted, result.verdict
    if quoted.estimate is None:
        return f"No score has counted{'' if result.stop_reason else ' yet'}, so nothing can be concluded."
    scale, threshold = settings["scale"], threshold_of(settings)
    subject = "the difference" if settings["baseline"] else "the score"
    bar = None if threshold is None else format_threshold(threshold, scale)

    def figures(low: float, high: float) -> Figures:
        return format_figures(quoted.estimate, low, high, scale, threshold=threshold, digits=3)

    estimate, low, high = figures(quoted.low, quoted.high)
    if quoted.interval == "exact":
        judged = "" if bar is None else f", which is {verdict or 'equal to'} {bar}"
        return f"Every question was asked: {subject} is exactly {estimate}{judged}."

    judged = remark = ""
    if threshold is not None:
        side = "above" if quoted.low > threshold else "below" if quoted.high < threshold else None
        if quoted.interval == "fixed" and side not in (None, verdict):
            # Only the anytime interval gives verdicts, and the fixed one can lie elsewhere.
            _, anytime_low, anytime_high = figures(result.anytime_low, result.anytime_high)
            anytime = f"the anytime interval, {anytime_low} to {anytime_high}"
            remark = f" It lies {side} {bar}, but " + (
                f"that is no verdict: a verdict needs {anytime}, which still includes {bar}."
                if verdict is None
                else f"{anytime}, gave the verdict {verdict}: one of the two has missed."
            )
        elif verdict is not None:
            judged = f"is {verdict} {bar} and "
        else:
            judged = f"cannot {'' if result.stop_reason else 'yet '}be placed above or below {bar}, and "
    claim = f"{subject} {judged}lies between {low} and {high}"
    confidence = f"{format_level(result.level)} confidence"
    if result.stop_reason is None:
        return (
            f"So far {claim}, with {confidence}: quote this anytime interval until the run stops by itself."
        )
    if quoted.interval == "fixed":
        kind = "this interval"
    elif result.interval == "fixed":
        kind = "this anytime interval, because the published method's own misses too often"
    else:
        kind = "this anytime interval, which allows for when the run stopped"
    return f"With {confidence}, {claim}: quote {kind}.{remark}"
