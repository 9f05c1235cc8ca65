"""A table's columns as the questions that they name."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faqserve.banks.bank import Question
from faqserve.tables import headers, limits
from faqserve.tables.table import Table
from faqserve_client.formats.cells import loose_number, quote


def distinct_questions(table: Table, column: str) -> list[Question]:
    codes, names = table.levels(column, exact=True)
    table.refuse_holes(column, "question", codes)
    questions = list(map(_question, names))
    table.refuse_repeats(column, "question", codes, [question.id for question in questions])
    return questions


def question_codes(table: Table, column: str) -> tuple[NDArray[np.int32], list[Question]]:
    """Each row's position among the questions."""
    codes, names = table.levels(column)
    table.refuse_holes(column, "question", codes)
    return codes, list(map(_question, names))


def _question(name: str) -> Question:
    """A prompt that is too long for an id becomes the text, under an id made from it."""
    if len(name) <= limits.MAX_NAME_LENGTH:
        return Question(name)
    return Question(f"{name[:60]}... {hashlib.sha256(name.encode()).hexdigest()[:16]}", name)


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
