"""Joining banks, and adding rows to one. Positions of existing questions and rows never move."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from faqserve.banks.appending import keeps_weights
from faqserve.banks.bank import Bank, Cells, HistoryRow, PublishedFactors, Question
from faqserve.banks.naming import attempt_at
from faqserve.banks.sampling import PREFIX, joined_info
from faqserve.errors import InputError, ScoreError, SettingsError, TableError, UnknownQuestionError
from faqserve_client.formats.cells import quote
from faqserve_client.formats.lm_eval_answers import LARGEST_MARGIN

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


def with_margins(bank: Bank, margins: Mapping[str, Mapping[str, float]]) -> Bank:
    """The bank with margins for some of its rows: by the row's name, and then by question id."""
    kept = dict(bank.margins)
    for name, by_id in margins.items():
        if name not in bank.row_positions:
            raise InputError(f"the bank has no model {quote(name)} for these margins")
        if by_id := checked_margins(bank, by_id, f"the margin of {quote(name)}"):
            kept[name] = np.full(len(bank.questions), np.nan, np.float32)
            kept[name][[bank.question_positions[id] for id in by_id]] = list(by_id.values())
    return replace(bank, margins=kept)


def topped_up(bank: Bank, name: str, scores: Mapping[str, float], margins: Mapping[str, float]) -> Bank:
    """The bank with a row's holes filled from these scores in [0, 1]. Once it has none, it is a full run."""
    position = bank.row_positions[name]
    holes = np.isnan(bank.dense_row(position))
    fresh = {id: score for id, score in scores.items() if holes[bank.question_positions[id]]}
    part = append_rows(Bank(bank.questions, (), Cells.from_rows([]), bank.scale), [(HistoryRow(name), fresh)])
    part = with_margins(part, {name: {id: margin for id, margin in margins.items() if id in fresh}})
    joined = replace(join(bank, [(name, part)]), retired=bank.retired)
    if len(fresh) < holes.sum():
        return joined
    row = bank.rows[position]
    full = HistoryRow(name, row.date, {fact: text for fact, text in row.info.items() if fact != "partial"})
    return replace(joined, rows=(*bank.rows[:position], full, *bank.rows[position + 1 :]))


def checked_margins(bank: Bank, margins: Mapping[str, float], what: str) -> dict[str, float]:
    """Check margins by question id, and clip them to the usual range. `what` names them in the error."""
    if not hasattr(margins, "items"):
        raise SettingsError(f"margins must map question ids to numbers, not be a {type(margins).__name__}")
    checked: dict[str, float] = {}
    for id, margin in margins.items():
        if not isinstance(id, str) or id not in bank.question_positions:
            raise UnknownQuestionError(f"{what} is for question {id!r}, which the bank does not have")
        if not isinstance(margin, Real) or margin != margin:
            raise ScoreError(f"{what} for question {id!r} is not a number: {margin!r}. Leave it out")
        checked[id] = float(max(-LARGEST_MARGIN, min(LARGEST_MARGIN, margin)))
    return checked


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
    bank already has must agree with the scores that it has, so that sending a file twice changes nothing.
    Its other scores fill the row's holes.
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
        _, new, had = np.intersect1d(columns, known_columns, assume_unique=True, return_indices=True)
        if not np.allclose(values[new], known_values[had], 0, 1e-12):
            cause = f"duplicate model {quote(name)}: the bank has it with other scores. Rename it, or replace"
            raise TableError(source, cause=cause + " the bank")
        fresh = np.delete(columns, new), np.delete(values, new)
        scores[place] = _ascending(np.append(known_columns, fresh[0]), np.append(known_values, fresh[1]))
    settings = bank.settings or next((part.settings for _, part in parts if part.settings), {})
    banks = [bank, *(part for _, part in parts)]
    further = _moved_factors(banks, positions), _moved_margins(banks, positions)
    return Bank(
        tuple(questions.values()), tuple(rows), Cells.from_rows(scores), bank.scale, settings, *further
    )


def _moved_margins(banks: Sequence[Bank], positions: Mapping[str, int]) -> dict[str, NDArray[np.float32]]:
    """Join the banks' margins, laid out on the joined questions.

    A log that is added again brings the margins that an earlier release did not keep.
    """
    margins: dict[str, NDArray[np.float32]] = {}
    for bank in banks:
        moved = [positions[question.id] for question in bank.questions] if bank.margins else []
        for name, row_margins in bank.margins.items():
            known = margins.setdefault(name, np.full(len(positions), np.nan, np.float32))
            known[moved] = np.where(np.isnan(row_margins), known[moved], row_margins)
    return margins


def _moved_factors(banks: Sequence[Bank], positions: Mapping[str, int]) -> PublishedFactors | None:
    """Those of the first bank that has any."""
    for bank in banks:
        if bank.factors is not None:
            moved = np.zeros((len(positions), bank.factors.models.shape[1]), np.float32)
            moved[[positions[question.id] for question in bank.questions]] = bank.factors.questions
            return replace(bank.factors, questions=moved)
    return None
