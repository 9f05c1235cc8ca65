"""Retiring questions, and bringing them back. A retired question's scores wait beside the bank, unused."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from faqserve.banks.bank import Bank, HistoryRow
from faqserve.banks.merging import join
from faqserve.errors import InputError, UnknownQuestionError
from faqserve.tables.spelling import listing


def retired_ids(bank: Bank | None) -> list[str]:
    return list(bank.retired.question_positions) if bank and bank.retired else []


def retire(bank: Bank, questions: Iterable[str]) -> Bank:
    """The bank without these questions. No session asks them and no score counts them, until `restore`."""
    if not (ids := _known(bank, questions)):
        return bank
    if bank.catalog or bank.factors:
        raise InputError("a public history keeps its questions: retire them in the bank that borrows from it")
    ids |= set(retired_ids(bank))
    whole = restore(bank)
    going = np.array([question.id in ids for question in whole.questions])
    if going.all():
        raise InputError("a bank must keep at least one question")
    gone = whole.with_questions(going)
    gone = gone.with_rows(np.flatnonzero(gone.cells.row_sizes).tolist())
    gone = replace(gone, rows=tuple(HistoryRow(row.name) for row in gone.rows), settings={})
    return replace(whole.with_questions(~going), retired=gone)


def restore(bank: Bank, questions: Iterable[str] | None = None) -> Bank:
    """The bank with these retired questions back, or with all of them, and with their history."""
    staying = set() if questions is None else set(retired_ids(bank)) - _known(bank, questions)
    if (gone := bank.retired) is None:
        return bank
    gone = gone.with_rows([n for n, row in enumerate(gone.rows) if row.name in bank.row_positions])
    return retire(join(bank, [("the retired questions", gone)]), staying)


def _known(bank: Bank, questions: Iterable[str]) -> set[str]:
    ids = {questions} if isinstance(questions, str) else set(questions)
    if unknown := ids - bank.question_positions.keys() - set(retired_ids(bank)):
        raise UnknownQuestionError(f"the bank has no question {listing(sorted(map(str, unknown)))}")
    return ids
