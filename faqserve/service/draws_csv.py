"""A session's draws as a spreadsheet."""

from collections.abc import Sequence

from faqserve.service.views import View
from faqserve_client.formats.spreadsheets import csv_lines

FIRST_COLUMNS = ("index", "question", "group", "score", "baseline_score", "late")


def draws_csv(draws: Sequence[View]) -> bytes:
    """Leaves out the sums by group, which only the JSON form has room for."""
    columns = [
        name for name in dict.fromkeys([*FIRST_COLUMNS, *(draws[0] if draws else ())]) if name != "groups"
    ]
    rows = ([draw.get(name) for name in columns] for draw in draws)
    return "".join(csv_lines([columns, *rows])).encode()
