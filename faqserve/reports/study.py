"""A suite or a race as a report."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from faqserve.reports import charts
from faqserve.reports.conclusion import about_a_difference, models_in_words
from faqserve.reports.page import DataTable, Section, render_page
from faqserve_client.study_results import result_of
from faqserve_client.study_tables import scales_of, table_of
from faqserve_client.study_words import spent_on

Json = dict[str, Any]

_SCOPES = {
    "suite": "Each interval holds by itself, and covers neither other prompts nor other questions.",
    "race": "The choice rests on differences on the same questions, not on these intervals.",
}
_MOST_DRAWN = 40


def _intervals(study: Json) -> Mapping[str, Json]:
    """Those that can share an axis."""
    result, scales = study["result"], scales_of(study).values()
    if len(scales) > _MOST_DRAWN or len(set(map(tuple, scales))) > 1:
        return {}
    own = result.get("models") or {name: task["quoted"] for name, task in result["tasks"].items()}
    drawable = all(abs(end) < charts.LARGEST_DRAWN for scale in scales for end in scale)
    return {name: one for name, one in own.items() if drawable and one["estimate"] is not None}


def _paint(rows: Sequence[tuple[str, float, float, float]], paired: bool, axes: Axes) -> None:
    charts.paint_intervals(axes, rows)
    if paired:
        axes.axvline(0, color=charts.GREY, linewidth=1)


def render_study(study: Json) -> str:
    """From a study as the API gives it."""
    table, settings = table_of(study, scales_of(study), str), study["settings"]
    paired = bool(settings.get("baseline"))
    spent = f"It took {spent_on(result_of(study))}."
    sections = [Section("Result", [DataTable(table.header, table.rows), spent, *table.notes])]
    if intervals := _intervals(study):
        rows = [(name, one["estimate"], one["low"], one["high"]) for name, one in intervals.items()]
        paint, height = partial(_paint, rows, paired), charts.rows_height(len(rows))
        chart = charts.draw("Estimates, with the intervals of the table.", paint, height)
        sections.append(Section("Side by side", [chart]))
    shown = {"id": study["id"], **settings, **{name: study[name] for name in ("created_at", "finished_at")}}
    given = [
        [name.replace("_", " "), "yes" if value is True else str(value)]
        for name, value in shown.items()
        if (value or name in ("seed", "tolerance", "threshold")) and isinstance(value, str | int | float)
    ]
    sessions = [[one["name"], one["bank"], one["session"]] for one in study["members"]]
    members = DataTable(["member", "bank", "session"], sessions, "The members' sessions", folded=True)
    sections.append(Section("Settings", [DataTable(["setting", "value"], given), members]))
    is_race = study["kind"] == "race"
    title = f"A race on {settings['bank']}" if is_race else f"{models_in_words(settings)} on a suite"
    notes = [_SCOPES[study["kind"]], *([about_a_difference(settings)] if paired else [])]
    return render_page(study["name"] or title, study["conclusion"], sections, notes)
