"""Before a file joins a bank: recognising what the bank has already, and noticing what does not belong."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from faqserve.banks.bank import Bank, Question
from faqserve.banks.naming import attempt_at, name_runs
from faqserve.errors import TableError
from faqserve.tables.spelling import listing, look
from faqserve_client.formats.identity import differences, former_ids

_FEWEST_SHARED = 30
_ROWS_COMPARED = 200


def respell(questions: Sequence[Question], known: Sequence[Bank]) -> tuple[Question, ...]:
    """Give the questions the ids that the known banks have for them, where the two only look alike."""
    ids = dict.fromkeys(question.id for bank in known for question in bank.questions)
    by_look = {look(id): id for id in ids}
    taken = {question.id for question in questions}
    respelt = []
    for question in questions:
        other = by_look.get(look(question.id), question.id)
        if question.id not in ids and other not in taken:
            taken.add(other)
            question = replace(question, id=other)
        respelt.append(question)
    return tuple(respelt)


def align(part: Bank, known: Sequence[Bank]) -> Bank:
    """The part, with the names and the ids by which the known banks have its models and questions."""
    if not known:
        return name_runs([], part)
    former = former_ids(known[0].settings, known[0].questions, part.questions) if part.settings else {}
    questions = [replace(q, id=former[q.id]) if q.id in former else q for q in part.questions]
    part = name_runs(known, replace(part, questions=respell(questions, known)))
    names = {look(row.name): row.name for bank in known for row in bank.rows}
    part_names = {look(row.name) for row in part.rows}
    if len(part_names) < len(part.rows):
        return part
    exact = {row.name for bank in known for row in bank.rows}
    rows = (r if r.name in exact else replace(r, name=names.get(look(r.name), r.name)) for r in part.rows)
    return part.renamed(list(rows))


def _shared_questions(base: Bank, part: Bank) -> list[tuple[int, int]]:
    """The positions, in each bank, of the questions that both have."""
    known = base.question_positions
    return [(known[question.id], n) for n, question in enumerate(part.questions) if question.id in known]


def cautions(name: str, base: Bank, part: Bank) -> list[str]:
    """Warnings about a part that joins a bank."""
    shared = [(base.questions[old], part.questions[new]) for old, new in _shared_questions(base, part)]
    warnings = _compare_runs(name, base, part, len(part.questions) - len(shared))
    if base.questions and not shared:
        warnings.append(f"{name}: none of its questions was in the bank before")
    if moved := [new.id for old, new in shared if old.group and new.group and old.group != new.group]:
        warnings.append(f"{name}: it has other groups for {listing(moved)}. The bank's stand")
    if filled := _topped_up(base, part):
        warnings.append(f"{name}: it fills holes in rows that the bank has: {listing(filled)}")
    ratios = [new.weight / old.weight for old, new in shared]
    weighted = bool(part.settings) or (part.weights != 1).any()
    if ratios and weighted and keeps_weights(base) and max(ratios) > min(ratios) * (1 + 1e-9):
        warnings.append(f"{name}: it weighs the questions otherwise than the bank. The bank's weights stand")
    return warnings + unrelated(name, base, part)


def _topped_up(base: Bank, part: Bank) -> list[str]:
    places = np.array([base.question_positions.get(question.id, -1) for question in part.questions])
    return [
        row.name
        for position, row in enumerate(part.rows)
        if (known := base.row_positions.get(row.name)) is not None
        and not attempt_at(row)
        and not np.isin(places[part.cells.row(position)[0]], base.cells.row(known)[0]).all()
    ]


def unrelated(name: str, base: Bank, part: Bank) -> list[str]:
    """The warning, if any, that a file's scores look like those of another benchmark."""
    if (found := unrelatedness(base, part)) is None:
        return []
    return [
        f"{name}: its scores are unrelated to how hard the bank's questions are (a correlation of "
        f"{found[0]:.2f}, against {found[1]:.2f} for the bank's models). Is it another benchmark with the "
        "same ids, or a model that guesses?"
    ]


def keeps_weights(bank: Bank) -> bool:
    """Whether the weights were chosen, by a harness or in a file, and are not just the default of 1."""
    return bool(bank.settings) or bool((bank.weights != 1).any())


def _compare_runs(name: str, base: Bank, part: Bank, fresh: int) -> list[str]:
    """Warn of other settings. Refuse another task, since a runner could not ask its questions."""
    changed = "; ".join(differences(base.settings, part.settings))
    warnings = [f"{name}: its settings differ from the bank's: {changed}"] if changed else []
    if "task" in base.settings and "task" in part.settings:
        other_task = any(base.settings.get(key) != part.settings.get(key) for key in ("harness", "task"))
        if other_task and fresh == len(part.questions):
            cause = f"it has none of the bank's questions ({changed}): name another bank"
            raise TableError(name, cause=cause)
        if 0 < fresh < len(part.questions):
            warnings.append(f"{name}: {fresh:,} of its questions are new to the bank")
    return warnings


def unrelatedness(base: Bank, part: Bank) -> tuple[float, float] | None:
    """Check whether the part's new rows find the same questions hard as the bank's.

    If the part's new rows do not find the same questions hard: their correlation, and the usual one.
    """
    old = [n for n, row in enumerate(base.rows) if row.origin == "file"]
    new = [n for n, r in enumerate(part.rows) if r.origin == "file" and r.name not in base.row_positions]
    pairs = _shared_questions(base, part)
    if len(old) < 2 or not new or len(pairs) < _FEWEST_SHARED:
        return None
    columns = np.array(pairs[:: -(-len(pairs) // 20_000)])
    history, added = _residuals(base, old, columns[:, 0]), _residuals(part, new, columns[:, 1])
    # A model that is nearly always right or wrong says too little about which questions are hard.
    if (added > 0).sum() < _FEWEST_SHARED or (added < 0).sum() < _FEWEST_SHARED:
        return None
    sums, counts = np.nansum(history, axis=0), np.isfinite(history).sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        found, size = _correlation(np.nansum(added, axis=0) / np.isfinite(added).sum(axis=0), sums / counts)
        # Each of the bank's models against the others.
        correlations = [_correlation(row, (sums - row) / (counts - 1))[0] for row in history]
    if math.isnan(found) or np.isnan(correlations).all():
        return None
    usual, error = float(np.nanmedian(correlations)), 1 / math.sqrt(size)
    # Unrelated means a correlation that is not clearly above 0, and is clearly below the usual one.
    return (found, usual) if found < min(3 * error, usual / 2, usual - 3 * error) else None


def _residuals(bank: Bank, rows: Sequence[int], columns: NDArray[np.int64]) -> NDArray[np.float64]:
    """Some of these rows' scores, each less its own mean."""
    scores = np.array([bank.dense_row(row)[columns] for row in rows[:: -(-len(rows) // _ROWS_COMPARED)]])
    means = np.nansum(scores, axis=1) / np.maximum(1, np.isfinite(scores).sum(axis=1))
    return np.asarray(scores - means[:, None])


def _correlation(a: NDArray[np.float64], b: NDArray[np.float64]) -> tuple[float, int]:
    both = np.isfinite(a + b)
    if both.sum() < _FEWEST_SHARED or min(np.ptp(a[both]), np.ptp(b[both])) < 1e-12:
        return math.nan, 0
    return float(np.corrcoef(a[both], b[both])[0, 1]), int(both.sum())
