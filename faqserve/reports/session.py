"""A session as a report."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from faqserve.reports import charts
from faqserve.reports.page import Section, render_view, settings_table
from faqserve_client._views.formatting import format_threshold
from faqserve_client._views.model import ResultView

Record = Mapping[str, Any]
_ONLY_IF_SET = ("sampled", "threshold_error", "hinted", "known_scores")
_SETTINGS = (
    *("id", "bank", "bank_version", "model", "baseline", "method", "budget", "width", "threshold", "level"),
    *("sampled", "threshold_error", "max_cost", "max_tokens_total", "subset_size", "study"),
    *("average", "parent", "hinted", "known_scores"),
    *("failure_score", "seed", "engine_version", "created_at", "finished_at"),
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
    axes.set(xlabel="questions scored", ylabel="difference" if session["baseline"] else "score")
    axes.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))


def render_session(session: Record, points: Sequence[Record]) -> str:
    """Return the HTML page for a session and its trajectory, both as the API gives them."""
    sections = []
    if points and max(map(abs, session["scale"])) < charts.LARGEST_DRAWN:
        caption = "Only the anytime interval holds at every point at once."
        chart = charts.draw(caption, partial(_paint_band, session, points))
        sections.append(Section("How it narrowed", [chart]))
    shown = {name: session[name] for name in _SETTINGS if session[name] is not None}
    shown = {name: value for name, value in shown.items() if value or name not in _ONLY_IF_SET}
    if "threshold" in shown:
        shown["threshold"] = format_threshold(shown["threshold"], session["scale"])
    sections.append(Section("Settings", [settings_table(shown)]))
    return render_view(ResultView.from_dict(session["view"]), sections)
