"""Routes for the runs that are gated night after night."""

from typing import Annotated, Any

from fastapi import Query, Request

from faqserve.adaptive.sessions.results import Compared, Gate, Quoted
from faqserve.api import answers
from faqserve.api.routing import Limit, Routes, service_of
from faqserve.service import series
from faqserve.service.limits import MAX_INTEGER
from faqserve_client._views.model import Table

router = Routes("series")


class Night(answers.Answer):
    """One run of a series, on one bank."""

    id: str
    study: str | None
    model: str
    status: answers.SessionStatus
    outcome: Gate | None
    scored: int
    quoted: Quoted
    comparisons: list[Compared]
    scale: list[float]
    created_at: str


class Series(answers.Answer):
    """The runs of a bank's series, the newest first."""

    items: list[Night]
    last_pass: str | None
    """The session that the next run with the reference `last-pass` would be compared with."""
    table: Table
    """The runs in words."""


class Pruned(answers.Answer):
    """What a pruning deleted."""

    runs: int
    """A suite counts once."""
    sessions: list[str]


@router.get("/banks/{name}/series", "read", Series)
def read_series(request: Request, name: str, limit: Limit = 100) -> Any:
    """List the newest runs of the bank's series, each with its difference from the one before."""
    service = service_of(request)
    service.banks.version(name)
    return series.nights(service.database, name, limit)


@router.post("/series/prune", "admin", Pruned)
def prune_series(
    request: Request,
    keep: Annotated[int, Query(ge=1, le=MAX_INTEGER, description="The runs to keep on each bank.")],
    dry_run: Annotated[bool, Query(description="Say what would go, and delete nothing.")] = False,
) -> Any:
    """Delete old runs of series. Each bank's last pass and its series' first run stay."""
    return series.prune(service_of(request).database, keep, dry_run)
