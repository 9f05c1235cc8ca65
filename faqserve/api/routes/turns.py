"""Routes that move a session on: ask, tell, renew, stop and extend."""

from fastapi import Request, Response

from faqserve.adaptive.sessions.observations import observations_of
from faqserve.api import answers
from faqserve.api.batching import Batcher
from faqserve.api.requests import AskRequest, Body, ExtendRequest, RenewRequest, ScorerRequest, TellRequest
from faqserve.api.routing import Routes, idempotency_key, json_response
from faqserve.service.live import TurnRequest
from faqserve.service.state import Turn
from faqserve.service.views import View

router = Routes("sessions")


async def _take(request: Request, session_id: str, turn: Turn, body: Body | None = None) -> View:
    batcher: Batcher = request.app.state.batcher
    return await batcher.take_turn(
        TurnRequest(session_id, turn, idempotency_key(request, body, session=session_id))
    )


@router.post("/sessions/{id}/tell", "evaluate", answers.Exchange)
async def tell(request: Request, id: str, body: TellRequest) -> Response:
    """Give scores, and optionally ask for more questions. Any invalid entry refuses the whole request."""
    told = [one.observation() for one in body.observations] + observations_of(
        body.scores, body.baseline_scores
    )
    turn = Turn(told, body.failed, body.release, wait=body.wait, ask=body.ask)
    return json_response(await _take(request, id, turn, body))


@router.post("/sessions/{id}/ask", "evaluate", answers.Exchange)
async def ask(request: Request, id: str, body: AskRequest | None = None) -> Response:
    """Lease questions. None while the session is running means: wait `retry_after` seconds."""
    body = body or AskRequest()
    return json_response(await _take(request, id, Turn(reclaim=body.reclaim, ask=body.count), body))


@router.post("/sessions/{id}/renew", "evaluate", answers.Session)
async def renew(request: Request, id: str, body: RenewRequest) -> Response:
    """Start these questions' leases afresh."""
    return json_response((await _take(request, id, Turn(renew=body.questions), body))["session"])


@router.put("/sessions/{id}/scorer", "evaluate", answers.Session)
async def set_scorer(request: Request, id: str, body: ScorerRequest) -> Response:
    """Record what gives a running session's scores, so that no other model adds to them by mistake."""
    turn = Turn(scorer=body.scorer, replace_scorer=body.replace, lower_is_better=body.lower_is_better)
    return json_response((await _take(request, id, turn, body))["session"])


@router.post("/sessions/{id}/stop", "evaluate", answers.Session)
async def stop(request: Request, id: str) -> Response:
    """Finish by hand. The result then quotes the anytime interval. A finished session stays as it is."""
    return json_response((await _take(request, id, Turn(stop=True)))["session"])


@router.post("/sessions/{id}/extend", "evaluate", answers.Session)
async def extend(request: Request, id: str, body: ExtendRequest) -> Response:
    """Reopen a finished session with the scores that it has. Its result so far goes to `result.earlier`."""
    return json_response((await _take(request, id, Turn(extend=body), body))["session"])
