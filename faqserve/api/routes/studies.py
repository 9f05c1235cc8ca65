"""Routes for suites and races."""

from collections import defaultdict
from typing import Annotated, Any, Literal

import fastapi
from fastapi import Query, Request, Response
from pydantic import Field

from faqserve.adaptive.studies.settings import MAX_MEMBERS, Pace, StudyLimits
from faqserve.api import answers
from faqserve.api.requests import AskRequest, Body, Told
from faqserve.api.routing import Cursor, Limit, Routes, idempotency_key, json_response, service_of
from faqserve.api.streams import EVENT_RESPONSES, After, LastEventId, Streams
from faqserve.service.limits import MAX_BATCH
from faqserve.service.new_studies import NewRace, NewSuite, NewTask
from faqserve.service.state import Turn
from faqserve.service.views import View
from faqserve.store.records import MAX_NAME_LENGTH, Name

router = Routes("studies")


class TaskRequest(Body, NewTask):
    """One task of a new suite."""


class SuiteRequest(Body, NewSuite):
    """The tasks and the settings of a new suite."""

    tasks: Annotated[dict[Name, TaskRequest], Field(max_length=MAX_MEMBERS)]  # type: ignore[assignment]


class RaceRequest(Body, NewRace):
    """The models and the settings of a new race."""


class MemberDraw(Body):
    """One draw of one member."""

    member: str
    draw: int


class MemberTold(Told):
    """One model's answer to one draw of one member."""

    member: str


MemberDraws = Annotated[list[MemberDraw], Field(max_length=MAX_BATCH, fail_fast=True)]


class StudyTellRequest(Body):
    """Scores, failures and releases for a study's members."""

    observations: list[MemberTold] = Field([], max_length=2 * MAX_BATCH, fail_fast=True)
    failed: MemberDraws = Field([])
    """These go out again, or get the member's `failure_score`."""
    release: MemberDraws = Field([])
    ask: int = Field(0, ge=0, le=MAX_BATCH)


class StudyRenewRequest(Body):
    """The draws whose leases start afresh."""

    questions: MemberDraws


class NextRequest(Body, Pace):
    """How to plan a study's next round."""

    wait: bool = True
    """Whether a suite waits for a round's last few scores, or goes on with bounds on them."""


class StudyExtendRequest(Body, StudyLimits):
    """The new limits of a finished study."""


class WithdrawRequest(Body):
    """The task to give up, and why."""

    member: str
    reason: Name


def _take(request: Request, id: str, body: Body, ask: int = 0, reclaim: bool = False, **parts: Any) -> View:
    """`parts` are a turn's lists, in which each entry names its member."""
    by_member: dict[str, Any] = defaultdict(lambda: defaultdict(list))
    for part, entries in parts.items():
        for one in entries:
            by_member[one.member][part].append(one.observation() if isinstance(one, Told) else one.draw)
    turns = {member: Turn(**member_parts) for member, member_parts in by_member.items()}
    return service_of(request).studies.take_turns(id, turns, ask, reclaim, idempotency_key(request, body))


@router.post("/studies/{id}/tell", "evaluate", answers.StudyExchange)
def tell_study(request: Request, id: str, body: StudyTellRequest) -> Response:
    """Give scores, and optionally ask for more questions. Any invalid entry refuses the whole request."""
    parts: View = {"observations": body.observations, "failed": body.failed, "release": body.release}
    return json_response(_take(request, id, body, body.ask, **parts))


@router.post("/studies/{id}/ask", "evaluate", answers.StudyExchange)
def ask_study(request: Request, id: str, body: AskRequest | None = None) -> Response:
    """Lease questions of the members that are due. None while it runs means: wait `retry_after` seconds."""
    body = body or AskRequest()
    return json_response(_take(request, id, body, body.count, body.reclaim))


@router.post("/studies/{id}/renew", "evaluate", answers.Study)
def renew_study(request: Request, id: str, body: StudyRenewRequest) -> Response:
    """Start these questions' leases afresh."""
    return json_response(_take(request, id, body, renew=body.questions)["study"])


@router.post("/studies/{id}/next", "evaluate", answers.Study)
def next_round(request: Request, id: str, body: NextRequest | None = None) -> Response:
    """For workers that use the members' own routes. Once none is `due`, plan the next round or finish."""
    body = body or NextRequest()
    pace = Pace(**body.model_dump(exclude={"wait"}))
    return json_response(service_of(request).studies.next_round(id, pace, body.wait))


@router.post("/studies/{id}/stop", "evaluate", answers.Study)
def stop_study(request: Request, id: str) -> Response:
    """Finish by hand. The intervals are then the anytime ones. A finished study stays as it is."""
    return json_response(service_of(request).studies.stop(id, idempotency_key(request)))


@router.post("/studies/{id}/extend", "evaluate", answers.Study)
def extend_study(request: Request, id: str, body: StudyExtendRequest) -> Response:
    """Reopen a finished study with the scores that it has, and with any tasks that were withdrawn."""
    return json_response(service_of(request).studies.extend(id, body, idempotency_key(request, body)))


@router.post("/studies/{id}/withdraw", "evaluate", answers.Study)
def withdraw_task(request: Request, id: str, body: WithdrawRequest) -> Response:
    """Give up a suite's task that has failed. The others go on, and there is no overall score."""
    key = idempotency_key(request, body)
    return json_response(service_of(request).studies.withdraw(id, body.member, body.reason, key))


@router.post(
    "/studies",
    "evaluate",
    answers.Study,
    status_code=201,
    responses={204: {"description": "The dry run found no fault."}},
)
def create_study(
    request: Request,
    body: Annotated[SuiteRequest | RaceRequest, fastapi.Body(discriminator="kind")],
    dry_run: Annotated[bool, Query(description="Only check the request.")] = False,
) -> Response:
    """Start a suite or a race. One message names all that is wrong with it."""
    studies = service_of(request).studies
    if dry_run:
        studies.check(body)
        return Response(status_code=204)
    study = studies.create(body, idempotency_key(request, body))
    response = json_response(study, 201)
    response.headers["Location"] = f"/v1/studies/{study['id']}"
    return response


@router.get("/studies", "read", answers.Page[answers.Study])
def list_studies(
    request: Request,
    kind: Literal["suite", "race"] | None = None,
    status: answers.SessionStatus | None = None,
    search: Annotated[
        str | None, Query(max_length=MAX_NAME_LENGTH, description="A part of a name, model, bank or tag.")
    ] = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Response:
    """List suites and races, the newest first."""
    return json_response(service_of(request).studies.search(kind, status, cursor, limit, search))


@router.get("/studies/{id}", "read", answers.Study)
def get_study(request: Request, id: str) -> Response:
    """Get a suite or a race with its result so far."""
    return json_response(service_of(request).studies.get(id))


@router.delete("/studies/{id}", "admin", status_code=204)
def delete_study(request: Request, id: str) -> None:
    """Delete a study and its members' sessions. Rows that they added to a history stay."""
    service_of(request).studies.delete(id)


@router.get("/studies/{id}/events", "read", response_class=Response, responses=EVENT_RESPONSES)
async def stream_study_events(
    request: Request, id: str, after: After = -1, last_event_id: LastEventId = None
) -> Response:
    """An event for every round: `{study, revision, status, result, conclusion, line}`, until the finish."""
    streams: Streams = request.app.state.streams
    return await streams.respond(request, service_of(request).studies, id, after, last_event_id)
