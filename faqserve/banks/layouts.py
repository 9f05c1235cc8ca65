"""A table of history as a bank: wide (a row for each model) or long (a row for each score)."""

import re
from collections.abc import Container, Sequence
from dataclasses import astuple, dataclass
from pathlib import PurePath
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from faqserve.banks.bank import ROUNDING, Bank, Cells, HistoryRow, Question, Scale
from faqserve.banks.inspection import Inspection
from faqserve.banks.questions import describe_questions, distinct_questions, question_codes
from faqserve.banks.repeats import listed_samples, why_no_samples
from faqserve.banks.sampled_tables import long_sampling, sampling_columns
from faqserve.errors import TableError
from faqserve.tables import headers, limits
from faqserve.tables.bookkeeping.columns import find_repeat, score_columns
from faqserve.tables.bookkeeping.names import names_a_measure, names_a_metric
from faqserve.tables.spelling import fold, key, listing
from faqserve.tables.table import NO_ROWS, Table, is_unnamed
from faqserve_client.formats.cells import quote

Layout = Literal["auto", "wide", "long"]

NAMED_AFTER_FILE = "no column names the model, so it is named after the file"
_IF_LONG = (
    "If each row is one score, name the columns with --model-column, --question-column and --score-column"
)


_Read = tuple[Bank, dict[str, Any]]
"""A table's scores, and how its columns were understood."""


@dataclass(frozen=True)
class Columns:
    """The columns that the user named. The others are found by their usual names."""

    model: str | None = None
    question: str | None = None
    score: str | None = None


USUAL_COLUMNS = Columns()


def _roles(table: Table, named: Columns) -> list[str | None]:
    """The columns of the model, the question and the score."""
    given = [table.column(name) if name else None for name in astuple(named)]
    for name in filter(None, given):
        if given.count(name) > 1:
            raise table.error("the column is named for two roles", column=name)
    usual = (headers.MODEL, headers.QUESTION, headers.SCORE)
    return [name or table.find(*names, besides=given) for name, names in zip(given, usual, strict=True)]


def _nested_roles(table: Table, roles: Sequence[str | None]) -> list[str | None]:
    """The roles, with those that no column has filled from nested fields, if the score can only be one."""

    def fields(names: Sequence[str]) -> list[str]:
        ranks = {key(name): rank for rank, name in enumerate(names)}
        found = {name: ranks.get(key(name.rpartition(".")[2])) for name in table.nested_columns}
        return sorted((name for name in found if found[name] is not None), key=lambda name: found[name] or 0)

    model, question, score = roles
    if not table.nested_columns:
        return list(roles)
    if score is None:
        scores = fields(headers.SCORE)
        if len(scores) != 1 or not all(map(table.holds_words, table.columns_besides(model, question))):
            return list(roles)
        [score] = scores
    if score not in table.columns:
        question = question or next(iter(fields(headers.QUESTION)), None)
    return [model, question, score]


def read_history(
    table: Table, scale: Scale, layout: Layout, named: Columns, asked: Container[str] = ()
) -> Inspection:
    """Read a table of scores as a bank, with an account of how its columns were understood.

    `asked` has the questions of the bank that the table joins.
    """
    warnings = list(table.warnings)
    bank, reading = _read(table, scale, layout, named, asked, warnings)
    if not (sizes := bank.cells.row_sizes).all():
        if not sizes.any():
            raise table.error("the table holds no score")
        empty = [bank.rows[position].name for position in np.flatnonzero(sizes == 0)]
        warnings.append(f"{table.source}: left out {listing(empty)}, with no score")
        bank = bank.with_rows(np.flatnonzero(sizes).tolist())
    account = {"name": table.source, **table.format, "rows": len(table), **reading}
    return Inspection(bank, (account,), tuple(warnings))


