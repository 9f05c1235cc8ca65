"""Routes that give sessions, studies and leaderboards as tables."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response

from faqserve.api import answers
from faqserve.api.routing import BankName, Routes, download, json_response, service_of
from faqserve.reports import exports
from faqserve.service.leaderboard import leaderboard
from faqserve.store.records import MAX_NAME_LENGTH
from faqserve.store.searching import mentions
from faqserve.tables.spelling import in_words
from faqserve_client._views.exports import SUFFIXES, Export, Part

router = Routes("exports")

Format = Literal["json", "csv", "markdown", "latex"]
_MEDIA = {"csv": "text/csv", "markdown": "text/markdown", "latex": "text/x-tex"}
FILES: dict[int | str, dict[str, Any]] = {200: {"content": {media: {} for media in _MEDIA.values()}}}


class Table(answers.Answer):
    """An exported table."""

    columns: list[str]
    rows: list[list[str | int | float | bool | None]]
    notes: list[str]


def respond(table: Export, stem: str, format: Format) -> Response:
    """Answer with a table, as JSON or as a download named after `stem`."""
    if format == "json":
        return json_response(vars(table))
    return download(f"{stem}{SUFFIXES[format]}", table.render(format).encode(), _MEDIA[format])


@router.get("/sessions/{id}/export", "read", Table, responses=FILES)
def export_session(request: Request, id: str, part: Part = "results", format: Format = "json") -> Response:
    """The results, or the questions with their texts and scores. The plain mean of those is biased."""
    service = service_of(request)
    session = service.sessions.get(id)
    if part == "results":
        lower = service.sessions.is_lower_better(service.sessions.record(id))
        table = exports.session_table(session["result"], session | {"lower_is_better": lower})
    else:
        table = exports.questions_table({"": service.live.current(id).engine}, None)
    return respond(table, f"session-{session['id']}-{part}", format)


@router.get("/studies/{id}/export", "read", Table, responses=FILES)
def export_study(request: Request, id: str, part: Part = "results", format: Format = "json") -> Response:
    """Export the results or the questions of a suite or a race."""
    service = service_of(request)
    study = service.studies.get(id)
    if part == "results":
        table = exports.study_table(study["result"], study["settings"], study["view"])
    else:
        members = {name: one.engine for name, one in service.studies.remaining_members(id).items()}
        table = exports.questions_table(members, "task" if study["kind"] == "suite" else "model")
        if gone := [one["name"] for one in study["members"] if one["name"] not in members]:
            note = f"The questions of {in_words(gone, len(gone))} went with a bank that was deleted."
            table = replace(table, notes=[*table.notes, note])
    return respond(table, f"study-{study['id']}-{part}", format)


@router.get("/banks/{name}/leaderboard/export", "read", Table, responses=FILES)
def export_leaderboard(
    request: Request,
    name: BankName,
    average: Literal["weighted", "macro"] = "weighted",
    metric: str | None = None,
    lower_is_better: bool | None = None,
    search: Annotated[
        str | None, Query(max_length=MAX_NAME_LENGTH, description="A part of a model's name, or of a tag.")
    ] = None,
    format: Format = "json",
) -> Response:
    """Export a bank's leaderboard. Ranks are those on the whole board, whatever `search` leaves out."""
    board = leaderboard(service_of(request), name, average, metric, lower_is_better)
    board["items"] = [entry for entry in board["items"] if mentions([entry["name"], *entry["tags"]], search)]
    return respond(
        exports.leaderboard_table(board), f"{name}-leaderboard{'-macro' * (average == 'macro')}", format
    )
