"""The dashboard's files, and the routes that exist for its sake."""

from pathlib import Path
from typing import Any, Literal

from fastapi import Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles

from faqserve.api import answers
from faqserve.api.routes.jobs import report_response
from faqserve.api.routing import BankName, Routes, service_of
from faqserve.service.leaderboard import leaderboard

WEB = Path(__file__).parents[2] / "web"
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# Browsers ask whether a file has changed, so that no page mixes the scripts of two releases.
_HEADERS = {"Content-Security-Policy": POLICY, "Cache-Control": "no-cache"}

page_router = Routes("dashboard", prefix="")
router = Routes("dashboard")


class WebFiles(StaticFiles):
    """Serves the dashboard's files with its security headers."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        """Answer with a file, and add the headers."""
        response = super().file_response(*arguments, **options)
        response.headers.update(_HEADERS)
        return response


@page_router.get("/", "anyone", include_in_schema=False)
def get_dashboard() -> FileResponse:
    """Serve the dashboard's page."""
    return FileResponse(WEB / "index.html", headers=_HEADERS)


class Entry(answers.Answer):
    """One model's score and interval on a leaderboard."""

    name: str
    source: Literal["full", "partial", "session"]
    estimate: float
    low: float
    high: float
    """Equal for a full run that was not sampled. For a row with holes, whatever they hide. Anytime bounds
    while a session runs."""
    level: float | None
    best_rank: int
    worst_rank: int
    """The ranks that the entry could have, given which intervals overlap."""
    labels: int
    calls: int | None
    """For a session, all that were paid for."""
    date: str | None
    tags: list[str]
    session: str | None
    running: bool
    sampled: bool
    """Whether the figures are about a sampling model's expected score."""
    epochs: int | float | None
    sentence: str
    origin: str
    """These two say in words how it ranks, and what its figures rest on."""


class Leaderboard(answers.Page[Entry]):
    """A bank's models, the best first."""

    bank_version: int
    scale: list[float]
    notes: list[str]
    """What was left out, and why."""
    metric: str
    metrics: list[str]
    """Whose scores are ranked, and whose could be: a judge's with its rubric, or `not judged`."""
    lower_is_better: bool
    guide: str
    key: dict[str, str]
    """These two say how to read the board, and name what its charts draw."""


@router.get("/banks/{name}/leaderboard", "read", Leaderboard)
def get_leaderboard(
    request: Request,
    name: BankName,
    average: Literal["weighted", "macro"] = "weighted",
    metric: str | None = None,
    lower_is_better: bool | None = None,
) -> Any:
    """The bank's full runs and sessions, the best first."""
    return leaderboard(service_of(request), name, average, metric, lower_is_better)


@router.get("/sessions/{id}/report", "read", response_class=HTMLResponse)
def get_session_report(request: Request, id: str) -> Response:
    """The session as it stands, as one self-contained page."""
    # matplotlib is slow to import, and most servers never draw.
    from faqserve.reports.session import render_session

    sessions = service_of(request).sessions
    return report_response(render_session(sessions.with_groups(id), sessions.trajectory(id)["items"]))


@router.get("/studies/{id}/report", "read", response_class=HTMLResponse)
def get_study_report(request: Request, id: str) -> Response:
    """The suite or the race as it stands, as one self-contained page."""
    from faqserve.reports.study import render_study

    return report_response(render_study(service_of(request).studies.get(id)))