def _read(
    table: Table, scale: Scale, layout: Layout, named: Columns, asked: Container[str], warnings: list[str]
) -> _Read:
    model, question, score = _roles(table, named)
    # Only a wide table may have no rows, since its header alone names the questions.
    if not len(table) and (question or score or not model or layout == "long"):
        raise table.error(NO_ROWS)
    if not named.question and (question is None or key(question) == "id"):
        _refuse_summaries(table)
    if layout != "wide":
        model, question, score = _nested_roles(table, (model, question, score))
    if layout == "long" or named.score:
        return _read_long(table, scale, model, question, score, warnings)
    if layout == "wide" and named.question:
        return _read_by_question(table, scale, table.column(named.question), warnings)
    if layout == "auto" and question:
        # In a leaderboard each model has one row, and `id` and `score` describe the model, not a question.
        bare_id = key(question) == "id" and not named.question
        leaderboard = bare_id and model and len(table.levels(model)[1]) == len(table)
        if (score or model) and not leaderboard:
            return _read_long(table, scale, model, question, score, warnings)
        if not model and not bare_id:
            bank, reading = _read_by_question(table, scale, question, warnings)
            if len(bank.rows) > 1 and all(names_a_metric(row.name) for row in bank.rows):
                raise _ask_for(table, "score")
            return bank, reading
    return _read_wide(table, scale, model, layout == "wide", asked, warnings)


def _refuse_summaries(table: Table) -> None:
    """A record that sums up a whole run has an id and a score too, with those of its questions inside it."""
    telling = set(map(key, (*headers.QUESTION, *headers.SCORE))) - {"id", "value", "prompt", "result"}

    def holds_scores(value: Any, depth: int = 0) -> bool:
        if isinstance(value, dict):
            return depth < 2 and any(holds_scores(inner, depth + 1) for inner in value.values())
        records = [inner for inner in value[:2] if isinstance(inner, dict)] if isinstance(value, list) else []
        return bool(records) and all(telling.intersection(map(key, inner)) for inner in records)

    for name, values in table.typed.items() if len(table) else ():
        lists_ids = isinstance(values[0], list) and re.search(r"(?i)(resolved|passed|failed)(_ids)?$", name)
        is_one_question = len(table) > 1 and key(name) not in ("results", "samples", "examples", "trials")
        if lists_ids or (holds_scores(values[0]) and not is_one_question):
            cause = "this sums up a whole run, and the results of its questions lie inside this column"
            raise table.error(f"{cause}, where they are not read. {headers.AS_A_TABLE}", 0, name)


def _measures(table: Table, warnings: list[str], asked: Container[str] = ()) -> list[str]:
    """The columns of tokens, money and time. One that is a question of the bank already stays one."""
    found = [
        name
        for name in table.columns
        if not name[-1].isdigit() and name not in asked and names_a_measure(name)
    ]
    if found := [name for name in found if not table.holds_words(name)]:
        warnings.append(f"{table.source}: left out {listing(found)}, as what the calls took and no scores")
    return found


def _ask_for(table: Table, role: str) -> TableError:
    columns = listing([*table.columns, *table.nested_columns], 12)
    return table.error(f"there is no column {role!r}: say which of {columns} it is, with --{role}-column")


def _unit_scores(
    table: Table, columns: Sequence[str], scale: Scale, order: Literal["C", "F"] = "F"
) -> NDArray[np.float64]:
    scores = table.matrix(columns, order)
    slack = ROUNDING * scale.span
    outside = scores < scale.low - slack
    outside |= scores > scale.high + slack
    if outside.any():
        row = int(outside.any(axis=1).argmax())
        position = int(outside[row].argmax())
        cause = f"{scores[row, position]:.12g} is outside [{scale.low:g}, {scale.high:g}]"
        advice = ". If scores have another range, declare the scale" if scale == Scale() else ""
        raise table.error(cause + advice, row, columns[position])
    scores -= scale.low
    scores /= scale.span
    return np.clip(scores, 0, 1, out=scores)


