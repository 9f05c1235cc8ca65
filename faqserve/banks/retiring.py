"""Retiring questions, and bringing them back. A retired question's scores wait beside the bank, unused."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from faqserve.banks.bank import Bank, Cells, HistoryRow, Question
from faqserve.banks.merging import join
from faqserve.errors import InputError, UnknownQuestionError
from faqserve.tables.spelling import listing
from faqserve_client.formats.identity import differences


def retired_ids(bank: Bank | None) -> list[str]:
    """The ids of a bank's retired questions."""
    return list(bank.retired.question_positions) if bank and bank.retired else []


def retire(bank: Bank, questions: Iterable[str]) -> Bank:
    """Return the bank without the questions that have these ids.

    No session asks them and no score counts them. Their scores are kept, and `restore` brings them back.
    """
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
    """Return the bank with the retired questions that have these ids back, or with all of them."""
    staying = set() if questions is None else set(retired_ids(bank)) - _known(bank, questions)
    if (gone := bank.retired) is None:
        return bank
    gone = gone.with_rows([n for n, row in enumerate(gone.rows) if row.name in bank.row_positions])
    return retire(join(bank, [("the retired questions", gone)]), staying)


def keep_retired(bank: Bank, earlier: Bank) -> Bank:
    """The bank that replaces `earlier`, with the same questions retired, and with their scores.

    An id whose text has changed is another question, and a bank that shares no question another benchmark.
    The new bank's own scores stand. Earlier ones fill its holes, if they were made in the same way.
    """
    if (gone := earlier.retired) is None or bank.catalog or bank.factors:
        return bank
    whole = restore(bank)
    texts = {question.id: question.text for question in whole.questions}

    def is_reworded(question: Question) -> bool:
        return bool(question.text) and texts.get(question.id) not in (None, question.text)

    if not any(one.id in texts and not is_reworded(one) for one in (*earlier.questions, *gone.questions)):
        return bank
    gone = gone.with_questions(np.array([not is_reworded(question) for question in gone.questions]))
    alike = earlier.scale == bank.scale and not differences(earlier.settings, bank.settings)
    gone = gone.with_rows([n for n, row in enumerate(gone.rows) if alike and row.name in whole.row_positions])
    places = np.array(
        [whole.question_positions.get(question.id, -1) for question in gone.questions], dtype=int
    )
    in_holes = []
    for position, row in enumerate(gone.rows):
        columns, values = gone.cells.row(position)
        is_hole = np.isin(places[columns], whole.cells.row(whole.row_positions[row.name])[0], invert=True)
        in_holes.append((columns[is_hole], values[is_hole]))
    joined = join(whole, [("the retired questions", replace(gone, cells=Cells.from_rows(in_holes)))])
    return retire(joined, [*retired_ids(bank), *gone.question_positions])


def _known(bank: Bank, questions: Iterable[str]) -> set[str]:
    ids = {questions} if isinstance(questions, str) else set(questions)
    if unknown := ids - bank.question_positions.keys() - set(retired_ids(bank)):
        raise UnknownQuestionError(f"the bank has no question {listing(sorted(map(str, unknown)))}")
    return ids
