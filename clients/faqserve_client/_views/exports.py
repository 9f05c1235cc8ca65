"""A table of results for other tools and for papers. Users' text stays text in each form."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from faqserve_client._views.markdown import escaped, pipe_table
from faqserve_client.errors import InputError
from faqserve_client.formats.questions import Record
from faqserve_client.formats.spreadsheets import WARNING_COLUMN, csv_lines

Format = Literal["csv", "markdown", "latex"]
Part = Literal["results", "questions"]

SUFFIXES: dict[Format, str] = {"csv": ".csv", "markdown": ".md", "latex": ".tex"}
_ROWS_ON_A_PAGE = 40
_SHORT_TEXT = 60
_IN_NOTES = (WARNING_COLUMN, "credit")
_FIGURES = ("estimate", "low", "high")
_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        # At the start of a row, these would be arguments of the line break before it.
        **{sign: f"{{{sign}}}" for sign in "[]*"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"},
    }
)


def _one_line(text: str) -> str:
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def _markdown(text: str) -> str:
    return escaped(_one_line(text))


def _latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", _one_line(text).translate(_LATEX))


@dataclass(frozen=True)
class Export(Record):
    """A table of results, with notes, which can be written as CSV, Markdown, LaTeX or a DataFrame.

    CSV and DataFrames keep every digit. Markdown and LaTeX round, and end with the notes.

    >>> print(Export(["model", "estimate"], [["a_b", 0.5]], []).to_markdown(), end="")
    | model | estimate |
    |---|--:|
    | a\\_b | 0.5000 |
    """

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    notes: Sequence[str]

    def to_frame(self) -> Any:
        """Return a pandas DataFrame, with the notes in its `attrs`."""
        try:
            import pandas as pd
        except ImportError:
            raise InputError("a DataFrame needs pandas: pip install pandas") from None
        frame = pd.DataFrame(list(self.rows), columns=list(self.columns))
        if "doc_id" in frame:
            frame["doc_id"] = frame["doc_id"].astype("Int64")
        frame.attrs["notes"] = list(self.notes)
        return frame

    def to_csv(self) -> str:
        """Return the table as CSV, with every digit and without the notes."""
        return "".join(csv_lines([self.columns, *self.rows], "\n"))

    def to_markdown(self) -> str:
        """Return the table as Markdown, rounded and followed by the notes."""
        columns = list(self._for_people())
        lines = zip(*([_markdown(cell) for cell in cells] for _, cells in columns), strict=True)
        table = pipe_table(next(lines), lines, [numeric for numeric, _ in columns])
        return "\n\n".join([table, *map(_markdown, self.notes)]) + "\n"

    def to_latex(self) -> str:
        """Return the table as a LaTeX `tabular` or, for many rows, a `longtable` of that package."""
        columns = list(self._for_people())
        kind = "tabular" if len(self.rows) <= _ROWS_ON_A_PAGE else "longtable"
        shape = "".join(
            "r" if numeric else "l" if max(map(len, cells)) <= _SHORT_TEXT else r"p{0.4\linewidth}"
            for numeric, cells in columns
        )
        lines = zip(*([_latex(cell) for cell in cells] for _, cells in columns), strict=True)
        header, *rows = (" & ".join(line) + r" \\" for line in lines)
        table = [f"\\begin{{{kind}}}{{{shape}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
        return "\n".join([*table, f"\\end{{{kind}}}", *(f"\n{_latex(note)}" for note in self.notes), ""])

    def render(self, format: Format) -> str:
        """Return the table in the named format: `csv`, `markdown` or `latex`."""
        forms = {"csv": self.to_csv, "markdown": self.to_markdown, "latex": self.to_latex}
        if format not in forms:
            raise InputError(f"the format must be csv, markdown or latex, not {format!r}")
        return forms[format]()

    def _for_people(self) -> Iterator[tuple[bool, list[str]]]:
        """Whether each column holds numbers, and its heading and cells. Empty columns are left out."""
        for place, name in enumerate(self.columns):
            values = [row[place] for row in self.rows]
            known = [value for value in values if value is not None]
            if name not in _IN_NOTES and (known or not values):
                numeric = all(type(value) in (int, float) for value in known)
                yield numeric, [name, *(_cell(value, name in _FIGURES) for value in values)]


def _cell(value: Any, is_figure: bool) -> str:
    if type(value) is float:
        return f"{value:z.4f}" if is_figure and not 0 < abs(value) < 1e-3 else f"{value:z.6g}"
    return "" if value is None else str(value)
