"""Joining banks, and adding rows to one. Positions of existing questions and rows never move."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from faqserve.banks.appending import keeps_weights
from faqserve.banks.bank import Bank, Cells, HistoryRow, PublishedFactors, Question
from faqserve.banks.naming import attempt_at
from faqserve.banks.sampling import PREFIX, joined_info
from faqserve.errors import InputError, ScoreError, TableError, UnknownQuestionError
from faqserve_client.formats.cells import quote

_Scores = tuple[NDArray[np.int32], NDArray[np.float64]]


def append_rows(bank: Bank, rows: Iterable[tuple[HistoryRow, Mapping[str, float]]]) -> Bank:
    """The bank with more rows, each given with its scores in [0, 1] by question id."""
    history = list(bank.rows)
    names = set(bank.row_positions)
    scores = [bank.cells.row(position) for position in range(len(history))]
    for row, by_id in rows:
        if row.name in names:
            raise InputError(f"duplicate model {quote(row.name)}: the bank already has it")
        for id, score in by_id.items():
            if id not in bank.question_positions:
                raise UnknownQuestionError(f"the bank has no question {quote(id)}")
            if not 0 <= score <= 1:
                raise ScoreError(f"the score {score} of question {quote(id)} is outside [0, 1]")
        columns = np.array([bank.question_positions[id] for id in by_id], dtype=np.int32)
        names.add(row.name)
        history.append(row)
        scores.append(_ascending(columns, np.array(list(by_id.values()), dtype=np.float64)))
    return replace(bank, rows=tuple(history), cells=Cells.from_rows(scores))


def _ascending(columns: NDArray[np.int32], values: NDArray[np.float64]) -> _Scores:
    if (np.diff(columns) > 0).all():
        return columns, values
    order = np.argsort(columns, kind="stable")
    return columns[order], values[order]


def overlay(under: Question, over: Question, weight: float) -> Question:
    """The question with what `over` says of it, and for the rest what `under` does."""
    data = {**under.data, **over.data}
    return Question(under.id, over.text or under.text, over.group or under.group, weight, data)


def join(bank: Bank, parts: Sequence[tuple[str, Bank]]) -> Bank:
    """The bank with the questions and rows of other banks, each given with its file's name.

    One model may be spread over the parts, as with a file for each subject. A model that the
    bank already has must come with the same scores, so that sending a file twice changes nothing.
    Inspect's retry of a run takes the place of the attempt before it. What the bank knows of a question or a
    model stands, and the parts fill in the rest.
    """
    if not bank.questions and len(parts) == 1:
        return replace(parts[0][1], settings=parts[0][1].settings or bank.settings)
    questions = {question.id: question for question in bank.questions}
    weighed = set(questions if keeps_weights(bank) else ())
    for _, part in parts:
        for question in part.questions:
            if (known := questions.get(question.id)) is None:
                questions[question.id] = question
            else:
                weight = known.weight if question.id in weighed else question.weight
                questions[question.id] = overlay(question, known, weight)
        if keeps_weights(part):
            weighed.update(question.id for question in part.questions)
    positions = {id: position for position, id in enumerate(questions)}

    added: dict[str, tuple[str, HistoryRow, _Scores]] = {}
    for source, part in parts:
        moved = np.array([positions[question.id] for question in part.questions], dtype=np.int32)
        for position, row in enumerate(part.rows):
            columns, values = part.cells.row(position)
            columns = moved[columns]
            if row.name in added:
                earlier, first, (first_columns, first_values) = added[row.name]
                if np.isin(columns, first_columns).any():
                    cause = f"duplicate model {quote(row.name)}: {earlier} scores it on the same questions"
                    raise TableError(source, cause=cause)
                row = replace(first, date=first.date or row.date, info=joined_info(first.info, row.info))
                columns, values = np.append(first_columns, columns), np.append(first_values, values)
            added[row.name] = source, row, _ascending(columns, values)

    rows = list(bank.rows)
    scores = [bank.cells.row(position) for position in range(len(rows))]
    for name, (source, row, (columns, values)) in added.items():
        if name not in bank.row_positions:
            rows.append(row)
            scores.append((columns, values))
            continue
        place = bank.row_positions[name]
        old, (known_columns, known_values) = rows[place], scores[place]
        retried = attempt_at(row) and attempt_at(row) == attempt_at(old)
        if retried and row.info.get("time") != old.info.get("time"):
            if (len(values), row.info.get("time", "")) > (len(known_values), old.info.get("time", "")):
                rows[place], scores[place] = row, (columns, values)
            continue
        facts = {fact: text for fact, text in row.info.items() if not fact.startswith(PREFIX)}
        if "run" not in old.info and (facts.keys() - old.info.keys() or not old.date):
            rows[place] = replace(old, date=old.date or row.date, info={**facts, **old.info})
        if not (np.array_equal(columns, known_columns) and np.allclose(values, known_values, 0, 1e-12)):
            cause = f"duplicate model {quote(name)}: the bank has it with other scores. Rename it, or replace"
            raise TableError(source, cause=cause + " the bank")
    settings = bank.settings or next((part.settings for _, part in parts if part.settings), {})
    factors = _moved_factors([bank, *(part for _, part in parts)], positions)
    return Bank(
        tuple(questions.values()), tuple(rows), Cells.from_rows(scores), bank.scale, settings, factors
    )


def _moved_factors(banks: Sequence[Bank], positions: Mapping[str, int]) -> PublishedFactors | None:
    """Those of the first bank that has any."""
    for bank in banks:
        if bank.factors is not None:
            moved = np.zeros((len(positions), bank.factors.models.shape[1]), np.float32)
            moved[[positions[question.id] for question in bank.questions]] = bank.factors.questions
            return replace(bank.factors, questions=moved)
    return None
