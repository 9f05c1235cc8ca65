"""Puts the session's estimate at the head of an Inspect log."""

from typing import Any

from inspect_ai.log import EvalMetric, EvalResults, EvalScore, HeadlineMetric, read_eval_log, write_eval_log

from faqserve_client.formats.inspect_scores import OURS
from faqserve_client.models import Json


def write_headline(location: str, session: Json, size: int, ids: list[Any], scores: Json) -> None:
    """The task's own metrics stay, but they are plain means of chosen questions, and so biased."""
    in_place = location.endswith(".eval")
    log = read_eval_log(location, header_only=in_place)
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
