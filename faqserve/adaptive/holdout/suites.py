"""Holds the same models out of every task's history."""

from collections.abc import Mapping

from faqserve.adaptive.holdout.splitting import (
    Split,
    TooLittleHistoryError,
    split_bank,
    split_with_test,
    usable_rows,
)
from faqserve.banks.bank import Bank

_FEWEST_SHARED = 8


def split_suite(banks: Mapping[str, Bank], most_models: int = 60) -> tuple[dict[str, Split], bool]:
    """Each task's split, and whether their rows are the same models in the same order.

    Of the models that every task has, numbers 3, 7, 11 and so on are held out. With too few such models, each
    task holds out its own, and those leave the other histories too.
    """
    usable = [{bank.rows[row].name for row in usable_rows(bank).nonzero()[0]} for bank in banks.values()]
    shared = [
        row.name
        for row in next(iter(banks.values())).rows
        if all(row.name in names_in_task for names_in_task in usable)
    ]
    tried = dict.fromkeys(banks, shared[3::4])
    if len(shared) < _FEWEST_SHARED:
        tried = {task: _own_held_out(task, bank) for task, bank in banks.items()}
    hidden, splits = {name for names in tried.values() for name in names}, {}
    for task, bank in banks.items():
        history = bank.with_rows([place for place, row in enumerate(bank.rows) if row.name not in hidden])
        test = bank.with_rows([bank.row_positions[name] for name in tried[task]])
        splits[task] = split_with_test(history, test, most_models)
    return splits, len({tuple(row.name for row in split.models) for split in splits.values()}) == 1


def _own_held_out(task: str, bank: Bank) -> list[str]:
    try:
        return [row.name for row in split_bank(bank).models]
    except TooLittleHistoryError as error:
        raise TooLittleHistoryError(f"task {task!r}: {error}") from None
