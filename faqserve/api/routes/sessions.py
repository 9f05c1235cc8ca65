"""Routes that start, list, read and delete sessions."""

from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response

from faqserve.api import answers
from faqserve.api.requests import SessionRequest
from faqserve.api.routing import (
    Cursor,
    Limit,
    Position,
    Routes,
    Version,
    download,
    idempotency_key,
    json_response,
    service_of,
)
from faqserve.api.streams import EVENT_RESPONSES, After, LastEventId, Streams
from faqserve.service.limits import MAX_INTEGER
from faqserve.service.views import draws_csv
from faqserve.store.records import MAX_NAME_LENGTH, MAX_TAGS
from faqserve.store.sessions import SessionFilter

router = Routes("sessions")


@router.post("/sessions", "evaluate", answers.Session, status_code=201)
def create_session(
    request: Request,
    body: SessionRequest,
    dry_run: Annotated[bool, Query(description="Only check the request.")] = False,
) -> Response:
    """Start to evaluate a model. Answers 409 while no version of the bank is ready."""
    if dry_run:
        service_of(request).sessions.check(body)
        return Response(status_code=204)
    session = service_of(request).sessions.create(body, idempotency_key(request, body))
    # A repeated request gets the first answer as it was, which an earlier release may have written.
    response = json_response(session, 201)
    response.headers["Location"] = f"/v1/sessions/{session['id']}"
    return response


@router.get("/sessions", "read", answers.Page[answers.Session])
def list_sessions(
    request: Request,
    bank: str | None = None,
    bank_version: Version = None,
    model: str | None = None,
    status: answers.SessionStatus | None = None,
    tag: Annotated[list[str], Query(max_length=MAX_TAGS, description="Every one must match.")] = [],  # noqa: B006
    search: Annotated[
        str | None, Query(max_length=MAX_NAME_LENGTH, description="A part of the model or the baseline.")
    ] = None,
    tag_search: Annotated[
        str | None, Query(max_length=MAX_NAME_LENGTH, description="A part of a tag.")
    ] = None,
    members: Annotated[bool, Query(description="Whether the members of studies are listed.")] = True,
    study: str | None = None,
    groups: Annotated[bool, Query(description="Whether results come with their groups.")] = True,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Any:
    """List sessions, the newest first. Searches ignore case and accents."""
    wanted = SessionFilter(bank, bank_version, model, status, tag, search, study, tag_search, members)
    return service_of(request).sessions.search(wanted, cursor, limit, groups)


@router.get("/sessions/{id}", "read", answers.Session)
def get_session(request: Request, id: str) -> Any:
    """Get a session with its result so far."""
    return service_of(request).sessions.get(id)


@router.delete("/sessions/{id}", "admin", status_code=204)
def delete_session(request: Request, id: str) -> None:
    """Delete a session and its log. A row that it added to the history stays."""
    service_of(request).sessions.delete(id)


@router.get("/sessions/{id}/events", "read", response_class=Response, responses=EVENT_RESPONSES)
async def stream_events(
    request: Request, id: str, after: After = -1, last_event_id: LastEventId = None
) -> Response:
    """An event for every change of the result.

    Each is `{session, revision, status, result, conclusion, line, scores}`, where `line` sums the result up
    in one line. It also has the session's `view`, but when several are sent together only the last does. The
    stream ends when the session has finished.
    """
    streams: Streams = request.app.state.streams
    return await streams.respond(request, service_of(request).sessions, id, after, last_event_id)


@router.get(
    "/sessions/{id}/draws",
    "read",
    answers.CountedPage[answers.Draw],
    responses={200: {"content": {"text/csv": {}}}},
)
def list_draws(
    request: Request,
    id: str,
    format: Literal["json", "csv"] = "json",
    order: Literal["oldest", "newest"] = "oldest",
    texts: Annotated[bool, Query(description="Include the questions' texts.")] = False,
    outputs: Annotated[bool, Query(description="Include the replies that came with the scores.")] = False,
    cursor: Position = 0,
    limit: Annotated[int | None, Query(ge=1, le=MAX_INTEGER, description="All, if left out.")] = None,
) -> Response:
    """Every draw with its score, which is all that it takes to recompute the result."""
    sessions = service_of(request).sessions
    draws = sessions.draws(
        id, cursor=cursor, limit=limit, newest_first=order == "newest", texts=texts, outputs=outputs
    )
    if format == "csv":
        return download(f"session-{id}-draws.csv", draws_csv(draws["items"]), "text/csv")
    return json_response(draws)


@router.get("/sessions/{id}/groups", "read", answers.Groups)
def list_groups(request: Request, id: str) -> Any:
    """The result so far in each group of questions."""
    return service_of(request).sessions.groups(id)


@router.get("/sessions/{id}/trajectory", "read", answers.Trajectory)
def get_trajectory(request: Request, id: str, points: Annotated[int, Query(ge=1, le=5000)] = 400) -> Any:
    """The result as it stood at up to `points` numbers of labels."""
    return service_of(request).sessions.trajectory(id, points)
