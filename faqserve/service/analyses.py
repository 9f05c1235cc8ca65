"""Starting the batch analyses."""

from collections.abc import Mapping
from typing import Any

from faqserve.service.errors import NotFoundError
from faqserve.service.idempotency import NO_KEY, IdempotencyKey
from faqserve.service.jobs.queue import Jobs
from faqserve.service.views import View
from faqserve.tables.sources import Upload


def list_analyses() -> View:
    """List the kinds of analysis, each with the schema of its options."""
    # Late, because the analyses bring in libraries that a server for sessions alone never needs.
    from faqserve.analyses.kinds import ANALYSES

    items = [
        {"kind": kind, "title": one.question, "options": one.options.model_json_schema()}
        for kind, one in ANALYSES.items()
    ]
    return {"items": items, "next": None}


def start_analysis(
    jobs: Jobs, kind: str, data: Upload, options: Mapping[str, Any], key: IdempotencyKey = NO_KEY
) -> View:
    """Check an analysis's options, and queue its job on this table."""
    from faqserve.analyses.kinds import ANALYSES

    if kind not in ANALYSES:
        raise NotFoundError(f"there is no analysis {kind!r}: choose from {', '.join(ANALYSES)}")
    ANALYSES[kind].options.parse(options)
    job_options = {"analysis": kind, "file": data.name, "options": options}
    return jobs.submit(kind, data.name, job_options, {"data": data.content}, key=key)
