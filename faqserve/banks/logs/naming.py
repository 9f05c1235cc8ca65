"""Names that keep runs apart, and that recognise a run which a bank already has."""

from collections.abc import Sequence
from dataclasses import replace

from faqserve.banks.bank import Bank, HistoryRow

_NOT_TELLING = ("run", "model", "time", "partial", "settings", "conditions", "harness", "task_id")


def _distinct_name(row: HistoryRow, namesakes: Sequence[HistoryRow], taken: set[str]) -> str:
    """The model's name, with the least that tells this run from the others under it."""
    model, time = row.info.get("model", row.name), row.info.get("time", "")
    facts = [(name, value) for name, value in row.info.items() if name not in _NOT_TELLING]
    marks = [
        value if name == "dtype" else f"{name} {value}"
        for name, value in facts
        if all(other.info.get(name) != value for other in namesakes)
    ]
    for length in (10, 19):
        if time and all(other.info.get("time", "")[:length] != time[:length] for other in namesakes):
            marks.append(time[:length].replace("T", " "))
    names = [f"{model} ({mark})" for mark in (*marks, f"run {row.info['run']}")]
    return next((name for name in ([] if namesakes else [model]) + names if name not in taken), names[-1])


def name_runs(known: Sequence[HistoryRow], part: Bank) -> Bank:
    """The part, with its rows from logs named so that they can join the known rows."""
    by_run = {row.info["run"]: row.name for row in known if "run" in row.info and "harness" in row.info}
    taken = {row.name for row in known}
    by_model: dict[str, list[HistoryRow]] = {}
    for row in (*known, *part.rows):
        by_model.setdefault(row.info.get("model", row.name), []).append(row)
    rows = []
    for row in part.rows:
        if "run" in row.info and "harness" in row.info:
            run = row.info["run"]
            namesakes = [o for o in by_model[row.info.get("model", row.name)] if o.info.get("run") != run]
            row = replace(row, name=by_run.get(run) or _distinct_name(row, namesakes, taken))
        taken.add(row.name)
        rows.append(row)
    return replace(part, rows=tuple(rows))
