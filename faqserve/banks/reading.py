"""From files to a bank."""

import math
import os
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa

from faqserve.banks.appending import align, cautions, respell, unrelated
from faqserve.banks.archive import is_archive, load_bank
from faqserve.banks.bank import Bank, Cells, Question, Scale
from faqserve.banks.folders import name_by_folders
from faqserve.banks.inspection import Inspection
from faqserve.banks.layouts import USUAL_COLUMNS, Columns, Layout, read_history
from faqserve.banks.logs.reading import read_logs
from faqserve.banks.logs.registry import format_of, is_log
from faqserve.banks.logs.runs import LogChoice
from faqserve.banks.merging import join, overlay
from faqserve.banks.questions import read_questions
from faqserve.banks.retiring import restore, retire, retired_ids
from faqserve.errors import InputError, SettingsError, TableError
from faqserve.tables import limits
from faqserve.tables.reading import TableSource, read_table
from faqserve.tables.sources import Upload, load
from faqserve.tables.spelling import listing
from faqserve.tables.table import Table
from faqserve_client.formats.sniffing import UPLOAD_ADVICE

Histories: TypeAlias = "TableSource | Sequence[TableSource]"

_TOGETHER = "together with the files before it"
_BYTES_PER_NAME = 500
"""Roughly what a column or a question takes in memory, beside its cells."""


def read_bank(
    *history: Histories,
    questions: "TableSource | None" = None,
    scale: tuple[float, float] | Scale | None = None,
    layout: Layout = "auto",
    base: Bank | None = None,
    task: str | None = None,
    metric: str | None = None,
    filter: str | None = None,
    model_column: str | None = None,
    question_column: str | None = None,
    score_column: str | None = None,
) -> Bank:
    """Read a bank: earlier models' scores on a benchmark, and optionally the questions themselves.

    Args:
        history: Paths or DataFrames, wide (a row for each model) or long (model, question, score).
            A path may also be a harness's log, or a folder of them.
        questions: A table of ids with their text, group, weight and any payload.
        scale: The lowest and the highest possible score, if they are not 0 and 1.
        layout: Overrides the guess between wide and long.
        base: A bank to append to. Its scale applies.
        task, metric, filter: Which scores to take from logs, where they hold several.
        model_column, question_column, score_column: The tables' columns, where their names are unusual.
    """
    logs = LogChoice(task, metric, filter, base.settings if base else {})
    named = Columns(model_column, question_column, score_column)
    return inspect_bank(
        *history, questions=questions, scale=scale, layout=layout, base=base, logs=logs, named=named
    ).bank


def inspect_bank(
    *history: Histories,
    questions: "TableSource | None" = None,
    scale: tuple[float, float] | Scale | None = None,
    layout: Layout = "auto",
    base: Bank | None = None,
    logs: LogChoice | None = None,
    named: Columns = USUAL_COLUMNS,
) -> Inspection:
    """`read_bank`, with an account of how each file was read."""
    if layout not in ("auto", "wide", "long"):
        raise SettingsError(f"the layout must be auto, wide or long, not {layout!r}")
    sources = [one for given in history for one in (given if isinstance(given, list | tuple) else [given])]
    if not sources and questions is None:
        raise InputError("give at least one file of history, or a questions file")
    # Files are compared with all that the bank has ever had, and what was retired stays so.
    retired, base = retired_ids(base), base and restore(base)
    logs = logs or LogChoice()
    log_paths = [Path(str(source)) for source in sources if is_log(source)]
    if not log_paths:
        logs.refuse_without_logs()
    others = [source for source in sources if not is_log(source)]
    opened = _open_all(others)
    archives = [part.bank for part in opened if isinstance(part, Inspection)]
    has_tables = len(archives) < len(opened)
    if not has_tables and (named.model or named.score or (named.question and questions is None)):
        raise SettingsError(
            "columns are named for tables of history, and no file is one. For logs, use --metric"
        )
    scale = _settle_scale(scale, [base, *archives] if base else archives)
    from_logs = [read_logs(log_paths, logs, scale)] if log_paths else []
    runs = from_logs[0].logs if from_logs else {}

    files: list[dict[str, Any]] = []
    warnings: list[str] = []
    parts: list[tuple[str, Bank]] = []
    asked = base.question_positions if base else {}
    reads = []
    while opened:
        # A table is as large as its bank, so each is let go once it has been read.
        read = opened.pop(0)
        reads.append(
            read if isinstance(read, Inspection) else read_history(read, scale, layout, named, asked)
        )
    for read in (*name_by_folders(reads, list(map(_path_of, others))), *from_logs):
        files += read.files
        warnings += read.warnings
        name = files[-1]["name"]
        retired += [id for id in retired_ids(read.bank) if id not in asked]
        part = align(restore(read.bank), [*([base] if base else []), *(bank for _, bank in parts)])
        if base:
            warnings += cautions(name, base, part)
        elif parts:
            warnings += unrelated(name, parts[0][1], part)
        parts.append((name, part))
    pa.default_memory_pool().release_unused()

    bank = base or Bank((), (), Cells.from_rows([]), scale)
    if questions is None:
        return Inspection(retire(join(bank, parts), retired), tuple(files), tuple(warnings), runs)
    table = read_table(questions, holds_scores=False)
    # The questions file may call its ids otherwise than the history does.
    id_column = (table.find if has_tables else table.column)(named.question) if named.question else None
    found_questions, reading = read_questions(table, warnings, id_column)
    files.append({"name": table.source, **table.format, "rows": len(table), **reading})
    known = [bank, *(part for _, part in parts)]
    listed = {question.id: question for question in respell(found_questions, known)}
    scored = dict.fromkeys(question.id for each in known for question in each.questions)
    warnings += [*table.warnings, *_compare_ids(table.source, list(listed.values()), list(scored))]
    # The file sets the order of new questions, and each field that it gives replaces the bank's.
    order = Bank(tuple(map(Question, listed)), (), Cells.from_rows([]), scale)
    bank = join(bank, [(table.source, order), *parts])
    pairs = ((old, listed.get(old.id, old)) for old in bank.questions)
    described = (overlay(old, new, (new if reading["weight_column"] else old).weight) for old, new in pairs)
    return Inspection(
        retire(replace(bank, questions=tuple(described)), retired), tuple(files), tuple(warnings), runs
    )


