"""JSON as the API accepts it: no repeated key, no NaN, no broken text, and not too deep."""

import json
import math
from typing import Any

from faqserve.api.problems import Refusal
from faqserve.service.limits import MAX_JSON_BYTES, MAX_JSON_DEPTH, MAX_JSON_VALUES
from faqserve.tables.spelling import valid_text
from faqserve.tables.strict_json import count_values, distinct_keys, too_deep


def _invalid(source: str, cause: str) -> Refusal:
    return Refusal(422, "invalid_json", f"{source}: {cause}")


def _too_deep(source: str) -> Refusal:
    return Refusal(422, "limit_exceeded", str(too_deep(source, MAX_JSON_DEPTH)))


def _check(value: Any, path: tuple[object, ...]) -> None:
    if isinstance(value, str):
        if valid_text(value) != value:
            raise _invalid(".".join(map(str, path)), "the text has half of a surrogate pair")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise _invalid(".".join(map(str, path)), f"{json.dumps(value)} is not a finite number")
    elif isinstance(value, dict | list):
        if len(path) > MAX_JSON_DEPTH:
            raise _too_deep(str(path[0]))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check(key, path)
            _check(item, (*path, key))


def parse(content: bytes | str, source: str = "body", most_values: int | None = MAX_JSON_VALUES) -> Any:
    """Parse JSON, and refuse what the API does not accept. `source` names it in messages."""
    # Only a form's field comes as text, and that has at most 1 MiB.
    if len(content) > MAX_JSON_BYTES:
        raise Refusal(413, "limit_exceeded", f"{source}: larger than the limit of {MAX_JSON_BYTES >> 20} MiB")
    if isinstance(content, bytes) and most_values is not None and count_values(content) > most_values:
        cause = f"more than {most_values:,} values, which is the limit"
        raise Refusal(413, "limit_exceeded", f"{source}: {cause}")
    try:
        value = json.loads(content, object_pairs_hook=distinct_keys)
    except RecursionError:
        raise _too_deep(source) from None
    except ValueError as error:
        raise _invalid(source, f"not valid JSON: {error}") from None
    _check(value, (source,))
    return value


def parse_object(content: bytes | str, source: str) -> dict[str, Any]:
    """Parse JSON that must be an object."""
    value = parse(content, source)
    if not isinstance(value, dict):
        raise _invalid(source, "must be a JSON object")
    return value
