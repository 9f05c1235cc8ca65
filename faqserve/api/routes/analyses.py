"""Routes for the batch analyses."""

from typing import Annotated, Any

from fastapi import Path, Request, UploadFile
from pydantic import ValidationError
from pydantic_core import to_json
from starlette import datastructures
from starlette.concurrency import run_in_threadpool

from faqserve.api import answers, strict_json
from faqserve.api.requests import AnalysisRequest
from faqserve.api.routing import check_fields, new_router, read_upload, receipt_for, service_of
from faqserve.banks.sources import Upload
from faqserve.errors import InputError
from faqserve.service import analyses
from faqserve.service.views import View, describe_errors

router = new_router("analyses")

# FastAPI cannot declare a body with two media types, so the route reads its own.
_EITHER_BODY = {
    "multipart/form-data": {
        "schema": {
            "type": "object",
            "required": ["data"],
            "properties": {
                "data": {"type": "string", "format": "binary", "description": "The table."},
                "options": {"type": "string", "description": "A JSON object."},
            },
        }
    },
    "application/json": {
        "schema": {
            "type": "object",
            "required": ["data"],
            "additionalProperties": False,
            "properties": {
                "data": {
                    "description": "The table, as a list of rows or as a list for each column.",
                    "anyOf": [
                        {"type": "array", "items": {"type": "object"}},
                        {"type": "object", "additionalProperties": {"type": "array"}},
                    ],
                },
                "options": {"type": "object"},
            },
        }
    },
}


def _from_json(content: bytes) -> tuple[Upload, dict[str, Any]]:
    try:
        body = AnalysisRequest.model_validate(strict_json.parse(content))
    except ValidationError as error:
        raise InputError(describe_errors(error.errors(), "body")) from None
    rows = body.data
    if isinstance(rows, dict):
        if len({len(column) for column in rows.values()}) > 1:
            raise InputError("body.data: the columns differ in length")
        rows = [dict(zip(rows, cells, strict=True)) for cells in zip(*rows.values(), strict=True)]
    if not rows:
        raise InputError("body.data: the table has no rows")
    return Upload("data", b"\n".join(map(to_json, rows))), body.options


def _from_form(form: datastructures.FormData) -> tuple[Upload, dict[str, Any]]:
    check_fields(form, ["data", "options"])
    data, options = form.get("data"), form.get("options") or "{}"
    if not isinstance(data, datastructures.UploadFile):
        raise InputError("data: send the table as a file")
    text = options if isinstance(options, str) else options.file.read()
    return read_upload(data), strict_json.parse_object(text, "options")


@router.get("/analyses", response_model=answers.Page[answers.AnalysisKind])
def list_analyses() -> Any:
    """The kinds of analysis, each with the schema of its options."""
    return analyses.list_analyses()


@router.post(
    "/analyses/{kind}",
    status_code=202,
    response_model=answers.Job,
    openapi_extra={"requestBody": {"required": True, "content": _EITHER_BODY}},
)
async def start_analysis(request: Request, kind: Annotated[str, Path(examples=["compare"])]) -> Any:
    """Queue an analysis. The options are checked now; a fault in the table becomes the job's `error`."""

    def start(data: Upload, options: dict[str, Any]) -> View:
        receipt = receipt_for(request, data, options)
        return analyses.start_analysis(service_of(request).jobs, kind, data, options, receipt)

    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        async with request.form() as form:
            return await run_in_threadpool(lambda: start(*_from_form(form)))
    content = await request.body()
    return await run_in_threadpool(lambda: start(*_from_json(content)))


@router.post("/previews/table", response_model=answers.TablePreview)
def preview_table(data: UploadFile) -> Any:
    """A table's columns and first rows, as the analyses would read them. Nothing is stored."""
    return analyses.preview_table(read_upload(data))
