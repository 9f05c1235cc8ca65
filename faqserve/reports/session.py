"""A session as a report."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from faqserve.reports import charts
from faqserve.reports.conclusion import about_a_difference, models_in_words
from faqserve.reports.page import DataTable, Section, render_page
from faqserve_client.formatting import format_cost, format_figures, format_threshold
from faqserve_client.models import Result
from faqserve_client.progress import against_random, interval_name, labels_spent, quoted_figures

Record = Mapping[str, Any]

_SCOPE = (
    "The interval is about the score that a full run on this bank would report. It does not cover other "
    "prompts, other seeds or other questions."
)
_SAMPLED_SCOPE = (
    "The interval is about the model's expected score on this bank: its mean over all the ways it could "
    "answer. It does not cover other prompts or other questions."
)
_ENDINGS = {"cost": "the cap on cost was reached", "tokens": "the cap on tokens was reached"}
_PAPER = (
    "The method “paper” is the published one that faqserve builds on, and is here for comparison. "
    "Its fixed interval covers too rarely near 0 and 1."
)
_ONLY_IF_SET = ("sampled", "threshold_error", "hinted")
_SETTINGS = (
    *("id", "bank", "bank_version", "model", "baseline", "method", "budget", "width", "threshold", "level"),
    *("sampled", "threshold_error", "max_cost", "max_tokens_total", "subset_size", "study"),
    *("average", "parent", "hinted", "failure_score", "seed", "engine_version", "created_at", "finished_at"),
)


def _paint_band(session: Record, points: Sequence[Record], axes: Axes) -> None:
    def column(name: str, among: Sequence[Record] = points) -> list[float]:
        return [point[name] for point in among]

    yardstick = "equal epochs'" if session["sampled"] else "a random sample's"
    fixed = [point for point in points if point["interval"] == "fixed"]
    labels, low, high = (column(name, fixed) for name in ("labels", "low", "high"))
    axes.fill_between(labels, low, high, alpha=0.2, color=charts.COLOURS[0], label="fixed interval")
    axes.plot(column("labels"), column("estimate"), color=charts.COLOURS[0], label="estimate")
    for prefix, style, colour in (("anytime", "--", charts.COLOURS[3]), ("random", ":", charts.GREY)):
        name = "anytime interval" if prefix == "anytime" else yardstick
        axes.plot(column("labels"), column(f"{prefix}_low"), style, color=colour, label=name)
        axes.plot(column("labels"), column(f"{prefix}_high"), style, color=colour)
    if session["threshold"] is not None:
        axes.axhline(session["threshold"], color=charts.COLOURS[1], linewidth=1, label="threshold")
    if session["baseline"] and session["threshold"] != 0:
        axes.axhline(0, color="black", linewidth=0.8, label="no difference")
    axes.set(xlabel="labels", ylabel="difference" if session["baseline"] else "score")
    axes.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))


def _result_table(session: Record) -> DataTable:
    result = Result.from_dict(session["result"], session["id"])
    estimate, low, high = quoted_figures(result, dict(session))
    rows = [["estimate", estimate]]
    if result.quoted.interval == "exact":
        rows = [["exact difference" if session["baseline"] else "exact score", estimate]]
    else:
        rows.append([f"{interval_name(result)}, to quote", f"{low} to {high}"])
    if result.quoted.interval == "fixed":
        _, low, high = format_figures(None, result.anytime_low, result.anytime_high, session["scale"])
        rows.append(["anytime interval", f"{low} to {high}"])
    for name, own in result.metrics.items():
        estimate, low, high = format_figures(own.estimate, own.low, own.high, session["scale"])
        rows.append([f"also {name}", estimate if low == high else f"{estimate} ({low} to {high})"])
    for earlier in result.earlier:
        _, low, high = format_figures(None, earlier.low, earlier.high, session["scale"])
        rows.append([f"before an extension, at {earlier.labels:,} labels", f"{low} to {high}"])
    subject = "difference" if session["baseline"] else "score"
    rows.append(["about", f"the expected {subject}" if session["sampled"] else f"one full run's {subject}"])
    rows.append(["paid for", labels_spent(result)])
    if result.cost is not None:
        rows.append(["cost", format_cost(result.cost)])
    if result.full_run_cost is not None and result.stop_reason != "exhausted":
        rows.append(["a full run would cost", f"about {format_cost(result.full_run_cost)}"])
    if result.tokens is not None:
        rows.append(["tokens", f"{result.tokens:,}"])
    if result.labels < result.scored:
        rows.append(["labels that the estimate uses", f"{result.labels:,}"])
    if comparison := against_random(result):
        rows.append(["against a random sample", comparison])
    if result.verdict is not None:
        rows.append(["verdict", result.verdict])
    rows.append(["stopped because", _ENDINGS.get(reason := result.stop_reason or "still running", reason)])
    return DataTable(["figure", "value"], rows)


def _group_table(groups: Sequence[Record], scale: Sequence[float], sampled: bool) -> DataTable:
    rows = []
    for group in groups:
        estimate, low, high = format_figures(group["estimate"], group["low"], group["high"], scale)
        interval = "exact" if group["labels"] == group["questions"] and not sampled else f"{low} to {high}"
        rows.append([group["name"], estimate, interval, f"{group['labels']:,}", f"{group['questions']:,}"])
    return DataTable(["group", "estimate", "interval", "calls" if sampled else "asked", "questions"], rows)


def render_session(session: Record, points: Sequence[Record], groups: Record) -> str:
    """From a session, its trajectory and its groups, as the API gives them."""
    sections = [Section("Result", [_result_table(session)])]
    if points and max(map(abs, session["scale"])) < charts.LARGEST_DRAWN:
        caption = "A label is one question's score. Only the anytime interval holds at every point at once."
        sections.append(
            Section("How it narrowed", [charts.draw(caption, partial(_paint_band, session, points))])
        )
    if groups["items"]:
        table = _group_table(groups["items"], session["scale"], session["sampled"])
        sections.append(Section("By group", [groups["note"], table] if groups["note"] else [table]))
    shown = {name: session[name] for name in _SETTINGS if session[name] is not None}
    shown = {name: value for name, value in shown.items() if value or name not in _ONLY_IF_SET}
    if "threshold" in shown:
        shown["threshold"] = format_threshold(shown["threshold"], session["scale"])
    settings = [
        [name.replace("_", " "), "yes" if value is True else str(value)] for name, value in shown.items()
    ]
    sections.append(Section("Settings", [DataTable(["setting", "value"], settings)]))
    notes = [_SAMPLED_SCOPE if session["sampled"] else _SCOPE] + [_PAPER] * (session["method"] == "paper")
    notes += [about_a_difference(session)] * bool(session["baseline"])
    return render_page(
        f"{models_in_words(session)} on {session['bank']}", session["conclusion"], sections, notes
    )
