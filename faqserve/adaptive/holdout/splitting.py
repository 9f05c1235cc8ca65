"""Divides a bank into the history that a method may see and the models that it is tried on."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, Mask
from faqserve.banks.bank import Bank, Cells, HistoryRow
from faqserve.errors import InputError

SplitRule = Literal["auto", "date", "standard"]

# Questions that a tried model lacks are dropped for all. A model that would take more than this is not tried.
_LEAST_SHARE_OF_QUESTIONS = 0.7


class TooLittleHistoryError(InputError):
    """No model's row is complete enough to stand as the truth."""

    code = "too_little_history"


@dataclass(frozen=True, eq=False)
class Split:
    """A history, and the models that were held out of it."""

    rule: Literal["date", "standard", "test file"]
    history: Bank
    models: tuple[HistoryRow, ...]
    scores: Floats
    """A row for each of `models`, with no holes, on the questions of `history`."""
    dropped_questions: int


def split_bank(bank: Bank, rule: SplitRule = "auto", most_models: int = 60) -> Split:
    """Holds out the newest quarter of the models if they have dates, and else rows 3, 7, 11 and so on."""
    usable = usable_rows(bank)
    dated = sorted((bank.rows[row].date or "", row) for row in np.flatnonzero(usable) if bank.rows[row].date)
    first_new = dated[len(dated) * 3 // 4][0] if dated else ""
    if len(dated) >= max(4, usable.sum() / 2) and first_new == dated[0][0]:
        first_new = next((date for date, _ in dated if date > first_new), first_new)
    by_date = len(dated) >= max(4, usable.sum() / 2) and first_new > dated[0][0]
    if rule == "date" and not by_date:
        raise InputError(
            "a split by date needs release dates, not all the same, for at least half of the models"
        )
    if by_date and rule != "standard":
        held_out = [row for date, row in dated if date >= first_new]
        hidden = np.array([(row.date or "") >= first_new for row in bank.rows])
        spread = np.unique(np.linspace(0, len(held_out) - 1, most_models).round().astype(int))
        tried = np.array(held_out)[spread]
        return _split("date", bank.with_rows(np.flatnonzero(~hidden).tolist()), bank, tried)
    hidden = usable & (np.arange(len(bank.rows)) % 4 == 3)
    if not hidden.any():
        hidden[np.flatnonzero(usable)[-1:]] = True
    history = bank.with_rows(np.flatnonzero(~hidden).tolist())
    return _split("standard", history, bank, np.flatnonzero(hidden)[:most_models])


def split_with_test(bank: Bank, test: Bank, most_models: int = 60) -> Split:
    """Use the whole bank as history, and the rows of `test` as the held-out models."""
    if shared := [row.name for row in test.rows if row.name in bank.row_positions]:
        raise InputError(
            f"model {shared[0]!r} is in both the history and the test models, which would flatter us"
        )
    if test.scale != bank.scale:
        raise InputError("the history and the test models are on different scales")
    return _split(
        "test file", bank, test, np.flatnonzero([row.origin == "file" for row in test.rows])[:most_models]
    )


def usable_rows(bank: Bank) -> Mask:
    """Mark the rows that can stand as the truth: those from files that are nearly complete.

    A session's row is no random sample, and a sparse row's mean is not the model's score.
    """
    from_files = np.array([row.origin == "file" for row in bank.rows], dtype=bool)
    usable: Mask = from_files & (bank.cells.row_sizes >= _LEAST_SHARE_OF_QUESTIONS * len(bank.questions))
    return usable


def _split(
    rule: Literal["date", "standard", "test file"], history: Bank, source: Bank, rows: Integers
) -> Split:
    places = np.array([source.question_positions.get(question.id, -1) for question in history.questions])
    common, models, scores = np.ones(len(places), bool), [], []
    for row in rows.tolist():
        aligned = np.append(source.dense_row(row), np.nan)[places]
        narrowed = common & ~np.isnan(aligned)
        if narrowed.mean() >= _LEAST_SHARE_OF_QUESTIONS:
            common = narrowed
            models.append(source.rows[row])
            scores.append(aligned)
    if not models:
        raise TooLittleHistoryError(
            f"a backtest needs a model with scores on at least {_LEAST_SHARE_OF_QUESTIONS:.0%} of the "
            "history's questions, from a file and not from a session"
        )
    return Split(
        rule,
        with_questions(history, common),
        tuple(models),
        np.array(scores)[:, common],
        int((~common).sum()),
    )


with_questions = Bank.with_questions


def thinned(bank: Bank, share: float, seed: int) -> Bank:
    """The bank with only a random `share` of its scores left."""
    kept = np.random.default_rng([seed, 1]).random(len(bank.cells.values), dtype=np.float32) < share
    return replace(bank, cells=_with_cells(bank.cells, kept))


def _with_cells(cells: Cells, kept: Mask) -> Cells:
    starts = np.searchsorted(np.flatnonzero(kept), cells.starts).astype(np.int64)
    return Cells(starts, cells.columns[kept], cells.values[kept])
