"""A session's draws as a spreadsheet."""

import csv
import io
from collections.abc import Sequence

from faqserve.service.views import View

FIRST_COLUMNS = ("index", "question", "group", "score", "baseline_score", "late")


def _cell(value: object) -> object:
    # A spreadsheet would run such text as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def draws_csv(draws: Sequence[View]) -> bytes:
    """Leaves out the sums by group, which only the JSON form has room for."""
    columns = [
        name for name in dict.fromkeys([*FIRST_COLUMNS, *(draws[0] if draws else ())]) if name != "groups"
    ]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(draw.get(name)) for name in columns] for draw in draws)
    return text.getvalue().encode()
