"""Puts the session's estimate at the head of an Inspect log."""

import json
import zipfile
from typing import Any

import fsspec
from inspect_ai.log import (
    EvalLog,
    EvalMetric,
    EvalResults,
    EvalScore,
    HeadlineMetric,
    read_eval_log,
    write_eval_log,
)

from faqserve_client.formats.inspect_scores import OURS
from faqserve_client.formats.redaction import without_keys, without_keys_in
from faqserve_client.harnesses.inspect import internals
from faqserve_client.types import Json


def _holds_a_key(location: str) -> bool:
    """Inspect hides a key only where its name says that it is one, and never in a provider's error."""
    with fsspec.open(location, "rb") as file:
        archive = zipfile.ZipFile(file) if location.endswith(".eval") else None
        parts = map(archive.read, archive.infolist()) if archive else [file.read()]
        return any(without_keys(text) != text for text in (part.decode(errors="replace") for part in parts))


def _without_keys(log: Any) -> Any:
    """Return the log without API keys, except in its questions, by which banks know them."""
    plain = json.loads(log.model_dump_json())
    hidden = without_keys_in(plain)
    for sample, before in zip(hidden["samples"] or (), plain["samples"] or (), strict=True):
        sample.update({part: before[part] for part in ("id", "input", "choices", "target")})
    return EvalLog.model_validate(hidden, context=internals.get_deserializing_context())


def write_headline(location: str, session: Json, size: int, ids: list[Any], scores: Json) -> None:
    """Put the session's estimate first in a log's results, and take any API keys out of the log.

    The task's own metrics stay, but they are plain means of chosen questions, and so biased.

    Args:
        session: The server's description of the session.
        size: How many samples the whole task has.
        ids: The ids of the samples that were run.
        scores: The score that was counted for each, by id.
    """
    holds_a_key = _holds_a_key(location)
    in_place = location.endswith(".eval") and not holds_a_key
    log = read_eval_log(location, header_only=in_place)
    if holds_a_key:
        log = _without_keys(log)
    result = session.get("result")
    log.eval.dataset.samples, log.eval.dataset.sample_ids = size, ids
    # An epoch that was run again is in the log twice, so its own reductions need not be what was counted.
    log.eval.metadata[OURS]["scores"] = scores
    # The task may have started before the session had an id.
    log.eval.metadata[OURS]["session"] = session["id"]
    if result and result["estimate"] is not None:
        prefix = "" if result["stop_reason"] else "anytime_"
        ends = {"low": result[f"{prefix}low"], "high": result[f"{prefix}high"]}
        lead = "difference" if session["baseline"] else "estimate"
        figures = {lead: result["estimate"], **ends, "level": result["level"], "labels": result["labels"]}
        if not session["baseline"]:
            log.eval.metadata[OURS]["result"] = {"estimate": result["estimate"], **ends}
        metrics = {name: EvalMetric(name=name, value=value) for name, value in figures.items()}
        about = {name: session[name] for name in ("id", "bank", "model", "baseline", "conclusion")}
        log.results = log.results or EvalResults()
        log.results.scores.insert(0, EvalScore(name=OURS, scorer=OURS, metrics=metrics, metadata=about))
        log.results.headline = log.eval.headline_metric = HeadlineMetric(scorer=OURS, score=OURS, metric=lead)
    write_eval_log(log, location, header_only=in_place)
