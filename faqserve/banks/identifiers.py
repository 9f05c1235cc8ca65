"""A table's columns as the models and the questions that they name."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faqserve.banks import headers, limits
from faqserve.banks.bank import Question
from faqserve.banks.spelling import loose_number, quote
from faqserve.banks.table import Table


def distinct_names(table: Table, column: str, what: str) -> list[str]:
    """A column in which every row has a name of its own."""
    codes, names = required_names(table, column, what, exact=True)
    _refuse_repeats(table, column, what, codes, names)
    return names


def distinct_questions(table: Table, column: str) -> list[Question]:
    codes, questions = question_codes(table, column, exact=True)
    _refuse_repeats(table, column, "question", codes, [question.id for question in questions])
    return questions


def _refuse_repeats(table: Table, column: str, what: str, codes: NDArray[np.int32], names: list[str]) -> None:
    if len(names) < len(table):
        row = int(np.argmax(codes != np.arange(len(table))))
        cause = f"duplicate {what} {quote(names[codes[row]])}, first on line {table.lines[codes[row]]}"
        raise table.error(cause, row, column)


def question_codes(
    table: Table, column: str, exact: bool = False
) -> tuple[NDArray[np.int32], list[Question]]:
    """Each row's question. A prompt that is too long for an id becomes the text, under an id made from it."""
    codes, names = table.levels(column, exact)
    if (codes < 0).any():
        raise table.error("the question has no name", int(np.argmax(codes < 0)), column)
    return codes, [
        Question(name)
        if len(name) <= limits.MAX_NAME_LENGTH
        else Question(f"{name[:60]}... {hashlib.sha256(name.encode()).hexdigest()[:16]}", name)
        for name in names
    ]


def required_names(
    table: Table, column: str, what: str, exact: bool = False
) -> tuple[NDArray[np.int32], list[str]]:
    codes, names = table.names(column, exact)
    if (codes < 0).any():
        raise table.error(f"the {what} has no name", int(np.argmax(codes < 0)), column)
    return codes, names


def describe_questions(
    table: Table, codes: NDArray[Any], questions: list[Question], others: list[str], warnings: list[str]
) -> tuple[list[Question], dict[str, Any]]:
    """The questions with the text, group and weight that their rows give, and the columns that gave them."""
    used: dict[str, str] = {}
    for field, names in (("text", headers.TEXT), ("group", headers.GROUP), ("weight", headers.WEIGHT)):
        column = table.find(*names, besides=set(table.columns) - set(others))
        if column is None:
            continue
        given, spellings = table.labels(column, warnings) if field == "group" else table.levels(column)
        own = np.full(len(questions), -1, dtype=np.int32)
        own[codes[given >= 0]] = given[given >= 0]
        values: list[Any] = [*spellings, None]
        if field == "weight":
            values = [loose_number(text) for text in spellings] + [None]
        if ((given >= 0) & (given != own[codes])).any():
            warnings.append(
                f"{table.source}: left out {quote(column)}, which differs between one question's rows"
            )
        elif field == "weight" and not all((values[code] or 0) > 0 for code in own):
            warnings.append(
                f"{table.source}: left out {quote(column)}, which is not above 0 for every question"
            )
        else:
            used[f"{field}_column"] = column
            pairs = zip(questions, own, strict=True)
            questions = [
                replace(each, **{field: values[code]}) if code >= 0 else each for each, code in pairs
            ]
    return questions, {**used, "other_columns": [name for name in others if name not in used.values()]}
