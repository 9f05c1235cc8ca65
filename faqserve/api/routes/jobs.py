"""Routes for jobs of every kind."""

from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse

from faqserve.api import answers
from faqserve.api.routing import Cursor, Limit, Routes, idempotency_key, service_of

router = Routes("jobs")

# A report holds users' text, so it may run no script and load nothing.
REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"


def report_response(html: bytes | str) -> HTMLResponse:
    """Answer with a report's page, under the content security policy of reports."""
    return HTMLResponse(html, headers={"Content-Security-Policy": REPORT_POLICY})


@router.get("/jobs", "read", answers.Page[answers.Job])
def list_jobs(
    request: Request,
    kind: str | None = None,
    status: answers.JobStatus | None = None,
    bank: str | None = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Any:
    """List jobs without their results, the newest first."""
    return service_of(request).jobs.search(kind=kind, status=status, bank=bank, cursor=cursor, limit=limit)


@router.get("/jobs/{id}", "read", answers.Job)
def get_job(request: Request, id: str) -> Any:
    """Get a job, with its result if it has finished."""
    return service_of(request).jobs.get(id)


@router.get("/jobs/{id}/report", "read", response_class=HTMLResponse)
def get_report(request: Request, id: str) -> HTMLResponse:
    """Get a job's report, as a self-contained page. Answers 409 if the job has none."""
    return report_response(service_of(request).jobs.report(id))


@router.post("/jobs/{id}/cancel", "evaluate", answers.Job)
def cancel_job(request: Request, id: str) -> Any:
    """Cancel a job.

    A job that has ended stays as it is. Cancelling a fit needs the admin role, as starting one does.
    """
    return service_of(request).jobs.cancel(id, idempotency_key(request), request.state.caller)


@router.delete("/jobs/{id}", "admin", status_code=204)
def delete_job(request: Request, id: str) -> None:
    """Cancel the job, and delete it with its result and report."""
    service_of(request).jobs.delete(id)
