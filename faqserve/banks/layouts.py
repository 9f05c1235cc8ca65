"""A table of history as a bank: wide (a row for each model) or long (a row for each score)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from faqserve.banks import headers
from faqserve.banks.bank import Bank, Cells, HistoryRow, Question, Scale
from faqserve.banks.grid import is_unnamed
from faqserve.banks.spelling import HOLES, is_number, key, listing, quote
from faqserve.banks.table import Table, is_text
from faqserve.errors import TableError

Layout = Literal["auto", "wide", "long"]

_ROUNDING = 1e-9


@dataclass(frozen=True)
class History:
    """One file's scores, and how its columns were understood."""

    bank: Bank
    reading: dict[str, Any]
    warnings: list[str]


def read_history(table: Table, scale: Scale, layout: Layout) -> History:
    model, question, score = (
        table.find(*names) for names in (headers.MODEL, headers.QUESTION, headers.SCORE)
    )
    # A leaderboard's `id` and `score` belong to its models, each of which stands once.
    leaderboard = bool(model and question and key(question) == "id") and _is_distinct(table, model)
    if layout == "long" or (layout == "auto" and question and not leaderboard and (score or model)):
        return _read_long(table, scale, model, question, score)
    if layout == "auto" and question and not model and key(question) != "id":
        return _read_by_question(table, scale, question)
    return _read_wide(table, scale, model)


def _is_distinct(table: Table, column: str | None) -> bool:
    return column is not None and len(table.levels(column)[1]) == len(table)


def distinct_names(table: Table, column: str, what: str) -> list[str]:
    """A column in which every row has a name of its own."""
    codes, names = _required_names(table, column, what)
    if len(names) < len(table):
        row = int(np.argmax(codes != np.arange(len(table))))
        cause = f"duplicate {what} {quote(names[codes[row]])}, first on line {table.lines[codes[row]]}"
        raise table.error(cause, row, column)
    return names


def _required_names(table: Table, column: str, what: str) -> tuple[NDArray[np.int32], list[str]]:
    codes, names = table.names(column)
    if (codes < 0).any():
        raise table.error(f"the {what} has no name", int(np.argmax(codes < 0)), column)
    return codes, names


def _unit_scores(table: Table, columns: Sequence[str], scale: Scale) -> NDArray[np.float64]:
    scores = table.matrix(columns)
    slack = _ROUNDING * scale.span
    outside = (scores < scale.low - slack) | (scores > scale.high + slack)
    if outside.any():
        row, position = np.argwhere(outside)[0]
        cause = f"{scores[row, position]:g} is outside [{scale.low:g}, {scale.high:g}]"
        advice = ". If scores have another range, declare the scale" if scale == Scale() else ""
        raise table.error(cause + advice, row, columns[position])
    scores -= scale.low
    scores /= scale.span
    return np.clip(scores, 0, 1, out=scores)


def _holds_words(table: Table, position: int) -> bool:
    """Whether a column holds text and no number at all. One typo among numbers must stay an error."""
    array = table.arrays[position]
    if not is_text(array) or array[0].as_py() in ("0", "1"):
        return False
    texts = ((text or "").strip() for text in array.unique().to_pylist())
    filled = [text for text in texts if text.casefold() not in HOLES]
    return bool(filled) and not any(map(is_number, filled))


def split_columns(table: Table, taken: Sequence[str | None]) -> tuple[list[str], list[str]]:
    """The columns of scores, and the others, which describe the rows."""
    described = {
        key(name) for name in (*headers.MODEL, *headers.MODEL_FACTS, *headers.SUMMARY, *headers.DATE)
    }
    scores, facts = [], []
    for position, name in enumerate(table.columns):
        if name in taken:
            continue
        # A column named like `q7` is a question even if all its cells are mistyped.
        numbered = name[-1].isdigit()
        if is_unnamed(name) or key(name) in described or (not numbered and _holds_words(table, position)):
            facts.append(name)
        else:
            scores.append(name)
    if not scores:
        raise table.error(f"no column holds scores; the columns are {listing(table.columns)}")
    return scores, facts


