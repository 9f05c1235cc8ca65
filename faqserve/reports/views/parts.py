"""The figures and phrases that the views of sessions, suites and races share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from faqserve.tables.spelling import in_words
from faqserve_client._views.formatting import counted, format_cost, format_figures, format_level
from faqserve_client._views.model import Badge, Fact, code_span
from faqserve_client.formats.identity import facts_in, judge_of

Json = Mapping[str, Any]
ENDINGS = {
    "budget": "Budget spent",
    "width": "Width reached",
    "exhausted": "Every question asked",
    "stopped": "Stopped by hand",
    "cost": "Cost cap reached",
    "tokens": "Token cap reached",
    "waves": "Last wave fell short",
    "series": "The series' length reached",
    "reference": "The reference's draws ran out",
}
TURNED_ROUND = "In the overall score, the tasks on which lower is better are turned round."
_MOST_NAMED = 8


class Estimate(Protocol):
    """A score or a difference with its interval."""

    @property
    def estimate(self) -> float | None: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...


def names(given: Iterable[str]) -> str:
    """List users' names in a sentence, each as a code span."""
    return in_words(list(map(code_span, given)), _MOST_NAMED)


def models_in_words(settings: Json) -> str:
    """Name the model, as "MODEL against BASELINE" in a paired run."""
    return " against ".join(map(code_span, filter(None, (settings["model"], settings["baseline"]))))


def titled(study: Json, description: str) -> str:
    """Return a study's description, after the name that the user gave it, if any."""
    return f"{code_span(study['name'])}: {description}" if study["name"] else description


def about_a_difference(settings: Json) -> list[str]:
    """Return a note on which way round a paired run's figures are, or no note for any other."""
    if not settings["baseline"]:
        return []
    model, baseline = code_span(settings["model"]), code_span(settings["baseline"])
    return [f"A difference is the score of {model} less that of {baseline}: above 0, {model} scores higher."]


def judges_of(settings: Json) -> list[str]:
    """Return the judges that gave the scores of a session, a race or a suite's tasks."""
    tagged = [settings, *(settings.get("tasks") or {}).values()]
    judges = (judge_of(facts_in(one.get("tags") or ()).get("metric")) for one in tagged)
    return list(dict.fromkeys(filter(None, judges)))


def judge_facts(settings: Json) -> list[Fact]:
    """Return the line which says that the figures are a judge's, or nothing if they are not."""
    note = "these are the judge's figures, and no interval allows for its mistakes"
    return [Fact("Judge", names(judges), note)] if (judges := judges_of(settings)) else []


def subject_of(settings: Json, expected: bool) -> str:
    """Name what is estimated, such as "score", "judged score" or "expected difference"."""
    kind = "expected " * expected + "judged " * bool(judges_of(settings))
    return f"{kind}{'difference' if settings.get('baseline') else 'score'}"


def calls_of(questions: int, settings: Json) -> int:
    """Return the calls that so many questions take: two for each in a paired run."""
    return questions * (2 if settings.get("baseline") else 1)


def interval_name(level: float, kind: str) -> str:
    """Name an interval, such as "95% anytime interval"."""
    return f"{format_level(level)}{' anytime' * (kind == 'anytime')} interval"


def estimate_cells(
    figures: Estimate, is_exact: bool, scale: Sequence[float], threshold: float | None = None
) -> list[str]:
    """Format an estimate and its interval as two cells, never rounded onto or across the threshold."""
    if figures.estimate is None:
        return ["none", ""]
    estimate, low, high = format_figures(
        figures.estimate, figures.low, figures.high, scale, threshold=threshold, digits=3
    )
    return [estimate, "exact" if is_exact else f"{low} to {high}"]


def signed_cells(figures: Json, scale: Sequence[float], margin: float = 0) -> list[str]:
    """Format a difference and its interval as two cells, each number with its sign.

    None is rounded onto or across the nearest of 0 and the two ends of the margin.
    """
    numbers = figures["estimate"], figures["low"], figures["high"]
    bar = min((0, -margin, margin), key=lambda bar: min(abs(bar - end) or math.inf for end in numbers[1:]))
    shown = format_figures(*numbers, scale, threshold=bar, digits=3)
    estimate, low, high = (f"+{text}" if text[0].isdigit() and float(text) else text for text in shown)
    return [estimate, "exact" if figures["low"] == figures["high"] else f"{low} to {high}"]


def estimate_in_words(cells: Sequence[str], interval: str) -> str:
    """Join the two cells of `estimate_cells` in a phrase. `interval` is the name of the second."""
    estimate, ends = cells
    return f"{estimate}, exact" if ends == "exact" else f"{estimate}, {interval} {ends}"


def ending_badges(stop_reason: str | None, is_member: bool = False) -> list[Badge]:
    """Return the badge that says why a run ended, or that it runs. A verdict has a badge of its own."""
    if stop_reason == "stopped" and is_member:
        return [Badge("Ended by its study")]
    if stop_reason is None:
        return [Badge("Running", "active")]
    return [Badge(ENDINGS[stop_reason])] if stop_reason in ENDINGS else []


def spending_figures(result: Json, settings: Json) -> list[Fact]:
    """Return the figures for the money and the tokens, where the scores came with them."""
    figures = []
    if result["cost"] is not None:
        notes = [f"the cap is {format_cost(settings['max_cost'])}"] if settings["max_cost"] else []
        if result.get("full_run_cost") is not None and result["stop_reason"] != "exhausted":
            notes.append(f"a full run would cost about {format_cost(result['full_run_cost'])}")
        figures.append(Fact("Cost", format_cost(result["cost"]), "; ".join(notes)))
    if result["tokens"] is not None:
        cap = settings["max_tokens_total"]
        figures.append(
            Fact("Tokens", f"{result['tokens']:,}", f"the cap is {cap:,}" if cap else "", minor=not cap)
        )
    return figures


def spending_in_words(result: Json) -> list[str]:
    """Return short phrases for the money and the tokens, where the scores came with them."""
    cost = [] if result["cost"] is None else [f"cost {format_cost(result['cost'])}"]
    return cost + ([counted(result["tokens"], "token")] if result["tokens"] else [])


def extensions_in_words(calls: Sequence[int], is_fixed: bool = False) -> str:
    """Return a sentence on a run's extensions, or "" if it had none. `calls` says when each came."""
    if not calls:
        return ""
    places = in_words([f"{count:,}" for count in calls[:-1]] + [counted(calls[-1], "call")], 10)
    price = " Each look halves the error that the next interval may have." * is_fixed
    return f" The run was extended after a look at its result at {places}.{price}"


def how_to_extend(id: str, stop_reason: str, to: str) -> str:
    """Say how to extend a run, naming the limit that ended it. `to` is the flag for more precision."""
    caps = {"cost": "--max-cost", "tokens": "--max-tokens-total"}
    raised = "--budget" if stop_reason in ("budget", "series") else caps.get(stop_reason)
    flag = code_span(f"--extend {id}")
    if raised:
        return f"extend it ({flag}) with a larger {code_span(raised)}"
    if stop_reason == "width":
        return f"extend it ({flag}) with a smaller {code_span(to)}"
    return f"extend it ({flag}) with a new {code_span(to)} or {code_span('--budget')}"


def how_to_decide(extend: str | None, has_margin: bool, has_noisy_bar: bool) -> str | None:
    """Say what would decide an undecided gate. `extend` is from `how_to_extend`, if the run can go on."""
    if extend is not None:
        return f"To decide, {extend}{', or allow a wider margin' * has_margin}."
    return "To decide, allow a wider margin, or sample the reference more." if has_noisy_bar else None
