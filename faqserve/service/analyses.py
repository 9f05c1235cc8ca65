"""Starting the batch analyses, and previewing their tables."""

from collections.abc import Mapping
from typing import Any

from faqserve.service.errors import NotFoundError
from faqserve.service.idempotency import NO_KEY, IdempotencyKey
from faqserve.service.jobs.queue import Jobs
from faqserve.service.readers import Readers
from faqserve.service.views import View
from faqserve.tables.sources import Upload


def _analyses() -> Mapping[str, Any]:
    # Late, because the analyses bring in libraries that a server for sessions alone never needs.
    from faqserve.analyses.kinds import ANALYSES

    return ANALYSES


def list_analyses() -> View:
    items = [
        {"kind": kind, "title": one.question, "options": one.options.model_json_schema()}
        for kind, one in _analyses().items()
    ]
    return {"items": items, "next": None}


def start_analysis(
    jobs: Jobs, kind: str, data: Upload, options: Mapping[str, Any], key: IdempotencyKey = NO_KEY
) -> View:
    analyses = _analyses()
    if kind not in analyses:
        raise NotFoundError(f"there is no analysis {kind!r}: choose from {', '.join(analyses)}")
    analyses[kind].options.parse(options)
    job_options = {"analysis": kind, "file": data.name, "options": options}
    return jobs.submit(kind, data.name, job_options, {"data": data.content}, key=key)


def preview_table(readers: Readers, data: Upload) -> bytes:
    """As JSON."""
    function = "faqserve.service.jobs.tables:preview_table"
    return readers.run(function, {"name": data.name}, {"data": data.content}).files["json"]
