"""What a suite's or a race's result allows one to say, in words."""

from collections.abc import Mapping
from typing import Any

from faqserve.reports.conclusion import extensions_in_words
from faqserve.tables.spelling import in_words
from faqserve_client.formatting import counted, format_figures, format_level, format_threshold

Json = Mapping[str, Any]
_MOST_NAMED = 8


def study_conclusion(settings: Json, result: Json) -> str:
    """From a study's settings and result, as the API gives them."""
    if settings["kind"] == "race":
        credit = f" The public history of {result['credit']} steered." if result.get("credit") else ""
        return (
            _race(result) + credit + extensions_in_words([one["calls"] for one in result["earlier"]], "call")
        )
    words = _overall(settings, result) + _gate(settings, result) + _shortfall(settings, result)
    if sources := dict.fromkeys(task["credit"] for task in result["tasks"].values() if task.get("credit")):
        told = [task["history_helped"] for task in result["tasks"].values() if task.get("credit")]
        judged = f", and helped on {told.count(True)} of the {counted(len(told), 'task')}" * (
            None not in told
        )
        words += f" The public history of {in_words(list(sources), _MOST_NAMED)} steered{judged}." * bool(
            result["stop_reason"]
        )
    fixed = bool(result["overall"]) and result["overall"]["interval"] == "fixed"
    return words + extensions_in_words([one["labels"] for one in result["earlier"]], "label", fixed)


def _names(names: Any) -> str:
    return in_words(list(map(repr, names)), _MOST_NAMED)


def _overall(settings: Json, result: Json) -> str:
    overall, running = result["overall"], result["stop_reason"] is None
    if overall is None:
        return f"There is no overall score, because {_names(result['failed'])} failed."
    if overall["estimate"] is None:
        return f"A task has no score{' yet' * running}, so there is no overall one."
    figures = overall["estimate"], overall["low"], overall["high"]
    estimate, low, high = format_figures(*figures, result["scale"], threshold=settings["threshold"], digits=3)
    expected = any(task["target"] == "expected" for task in result["tasks"].values())
    subject = f"the {'expected ' * expected}overall {'difference' if settings['baseline'] else 'score'}"
    if overall["interval"] == "exact":
        return f"Every question was asked: {subject} is exactly {estimate}."
    claim, confidence = f"{subject} lies between {low} and {high}", format_level(result["level"])
    if running:
        return f"So far {claim}, with {confidence} confidence."
    looked = " This anytime interval allows for when the run stopped." * (overall["interval"] == "anytime")
    return f"With {confidence} confidence, {claim}.{looked}"


def _shortfall(settings: Json, result: Json) -> str:
    if result["stop_reason"] is None or result["overall"] is None:
        return ""
    words = ""
    if result["stop_reason"] == "waves":
        words = f" The {counted(settings['waves'], 'wave')} ran out before any stop rule was met."
    if missing := sum(task.get("missing", 0) for task in result["tasks"].values()):
        words += f" The interval allows for {counted(missing, 'score')} that did not come."
    return words


def _gate(settings: Json, result: Json) -> str:
    gate, yet = result["gate"], " yet" * (result["stop_reason"] is None)
    if gate is None:
        better = "higher" if result["verdict"] == "above" else "lower"
        return (
            f" So {settings['model']!r} scores {better} than {settings['baseline']!r}."
            if result["verdict"]
            else ""
        )
    if settings["threshold"] is not None:
        bar = format_threshold(settings["threshold"], result["scale"])
        if gate == "undecided":
            return f" There is no verdict against {bar}{yet}."
        outcome = "passes" if gate == "pass" else "fails"
        return f" It is {result['verdict'] or 'equal to'} {bar}, so the gate {outcome}."
    if gate == "pass":
        return " The gate passes: every task clears its bar."
    verdicts = {name: task["verdict"] for name, task in result["tasks"].items()}
    bad = {name: "above" if task["lower_is_better"] else "below" for name, task in settings["tasks"].items()}
    if gate == "fail":
        return f" The gate fails on {_names(name for name in verdicts if verdicts[name] == bad[name])}."
    # A score that is exactly its bar has no verdict, and passes.
    exact = [name for name, task in result["tasks"].items() if task["stop_reason"] == "exhausted"]
    ties = [name for name in exact if not settings["tasks"][name].get("threshold_error")]
    undecided = (name for name in verdicts if not verdicts[name] and name not in ties)
    return f" The gate has no verdict{yet} on {_names(undecided)}."


def _race(result: Json) -> str:
    best, running = result["best"], result["stop_reason"] is None
    if best is None:
        return f"The first round {'is' if running else 'was'} not completed, so no model leads."
    if result["decided"]:
        within = f", or within {result['tolerance']:g} of it" if result["tolerance"] else ""
        confidence, field = format_level(result["level"]), len(result["models"])
        return f"With {confidence} confidence, {best!r} is the best of the {field:,}{within}."
    rivals = result["contenders"][1:]
    return (
        f"{'So far' if running else 'The race ended undecided:'} {best!r} is the likeliest best. "
        f"{counted(len(rivals), 'other')} may still beat it by more than {result['tolerance']:g}: "
        f"{_names(rivals)}."
    )
