"""A table's questions, from a questions file or from the columns of a table of history."""

import hashlib
import json
import re
from collections import Counter
from dataclasses import replace
from string import ascii_uppercase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faqserve.banks.bank import Question
from faqserve.tables import headers, limits
from faqserve.tables.grid import text_array
from faqserve.tables.spelling import as_json, key
from faqserve.tables.strict_json import check_depth
from faqserve.tables.table import Table, is_unnamed
from faqserve_client.formats.cells import decimal_marks, is_number, loose_number, quote


def read_questions(
    table: Table, warnings: list[str], id_column: str | None = None
) -> tuple[list[Question], dict[str, Any]]:
    """Read a questions file. Return its questions, and how its columns were understood."""
    # Beside an `id`, a column `question` holds the text.
    ids = [name for name in headers.QUESTION if key(name).endswith("id")]
    table = table if id_column or table.find(*headers.QUESTION, *headers.TEXT) else _with_a_header(table)
    id_column = id_column or table.find(*ids, *headers.QUESTION, *headers.TEXT, *headers.OTHER_TEXT)
    id_column = id_column or table.column("question")
    text = table.find(*headers.TEXT, besides=[id_column])
    # Benchmarks are published without ids, and then a question's text is its id too.
    is_text = text is None and _holds_texts(table, id_column)
    named = _named_by_text(table, id_column) if is_text else distinct_questions(table, id_column)
    group, weight = table.find(*headers.GROUP), table.find(*headers.WEIGHT)
    others = [name for name in table.columns_besides(id_column, text, group, weight) if not is_unnamed(name)]

    limits.check_limit(table.source, len(table), limits.MAX_NAMES, "questions")
    limits.check_limit(table.source, table.size, limits.MAX_OBJECTS, "cells of questions")
    weights = table.numbers(weight) if weight else np.ones(len(table))
    if (weights <= 0).any():
        row = int(np.argmax(weights <= 0))
        raise table.error(f"the weight {weights[row]:g} is not above 0", row, weight)
    if 0 < np.isnan(weights).sum() < len(table):
        raise table.error("the weight is missing", int(np.argmax(np.isnan(weights))), weight)
    weight = None if np.isnan(weights).all() else weight
    weights = np.nan_to_num(weights, nan=1.0)

    # Such a column stays among the others too, where a user's own scoring may look for it.
    text = text or (None if is_text else table.find(*headers.OTHER_TEXT, besides=[id_column]))
    texts = table.texts(text) if text else [""] * len(table)
    codes, labels = table.labels(group, warnings) if group else (np.full(len(table), -1), [])
    payloads = {name: table.values(name) for name in others}
    _check_answers(table)
    questions = [
        Question(
            question.id,
            texts[row] if texts[row].strip() else question.text,
            labels[codes[row]] if codes[row] >= 0 else None,
            float(weights[row]),
            _payload(table, {name: values[row] for name, values in payloads.items()}),
        )
        for row, question in enumerate(named)
    ]
    reading = {
        "question_column": id_column,
        "text_column": id_column if is_text else text,
        "group_column": group,
    }
    return questions, {"layout": "questions", **reading, "weight_column": weight, "other_columns": others}


def _with_a_header(table: Table) -> Table:
    """MMLU's own files have none: each row is a question, its choices and the right letter."""
    letters = ascii_uppercase[: len(table.columns) - 2]
    if len(letters) < 2 or not {table.columns[-1], *map(str.strip, table.texts(table.columns[-1]))} <= {
        *letters
    }:
        return table
    columns = [text_array(["" if is_unnamed(name) else name, *table.texts(name)]) for name in table.columns]
    lines = np.concatenate([table.lines[:1] - 1, table.lines])
    return replace(table, columns=("question", *letters, "answer"), arrays=tuple(columns), lines=lines)


def _holds_texts(table: Table, column: str) -> bool:
    """A column `question` may as well hold ids, such as q17 or algebra/3."""
    if key(column) not in map(key, (*headers.TEXT, *headers.OTHER_TEXT)):
        return False
    are_ids = [re.fullmatch(r"[A-Za-z0-9_./:#|@-]*", text.strip()) for text in table.texts(column)]
    return 2 * sum(map(bool, are_ids)) <= len(are_ids)


def _named_by_text(table: Table, column: str) -> list[Question]:
    """Questions that share a text, as some do that differ in their choices, are numbered in order."""
    codes, names = table.levels(column, exact=True)
    table.refuse_holes(column, "question", codes)
    seen: Counter[int] = Counter()
    questions = []
    for code in codes:
        seen[code] += 1
        name = names[code] + (f" ({seen[code]})" if seen[code] > 1 else "")
        questions.append(Question(_question(name).id, names[code]))
    return questions


def _check_answers(table: Table) -> None:
    """Only the separator shows that 2,125 may not be in the thousands, and a grader never sees that."""
    column = table.find("answer", "target", "reference", "gold")
    if column is None or table.format.get("separator") != ";":
        return
    cells = [text.strip() for text in table.texts(column)]
    marks = list(map(decimal_marks, cells))
    unclear = [row for row, cell in enumerate(cells) if "," in cell and len(marks[row]) == 2]
    if unclear and all(len(mark) != 1 for mark in marks) and all(map(is_number, cells)):
        cell = cells[unclear[0]]
        readings = f"{cell.replace(',', '')} or {cell.replace(',', '.')}"
        raise table.error(
            f"{quote(cell)} may mean {readings}: write it without the comma, or as {cell}0",
            unclear[0],
            column,
        )


def _payload(table: Table, cells: dict[str, Any]) -> dict[str, Any]:
    """The other cells. A JSON object in a column `data` is the payload itself, as exports write it."""
    payload = {name: value for name, value in cells.items() if value is not None and value != ""}
    nested = payload.get("data")
    if isinstance(nested, str) and nested.startswith("{"):
        try:
            nested = json.loads(nested)
        except (ValueError, RecursionError):
            nested = None
    if isinstance(nested, dict):
        check_depth(table.source, nested)
        del payload["data"]
        payload = nested | payload
    return dict(as_json(payload))


def distinct_questions(table: Table, column: str) -> list[Question]:
    """Read a column in which each row names another question."""
    codes, names = table.levels(column, exact=True)
    table.refuse_holes(column, "question", codes)
    questions = list(map(_question, names))
    table.refuse_repeats(column, "question", codes, [question.id for question in questions])
    return questions


def question_codes(table: Table, column: str) -> tuple[NDArray[np.int32], list[Question]]:
    """Read a column that repeats its questions. Return each row's position among them, and the questions."""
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
        by_question = np.full(len(questions), -1, dtype=np.int32)
        by_question[codes[given >= 0]] = given[given >= 0]
        values: list[Any] = [*spellings, None]
        if field == "weight":
            values = [loose_number(text) for text in spellings] + [None]
        left_out = f"{table.source}: left out {quote(column)}"
        if ((given >= 0) & (given != by_question[codes])).any():
            warnings.append(f"{left_out}, which differs between one question's rows")
        elif field == "weight" and not all((values[code] or 0) > 0 for code in by_question):
            warnings.append(f"{left_out}, which is not above 0 for every question")
        else:
            used[f"{field}_column"] = column
            pairs = zip(questions, by_question, strict=True)
            questions = [replace(q, **{field: values[code]}) if code >= 0 else q for q, code in pairs]
    return questions, {**used, "other_columns": [name for name in others if name not in used.values()]}
