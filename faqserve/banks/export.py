"""A bank as tables for other tools. The archive is the form that loses nothing."""

import io
import json
from collections.abc import Mapping
from itertools import chain
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from faqserve.banks.bank import Bank
from faqserve.errors import SettingsError
from faqserve.tables import limits
from faqserve_client.formats.cells import as_text
from faqserve_client.formats.spreadsheets import csv_lines

Format = Literal["csv", "parquet"]


def write_history(bank: Bank, format: Format = "csv", layout: Literal["wide", "long"] = "long") -> bytes:
    """Write a bank's scores, on its own scale, as the bytes of a CSV or a Parquet file."""
    if layout not in ("wide", "long"):
        raise SettingsError(f"the layout must be wide or long, not {layout!r}")
    names = pa.array([row.name for row in bank.rows], pa.string())
    dates = pa.array([row.date for row in bank.rows], pa.string())
    ids = [question.id for question in bank.questions]
    rows = np.repeat(np.arange(len(bank.rows)), bank.cells.row_sizes)
    scores = bank.scale.low + bank.cells.values * bank.scale.span
    if bank.scale.span != 1:
        # Undo the rounding of the trip through [0, 1], so that a 7 comes back as 7.
        scores = scores.round(12)
    dated = dates.null_count < len(dates)
    if layout == "long":
        columns = {"model": names.take(rows), "question": pa.array(ids, pa.string()).take(bank.cells.columns)}
        columns["score"] = pa.array(scores)
        return _write(columns | ({"date": dates.take(rows)} if dated else {}), format)
    limits.check_shape("the wide table", len(bank.rows), len(ids))
    matrix = np.full((len(ids), len(bank.rows)), np.nan)
    matrix[bank.cells.columns, rows] = scores
    columns = {"model": names} | ({"date": dates} if dated else {})
    if clashes := columns.keys() & set(ids):
        raise SettingsError(f"a question is named {clashes.pop()!r}, so the layout must be long")
    return _write(columns | {id: pa.array(matrix[i], from_pandas=True) for i, id in enumerate(ids)}, format)


def write_questions(bank: Bank, format: Format = "csv") -> bytes:
    """Write a bank's questions as the bytes of a CSV or a Parquet file."""
    questions = bank.questions
    payloads = [json.dumps(dict(question.data)) if question.data else None for question in questions]
    columns = {
        "question_id": pa.array([question.id for question in questions], pa.string()),
        "text": pa.array([question.text for question in questions], pa.large_string()),
        "group": pa.array([question.group for question in questions], pa.string()),
        "weight": pa.array(bank.weights),
        "data": pa.array(payloads, pa.large_string()),
    }
    return _write(columns, format)


def _write(columns: Mapping[str, Any], format: Format) -> bytes:
    if format == "parquet":
        content = io.BytesIO()
        pq.write_table(pa.table(columns), content, compression="zstd")
        return content.getvalue()
    if format != "csv":
        raise SettingsError(f"the format must be csv or parquet, not {format!r}")
    rows = chain([columns], zip(*map(_spell, columns.values()), strict=True))
    content = io.BytesIO()
    content.writelines(map(str.encode, csv_lines(rows, "\n")))
    return content.getvalue()


def _spell(array: Any) -> list[str]:
    encoded = array.dictionary_encode(null_encoding="encode")
    spellings = [as_text(value) for value in encoded.dictionary.to_pylist()]
    return list(np.array(spellings, dtype=object)[encoded.indices.to_numpy()])