def _read_wide(
    table: Table, scale: Scale, model: str | None, declared: bool, asked: Container[str], warnings: list[str]
) -> _Read:
    known_model = model is not None
    model = model or table.find("name", "id")
    date = table.find(*headers.DATE)
    leftmost = table.columns[0]
    if model is None and leftmost != date and (is_unnamed(leftmost) or table.holds_words(leftmost)):
        model = leftmost
    # Among named questions, `time` or `cost` may be one more.
    numbered = 2 * sum(bool(re.search("[0-9]", name)) for name in table.columns) >= len(table.columns) - 2
    measures = _measures(table, warnings, asked) if numbered else []
    questions = score_columns(
        table, [model, date, *sampling_columns(table), *measures], warnings if len(table) else []
    )
    # Release 0.1.0 took these for questions. Importing the same table again must give the same questions.
    settings = map(table.find, (*headers.SAMPLED, *headers.TEMPERATURE, *headers.EPOCHS))
    if mistaken := [name for name in settings if name and name in asked]:
        kept = {*questions, *mistaken}
        questions = [name for name in table.columns if name in kept]
        warnings.append(
            f"{table.source}: read {listing(mistaken)} as questions, since the bank has them so. If they "
            "describe the model, replace the bank"
        )
    facts = table.columns_besides(model, date, *questions)
    if not len(table):
        warnings.append(f"{table.source}: it names questions, but no model")
    if not declared and not known_model and _may_be_long(table, model, questions):
        cause = f"no column is named for the model or the question. {_IF_LONG}. If it is one model, add"
        raise table.error(cause + " --layout wide")
    limits.check_limit(table.source, len(table), limits.MAX_NAMES, "models")
    if model is None:
        names = [f"{_stem(table)} row {row + 1}" for row in range(len(table))]
        warnings.append(f"{table.source}: no column names the models, so they are numbered")
    else:
        try:
            names = table.distinct_names(model, "model")
        except TableError as error:
            if len(questions) > 3 or "duplicate" not in error.cause:
                raise
            raise TableError(error.source, error.line, error.column, f"{error.cause}. {_IF_LONG}") from None
    # In a file of one model, a single "error" in the place of a score makes a whole column of words.
    first, last = (table.columns.index(questions[end]) for end in (0, -1))
    inner = [fact for fact in facts if first < table.columns.index(fact) < last]
    if wordy := list(filter(table.holds_words, inner)):
        warnings.append(f"{table.source}: read no scores from {listing(wordy)}, which lies among questions")
    unnumbered = [name for name in questions if not re.search("[0-9]", name)]
    if 0 < 5 * len(unnumbered) <= len(questions) and len(unnumbered) < 10:
        warnings.append(
            f"{table.source}: kept {listing(unnumbered)} among the questions, though the others are "
            "numbered. Remove a column that describes the model"
        )
    scores = _unit_scores(table, questions, scale, "C")
    dates = table.dates(date) if date else [None] * len(table)
    limits.check_limit(table.source, len(facts) * len(table), limits.MAX_OBJECTS, "facts about models")
    texts = {fact: table.texts(fact) for fact in facts if not is_unnamed(fact)}
    rows = tuple(
        HistoryRow(name, dates[row], {fact: text for fact in texts if (text := texts[fact][row].strip())})
        for row, name in enumerate(names)
    )
    bank = Bank(tuple(map(Question, questions)), rows, Cells.consume_dense(scores), scale)
    return bank, {"layout": "wide", "model_column": model, "date_column": date, "other_columns": facts}


def _may_be_long(table: Table, model: str | None, questions: Sequence[str]) -> bool:
    """Whether rows that were taken for models could as well be questions, with their score beside them."""
    names = table.levels(model)[1] if model else []
    sentences = sum(name.count(" ") >= 6 or name.endswith(("?", ".")) for name in names)
    return len(questions) == 1 or 2 * sentences > len(names)


def _read_by_question(table: Table, scale: Scale, question: str, warnings: list[str]) -> _Read:
    """A wide table turned on its side, with a column for each model."""
    questions = distinct_questions(table, question)
    usual = filter(None, (table.find(*names, besides=[question]) for names in (headers.TEXT, headers.GROUP)))
    labels = [name for name in usual if key(name) == "group" or table.loose_numbers(name)[1].any()]
    taken = [question, table.find(*headers.WEIGHT), *labels, *_measures(table, warnings)]
    models = score_columns(table, taken, warnings)
    cells = Cells.consume_dense(_unit_scores(table, models, scale).T)
    others = table.columns_besides(question, *models)
    questions, described = describe_questions(table, np.arange(len(table)), questions, others, warnings)
    bank = Bank(tuple(questions), tuple(map(HistoryRow, models)), cells, scale)
    return bank, {"layout": "wide by question", "question_column": question, **described}


def _stem(table: Table) -> str:
    name = PurePath(table.source.replace("\\", "/")).name
    return re.sub(r"(\.(csv|tsv|txt|jsonl?|parquet|xlsx|gz|bz2|xz|zip))+$", "", name, flags=re.I) or name


