"""A suite or a race as a report."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from faqserve.reports import charts
from faqserve.reports.page import DataTable, Section, render_view, settings_table
from faqserve_client._views.model import ResultView

Json = dict[str, Any]
_MOST_DRAWN = 40


def _intervals(study: Json) -> Mapping[str, Json]:
    """Return the members' intervals by name, or none if they cannot be drawn on one axis."""
    result, scales = study["result"], [member["scale"] for member in study["members"]]
    if len(scales) > _MOST_DRAWN or len(set(map(tuple, scales))) > 1:
        return {}
    by_member = result.get("models") or {name: task["quoted"] for name, task in result["tasks"].items()}
    drawable = all(abs(end) < charts.LARGEST_DRAWN for scale in scales for end in scale)
    return {name: one for name, one in by_member.items() if drawable and one["estimate"] is not None}


def _paint(rows: Sequence[tuple[str, float, float, float]], paired: bool, axes: Axes) -> None:
    charts.paint_intervals(axes, rows)
    if paired:
        axes.axvline(0, color=charts.GREY, linewidth=1)


def render_study(study: Json) -> str:
    """Return the HTML page for a suite or a race, as the API gives it."""
    view, settings, sections = ResultView.from_dict(study["view"]), study["settings"], []
    if intervals := _intervals(study):
        shown_first = (
            (row.name, intervals[str(row.name)]) for row in view.tables[0].rows if row.name in intervals
        )
        rows = [(str(name), one["estimate"], one["low"], one["high"]) for name, one in shown_first]
        paint, height = partial(_paint, rows, bool(settings.get("baseline"))), charts.rows_height(len(rows))
        chart = charts.draw_rows("Estimates, with the intervals of the table.", paint, height)
        sections.append(Section("Side by side", [chart]))
    every = {**{name: study[name] for name in ("id", "name", "created_at", "finished_at")}, **settings}
    shown = {
        name: value
        for name, value in every.items()
        if (value or name in ("seed", "tolerance", "threshold")) and isinstance(value, str | int | float)
    }
    sessions = [[one["name"], one["bank"], one["session"]] for one in study["members"]]
    members = DataTable(["member", "bank", "session"], sessions, "The members' sessions", folded=True)
    return render_view(view, [*sections, Section("Settings", [settings_table(shown), members])])
