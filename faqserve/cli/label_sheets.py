"""The sheet on which a person grades offline. Like the page, it shows no judge's score and no system."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from faqserve_client import InputError, Question
from faqserve_client._tables import cell, read_rows
from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import note
from faqserve_client.cli.sheets import write_sheet
from faqserve_client.formats.cells import Misspelt, parse_numbers
from faqserve_client.formats.spreadsheets import id_cell, id_in

Json = Mapping[str, Any]
_SKIP = "skip"


def _names(stem: str, paired: bool) -> list[str]:
    return [f"{stem}_a", f"{stem}_b"] if paired else [stem]


def write_items(path: Path, labelling: Json, items: Sequence[Json]) -> None:
    """Write items with their replies, the rubric, and empty cells for their grades."""
    paired, (low, high) = bool(labelling["baseline"]), labelling["scale"]
    rubric = f"{labelling['rubric']}\n\nGrade from {low:g} to {high:g}, or write {_SKIP}."
    questions: list[Question] = []
    for item in items:
        data = {"reference": item["reference"] or ""}
        data |= dict(zip(_names("reply", paired), item["replies"], strict=True))
        data |= {"rubric": "" if questions else rubric, "labelling": id_cell(labelling["id"])}
        questions.append(Question(item["id"], item["text"], data=data))
    write_sheet(path, questions, _names("grade", paired))


def read_grades(path: Path, labelling: Json) -> dict[str, Any]:
    """Read a sheet's grades and skips, as the server takes them.

    The items of empty rows are released, since no later grade counts until they have theirs.
    """
    rows = read_rows(path, "labelling", "Write sheets with `faqserve label --sheet`")
    # Another labelling may show the same pair the other way round.
    if others := {id_in(cell(row, "labelling").strip()) for row in rows} - {labelling["id"]}:
        raise InputError(f"{path} is a sheet of labelling {min(others)!r}, and this is {labelling['id']}")
    ids, names = [id_in(cell(row, "id")) for row in rows], _names("grade", bool(labelling["baseline"]))
    skips = [any(cell(row, name).strip().casefold() == _SKIP for name in names) for row in rows]
    try:
        columns = [
            parse_numbers(["" if skip else cell(row, name) for row, skip in zip(rows, skips, strict=True)])
            for name in names
        ]
    except Misspelt as error:
        raise InputError(f"{path}, the row of {ids[error.position]!r}: {error.cause}") from None
    grades = [
        {"id": id, "scores": None if skip else scores, "corrects": True}
        for id, skip, *scores in zip(ids, skips, *columns, strict=True)
        if skip or not any(map(math.isnan, scores))
    ]
    if not grades:
        raise InputError(f"{path}: no row has a grade in {' and '.join(f'`{name}`' for name in names)}")
    graded = {grade["id"] for grade in grades}
    if empty := [id for id in ids if id not in graded]:
        note(
            f"{path}: {counted(len(empty), 'row')} with no grade, such as that of {empty[0]!r}. Fill them in "
            "and give the sheet again, or they come first on the page or on the next sheet"
        )
    return {"grades": grades, "release": empty}
