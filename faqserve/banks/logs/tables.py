"""Logs as the tables that the analyses take."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from faqserve.banks.bank import Bank, Scale
from faqserve.banks.logs.reading import read_logs
from faqserve.banks.logs.runs import LogChoice
from faqserve.banks.sampling import sampling_of
from faqserve.errors import InputError
from faqserve.tables.grid import text_array
from faqserve.tables.spelling import listing
from faqserve.tables.table import Table
from faqserve_client.formats.results import READERS


def _fair_runs(path: Path, choice: LogChoice) -> tuple[Bank, list[str]]:
    logs = read_logs([path], choice, None)
    bank, warnings = logs.bank, list(logs.warnings)
    if chosen := [row.name for row in bank.rows if row.origin == "session"]:
        warnings.append(f"left out {listing(chosen)}: adaptively chosen questions are no fair sample")
    if "average" in logs.files[0]:
        warnings.append("this analysis weighs all questions alike, unlike the task's macro average")
    bank = bank.with_rows([n for n, row in enumerate(bank.rows) if row.origin == "file"])
    if not bank.rows:
        raise InputError(f"{path}: {warnings[-1]}")
    return bank, warnings


def _table(path: Path, columns: dict[str, Any], warnings: list[str]) -> Table:
    arrays = tuple(columns.values())
    return Table(str(path), tuple(columns), arrays, np.arange(len(arrays[0])) + 1, warnings=tuple(warnings))


def scores_table(path: Path, choice: LogChoice) -> Table:
    """Read logs as a table for `compare`, with the columns system, item and score."""
    bank, warnings = _fair_runs(path, choice)
    rows = np.repeat(np.arange(len(bank.rows)), bank.cells.row_sizes)
    columns = {
        "system": text_array([row.name for row in bank.rows]).take(rows),
        "item": text_array([question.id for question in bank.questions]).take(bank.cells.columns),
        "score": pa.array((bank.scale.low + bank.cells.values * bank.scale.span).round(12)),
    }
    return _table(path, columns, warnings)


def prompts_table(path: Path, choice: LogChoice) -> Table:
    """Read one run's log as a table for `dependence`: text, group, successes and trials, which are its
    epochs.
    """
    bank, warnings = _fair_runs(path, choice)
    if len(bank.rows) > 1:
        raise InputError(f"{path} holds {len(bank.rows)} runs, and this analysis is of one: give its log")
    trials = bank.settings["epochs"] if bank.settings.get("reducer") == "mean" else 1
    if bank.settings["harness"] in READERS:
        trials = sampling_of(bank, 0).epochs or 1
        if trials % 1:
            raise InputError(f"{path}: its questions have unequal numbers of trials: give a table of them")
    positions, values = bank.cells.row(0)
    if bank.scale != Scale() and len(marks := np.unique(values)) == 2 and trials == 1:
        low, high = map(bank.scale.from_unit, marks)
        warnings.append(f"{path}: a score of {high:g} counts as a success, and one of {low:g} as a failure")
        values = (values == marks[1]).astype(np.float64)
    successes = (values * trials).round(9)
    if (successes != successes.round()).any() or (bank.scale != Scale() and trials > 1):
        raise InputError(
            f"{path}: this analysis counts successes, and {bank.settings['metric']!r} is graded. Choose a "
            "--metric that is right or wrong, or give a table of successes"
        )
    questions = [bank.questions[position] for position in positions]
    columns = {
        "text": text_array([question.text or "" for question in questions]),
        "group": text_array([question.group or "" for question in questions]),
        "successes": pa.array(successes),
        "trials": pa.array(np.full(len(questions), trials)),
    }
    return _table(path, columns, warnings)
