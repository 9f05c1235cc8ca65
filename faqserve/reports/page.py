"""A self-contained HTML report that opens with the finding. It has no script, and loads nothing."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from faqserve_client._views.model import ResultView, plain

CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
"""All that a report needs. Serve reports with this header."""

# Anything smaller is rounding error, and is shown as 0.
_ROUNDING_ERROR = 1e-12

Cell = str | int | float | bool | None
Rows = Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Chart:
    """A drawing from `charts.draw`. Its SVG is the only thing that enters a page unescaped."""

    svg: str
    caption: str
    narrow_svg: str
    """The same chart for a phone's width, with an SVG for each of its panels."""


@dataclass(frozen=True)
class DataTable:
    """A table of a report, whose numbers are formatted when it is shown."""

    header: Sequence[str]
    rows: Rows
    caption: str = ""
    folded: bool = False
    """Whether the reader opens the table by clicking its caption."""


Block = str | DataTable | Chart
"""One part of a section: a table, a chart, or a string, which is a paragraph."""


@dataclass(frozen=True)
class Section:
    """A part of a report under one heading."""

    title: str
    blocks: Sequence[Block]


def number(value: Cell, digits: int = 4) -> str:
    """Format a cell for people, with `digits` significant digits. A missing or infinite one is a dash."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or not math.isfinite(value):
        return "–"
    if abs(value) < _ROUNDING_ERROR:
        return "0"
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def percent(value: float | None, decimals: int = 1) -> str:
    """Format a fraction as a percentage. A missing or infinite one is a dash."""
    return "–" if value is None or not math.isfinite(value) else f"{value:z.{decimals}%}"


def span(low: float | None, high: float | None) -> str:
    """Format an interval as "LOW to HIGH", with enough digits to tell the ends apart, or as one number."""
    if low is None or high is None:
        return "–"
    if math.isclose(low, high, rel_tol=_ROUNDING_ERROR, abs_tol=_ROUNDING_ERROR):
        return number(low)
    digits = next((digits for digits in range(4, 12) if number(low, digits) != number(high, digits)), 12)
    return f"{number(low, digits)} to {number(high, digits)}"


def p_value(p: float | None) -> str:
    """Format a p-value with two digits, or as "< 0.0001"."""
    return "< 0.0001" if p is not None and p < 1e-4 else number(p, 2)


def text_columns(table: DataTable) -> list[bool]:
    """Return for each column whether it holds words and not numbers. The first always does."""

    def is_words(cell: Cell) -> bool:
        return isinstance(cell, str) and cell[:1].isalpha()

    return [i == 0 or any(is_words(row[i]) for row in table.rows) for i in range(len(table.header))]


def render_page(title: str, finding: str, sections: Iterable[Section], notes: Iterable[str] = ()) -> str:
    """Return a report as a page of HTML. `notes` are cautions, shown right under the finding."""
    environment = Environment(
        loader=PackageLoader("faqserve.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "text_columns": text_columns}
    environment.tests["chart"] = lambda block: isinstance(block, Chart)
    return environment.get_template("page.html").render(
        title=title, finding=finding, notes=list(notes), sections=sections, policy=CONTENT_SECURITY_POLICY
    )


def render_view(view: ResultView, sections: Iterable[Section]) -> str:
    """Return the HTML page for a session or a study: its view, and then further sections."""
    facts = [[fact.label, plain(fact.value), plain(fact.note)] for fact in (*view.figures, *view.facts)]
    facts.append(["Status", ", ".join(badge.text for badge in view.badges), ""])
    first = [Section("Result", [DataTable(["figure", "value", "note"], facts)])]
    for table in view.tables:
        rows = [list(map(plain, row.cells)) for row in table.rows]
        first.append(Section(table.title, [DataTable(table.header, rows), *map(plain, table.notes)]))
    finding = " ".join(filter(None, [view.headline, view.detail, view.next_step]))
    return render_page(plain(view.title), plain(finding), [*first, *sections], map(plain, view.notes))


def settings_table(settings: Mapping[str, object]) -> DataTable:
    """Return a table of settings and their values."""
    rows = [
        [name.replace("_", " "), "yes" if value is True else str(value)] for name, value in settings.items()
    ]
    return DataTable(["setting", "value"], rows)
