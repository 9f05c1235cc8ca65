"""The table of a series' runs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from faqserve.adaptive.sessions.results import Quoted
from faqserve.reports.views import parts
from faqserve.reports.views.bars import GATES, TONES
from faqserve.reports.views.references import difference_cell
from faqserve_client._views.model import Row, Table, code_span

Json = Mapping[str, Any]


def series_view(nights: Sequence[Json], last_pass: str | None, its_model: str | None) -> dict[str, Any]:
    """Return the table of a bank's series, from its runs as the API gives them and its newest good run."""
    header = ["Model", "Date", "Score", "Against its reference", "Against the first run", "Calls", "Gate"]
    notes = [
        "Each difference has its anytime interval. A small loss each night shows only against the first run.",
        "The gate is this bank's. In a suite, a run becomes the reference only if every task passes.",
    ]
    if last_pass and its_model and all(one["id"] != last_pass for one in nights):
        notes.insert(
            0,
            f"The next reference is not in this list: it is {code_span(its_model)}, session "
            f"{code_span(last_pass)}, the newest run on this bank that passed or had no gate.",
        )
    return asdict(Table("series", "Nightly runs", header, [_row(one, last_pass) for one in nights], notes))


def _row(night: Json, last_pass: str | None) -> Row:
    quoted, compared, scale = Quoted(**night["quoted"]), night["comparisons"], night["scale"]
    differences = [difference_cell(one, scale) for one in compared[:1] + compared[-1:]] or ["", ""]
    gate = "Unfinished" if night["status"] == "running" else GATES.get(night["outcome"], "First run")
    cells = [
        code_span(night["model"]),
        night["created_at"][:10],
        parts.estimate_cells(quoted, False, scale)[0],
    ]
    cells += [
        *differences,
        f"{night['scored']:,}",
        gate + ", the next reference" * (night["id"] == last_pass),
    ]
    return Row(night["id"], cells, "plain" if night["status"] == "running" else TONES[night["outcome"]])
