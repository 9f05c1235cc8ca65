"""Routes for a session's regression report."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import Field

from faqserve.adaptive.sessions import flips
from faqserve.adaptive.sessions.results import Interval
from faqserve.api import answers
from faqserve.api.requests import Body
from faqserve.api.routing import Routes, download, json_response, service_of
from faqserve.reports.page import CONTENT_SECURITY_POLICY
from faqserve.service.flips import keep_outputs, regression_report
from faqserve.store.records import Name
from faqserve_client._replies.kept import MAX_OUTPUT_LENGTH
from faqserve_client._views.flips import render
from faqserve_client._views.model import ResultView

router = Routes("sessions")


class Flips(answers.Answer):
    """What changed between a reference and a session's model."""

    session: str
    bank: str
    model: str
    reference: str
    reference_session: str | None
    """The session that scored the reference, if one did."""
    reference_side: int
    """1 if the reference was that session's baseline, and else 0."""
    reference_run: str | None
    """A digest of the log that the reference was read from, if it was."""
    conclusion: str
    view: ResultView
    level: float
    interval: Literal["fixed", "anytime", "exact"]
    """The kind that the session quotes."""
    lower_is_better: bool
    scale: list[float]
    compared: int
    """How many questions the figures are about."""
    seen: int
    """How many questions have a score from both models."""
    difference: Interval | None
    """The model's score less the reference's."""
    worse: Interval | None
    better: Interval | None
    """These two are shares of all the compared questions, asked or not. `notes` says why one is null."""
    subjects: list[flips.Subject]
    questions: list[flips.Flip]
    """The flips that were seen. Their counts are no rates, since the questions were chosen."""
    notes: list[str]


class Outputs(Body):
    """A model's replies, to be kept for the regression report."""

    outputs: Annotated[dict[str, Annotated[str, Field(max_length=MAX_OUTPUT_LENGTH)]], Field(fail_fast=True)]
    """Replies by question id. Each question must have been asked."""
    reference: Name | None = None
    """Whose they are, if not the session's model's."""


@router.get(
    "/sessions/{id}/flips",
    "read",
    Flips,
    responses={200: {"content": {"text/html": {}, "text/markdown": {}}}},
)
def get_flips(
    request: Request,
    id: str,
    reference: Annotated[
        Name | None,
        Query(description="A row or a session, if not the baseline, the reference or the parent."),
    ] = None,
    lower_is_better: Annotated[bool | None, Query(description="Left out, it is as the run says.")] = None,
    format: Literal["json", "markdown", "html"] = "json",
) -> Response:
    """What changed against a reference: overall, by group, and on the questions that were asked."""
    report = regression_report(service_of(request), id, reference, lower_is_better)
    if format == "json":
        return json_response(report)
    content = render([report], format).encode()
    if format == "markdown":
        return download(f"session-{report['session']}-flips.md", content, "text/markdown")
    return Response(
        content, media_type="text/html", headers={"Content-Security-Policy": CONTENT_SECURITY_POLICY}
    )


@router.put("/sessions/{id}/outputs", "evaluate", status_code=204)
def put_outputs(request: Request, id: str, body: Outputs) -> None:
    """Keep replies for the regression report. Whoever may read the session can read them."""
    keep_outputs(service_of(request), id, body.reference, body.outputs)
