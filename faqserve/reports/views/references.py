"""The words for a gate against earlier runs: the differences, and what the reference can decide."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from faqserve.adaptive.sessions.results import Compared, Result
from faqserve.reports.views import parts
from faqserve.reports.views.bars import GATES, TONES, outcome_of
from faqserve_client._views.formatting import counted
from faqserve_client._views.model import Fact, Row, Table, code_span

Json = Mapping[str, Any]
_RUNS = {"reference": "the reference", "first": "the series' first run"}
ASKED_AGAIN = (
    "The reference's own questions were asked again. The difference comes from them, question by question, "
    "so it need not equal the gap between the two scores. A model that was tuned on them, or chosen by them, "
    "would look better than it is."
)


def difference_cell(compared: Json, scale: Sequence[float]) -> str:
    """Format a difference with its interval as one cell."""
    if compared["estimate"] is None:
        return ""
    estimate, ends = parts.signed_cells(compared, scale, compared["margin"] or 0)
    return f"{estimate} ({ends})"


def _score_cell(compared: Compared, scale: Sequence[float]) -> str:
    return parts.estimate_cells(compared.score, False, scale)[0]


def difference_figures(comparisons: Sequence[Compared], scale: Sequence[float], level: float) -> list[Fact]:
    """Return the figures for the reference's score, and for each difference."""
    figures = []
    for one in comparisons:
        if one.role == "reference" and one.score.estimate is not None:
            cells = parts.estimate_cells(one.score, one.score.interval == "exact", scale)
            figures.append(Fact("The reference's score", *cells))
        if one.estimate is not None:
            estimate, ends = parts.signed_cells(asdict(one), scale, one.margin or 0)
            interval = ends if ends == "exact" else f"{parts.interval_name(level, 'anytime')} {ends}"
            figures.append(
                Fact("Difference" if one.role == "reference" else "Since the first run", estimate, interval)
            )
    return figures


def run_facts(comparisons: Sequence[Compared]) -> list[Fact]:
    """Return the lines that name the reference and the series' first run, each with its margin."""
    facts = []
    for one in comparisons:
        notes = [] if one.margin is None else [f"with a margin of {one.margin:g}"]
        notes += [f"session {code_span(one.session)}"] if one.session else []
        label = "Reference" if one.role == "reference" else "First run"
        facts.append(Fact(label, code_span(one.name), "; ".join(notes)))
    return facts


def margin_headline(comparisons: Sequence[Compared], outcome: str, is_running: bool, where: str = "") -> str:
    """Say whether the model passes, by the comparisons that have this outcome."""

    def worse(joiner: str) -> str:
        deciding = (one for one in comparisons if one.gate == outcome)
        return joiner.join(f"{one.margin:g} worse than {_RUNS[one.role]}" for one in deciding)

    if outcome == "pass":
        return f"The model passes{where}: it is at most {worse(', and at most ')}."
    if outcome == "fail":
        return f"The model fails{where}: it is more than {worse(', and more than ')}."
    if is_running:
        return f"It is too early to pass or fail the model{where}."
    return f"The model neither passes nor fails{where}: it may or may not be more than {worse(', or ')}."


def difference_sentences(comparisons: Sequence[Compared], scale: Sequence[float], kind: str = "") -> str:
    """Say where each difference lies."""
    sentences = []
    for one in comparisons:
        if one.estimate is not None:
            estimate, ends = parts.signed_cells(asdict(one), scale, one.margin or 0)
            size = (
                f"is exactly {estimate}"
                if ends == "exact"
                else f"lies between {ends.replace(' to ', ' and ')}"
            )
            sentences.append(f" The {kind}difference from {_RUNS[one.role]} {size}.")
    return "".join(sentences)


