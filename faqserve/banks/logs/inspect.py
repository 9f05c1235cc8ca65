"""Inspect's logs as runs: which task and score, and the check against the means that it reported."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from faqserve.banks.logs.inspect_files import InspectLog
from faqserve.banks.logs.runs import (
    LogChoice,
    Run,
    agrees,
    check_name,
    is_number,
    must_choose,
    not_a_mean,
    sharing,
)
from faqserve.banks.sources import reading
from faqserve.banks.spelling import listing, quote
from faqserve.errors import SettingsError, TableError
from faqserve_client.harnesses.identity import inspect_questions, inspect_settings
from faqserve_client.harnesses.inspect_scores import MEAN_METRICS, OURS, split_metric, to_number
from faqserve_client.models import Question

_KIND = "Inspect log"
_TELLING_SETTINGS = ("dtype", "revision", "temperature", "reasoning_effort", "reasoning_tokens", "max_tokens")


def read_inspect(paths: Sequence[Path], choice: LogChoice, warnings: list[str]) -> list[Run]:
    if choice.filter is not None:
        raise SettingsError("Inspect has no filters: choose a scorer with --metric")
    by_task = defaultdict(list)
    for path in paths:
        with reading(str(path), _KIND):
            log = InspectLog.open(path)
            by_task[check_name(log.source, log.header["eval"]["task"]).rpartition("/")[2]].append(log)
    task = choice.task.rpartition("/")[2] if choice.task else next(iter(by_task))
    if task not in by_task or (not choice.task and len(by_task) > 1):
        problem = f"the logs have no task {quote(task)}" if choice.task else "the logs hold several tasks"
        raise must_choose(problem, {f"--task {name}": [] for name in by_task})
    metric = _choose_metric(by_task[task], choice.metric)
    runs = []
    known: dict[str, Question] = {}
    for attempts in _attempts(by_task[task]):
        for log in attempts:
            with reading(log.source, _KIND):
                run = _run(log, metric, warnings)
            if run.scores:
                break
        if not run.scores:
            warnings.append(f"{log.source}: left out, since no sample in it has a score for {quote(metric)}")
            continue
        if others := [other.source for other in attempts if other.header != log.header]:
            warnings.append(
                f"{log.source}: it stands for its run, so left out {listing(others)}, of the same run"
            )
        if not run.checked:
            warnings.append(f"{log.source}: the run did not finish, so Inspect reported no mean to check")
        runs.append(sharing(run, known))
    return runs


def _attempts(logs: Sequence[InspectLog]) -> list[list[InspectLog]]:
    """The logs of each run, the one that counts first. A retry keeps the task's id and its samples."""
    runs = defaultdict(list)
    for log in logs:
        with reading(log.source, _KIND):
            spec = log.header["eval"]
            created = datetime.fromisoformat(spec["created"]).timestamp()
            rank = (log.header.get("status") == "success", created, log.path.stat().st_mtime)
            runs[spec.get("task_id") or log.source, spec["model"]].append((rank, log))
    return [
        [log for _, log in sorted(each, key=lambda pair: pair[0], reverse=True)] for each in runs.values()
    ]


def _ours(log: InspectLog) -> Mapping[str, Any] | None:
    marked: Mapping[str, Any] | None = (log.header["eval"].get("metadata") or {}).get(OURS)
    return marked


def _metric_name(scorer: str, name: str | None) -> str:
    return scorer if name in (None, scorer) else f"{scorer}.{name}"


def _reported(log: InspectLog) -> dict[str, Mapping[str, Any]]:
    """Inspect's figures by metric. Of several reducers, the headline's stands, or else the first."""
    results = log.header.get("results") or {}
    reducer = (results.get("headline") or {}).get("reducer")
    found: dict[str, Mapping[str, Any]] = {}
    for score in sorted(results.get("scores") or (), key=lambda score: score.get("reducer") != reducer):
        if score["scorer"] != OURS:
            found.setdefault(_metric_name(score["scorer"], score["name"]), score)
    return found


def _figures(score: Mapping[str, Any]) -> dict[str, float]:
    return {name: each["value"] for name, each in score["metrics"].items() if is_number(each["value"])}


def _plain_mean(score: Mapping[str, Any]) -> float | None:
    figures = _figures(score)
    # `grouped` calls its overall figure "all".
    return next((figures[name] for name in (*MEAN_METRICS, "all") if name in figures), None)


def _headline(log: InspectLog) -> str | None:
    if ours := _ours(log):
        return str(ours["metric"])
    named = (log.header.get("results") or {}).get("headline")
    return _metric_name(named["scorer"], named.get("score")) if named else None


