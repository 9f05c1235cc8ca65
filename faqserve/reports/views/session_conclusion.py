"""What a session's result allows one to say, in words."""

import math
from collections.abc import Mapping
from typing import Any

from faqserve.adaptive.inference.estimator import bar_allowance
from faqserve.adaptive.sessions.results import Result
from faqserve.reports.views.bars import compared_with, outcome_of
from faqserve.reports.views.parts import calls_of, extensions_in_words, subject_of
from faqserve.reports.views.references import difference_sentences, outlook_in_words, place_in_series
from faqserve_client._views.formatting import Figures, counted, format_figures, format_level, format_threshold

_GUARDED = " The scores vary so little that the width is set by rare surprises that may not have come up yet."


def _what_would_decide(settings: Mapping[str, Any], result: Result) -> str:
    """Say what it would take to decide a finished gate, where the model or its reference samples."""
    error, threshold, scale = settings["threshold_error"], settings["threshold"], settings["scale"]
    if threshold is None or result.verdict or not result.stop_reason or result.estimate is None:
        return ""
    words = ""
    if error:
        words = (
            f" There is no verdict against {format_threshold(threshold, scale)}, which comes from a sampled "
            f"reference and has a standard error of {error:.2g}."
        )
    elif result.target == "run":
        return ""
    if (labels := result.labels_for_a_verdict) is not None:
        runs = f", or {labels / result.questions:,.1f} full runs," if result.questions else ""
        calls = calls_of(labels, settings)
        return f"{words} If the estimate stays, about {calls:,} calls in all{runs} would decide."
    gap = abs(result.estimate - threshold)
    if not error or gap < error / 10:
        return f"{words} The estimate is too near the bar for any run to decide: allow a wider margin."
    shortfall = (bar_allowance(error, result.level) / gap) ** 2
    if result.quoted.interval == "exact":
        times = max(math.ceil(shortfall), 2)
        return f"{words} It takes about {times:,} times the reference's samples, or else a wider margin."
    # The reference then takes half of the squared gap, and leaves the other half to the model.
    times = math.ceil(2 * shortfall)
    return (
        f"{words} More calls alone would not decide. If the estimate stays, it takes about {times:,} times "
        "the reference's samples and a longer run, or else a wider margin."
    )


def session_conclusion(settings: Mapping[str, Any], result: Result) -> str:
    """Say what can be concluded, and which interval to quote. `settings` are a session's, with `scale`."""
    outlook = outlook_in_words(settings, result)
    if outlook and not (result.scored or result.stop_reason):
        return outlook
    words = (
        _finding(settings, result)
        + difference_sentences(result.comparisons, settings["scale"])
        + (outlook and f" {outlook}")
    )
    if settings.get("series") and not settings.get("member"):
        words += place_in_series([result], [settings["series_size"]], outcome_of(settings, result))
    if size := settings.get("subset_size"):
        words += f" That is on a subset of {counted(size, 'question')}."
    looks = [calls_of(earlier.labels, settings) for earlier in result.earlier]
    return words + extensions_in_words(looks, result.quoted.interval == "fixed")


def _of_waves(settings: Mapping[str, Any], result: Result) -> str:
    if result.stop_reason != "waves":
        return ""
    goal = "its limit"
    if settings["width"] is not None:
        goal = f"the width of {settings['width']:g}"
    elif settings["threshold"] is not None or result.comparisons:
        goal = "a verdict"
    return f" The last of {counted(settings['waves'], 'wave')} fell short of {goal}."


def _finding(settings: Mapping[str, Any], result: Result) -> str:
    quoted, verdict = result.quoted, result.verdict
    if quoted.estimate is None:
        return f"No score has counted{'' if result.stop_reason else ' yet'}, so nothing can be concluded."
    scale, threshold = settings["scale"], compared_with(settings)
    subject = f"the {subject_of(settings, result.target == 'expected')}"
    bar = None if threshold is None else format_threshold(threshold, scale)

    def figures(low: float, high: float) -> Figures:
        return format_figures(quoted.estimate, low, high, scale, threshold=threshold, digits=3)

    estimate, low, high = figures(quoted.low, quoted.high)
    advice = _what_would_decide(settings, result)
    if quoted.interval == "exact" and advice:
        return f"Every question was asked: {subject} is exactly {estimate}.{advice}"
    if quoted.interval == "exact":
        judged = "" if bar is None else f", which is {verdict or 'equal to'} {bar}"
        return f"Every question was asked: {subject} is exactly {estimate}{judged}."

    judged = remark = ""
    if threshold is not None and not (verdict is None and settings["threshold_error"]):
        side = "above" if quoted.low > threshold else "below" if quoted.high < threshold else None
        if quoted.interval == "fixed" and side not in (None, verdict):
            # Only a result that an earlier release stored quotes one interval and judges by another.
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
    guarded = result.guarded and quoted.interval == "fixed"
    if quoted.interval == "fixed":
        kind = "this interval"
    elif result.interval == "fixed":
        kind = "this anytime interval, because the published method's own misses too often"
    else:
        kind = "this anytime interval, which allows for when the run stopped"
    notes = f"{remark}{advice}{_GUARDED * guarded}{_of_waves(settings, result)}"
    return f"With {confidence}, {claim}: quote {kind}.{notes}"