def outlook_in_words(settings: Json, result: Result) -> str:
    """Say, before or after a run, that it starts a series, or that its reference is too small. Else ""."""
    if settings.get("series") and not result.comparisons:
        size = counted(settings["series_size"], "call")
        if result.stop_reason is None:
            return f"There is no reference yet, so this run makes one, of {size}, and has no verdict."
        return first_run_in_words(result.stop_reason != "stopped")
    if not result.comparisons or result.verdict or result.stop_reason == "exhausted":
        return ""
    if not settings.get("outlook"):
        if result.stop_reason != "reference" or not result.labels_for_a_verdict:
            return ""
        calls = _rounded_up(result.labels_for_a_verdict, result.questions if result.target == "run" else None)
        return f"If the difference stays, it takes a reference of about {calls:,} calls to decide."
    # Inside the service it is still a pydantic model, and in an answer it is a dict.
    outlook, reference = dict(settings["outlook"]), result.comparisons[0]
    size = "is too noisy" if reference.draws is None else f"has {counted(reference.draws, 'draw')}, too few"
    chance = outlook["chance"]
    often = "almost never" if chance < 0.05 else f"about {5 * round(20 * chance)}% of the time"
    calls = _rounded_up(outlook["calls"], result.questions if result.target == "run" else None)
    ways = f"a reference of about {calls:,} calls would do"
    ways += f", and so would a margin of {outlook['margin']:g}" if outlook["margin"] else ""
    return (
        f"The reference {size} for a margin of {reference.margin:g}: a model that is as good would pass "
        f"{often}. {ways.capitalize()}."
    )


def first_run_in_words(is_whole: bool) -> str:
    """Say that a run which has ended had no reference, and whether it becomes one."""
    role = (
        "It is the reference for the next" if is_whole else "It was cut short, so it is no reference either"
    )
    return f"There was no reference, so this run has no verdict. {role}."


def place_in_series(results: Sequence[Result], sizes: Sequence[int | None], outcome: str | None) -> str:
    """Say where a series has only just begun, and where its next reference is smaller than was planned.

    `results` and the planned `sizes` are by task.
    """
    words = " The series begins with this reference." * (max(len(one.comparisons) for one in results) == 1)
    is_next = outcome in (None, "pass") and all(one.stop_reason not in (None, "stopped") for one in results)
    short = [(one.labels, size) for one, size in zip(results, sizes, strict=True) if one.labels < (size or 0)]
    if is_next and short:
        calls, planned = map(sum, zip(*short, strict=True))
        words += (
            f" A limit ended it after {calls:,} of the {planned:,} calls that the margin needs, "
            "so the next run may get no verdict."
        )
    return words


def _rounded_up(calls: int, most: int | None) -> int:
    step = 10 ** max(len(str(calls)) - 2, 0)
    return int(min(math.ceil(calls / step) * step, most or math.inf))


def how_to_get_a_verdict(is_a_series: bool) -> str:
    """Say what to do about a gate that has used up its reference."""
    start = code_span("--new-series" if is_a_series else "--not-worse-than last-pass --new-series")
    return (
        f"Allow a wider margin, or make a larger reference: run the last good model with {start}, "
        f"and with a {code_span('--budget')} above this run's calls."
    )


def task_table(tasks: Mapping[str, tuple[Json, Result]]) -> Table:
    """Return the table of a suite's differences, from each task's settings and result."""
    has_first = any(len(result.comparisons) > 1 for _, result in tasks.values())
    has_gates = any(outcome_of(*task) for task in tasks.values())
    header = [
        "Task",
        "Reference",
        "This run",
        "Difference",
        *["Since the first run"] * has_first,
        *["Gate"] * has_gates,
    ]
    rows, notes = [], ["A difference is this run's score less the earlier one's, with its anytime interval."]
    for name, (settings, result) in tasks.items():
        compared, scale, outcome = result.comparisons, settings["scale"], outcome_of(settings, result)
        if outlook := outlook_in_words(settings, result):
            notes.append(f"{code_span(name)}: {outlook}")
        differences = [difference_cell(asdict(one), scale) for one in compared[:1] + compared[-1:]]
        cells = [code_span(name), _score_cell(compared[0], scale) if compared else "none"]
        cells += [
            parts.estimate_cells(result.quoted, False, scale)[0],
            *(differences or ["", ""])[: 1 + has_first],
        ]
        cells += [GATES.get(outcome, "First run")] * has_gates
        is_open = outcome == "undecided" and result.stop_reason is None
        rows.append(Row(name, cells, "plain" if is_open else TONES[outcome]))
    rows.sort(key=lambda row: (row.tone != "bad", row.tone != "warn"))
    return Table("differences", "Against the reference", header, rows, notes)
