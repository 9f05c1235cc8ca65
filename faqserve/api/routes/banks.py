"""Routes for banks."""

import json
from inspect import signature
from typing import Annotated, Any, Literal

from fastapi import Depends, File, Form, Query, Request, Response, UploadFile
from pydantic import Field

from faqserve.api import answers, strict_json
from faqserve.api.requests import Body
from faqserve.api.routing import (
    BankName,
    Cursor,
    Limit,
    Position,
    Routes,
    Version,
    check_fields,
    download,
    idempotency_key,
    read_upload,
    service_of,
)
from faqserve.banks.scales import parse_scale
from faqserve.service.contents import ExportQuery, PageQuery, QuestionQuery, RowQuery, RowScoreQuery
from faqserve.service.idempotency import IdempotencyKey
from faqserve.service.limits import MAX_INTEGER
from faqserve.service.rollbacks import roll_back
from faqserve.service.uploads import BankUpload
from faqserve.store.records import Name

router = Routes("banks")

_REMOVED = "Faqserve-Removed"


def _bank_upload(
    history: Annotated[list[UploadFile], File(description="Tables, wide or long, or archives.")] = [],  # noqa: B006
    questions: Annotated[
        UploadFile | None, File(description="Ids with text, group, weight, payload.")
    ] = None,
    scale: Annotated[str | None, Form(description="The lowest and highest score, such as `1,10`.")] = None,
    layout: Annotated[Literal["auto", "wide", "long"], Form()] = "auto",
    settings: Annotated[
        str | None, Form(description="A JSON object: task, metric, filter, few-shot.")
    ] = None,
    donor: Annotated[
        Name | None, Form(description="A bank whose history steers, where questions match.")
    ] = None,
    embedding: Annotated[
        Literal["tfidf", "minilm"] | None, Form(description="How texts are compared.")
    ] = None,
    paper: Annotated[
        bool | None, Form(description="Also fit and tune the published method. Later versions keep this.")
    ] = None,
    model_column: Annotated[Name | None, Form(description="Names the model, if the guess fails.")] = None,
    question_column: Annotated[Name | None, Form(description="Names the question.")] = None,
    score_column: Annotated[Name | None, Form(description="Holds the score, in a long table.")] = None,
) -> BankUpload:
    columns = {"model_column": model_column, "question_column": question_column, "score_column": score_column}
    return BankUpload(
        history=[read_upload(file) for file in history],
        questions=None if questions is None else read_upload(questions),
        scale=parse_scale(scale),
        layout=layout,
        settings={} if settings is None else strict_json.parse_object(settings, "settings"),
        donor=donor,
        embedding=embedding,
        paper=paper,
        columns={role: name for role, name in columns.items() if name is not None},
    )


async def _checked_upload(
    request: Request, upload: Annotated[BankUpload, Depends(_bank_upload)]
) -> BankUpload:
    check_fields(await request.form(), signature(_bank_upload).parameters, repeatable=["history"])
    return upload


Uploaded = Annotated[BankUpload, Depends(_checked_upload)]
Create = Annotated[bool, Query(description="Make the bank if there is none.")]


def _upload_key(request: Request, upload: BankUpload) -> IdempotencyKey:
    unset = vars(BankUpload(upload.history, upload.questions))
    options = {name: value for name, value in sorted(vars(upload).items()) if value != unset[name]}
    return idempotency_key(request, *upload.history, upload.questions, options)


