"""Several samples of one question in a long table: as a list in a cell, or as rows with no number."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from faqserve.tables import limits
from faqserve.tables.table import Table, is_text

_LIST = re.compile(r"\s*\[(.*)\]\s*", re.DOTALL)


def listed_samples(table: Table, column: str) -> tuple[Table, NDArray[np.int64]] | None:
    """Take a column's lists apart, as JSON, Python or NumPy writes them. None means that it has no list.

    Returns a table of that column with a row for each sample, and the row that each came from.
    """
    if not is_text(table.array(column)):
        return None
    codes, spellings = table.levels(column, exact=True)
    if not any(map(_LIST.fullmatch, spellings)):
        return None
    samples = [*map(_samples, spellings), []]
    counts = np.array(list(map(len, samples)))[codes]
    limits.check_limit(table.source, int(counts.sum()), limits.MAX_OBJECTS, "samples in lists")
    rows = np.repeat(np.arange(len(table)), counts)
    cells = pa.array([sample for code in codes for sample in samples[code]], pa.large_string())
    return replace(table, columns=(column,), arrays=(cells,), lines=table.lines[rows], typed={}), rows


def _samples(cell: str) -> list[str]:
    if not (found := _LIST.fullmatch(cell)):
        return [cell]
    items = found[1].split(",") if "," in found[1] else found[1].split()
    return [item.strip().strip("\"'") for item in items]


def why_no_samples(
    table: Table, others: Sequence[str], models: NDArray[np.int32], places: NDArray[np.int64]
) -> str | None:
    """Say why rows that share a model and a question cannot be taken for samples. None means that they can.

    A slip repeats some questions and not the others. An experiment has a column that tells the rows apart.

    Args:
        others: The columns that have no role.
        models: For each row, the number of its model.
        places: For each row, one number for its model and its question.
    """
    _, firsts, cells, counts = np.unique(places, return_index=True, return_inverse=True, return_counts=True)
    model_of_cell = models[firsts]
    questions = np.bincount(model_of_cell)
    mean_counts = np.bincount(model_of_cell, counts) / np.maximum(questions, 1)
    repeated = mean_counts > 1
    if (counts != mean_counts[model_of_cell]).any() or (questions[repeated] < 2).any():
        return (
            "Repeats need a column such as `seed` that tells them apart, or the same number for each question"
        )
    for name in others:
        codes = table.levels(name)[0].astype(np.int64) + 1
        in_cell = np.bincount(np.unique(cells * (len(table) + 1) + codes) // (len(table) + 1))
        in_model = np.bincount(np.unique(models * np.int64(len(table) + 1) + codes) // (len(table) + 1))
        uneven = np.bincount(model_of_cell, in_cell != in_model[model_of_cell]) > 0
        if ((in_model > 1) & ~uneven).any():
            return (
                f"{name!r} tells them apart: give it as --model-column, or call it `seed` to average over it"
            )
    return None
