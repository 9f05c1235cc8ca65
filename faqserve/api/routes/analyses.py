"""Routes for the batch analyses."""

from typing import Annotated, Any

from fastapi import Path, Request, Response, UploadFile
from starlette import datastructures
from starlette.concurrency import run_in_threadpool

from faqserve.api import answers, strict_json
from faqserve.api.problems import Refusal
from faqserve.api.requests import AnalysisRequest
from faqserve.api.routing import Routes, check_fields, idempotency_key, read_upload, service_of
from faqserve.errors import InputError
from faqserve.service import analyses
from faqserve.service.limits import MAX_JSON_BYTES
from faqserve.service.readers import Readers
from faqserve.service.views import View
from faqserve.tables.sources import Upload

router = Routes("analyses")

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
    "application/json": {"schema": AnalysisRequest.model_json_schema()},
}


def _from_json(readers: Readers, content: bytes) -> tuple[Upload, dict[str, Any]]:
    read = readers.run("faqserve.api.json_tables:to_json_lines", {}, {"body": content})
    if "refusal" in read.result:
        raise Refusal(*read.result["refusal"])
    return Upload("data", read.files["data"]), strict_json.parse_object(read.files["options"], "body.options")


def _from_form(form: datastructures.FormData) -> tuple[Upload, dict[str, Any]]:
    check_fields(form, ["data", "options"])
    data, options = form.get("data"), form.get("options") or "{}"
    if not isinstance(data, datastructures.UploadFile):
        raise InputError("data: send the table as a file")
    text = options if isinstance(options, str) else options.file.read(MAX_JSON_BYTES + 1)
    return read_upload(data), strict_json.parse_object(text, "options")


@router.get("/analyses", "read", answers.Page[answers.AnalysisKind])
def list_analyses() -> Any:
    """The kinds of analysis, each with the schema of its options."""
    return analyses.list_analyses()


@router.post(
    "/analyses/{kind}",
    "evaluate",
    answers.Job,
    status_code=202,
    openapi_extra={"requestBody": {"required": True, "content": _EITHER_BODY}},
)
async def start_analysis(request: Request, kind: Annotated[str, Path(examples=["compare"])]) -> Any:
    """Queue an analysis. The options are checked now; a fault in the table becomes the job's `error`."""

    def start(data: Upload, options: dict[str, Any]) -> View:
        key = idempotency_key(request, data, options)
        return analyses.start_analysis(service_of(request).jobs, kind, data, options, key)

    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        async with request.form() as form:
            return await run_in_threadpool(lambda: start(*_from_form(form)))
    content = await request.body()
    return await run_in_threadpool(lambda: start(*_from_json(service_of(request).readers, content)))


@router.post("/previews/table", "evaluate", answers.TablePreview)
def preview_table(request: Request, data: UploadFile) -> Response:
    """A table's columns and first rows, as the analyses would read them. Nothing is stored."""
    table = read_upload(data)
    function = "faqserve.service.jobs.tables:preview_table"
    preview = service_of(request).readers.run(function, {"name": table.name}, {"data": table.content})
    return Response(preview.files["json"], media_type="application/json")
