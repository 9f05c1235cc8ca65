"""Logs as the tables that the analyses take."""

import json
from dataclasses import replace
from pathlib import Path

from faqserve.banks.bank import Bank, Scale
from faqserve.banks.logs.reading import read_logs
from faqserve.banks.logs.runs import LogChoice
from faqserve.banks.records import read_records
from faqserve.banks.spelling import listing
from faqserve.banks.table import Table
from faqserve.errors import InputError


def _fair_runs(path: Path, choice: LogChoice) -> tuple[Bank, list[str]]:
    logs = read_logs([path], choice, Scale())
    bank, warnings = logs.bank, logs.warnings
    if chosen := [row.name for row in bank.rows if row.origin == "session"]:
        warnings.append(f"left out {listing(chosen)}: adaptively chosen questions are no fair sample")
    if "average" in logs.reading:
        warnings.append("this analysis weighs all questions alike, unlike the task's macro average")
    bank = bank.with_rows([n for n, row in enumerate(bank.rows) if row.origin == "file"])
    if not bank.rows:
        raise InputError(f"{path}: {warnings[-1]}")
    return bank, warnings


def _table(path: Path, records: list[dict[str, object]], warnings: list[str]) -> Table:
    table = read_records(str(path), "\n".join(map(json.dumps, records)), "utf-8")
    return replace(table, warnings=tuple(warnings))


def scores_table(path: Path, choice: LogChoice) -> Table:
    """The columns system, item and score."""
    bank, warnings = _fair_runs(path, choice)
    records: list[dict[str, object]] = [
        {"system": row.name, "item": bank.questions[column].id, "score": float(score)}
        for position, row in enumerate(bank.rows)
        for column, score in zip(*bank.cells.row(position), strict=True)
    ]
    return _table(path, records, warnings)


def prompts_table(path: Path, choice: LogChoice) -> Table:
    """The columns text, group, successes and trials, of one run. Inspect's epochs are the trials."""
    bank, warnings = _fair_runs(path, choice)
    if len(bank.rows) > 1:
        raise InputError(f"{path} holds {len(bank.rows)} runs, and this analysis is of one: give its log")
    trials = bank.settings["epochs"] if bank.settings.get("reducer") == "mean" else 1
    records: list[dict[str, object]] = [
        {
            "text": bank.questions[column].text,
            "group": bank.questions[column].group,
            "successes": round(float(score) * trials, 9),
            "trials": trials,
        }
        for column, score in zip(*bank.cells.row(0), strict=True)
    ]
    return _table(path, records, warnings)
