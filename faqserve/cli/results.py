"""Reading a program's results with the readers of history, for `run command` and `tell`."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from faqserve_client._waves.results import Line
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
    from faqserve.banks.layouts import Columns
    from faqserve.banks.logs.registry import format_at
    from faqserve.banks.logs.runs import LogChoice
    from faqserve.banks.reading import inspect_bank
    from faqserve.tables.reading import read_table

    files = list(files_under(path, ("",))) if path.is_dir() else [path]
    if any(map(format_at, files)):
        yield from _lines_of(path, inspect_bank(path, scale=scale, logs=LogChoice(metric=metric)), {})
        return
    for file in (file for file in files if file == path or file.suffix.lower() in _TABLES):
        table = read_table(file)
        read = inspect_bank(table, scale=scale, named=Columns(None, None, metric))
        yield from _lines_of(file, read, _bills_in(table, read.files[0].get("question_column")))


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
