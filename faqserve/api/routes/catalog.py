"""Routes for the catalogue of public histories."""

from typing import Annotated, Any, Literal

from fastapi import Path, Query, Request
from pydantic import Field

from faqserve.api import answers
from faqserve.api.requests import Body
from faqserve.api.routing import Routes, idempotency_key, service_of

router = Routes("catalog")


class CatalogEntry(answers.Answer):
    """A public history that can be pulled."""

    name: str
    title: str
    tasks: list[str]
    """The tasks, groups and subtasks that it covers, by their names in lm-eval and Inspect."""
    models: int
    questions: int
    bytes: int
    """The size of the download."""
    licence: str
    source: str
    """The repository on GitHub, as OWNER/REPO."""
    commit: str
    citation: str
    match: Literal["position", "id", "text"]
    """How its questions are found in a task."""
    bank: str | None
    """The bank that it was pulled to."""


class PullRequest(Body):
    """Where to put a pulled history."""

    bank: str | None = Field(None, description="The bank to make. Left out, it is `public.ENTRY`.")


@router.get("/catalog", "read", answers.Page[CatalogEntry])
def list_catalog(
    request: Request,
    task: Annotated[list[str], Query(description="Only entries that cover this task. Repeat it.")] = [],  # noqa: B006
) -> Any:
    """The public histories. Given tasks, the entry that serves them best comes first."""
    return service_of(request).catalog.search(task)


@router.post("/catalog/{entry}/pull", "admin", answers.Job, status_code=202)
def pull_entry(
    request: Request, entry: Annotated[str, Path(examples=["gsm8k"])], body: PullRequest | None = None
) -> Any:
    """Fetch the entry's pinned files and make a bank. The job's result has its `bank` and `version`.

    The job fails with the code `offline` if the source cannot be reached, and with `pull_failed` if a file is
    missing, cut off or changed.
    """
    bank = body.bank if body else None
    return service_of(request).catalog.pull(entry, bank, idempotency_key(request, bank))
