"""The questions file: an id for each question, with its text, group, weight and any payload."""

import json
from typing import Any

import numpy as np

from faqserve.banks.bank import Question
from faqserve.banks.identifiers import distinct_questions
from faqserve.tables import headers, limits
from faqserve.tables.records import check_depth
from faqserve.tables.spelling import as_json, key
from faqserve.tables.table import Table, is_unnamed


def read_questions(
    table: Table, warnings: list[str], id_column: str | None = None
) -> tuple[list[Question], dict[str, Any]]:
    """The questions, and how the columns were understood."""
    # Beside an `id`, a column `question` holds the text.
    ids = [name for name in headers.QUESTION if key(name).endswith("id")]
    id_column = id_column or table.find(*ids, *headers.QUESTION) or table.column("question_id")
    text = next(
        (found for name in headers.TEXT if (found := table.find(name)) not in (None, id_column)), None
    )
    group, weight = table.find(*headers.GROUP), table.find(*headers.WEIGHT)
    others = [n for n in table.columns if n not in (id_column, text, group, weight) and not is_unnamed(n)]

    limits.check_limit(table.source, len(table), limits.MAX_NAMES, "questions")
    limits.check_limit(
        table.source, len(table) * len(table.columns), limits.MAX_OBJECTS, "cells of questions"
    )
    weights = table.numbers(weight) if weight else np.ones(len(table))
    if (weights <= 0).any():
        row = int(np.argmax(weights <= 0))
        raise table.error(f"the weight {weights[row]:g} is not above 0", row, weight)
    if 0 < np.isnan(weights).sum() < len(table):
        raise table.error("the weight is missing", int(np.argmax(np.isnan(weights))), weight)
    weight = None if np.isnan(weights).all() else weight
    weights = np.nan_to_num(weights, nan=1.0)

    texts = table.texts(text) if text else [""] * len(table)
    codes, labels = table.labels(group, warnings) if group else (np.full(len(table), -1), [])
    payloads = {name: table.values(name) for name in others}
    questions = [
        Question(
            question.id,
            texts[row] if texts[row].strip() else question.text,
            labels[codes[row]] if codes[row] >= 0 else None,
            float(weights[row]),
            _payload(table, {name: values[row] for name, values in payloads.items()}),
        )
        for row, question in enumerate(distinct_questions(table, id_column))
    ]
    reading = {"question_column": id_column, "text_column": text, "group_column": group}
    return questions, {"layout": "questions", **reading, "weight_column": weight, "other_columns": others}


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