def _path_of(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        # A link keeps its own name, since a cache of downloads calls its files by their hashes.
        return os.path.normpath(Path(source).absolute())
    return source.name if isinstance(source, Upload) else ""


def _open_all(sources: Sequence[Any]) -> list[Table | Inspection]:
    """Files that are read together are in memory together, so they share the limits of one."""
    opened: list[Table | Inspection] = []
    cells = size = 0
    for source in sources:
        opened.append(part := _open(source))
        if len(sources) == 1:
            break
        if isinstance(part, Inspection):
            name = part.files[0]["name"]
            cells += len(part.bank.cells.values)
            size += sum(_BYTES_PER_NAME + len(question.text or "") for question in part.bank.questions)
        else:
            name = part.source
            cells += part.size
            size += sum(_BYTES_PER_NAME + array.nbytes for array in part.arrays)
        limits.check_limit(name, cells, limits.MAX_CELLS, f"cells {_TOGETHER}")
        limits.check_limit(name, size, 2 * limits.MAX_UNPACKED_BYTES, f"bytes {_TOGETHER}")
    return opened


def _open(source: Any) -> Table | Inspection:
    if isinstance(source, str | os.PathLike | Upload):
        source = load(source)
        if format_of(source.name, source.content):
            raise TableError(source.name, cause=f"{UPLOAD_ADVICE}, as the harness wrote it")
        if is_archive(source):
            bank = load_bank(source.content, source.name, uploaded=True)
            account = {"name": source.name, "format": "faqbank", "layout": "archive", "rows": len(bank.rows)}
            return Inspection(bank, (account,), ())
    return read_table(source, header_is_enough=True)


def _settle_scale(declared: tuple[float, float] | Scale | None, banks: Sequence[Bank]) -> Scale:
    scales = [bank.scale for bank in banks]
    if declared is not None:
        try:
            low, high = astuple(declared) if isinstance(declared, Scale) else map(float, declared)
        except (TypeError, ValueError):
            low = high = math.nan
        if not 0 < high - low < math.inf:
            raise SettingsError(f"a scale is its lowest score and then its highest, not {declared!r}")
        scales.append(Scale(low, high))
    if len(set(scales)) > 1:
        ranges = " and ".join(f"[{scale.low:g}, {scale.high:g}]" for scale in dict.fromkeys(scales))
        raise SettingsError(f"one bank cannot have the scales {ranges}")
    return scales[0] if scales else Scale()


def _compare_ids(source: str, listed: Sequence[Question], scored: Sequence[str]) -> list[str]:
    ids = dict.fromkeys(question.id for question in listed)
    unlisted = [id for id in scored if id not in ids]
    if scored and len(unlisted) == len(scored):
        cause = f"its ids ({listing(list(ids), 3)}) match none in the history ({listing(scored, 3)})"
        raise TableError(source, cause=cause)
    warnings = []
    if unlisted:
        warnings.append(f"{source}: does not list these questions of the history: {listing(unlisted)}")
    known = set(scored)
    if scored and (unscored := [id for id in ids if id not in known]):
        warnings.append(f"{source}: these questions have no history: {listing(unscored)}")
    return warnings
