"""The tables of `--known` and `--hints`, which have an id and one or more scores in each row."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from faqserve_client._runner.options import BankOptions
from faqserve_client._tables import Row, read_rows
from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import note
from faqserve_client.errors import InputError
from faqserve_client.formats.cells import Misspelt, is_number, parse_numbers
from faqserve_client.formats.spreadsheets import id_in
from faqserve_client.types import Json

_BASELINE = "baseline"
# Sheets and exports have these beside the scores.
_NO_SCORES = ("id", "draw", "group", "text", "cost", "tokens", "doc_id", "source_id")
_KNOWN = ("score", "label", "human", "grade")
_GUESS = re.compile("judge|hint")
Columns = dict[str, list[float | None]]


def settings_from_tables(options: BankOptions, paired: bool, task_ids: Mapping[str, str]) -> Json:
    """Read the files that the options name, and return the session's `known` and hints.

    The ids are the bank's. `task_ids` has, by those, the ids that the task gives otherwise.
    """
    settings: Json = {}
    if options.known is not None:
        settings["known"] = read_known(Path(options.known), paired)
        if unclear := settings["known"].keys() & task_ids.keys() & set(task_ids.values()):
            raise InputError(
                f"{options.known}: the id {min(unclear)!r} is one question's in the bank, and another's in "
                "the task. Give the task a bank of its own with --bank"
            )
    if options.hints is not None:
        ids, columns, _ = _read(Path(options.hints))
        for setting, names in zip(("hints", "baseline_hints"), _by_model(columns, paired), strict=True):
            if names:
                rows = [(id, [columns[name][n] for name in names]) for n, id in enumerate(ids)]
                settings[setting] = _by_id(Path(options.hints), rows)
    return settings


def read_known(path: Path, paired: bool) -> Json:
    """Read known scores by id: numbers, or pairs for a paired run. Rows without one are left out."""
    ids, columns, others = _read(path)
    names = []
    for among in _by_model(columns, paired)[: 1 + paired]:
        usual = list(filter(_is_named_as_known, among))
        # Guesses must never stand in for scores that cannot be read.
        if not usual and (unread := next(filter(_is_named_as_known, others), None)):
            raise InputError(f"{path}: the column `{unread}` should have the known scores, as numbers")
        if len(found := usual or [name for name in among if not _GUESS.search(name)]) != 1:
            wanted = "`score` and `baseline_score`" if paired else "`score`"
            raise InputError(f"{path}: of {', '.join(columns)}, name the known scores {wanted}")
        names += found
    rows = [(id, [columns[name][n] for name in names]) for n, id in enumerate(ids)]
    whole = _by_id(path, [(id, scores) for id, scores in rows if None not in scores])
    if lacking := len(set(ids) - whole.keys()):
        note(f"{path}: a score is missing for {counted(lacking, 'question')}, which may therefore be asked")
    return {id: scores if paired else scores[0] for id, scores in whole.items()}


def _is_named_as_known(column: str) -> bool:
    return column.removeprefix(f"{_BASELINE}_") in _KNOWN


def _by_id(path: Path, rows: Sequence[tuple[str, list[float | None]]]) -> Json:
    found: Json = {}
    for id, scores in rows:
        if not id or id in found:
            raise InputError(f"{path}: " + (f"the id {id!r} comes twice" if id else "a row has no id"))
        found[id] = scores
    return found


def _by_model(columns: Columns, paired: bool) -> tuple[list[str], list[str]]:
    """The model's columns, and the baseline's, which a run of one model leaves out."""
    theirs = [name for name in columns if name.startswith(_BASELINE)]
    return [name for name in columns if name not in theirs], theirs * paired


def _read(path: Path) -> tuple[list[str], Columns, list[str]]:
    """The ids, each column of numbers by its name in lower case, and the other columns' names."""
    given = read_rows(path, "id", "Give a .csv or .xlsx file with an id and its scores in each row")
    rows = [
        {"_".join(n.casefold().replace("-", " ").split()): text for n, text in row.items()} for row in given
    ]
    ids = [id_in(row["id"].strip()) for row in rows]
    columns: Columns = {}
    for name in _columns_of_numbers(rows):
        try:
            numbers = parse_numbers([row[name] for row in rows])
        except Misspelt as error:
            raise InputError(f"{path}, the row of {ids[error.position]!r}: {error.cause}") from None
        columns[name] = [None if math.isnan(number) else number for number in numbers]
    if not any(_by_model(columns, False)[0]):
        raise InputError(f"{path}: no column beside `id` has scores")
    return ids, columns, [name for name in rows[0] if name not in columns]


def _columns_of_numbers(rows: Sequence[Row]) -> list[str]:
    """Those whose cells are mostly numbers. Any other cell in one is then an error, and not passed over."""
    filled = {name: [row[name] for row in rows if row[name].strip()] for name in (rows[0] if rows else ())}
    return [
        name
        for name, cells in filled.items()
        if name not in _NO_SCORES and 2 * sum(map(is_number, cells)) > len(cells)
    ]