def _read_long(
    table: Table,
    scale: Scale,
    model: str | None,
    question: str | None,
    score: str | None,
    warnings: list[str],
) -> _Read:
    if question is None:
        raise _ask_for(table, "question")
    repeat = find_repeat(table, besides=(model, question, score))
    date = table.find(*headers.DATE, besides=(model, question, score))
    others = table.columns_besides(model, question, score, repeat, date)
    if score is None:
        taken = [model, question, repeat, date, table.find(*headers.WEIGHT), *sampling_columns(table)]
        try:
            [score] = score_columns(table, [*taken, *_measures(table, [])], [])
        except (TableError, ValueError):
            raise _ask_for(table, "score") from None
        others.remove(score)
    if model is None:
        model_codes, models = np.zeros(len(table), dtype=np.int32), [_stem(table)]
        warnings.append(f"{table.source}: {NAMED_AFTER_FILE}")
    else:
        model_codes, models = table.names(model)
        table.refuse_holes(model, "model", model_codes)
    question_of_row, questions = question_codes(table, question)
    ids = [each.id for each in questions]
    listed = listed_samples(table, score)
    scores = _unit_scores(listed[0] if listed else table, [score], scale)[:, 0]
    if key(score) == "isresolved" and table.find("failure_mode"):
        # Terminal-Bench leaves this null for a trial that broke off, and counts that as failed.
        scores = np.nan_to_num(scores)
    places = model_codes.astype(np.int64) * len(ids) + question_of_row

    runs, labels = table.levels(repeat) if repeat else (np.zeros(len(table), dtype=np.int32), [])
    identities = places * (len(labels) + 1) + runs
    order = np.argsort(identities, kind="stable")
    if (repeated := np.flatnonzero(np.diff(identities[order]) == 0)).size:
        first, row = order[repeated[0] : repeated[0] + 2]
        unused = [name for name in (*others, *table.nested_columns, date) if name and name != score]
        advice = f"{repeat!r} does not tell them apart" if repeat else None
        advice = advice or why_no_samples(table, unused, model_codes, places)
        if advice:
            twice = f"{quote(models[model_codes[row]])} on {quote(ids[question_of_row[row]])}"
            raise table.error(
                f"duplicate score of {twice}, first on line {table.lines[first]}. {advice}", row
            )
    del identities, runs
    if listed:
        places = places[listed[1]]
        order = np.argsort(places, kind="stable")
    order = order[~np.isnan(scores[order])]
    places, scores = places[order], scores[order]
    firsts = np.flatnonzero(np.diff(places, prepend=-1))
    samplings = long_sampling(
        table, others, model_codes, len(models), places[firsts] // len(ids), firsts, scores
    )
    if len(firsts) < len(places):
        scores = np.add.reduceat(scores, firsts) / np.diff(firsts, append=len(places))
        places = places[firsts]
        over = f"the lists in {score!r}" if listed else repr(repeat) if repeat else "the rows that repeat it"
        warnings.append(f"{table.source}: scores of one model on one question were averaged over {over}")
    starts = np.searchsorted(places, np.arange(len(models) + 1) * len(ids)).astype(np.int64)
    cells = Cells(starts, (places % len(ids)).astype(np.int32), scores)

    dates: list[str | None] = [None] * len(models)
    if date:
        # The column as a whole decides between day and month, and a model's earliest date stands.
        date_codes = table.levels(date)[0]
        pairs = np.unique(model_codes.astype(np.int64) * (len(table) + 1) + date_codes, return_index=True)[1]
        for code, day in zip(model_codes[pairs], table.take(pairs).dates(date), strict=True):
            dates[code] = min(filter(None, (day, dates[code])), default=None)
    questions, described = describe_questions(table, question_of_row, questions, others, warnings)
    if len(spellings := {fold(name): name for name in models}) < len(models):
        twin = next(name for name in models if spellings[fold(name)] != name)
        other = spellings[fold(twin)]
        warnings.append(f"{table.source}: {quote(twin)} and {quote(other)} count as two models")
    bank = Bank(
        tuple(questions),
        tuple(map(HistoryRow, models, dates, (each.to_info() for each in samplings))),
        cells,
        scale,
    )
    columns = {"model_column": model, "question_column": question, "score_column": score, "date_column": date}
    return bank, {"layout": "long", **columns, **described}
