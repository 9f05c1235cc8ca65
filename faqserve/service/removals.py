"""What replacing or deleting a bank takes away, in numbers and in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from faqserve.banks.bank import Bank, Question
from faqserve.banks.retiring import restore, retired_ids
from faqserve.tables.spelling import in_words, listing
from faqserve_client._views.formatting import counted

# The fields of a question that a file may leave out, under the name of their count.
_DETAILS = {"texts": "text", "groups": "group", "weights": "weight", "payloads": "data"}
_NOUNS = {
    "models": ("model", "models"),
    "session_rows": ("row that a session added", "rows that sessions added"),
    "questions": ("question", "questions"),
    "scores": ("score of a model that stays", "scores of models that stay"),
    **{count: (f"question's {count[:-1]}", f"questions' {count}") for count in _DETAILS},
    "settings": ("recorded setting", "recorded settings"),
}


def left_out_by(new: Bank, old: Bank) -> dict[str, int]:
    """How much of each kind `old` has and `new` lacks, whether its questions are retired or not."""
    new, old = restore(new), restore(old)
    gone = [row for row in old.rows if row.name not in new.row_positions]
    places = np.array([new.question_positions.get(question.id, -1) for question in old.questions], dtype=int)
    staying = [
        (question, new.questions[place])
        for question, place in zip(old.questions, places.tolist(), strict=True)
        if place >= 0
    ]
    scores = 0
    for position, row in enumerate(old.rows):
        if row.name in new.row_positions:
            before = places[old.cells.row(position)[0]]
            after = new.cells.row(new.row_positions[row.name])[0]
            scores += int(np.isin(before[before >= 0], after, invert=True).sum())

    def lost(field: str) -> int:
        blank = getattr(Question(""), field)
        return sum(getattr(was, field) != blank == getattr(now, field) for was, now in staying)

    return {
        "models": sum(row.origin == "file" for row in gone),
        "session_rows": sum(row.origin == "session" for row in gone),
        "questions": len(old.questions) - len(staying),
        "scores": scores,
        **{count: lost(field) for count, field in _DETAILS.items()},
        "settings": len(old.settings.keys() - new.settings.keys()),
    }


def retirement_warnings(new: Bank, old: Bank) -> list[str]:
    """Which questions are retired in the new version, and which count again."""
    warnings = []
    if retired := retired_ids(new):
        warnings.append(
            f"{counted(len(retired), 'question is', 'questions are')} retired in the new version: "
            f"{listing(retired)}. `faqserve bank retire --restore` brings questions back"
        )
    if again := [id for id in retired_ids(old) if id in new.question_positions]:
        some = counted(len(again), "retired question counts", "retired questions count")
        warnings.append(f"{some} again: {listing(again)}")
    return warnings


def borrowing_warnings(before: str | None, after: str | None) -> list[str]:
    """Say so if a new version has no donor, and the last one had."""
    return (
        [f"the new version no longer borrows from {before!r}, as the last one did"]
        if before and not after
        else []
    )


def _borrow(borrowers: Sequence[str]) -> str:
    names = in_words(list(map(repr, borrowers)), 11)
    return f"{names} {'borrows' if len(borrowers) == 1 else 'borrow'} from this bank"


def replacement_warnings(
    earlier: int,
    removed: Mapping[str, int],
    running: int,
    borrowers: Sequence[str],
    can_be_donor: bool,
) -> list[str]:
    """Say what replacing version `earlier` means for its data, its running sessions and its borrowers."""
    warnings = []
    if lost := [counted(removed[kind], *nouns) for kind, nouns in _NOUNS.items() if removed[kind]]:
        warnings.append(
            f"the new version lacks {in_words(lost, len(lost))}. "
            f"Version {earlier} keeps all of that, so you can roll back"
        )
    if running:
        warnings.append(
            f"{counted(running, 'running session stays', 'running sessions stay')} on an earlier version. "
            "Scores from there join the history only if the question, scale and settings are unchanged"
        )
    if borrowers:
        source = (
            "the new version"
            if can_be_donor
            else f"a copy of version {earlier}, as the new one has too few texts"
        )
        warnings.append(f"{_borrow(borrowers)}: later fits use {source}")
    return warnings


def deletion_sentence(name: str, going: Mapping[str, Any]) -> str:
    """Say in words what deleting a bank removes."""

    def with_part(count: int, noun: str, part: int, state: str) -> str:
        return counted(count, noun) + (f" ({part:,} {state})" if part else "")

    sentence = (
        f"Deleting bank {name!r} removes {counted(going['versions'], 'version')}, "
        f"{with_part(going['sessions'], 'session', going['running_sessions'], 'running')} and "
        f"{with_part(going['jobs'], 'job', going['open_jobs'], 'queued or running')}. The latest version has "
        f"{counted(going['models'], 'model')} and {counted(going['questions'], 'question')}, "
        "which go with all their scores and texts."
    )
    if going["joined_sessions"]:
        sentence += (
            f" So do the rows that {counted(going['joined_sessions'], 'session')} added to the history."
        )
    if studies := going["studies"]:
        names = in_words([repr(study["name"] or study["id"]) for study in studies], 11)
        sentence += (
            f" Some of those sessions belong to {counted(len(studies), 'suite or race', 'suites or races')}: "
            f"{names}. A finished one keeps its result and its tasks on other banks, but loses its questions "
            "on this one, and cannot be extended."
        )
        if any(study["status"] == "running" for study in studies):
            sentence += " A running one must be stopped first."
    if going["borrowers"]:
        sentence += (
            f" {_borrow(going['borrowers'])}, and will keep a copy of the latest version to borrow from."
        )
    return sentence