def _choose_metric(logs: Sequence[InspectLog], given: str | None) -> str:
    means: dict[str, list[float]] = {}
    declared: dict[str, list[float]] = {}
    headlines = set()
    for log in logs:
        with reading(log.source, _KIND):
            for name, score in _reported(log).items():
                mean = _plain_mean(score)
                means.setdefault(name, []).extend([] if mean is None or _ours(log) else [mean])
            declared |= {str(scorer["name"]): [] for scorer in log.header["eval"].get("scorers") or ()}
            headlines.add(_headline(log))
    choices = means or declared
    if given is None:
        wanted = [name for name in headlines if name] or list(choices)
    else:
        wanted = [given] if given in choices else [name for name in choices if name.endswith(f".{given}")]
    if len(wanted) == 1:
        return wanted[0]
    problem = "the logs name no one headline score" if given is None else f"the logs have no {quote(given)}"
    raise must_choose(problem, {f"--metric {name}": values for name, values in choices.items()})


def _check(log: InspectLog, metric: str, score: Mapping[str, Any], values: Sequence[float]) -> None:
    figures = _figures(score)
    mean = _plain_mean(score)
    # A task may give its mean any name, but then it must be the figure that leads.
    reported = next(iter(figures.values()), math.nan) if mean is None else mean
    if not agrees(values, reported):
        why = f"Inspect reports {reported:.6g}, but the samples average {math.fsum(values) / len(values):.6g}"
        raise not_a_mean(log.source, metric, why)


def _run(log: InspectLog, metric: str, warnings: list[str]) -> Run:
    spec, reported = log.header["eval"], _reported(log).get(metric)
    epochs, reductions = log.contents()
    if not epochs and reported:
        raise TableError(log.source, cause="it holds no samples: run Inspect without --no-log-samples")
    scorer, key = split_metric(metric, list({name for each in epochs for name in each["scores"] or ()}))
    reducer = (reported or {}).get("reducer") or (spec["config"].get("epochs_reducer") or ["mean"])[0]
    reduced = [r for r in reductions if r["scorer"] == scorer and r.get("reducer") in (None, reducer)]
    values = defaultdict(list)
    try:
        if reduced:
            for each in reduced[0]["samples"]:
                values[str(each["sample_id"])].append(to_number(each["value"], key))
        elif reducer == "mean" or (spec["config"].get("epochs") or 1) == 1:
            for each in epochs:
                if scorer in (each["scores"] or ()):
                    values[str(each["id"])].append(to_number(each["scores"][scorer]["value"], key))
    except ValueError as error:
        raise not_a_mean(log.source, metric, str(error)) from None

    samples = list({str(each["id"]): each for each in epochs}.values())
    questions = inspect_questions(spec["task"], samples)
    scores = {}
    for question, sample in zip(questions, samples, strict=True):
        if numbers := list(filter(is_number, values[str(sample["id"])])):
            scores[question.id] = math.fsum(numbers) / len(numbers)
    if scores and reported:
        logged = int(log.header["results"].get("completed_samples") or 0)
        trimmed = f"it has {len(epochs):,} of its {logged:,} samples" if len(epochs) < logged else None
        try:
            _check(log, metric, reported, list(scores.values()))
        except TableError:
            if trimmed:
                raise TableError(log.source, cause=f"{trimmed}: give the log as Inspect wrote it") from None
            raise
        if trimmed:
            warnings.append(f"{log.source}: {trimmed}")

    given = {**(spec.get("model_args") or {}), **(spec.get("model_generate_config") or {})}
    ours = _ours(log)
    estimated = ours and ours["metric"] == metric and ours.get("result")
    return Run(
        log.source,
        check_name(log.source, spec["model"]),
        datetime.fromisoformat(spec["created"]).isoformat(),
        {name: str(given[name]) for name in _TELLING_SETTINGS if given.get(name) is not None},
        inspect_settings(
            spec["task"],
            metric,
            version=spec.get("task_version", 0),
            task_args=spec.get("task_args") or {},
            epochs=int(spec["config"].get("epochs") or 1),
            reducer=str(reducer),
        ),
        questions,
        scores,
        size=max(int(spec["dataset"].get("samples") or 0), len(samples)),
        checked=reported is not None,
        adaptive=None
        if ours is None
        else {n: float(estimated[n]) for n in ("estimate", "low", "high") if estimated},
        task_id=str(spec["task_id"]) if spec.get("task_id") else None,
    )