def _read_wide(table: Table, scale: Scale, model: str | None) -> History:
    warnings = []
    model = model or table.find("name", "id")
    date = table.find(*headers.DATE)
    if (
        model is None
        and table.columns[0] != date
        and (is_unnamed(table.columns[0]) or _holds_words(table, 0))
    ):
        model = table.columns[0]
    questions, facts = split_columns(table, [model, date])
    if model is None:
        names = [f"{_stem(table)} row {row + 1}" for row in range(len(table))]
        warnings.append(f"{table.source}: no column names the models, so they are numbered")
    else:
        try:
            names = distinct_names(table, model, "model")
        except TableError as error:
            if len(questions) > 3 or "duplicate" not in error.cause:
                raise
            advice = ". If each row is one score, name the columns model, question and score"
            raise TableError(error.source, error.line, error.column, error.cause + advice) from None
    if guessed := [fact for fact in facts if key(fact) in headers.SUMMARY]:
        warnings.append(f"{table.source}: took {listing(guessed)} for a summary of each row, not a question")
    # In a file of one model, a single "error" in the place of a score makes a whole column of words.
    first, last = (table.columns.index(questions[end]) for end in (0, -1))
    if among_scores := [
        fact for fact in facts if first < table.columns.index(fact) < last and not is_unnamed(fact)
    ]:
        warnings.append(
            f"{table.source}: read no scores from {listing(among_scores)}, which lies among questions"
        )
    scores = _unit_scores(table, questions, scale)
    dates = table.dates(date) if date else [None] * len(table)
    texts = {fact: table.texts(fact) for fact in facts if not is_unnamed(fact)}
    rows = tuple(
        HistoryRow(name, dates[row], {fact: text for fact in texts if (text := texts[fact][row].strip())})
        for row, name in enumerate(names)
    )
    bank = Bank(tuple(map(Question, questions)), rows, Cells.from_dense(scores), scale)
    reading = {"layout": "wide", "model_column": model, "date_column": date, "other_columns": facts}
    return History(bank, reading, warnings)


def _read_by_question(table: Table, scale: Scale, question: str) -> History:
    """A wide table turned on its side, with a column for each model."""
    ids = distinct_names(table, question, "question")
    models, facts = split_columns(table, [question, table.find(*headers.WEIGHT)])
    cells = Cells.from_dense(_unit_scores(table, models, scale).T)
    bank = Bank(tuple(map(Question, ids)), tuple(map(HistoryRow, models)), cells, scale)
    return History(
        bank, {"layout": "wide by question", "question_column": question, "other_columns": facts}, []
    )


def _stem(table: Table) -> str:
    name = PurePath(table.source.replace("\\", "/")).name
    return re.sub(r"(\.(csv|tsv|txt|jsonl?|parquet|xlsx|gz|bz2|xz|zip))+$", "", name, flags=re.I) or name


def _read_long(
    table: Table, scale: Scale, model: str | None, question: str | None, score: str | None
) -> History:
    question = question or table.column("question")
    repeat, date = table.find(*headers.REPEAT), table.find(*headers.DATE)
    others = [name for name in table.columns if name not in (model, question, score, repeat, date)]
    if score is None:
        score = others.pop() if len(others) == 1 else table.column("score")
    warnings = []
    if model is None:
        model_codes, models = np.zeros(len(table), dtype=np.int32), [_stem(table)]
        warnings.append(f"{table.source}: no column names the model, so it is named after the file")
    else:
        model_codes, models = _required_names(table, model, "model")
    question_codes, ids = _required_names(table, question, "question")
    scores = _unit_scores(table, [score], scale)[:, 0]
    places = model_codes.astype(np.int64) * len(ids) + question_codes

    runs, labels = table.levels(repeat) if repeat else (np.zeros(len(table), dtype=np.int32), [])
    identities = places * (len(labels) + 1) + runs
    order = np.argsort(identities, kind="stable")
    if (repeated := np.flatnonzero(np.diff(identities[order]) == 0)).size:
        first, row = order[repeated[0] : repeated[0] + 2]
        raise table.error(
            f"duplicate score of {quote(models[model_codes[row]])} on {quote(ids[question_codes[row]])}, "
            f"first on line {table.lines[first]}. Repeats need a column such as `seed` that tells them apart",
            row,
        )
    order = order[~np.isnan(scores[order])]
    places, scores = places[order], scores[order]
    firsts = np.flatnonzero(np.diff(places, prepend=-1))
    if len(firsts) < len(places):
        scores = np.add.reduceat(scores, firsts) / np.diff(firsts, append=len(places))
        places = places[firsts]
        warnings.append(f"{table.source}: scores of one model on one question were averaged over {repeat!r}")
    starts = np.searchsorted(places, np.arange(len(models) + 1) * len(ids)).astype(np.int64)
    cells = Cells(starts, (places % len(ids)).astype(np.int32), scores)

    dates: list[str | None] = [None] * len(models)
    if date:
        # The column as a whole decides between day and month, and a model's earliest date stands.
        date_codes = table.levels(date)[0]
        pairs = np.unique(model_codes.astype(np.int64) * (len(table) + 1) + date_codes, return_index=True)[1]
        for code, day in zip(model_codes[pairs], table.take(pairs).dates(date), strict=True):
            dates[code] = min(filter(None, (day, dates[code])), default=None)
    bank = Bank(tuple(map(Question, ids)), tuple(map(HistoryRow, models, dates)), cells, scale)
    columns = {"model_column": model, "question_column": question, "score_column": score, "date_column": date}
    return History(bank, {"layout": "long", **columns, "other_columns": others}, warnings)
