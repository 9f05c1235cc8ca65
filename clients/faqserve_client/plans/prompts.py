"""From a row of a plan to the request that it stands for."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from faqserve_client._tables import Row, cell, read_rows
from faqserve_client.errors import InputError

_PARAMETERS: dict[str, type] = {
    "temperature": float,
    "top_p": float,
    "frequency_penalty": float,
    "presence_penalty": float,
    "max_tokens": int,
    "max_completion_tokens": int,
    "seed": int,
    "reasoning_effort": str,
}
_RETRIEVAL = dict.fromkeys(("", "none", "off", "no", "false", "0"), "none")
_RETRIEVAL |= dict.fromkeys(("bm25", "keyword", "on", "yes", "true", "1"), "bm25")
_RETRIEVAL |= dict.fromkeys(("embedding", "dense", "semantic"), "embedding")
_PLACEHOLDER = re.compile(r"\{([^{}\n]+)\}")


def read_plan(path: Path, default_model: str | None) -> list[Row]:
    """Read the plan's rows, and check them all before anything is paid for."""
    rows = read_rows(path)
    if not rows:
        raise InputError(f"{path}: the plan has no runs")
    for run, times in Counter(cell(row, "run") for row in rows).items():
        if times > 1 or not run:
            raise InputError(f"{path}: each row needs a `run` of its own, but {run!r} stands {times} times")
    for row in rows:
        try:
            parameters(row)
            retrieval(row)
            if not cell(row, "template").strip():
                raise ValueError("there is no `template`")
            if not cell(row, "model") and not default_model:
                raise ValueError("there is no `model`: make it a factor, or give --model")
        except ValueError as error:
            raise InputError(f"{path}, run {cell(row, 'run')}: {error}") from None
    return rows


def unused_factors(rows: Sequence[Row]) -> list[str]:
    """Return the factors that change no request, which is usually a slip in a name."""
    columns = list(rows[0])
    settings = columns[: columns.index("replicate")] if "replicate" in columns else []
    templates = {cell(row, name) for row in rows for name in ("template", "system")}
    placed = {name for template in templates for name in _PLACEHOLDER.findall(template)}
    known = {"run", "model", "retrieval", "system", *_PARAMETERS}
    return [
        name for name in settings if name not in placed and name.casefold().replace("-", "_") not in known
    ]


def parameters(row: Row) -> dict[str, Any]:
    """Return the request's parameters that the row sets, such as `temperature`."""
    found: dict[str, Any] = {}
    for name, kind in _PARAMETERS.items():
        if text := cell(row, name).strip():
            try:
                found[name] = text if kind is str else kind(text.replace(",", ".") if kind is float else text)
                if kind is float and not math.isfinite(found[name]):
                    raise ValueError
            except ValueError:
                raise ValueError(f"{name} must be a number, not {text!r}") from None
    return found


def retrieval(row: Row) -> str:
    """Return the row's way to retrieve passages: `none`, `bm25` or `embedding`."""
    text = cell(row, "retrieval").strip()
    if text.casefold() not in _RETRIEVAL:
        raise ValueError(f"retrieval must be none, bm25 or embedding, not {text!r}")
    return _RETRIEVAL[text.casefold()]


def _fill(template: str, values: Row) -> str:
    """Replace each `{column}` in one pass, so that other braces, and braces in the values, stay."""
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), template).strip()


def query(row: Row) -> str:
    """Return the text to search the corpus for."""
    return cell(row, "query") or _fill(cell(row, "template"), row | {"context": ""})


def messages(row: Row, passages: Sequence[str] | None) -> list[dict[str, str]]:
    """Return the row's chat messages, with any retrieved passages as their context."""
    template = cell(row, "template")
    values = {"context": ""} | row
    if passages is not None:
        values["context"] = "\n\n".join(passages)
        template = template if "{context}" in template else "{context}\n\n" + template
    system = _fill(cell(row, "system"), values)
    user = {"role": "user", "content": _fill(template, values)}
    return [{"role": "system", "content": system}, user] if system else [user]
