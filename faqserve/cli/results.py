"""Reading a program's results with the readers of history, for `run command` and `tell`."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from faqserve_client._waves.results import Line, failure_mark
from faqserve_client.errors import InputError
from faqserve_client.formats.sniffing import files_under
from faqserve_client.types import CAPS, Json

if TYPE_CHECKING:
    from faqserve.banks.inspection import Inspection
    from faqserve.tables.table import Table

_TABLES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx")


def read_as_history(paths: Sequence[Path], metric: str | None, scale: Sequence[float]) -> list[Line]:
    """Return a line for each question that these tables or logs have one model's score on."""
    from faqserve import errors

    try:
        return [line for path in paths for line in _lines_at(path, metric, (scale[0], scale[1]))]
    except errors.InputError as error:
        raise InputError(str(error)) from None


def _lines_at(path: Path, metric: str | None, scale: tuple[float, float]) -> Iterator[Line]:
    from faqserve.banks.logs.registry import format_at
    from faqserve.banks.logs.runs import LogChoice
    from faqserve.banks.reading import inspect_bank
    from faqserve.tables.reading import read_table

    files = list(files_under(path, ("",))) if path.is_dir() else [path]
    if any(map(format_at, files)):
        yield from _lines_of(path, inspect_bank(path, scale=scale, logs=LogChoice(metric=metric)), {})
        return
    for file in (file for file in files if file == path or file.suffix.lower() in _TABLES):
        yield from _lines_in(file, read_table(file), metric, scale)


def _lines_in(file: Path, table: "Table", metric: str | None, scale: tuple[float, float]) -> Iterator[Line]:
    """Yield a line for each call of a table that gave no score, and then one for each scored question."""
    import numpy as np

    from faqserve.banks.layouts import Columns
    from faqserve.banks.reading import inspect_bank
    from faqserve.tables import headers

    question, failed = table.find(*headers.QUESTION), table.find("failed", besides=[metric])
    if question and failed:
        marks = np.array([failure_mark(text) is not False for text in table.texts(failed)], dtype=bool)
        score, error = table.find(*([metric] if metric else headers.SCORE)), table.find("error")
        for row in np.flatnonzero(marks).tolist():
            id, mark = table.cell(question, row), table.cell(failed, row)
            record = {"id": id, "failed": mark, "error": error and table.cell(error, row)}
            record["score"] = (score and table.cell(score, row)) or None
            bill = _bills_in(table.take(np.array([row])), question).get(id, {})
            yield f"{file}, line {table.lines[row]}", record | bill
        if marks.all():
            return
        table = table.take(np.flatnonzero(~marks))
    read = inspect_bank(table, scale=scale, named=Columns(None, None, metric))
    bills = _bills_in(table, read.files[0].get("question_column"))
    lines = list(_lines_of(file, read, bills))
    scored = {record["id"] for _, record in lines}
    yield from ((str(file), {"id": id, **bill}) for id, bill in bills.items() if id and id not in scored)
    yield from lines


def _lines_of(path: Path, read: "Inspection", bills: dict[str, Json]) -> Iterator[Line]:
    bank = read.bank
    if len(bank.rows) > 1:
        first, second, *_ = (row.name for row in bank.rows)
        raise InputError(f"{path}: it has the scores of {first!r} and of {second!r}: name one with --metric")
    for column, value in zip(*bank.cells.row(0), strict=True):
        id = bank.questions[column].id
        yield str(path), {"id": id, "score": bank.scale.from_unit(float(value)), **bills.get(id, {})}


def _bills_in(table: "Table", question_column: str | None) -> dict[str, Json]:
    """Sum a table's columns `cost` and `tokens` by question."""
    bills: dict[str, Json] = {}
    for name in CAPS:
        if question_column and (column := table.find(name)):
            for id, amount in zip(table.texts(question_column), table.numbers(column), strict=True):
                if not math.isnan(amount):
                    bill = bills.setdefault(id.strip(), {})
                    bill[name] = bill.get(name, 0) + float(amount)
    return bills
