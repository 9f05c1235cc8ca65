"""A table that came as a JSON body. Parsed, it is many times its size, so this runs in a reader's process."""

import io
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from faqserve.api import strict_json
from faqserve.api.problems import Refusal
from faqserve.api.requests import AnalysisRequest
from faqserve.errors import InputError
from faqserve.progress import Progress
from faqserve.service.jobs.work import Output
from faqserve.service.views import describe_errors
from faqserve.tables import limits


def to_json_lines(options: Mapping[str, Any], inputs: Mapping[str, bytes], progress: Progress) -> Output:
    """Turn an analysis request's JSON body into a table in JSON Lines and its options."""
    try:
        body = AnalysisRequest.model_validate(strict_json.parse(inputs["body"], most_values=None))
    except Refusal as refusal:
        return Output({"refusal": [refusal.status_code, refusal.code, refusal.detail]})
    except ValidationError as error:
        raise InputError(describe_errors(error.errors(), "body")) from None
    rows: Iterable[Any] = body.data
    if isinstance(columns := body.data, dict):
        if len({len(column) for column in columns.values()}) > 1:
            raise InputError("body.data: the columns differ in length")
        rows = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
    lines = io.BytesIO()
    for row in rows:
        lines.write(b"\n" * bool(lines.tell()) + to_json(row))
        limits.check_limit("body.data", lines.tell(), limits.MAX_FILE_BYTES, "bytes as rows")
    if not lines.tell():
        raise InputError("body.data: the table has no rows")
    return Output({}, files={"data": lines.getvalue(), "options": to_json(body.options)})
