"""A session as a report."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from faqserve.reports import charts
from faqserve.reports.page import DataTable, Section, number, render_page, span

Record = Mapping[str, Any]

_SCOPE = (
    "The interval is about the score that a full run on this bank would report. It does not cover other "
    "prompts, other seeds or other questions."
)
_PAPER = "The published method is here for comparison. Its fixed interval covers too rarely near 0 and 1."
_SETTINGS = (
    *("id", "bank", "bank_version", "model", "baseline", "method", "budget", "width", "threshold", "level"),
    *("average", "parent", "hinted", "failure_score", "seed", "engine_version", "created_at", "finished_at"),
)


def _paint_band(session: Record, points: Sequence[Record], axes: Axes) -> None:
    def column(name: str, among: Sequence[Record] = points) -> list[float]:
        return [point[name] for point in among]

    fixed = [point for point in points if point["interval"] == "fixed"]
    labels, low, high = (column(name, fixed) for name in ("labels", "low", "high"))
    axes.fill_between(labels, low, high, alpha=0.2, color=charts.COLOURS[0], label="fixed interval")
    axes.plot(column("labels"), column("estimate"), color=charts.COLOURS[0], label="estimate")
    for prefix, style, colour in (("anytime", "--", charts.COLOURS[3]), ("random", ":", charts.GREY)):
        name = "anytime interval" if prefix == "anytime" else "a random sample's"
        axes.plot(column("labels"), column(f"{prefix}_low"), style, color=colour, label=name)
        axes.plot(column("labels"), column(f"{prefix}_high"), style, color=colour)
    if session["threshold"] is not None:
        axes.axhline(session["threshold"], color=charts.COLOURS[1], linewidth=1, label="threshold")
    axes.set(xlabel="labels", ylabel="difference" if session["baseline"] else "score")
    axes.legend(ncols=5, loc="lower center", bbox_to_anchor=(0.5, 1))


def render_session(session: Record, points: Sequence[Record], groups: Sequence[Record]) -> str:
    """From a session, its trajectory and its groups, as the API gives them."""
    result = session["result"]
    figures = [
        ["estimate", number(result["estimate"])],
        [f"{result['interval']} interval", span(result["low"], result["high"])],
        ["anytime interval", span(result["anytime_low"], result["anytime_high"])],
        ["labels used", f"{result['labels']:,}"],
        ["labels paid for", f"{result['scored']:,}"],
        ["labels that a random sample needs", f"{result['random_labels']:,}"],
        ["stopped because", result["stop_reason"] or "still running"],
    ]
    if result["interval"] == "anytime":
        del figures[1]
    sections = [Section("Result", [DataTable(["figure", "value"], figures)])]
    if points:
        caption = "Only the anytime interval holds at every point at once."
        sections.append(
            Section("How it narrowed", [charts.draw(caption, partial(_paint_band, session, points))])
        )
    if groups:
        rows = [
            [
                group["name"],
                group["estimate"],
                span(group["low"], group["high"]),
                group["labels"],
                group["questions"],
            ]
            for group in groups
        ]
        table = DataTable(["group", "estimate", "interval", "asked", "questions"], rows)
        sections.append(
            Section("By group", ["Each interval holds for its own group, not for all at once.", table])
        )
    settings = [
        [name.replace("_", " "), str(session[name])] for name in _SETTINGS if session[name] is not None
    ]
    sections.append(Section("Settings", [DataTable(["setting", "value"], settings)]))
    notes = [_SCOPE, _PAPER] if session["method"] == "paper" else [_SCOPE]
    return render_page(f"{session['model']} on {session['bank']}", session["conclusion"], sections, notes)