@router.get("/banks", "read", answers.Page[answers.Bank])
def list_banks(
    request: Request,
    status: answers.BankStatus | None = None,
    search: Annotated[str | None, Query(max_length=100, description="A part of the name.")] = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Any:
    """The latest version of each bank, by name."""
    return service_of(request).banks.search(status=status, search=search, cursor=cursor, limit=limit)


@router.put("/banks/{name}", "admin", answers.UploadedBank, status_code=202)
def replace_bank(request: Request, name: BankName, upload: Uploaded, create: Create = True) -> Any:
    """Make a bank, or a new version from these files alone. `warnings` and `removed` say what it lacks."""
    return service_of(request).banks.replace(name, upload, _upload_key(request, upload), create)


@router.post("/banks/{name}/history", "admin", answers.UploadedBank, status_code=202)
def append_history(request: Request, name: BankName, upload: Uploaded, create: Create = False) -> Any:
    """Make a new version with more models or questions. The fit runs as a job."""
    return service_of(request).banks.append(name, upload, _upload_key(request, upload), create)


class RollbackRequest(Body):
    """The version to go back to."""

    version: int = Field(ge=1, le=MAX_INTEGER)


@router.post("/banks/{name}/rollback", "admin", answers.UploadedBank, status_code=202)
def roll_back_bank(request: Request, name: BankName, body: RollbackRequest) -> Any:
    """Make a new version that is a copy of an earlier one. `warnings` and `removed` say what it lacks."""
    return roll_back(service_of(request), name, body.version, idempotency_key(request, body))


@router.post("/previews/bank", "evaluate", answers.BankPreview)
def preview_bank(
    request: Request,
    upload: Uploaded,
    append_to: Annotated[str | None, Query(description="Read the files as an addition to this bank.")] = None,
    replace: Annotated[str | None, Query(description="Also warn of what this bank would lose.")] = None,
) -> Response:
    """How these files would be read. Nothing is stored."""
    return Response(
        service_of(request).banks.preview(upload, append_to, replace), media_type="application/json"
    )


@router.get("/banks/{name}", "read", answers.Bank)
def get_bank(request: Request, name: BankName, version: Version = None) -> Any:
    """Get a version of a bank, by default the latest."""
    return service_of(request).banks.get(name, version)


@router.get("/banks/{name}/deletion", "read", answers.Deletion)
def get_deletion(request: Request, name: BankName) -> Any:
    """What deleting the bank would remove. Nothing is changed."""
    return service_of(request).banks.deletion(name)


@router.delete(
    "/banks/{name}",
    "admin",
    status_code=204,
    responses={
        204: {
            "headers": {_REMOVED: {"description": "A JSON object of counts.", "schema": {"type": "string"}}}
        }
    },
)
def delete_bank(request: Request, response: Response, name: BankName) -> None:
    """Delete a bank with all its versions, sessions and jobs. A header has the counts of `/deletion`."""
    gone = service_of(request).banks.delete(name)
    # Names could make the header longer than a proxy accepts.
    gone |= {listed: len(gone[listed]) for listed in ("borrowers", "studies")}
    del gone["sentence"]
    response.headers[_REMOVED] = json.dumps(gone)


@router.get("/banks/{name}/versions", "read", answers.Page[answers.Bank])
def list_versions(
    request: Request, name: BankName, cursor: Position = MAX_INTEGER, limit: Limit = 100
) -> Any:
    """List a bank's versions, the newest first."""
    return service_of(request).banks.versions(name, cursor, limit)


@router.get("/banks/{name}/rows", "read", answers.CountedPage[answers.HistoryRow])
def list_rows(request: Request, name: BankName, query: Annotated[RowQuery, Query()]) -> Any:
    """The models of the history."""
    return service_of(request).contents.rows(name, query)


class RowScoreRequest(Body, RowScoreQuery):
    """The row to score, and the questions to score it on."""


@router.post("/banks/{name}/rows/score", "evaluate", answers.RowScore)
def score_row(request: Request, name: BankName, body: RowScoreRequest) -> Any:
    """A row's score on a subset of the questions, as a gate's bar. It changes nothing."""
    return service_of(request).contents.row_score(name, body)


@router.get("/banks/{name}/questions", "read", answers.CountedPage[answers.BankQuestion])
def list_questions(request: Request, name: BankName, query: Annotated[QuestionQuery, Query()]) -> Any:
    """List a bank's questions."""
    return service_of(request).contents.questions(name, query)


class QuestionIds(Body):
    """The ids of the questions to retire or restore."""

    questions: Annotated[list[str], Field(min_length=1, fail_fast=True)]


@router.post("/banks/{name}/retire", "admin", answers.Bank, status_code=202)
def retire_questions(request: Request, name: BankName, body: QuestionIds) -> Any:
    """Make a version in which these questions are not asked and do not count. Their history is kept."""
    return service_of(request).banks.retire(name, body.questions, "retire", idempotency_key(request, body))


@router.post("/banks/{name}/restore", "admin", answers.Bank, status_code=202)
def restore_questions(request: Request, name: BankName, body: QuestionIds) -> Any:
    """Make a version that has these retired questions back, with their history."""
    return service_of(request).banks.retire(name, body.questions, "restore", idempotency_key(request, body))


@router.get("/banks/{name}/retired", "read", answers.CountedPage[answers.Question])
def list_retired(request: Request, name: BankName, query: Annotated[PageQuery, Query()]) -> Any:
    """List a bank's retired questions."""
    return service_of(request).contents.retired(name, query)


@router.get(
    "/banks/{name}/export",
    "read",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
def export_bank(request: Request, name: BankName, query: Annotated[ExportQuery, Query()]) -> Response:
    """The whole bank as an archive that can be uploaded again, or a part of it as a table."""
    return download(*service_of(request).contents.export(name, query))
