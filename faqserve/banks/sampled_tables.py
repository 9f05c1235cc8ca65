"""What a table of history shows of how its models were sampled."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faqserve.banks.sampling import Sampling, stated
from faqserve.tables import headers
from faqserve.tables.table import Table


def sampling_columns(table: Table) -> list[str]:
    """The columns that say whether a model was sampled, and how often. Their values must fit."""
    counts = [name for name in map(table.find, headers.EPOCHS) if name]
    counts = [name for name in counts if not (table.loose_numbers(name)[0] < 1).any()]
    return [name for name in (*map(table.find, headers.SAMPLED), *counts) if name]


def long_sampling(
    table: Table,
    others: Sequence[str],
    model_of_line: NDArray[np.int32],
    models: int,
    model_of_cell: NDArray[np.int64],
    firsts: NDArray[np.int64],
    scores: NDArray[np.float64],
) -> list[Sampling]:
    """Work out from a long table how each model was sampled.

    For each model. The scores come by model and question, and each cell's repeats start at `firsts`.
    """
    facts: list[dict[str, str]] = [{} for _ in range(models)]
    for column in (*sampling_columns(table), table.find(*headers.TEMPERATURE)):
        if column is not None and column in others:
            # Where a model's lines disagree, the noisiest stands: the fewest samples, or the most heat.
            counts = column in map(table.find, headers.EPOCHS)
            numbers = np.full(models, np.nan)
            (np.fmin if counts else np.fmax).at(numbers, model_of_line, table.loose_numbers(column)[0])
            for model_facts, number in zip(facts, numbers.tolist(), strict=True):
                model_facts[column] = str(number)
    if len(firsts) == len(scores) and not any(facts):
        return [Sampling()] * models
    starts = np.searchsorted(model_of_cell, np.arange(models + 1))
    ends = np.append(firsts, len(scores))
    return [
        _of_one_model(model_facts, scores[ends[first] : ends[last]], ends[first:last] - ends[first])
        for model_facts, first, last in zip(facts, starts, starts[1:], strict=False)
    ]


def _of_one_model(facts: dict[str, str], scores: NDArray[np.float64], firsts: NDArray[Any]) -> Sampling:
    told = stated(facts, scores)
    if len(firsts) == len(scores):
        return told
    differ = (np.maximum.reduceat(scores, firsts) > np.minimum.reduceat(scores, firsts)).any()
    epochs = round(float(1 / np.mean(1 / np.diff(firsts, append=len(scores)))), 2)
    return replace(told, sampled=bool(differ) or told.sampled, epochs=epochs, averaged=True)
