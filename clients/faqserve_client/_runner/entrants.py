"""Who runs in a race: the entrants that the flags and a file name."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from faqserve_client._runner.choices import Faults
from faqserve_client.errors import InputError
from faqserve_client.formats.redaction import public, public_name
from faqserve_client.types import Json

Kinds = Mapping[str, type]
"""What an entrant may change, each with its type."""


def read_entrants(
    flags: Sequence[tuple[str, Json]], file: Path | None, kinds: Kinds, faults: Faults
) -> dict[str, Json]:
    """Return, by name, what each entrant changes in the command's other options.

    `flags` are the entrants of `--entrant`, and `file` is that of `--entrants`.
    """
    found = [(public_name(name), changes) for name, changes in flags]
    for place, line in _lines(file):
        with faults.at(place):
            found.append(_entrant(line, {**kinds, "price": list}))
    for name, count in Counter(name for name, _ in found).items():
        if count > 1:
            faults.add(f"the entrant {name!r} is named {count} times")
    return dict(found)


def named_by_arguments(given: Sequence[tuple[str, Json]]) -> list[str]:
    """Return a name for each entrant that is given as a text with the arguments parsed from it.

    A name is the text, unless that may hold a key. Names that are alike only without their keys get numbers.
    """
    names, variants = [], dict[str, list[str]]()
    for text, arguments in given:
        if (shown := public(arguments)) == arguments:
            names.append(text)
            continue
        name = ",".join(
            f"{key}={json.dumps(value) if isinstance(value, dict) else value}" for key, value in shown.items()
        )
        name = name if "=" in text or text.lstrip().startswith("{") else public_name(text)
        if text not in (alike := variants.setdefault(name, [])):
            alike.append(text)
        names.append(f"{name} ({alike.index(text) + 1})" if alike.index(text) else name)
    return names


def _lines(file: Path | None) -> list[tuple[str, str]]:
    if file is None:
        return []
    try:
        # Not `splitlines`, which would also cut a prompt at a line separator of Unicode.
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{file}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    return [(f"{file}, line {number}", line) for number, line in enumerate(lines, 1) if line.strip()]


def _entrant(line: str, kinds: Kinds) -> tuple[str, Json]:
    try:
        record: Any = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or not isinstance(record.get("name"), str) or not record["name"].strip():
        raise InputError('each line must be a JSON object with a "name"')
    name = record.pop("name")
    for key, value in record.items():
        if key not in kinds:
            raise InputError(f"an entrant has no {key!r}. It may have {', '.join(kinds)}")
        if type(value) is not kinds[key]:
            raise InputError(f"{key!r} must be a {kinds[key].__name__}, not a {type(value).__name__}")
    if "price" in record:
        record["price"] = price = tuple(record["price"])
        if len(price) != 2 or not all(type(part) in (int, float) and 0 <= part < 1e100 for part in price):
            raise InputError('"price" takes [IN, OUT], each 0 or more')
    return public_name(name), record
