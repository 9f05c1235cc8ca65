"""Inspect's logs as runs: which task and score, and the check against the means that it reported."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from difflib import SequenceMatcher
from pathlib import Path
from statistics import fmean
from typing import Any

from faqserve.banks.logs.checks import agrees, check_name, choose_task, is_number, must_choose, not_a_mean
from faqserve.banks.logs.formats._inspect_figures import figures_of, find_mean
from faqserve.banks.logs.formats._inspect_files import InspectLog
from faqserve.banks.logs.runs import LogChoice, LogFormat, LoggedRun, sharing
from faqserve.banks.sampling import Sampling, typical_epochs
from faqserve.errors import TableError
from faqserve.tables.sources import reading
from faqserve.tables.spelling import listing
from faqserve_client.formats.aggregates import macro_weights
from faqserve_client.formats.cells import quote
from faqserve_client.formats.identity import inspect_questions, inspect_settings, weighted
from faqserve_client.formats.inspect_scores import OURS, split_metric, to_number
from faqserve_client.formats.questions import Question
from faqserve_client.formats.sniffing import log_kind

_KIND = "Inspect log"
_TELLING_SETTINGS = ("dtype", "revision", "temperature", "reasoning_effort", "reasoning_tokens", "max_tokens")


def _read(paths: Sequence[Path], choice: LogChoice, warnings: list[str]) -> list[LoggedRun]:
    by_task = defaultdict(list)
    for path in paths:
        with reading(str(path), _KIND):
            log = InspectLog.open(path)
            by_task[check_name(log.source, log.header["eval"]["task"]).rpartition("/")[2]].append(log)
    task = choose_task(choice.task and choice.task.rpartition("/")[2], list(by_task))
    metric = _choose_metric(by_task[task], choice.metric)
    metric = _with_key(by_task[task], metric, choice.metric)
    runs = []
    known: dict[str, Question] = {}
    best = (0, False)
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
        # All runs take their weights from the fullest log, since only that has the groups' true sizes.
        # Among equals a weighted log wins, since groups that score alike look like a plain mean.
        if (rank := (len(run.questions), any(q.weight != 1 for q in run.questions))) > best:
            best = rank
            known |= {question.id: question for question in run.questions}
        runs.append(sharing(run, known))
    return [sharing(run, known) for run in runs]


def _attempts(logs: Sequence[InspectLog]) -> list[list[InspectLog]]:
    """The logs of each run, the one that counts first. A retry keeps the task's id and its samples."""
    runs, ranks = defaultdict(list), {}
    for log in logs:
        with reading(log.source, _KIND):
            spec = log.header["eval"]
            created = datetime.fromisoformat(spec["created"]).timestamp()
            ranks[log.path] = (log.header.get("status") == "success", created, log.path.stat().st_mtime)
            runs[spec.get("task_id") or log.source, spec["model"]].append(log)
    return [sorted(each, key=lambda log: ranks[log.path], reverse=True) for each in runs.values()]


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
                lead = list(figures_of(log.header, score).values())[:1]
                means.setdefault(name, []).extend([] if _ours(log) else lead)
            declared |= {str(scorer["name"]): [] for scorer in log.header["eval"].get("scorers") or ()}
            headlines.add(_headline(log))
    choices = means or declared
    if given is None:
        wanted = [name for name in headlines if name] or list(choices)
    else:
        wanted = [given] if given in choices else [name for name in choices if name.endswith(f".{given}")]
        # One metric may take the whole of a dict score. Then only the samples show its keys.
        wanted = wanted or [given for name in choices if given.startswith(f"{name}.")][:1]
        wanted = wanted or [f"{name}.{given}" for name in headlines if name and "." not in name]
    if len(wanted) == 1:
        return wanted[0]
    problem = "the logs name no one headline score" if given is None else f"the logs have no {quote(given)}"
    raise must_choose(problem, {f"--metric {name}": values for name, values in choices.items()})


def _with_key(logs: Sequence[InspectLog], metric: str, given: str | None) -> str:
    """The metric, with a key if its scores are dicts. Left out, that is the key whose mean leads the log."""
    log = next((log for log in logs if _reported(log)), logs[0])
    with reading(log.source, _KIND):
        contents = log.contents()
        scores = [each["scores"] or {} for each in contents[0]]
        scorer, key = split_metric(metric, list({name for each in scores for name in each}))
        values = [each[scorer]["value"] for each in scores if scorer in each]
        keys = list(dict.fromkeys(key for value in values if isinstance(value, Mapping) for key in value))
        if not values or key in keys or (key is None and not keys):
            return metric
        figures = figures_of(log.header, _reported(log).get(scorer) or {"metrics": {}})
        means = {}
        for name in keys:
            with suppress(ValueError):
                means[name] = list(_sample_scores(log, contents, f"{scorer}.{name}").values())
        # For each key, the log's figures that equal its mean.
        equal = {
            k: [f for f in figures if key_scores and agrees(key_scores, figures[f])]
            for k, key_scores in means.items()
        }
    named = key or next(iter(figures), "")
    if fitting := [name for name in means if named in equal[name]]:
        return f"{scorer}.{max(fitting, key=lambda name: SequenceMatcher(None, name, named).ratio())}"
    usable = {name: key_scores for name, key_scores in means.items() if equal[name]}
    problem = f"the logs have no {quote(given)}" if given and key else f"{quote(scorer)} gives several scores"
    raise must_choose(
        problem, {f"--metric {scorer}.{name}": key_scores for name, key_scores in (usable or means).items()}
    )


def _score_entry(log: InspectLog, metric: str) -> Mapping[str, Any] | None:
    reported = _reported(log)
    return reported.get(metric) or reported.get(split_metric(metric, list(reported))[0])


def _reducer(log: InspectLog, metric: str) -> str:
    listed = log.header["eval"]["config"].get("epochs_reducer") or ["mean"]
    return str((_score_entry(log, metric) or {}).get("reducer") or listed[0])


def _sample_scores(log: InspectLog, contents: tuple[list[Any], list[Any]], metric: str) -> dict[str, float]:
    """By sample id, with the epochs reduced."""
    (epochs, reductions), reducer = contents, _reducer(log, metric)
    scorer, key = split_metric(metric, list({name for each in epochs for name in each["scores"] or ()}))
    reduced = [r for r in reductions if r["scorer"] == scorer and r.get("reducer") in (None, reducer)]
    values = defaultdict(list)
    if reduced:
        for each in reduced[0]["samples"]:
            values[str(each["sample_id"])].append(to_number(each["value"], key))
    elif reducer == "mean" or (log.header["eval"]["config"].get("epochs") or 1) == 1:
        for each in epochs:
            if scorer in (each["scores"] or ()):
                values[str(each["id"])].append(to_number(each["scores"][scorer]["value"], key))
    numbers = {id: list(filter(is_number, samples)) for id, samples in values.items()}
    return {id: fmean(samples) for id, samples in numbers.items() if samples}


def _places(spec: Mapping[str, Any]) -> dict[str, int]:
    """By sample id, the place in the dataset. A log of shuffled or picked samples does not show it."""
    dataset, config = spec["dataset"], spec["config"]
    shuffle = config.get("sample_shuffle")
    if dataset.get("shuffled") or config.get("sample_id") is not None or shuffle is not None:
        return {}
    first = int(limit[0]) if isinstance(limit := config.get("limit"), list) else 0
    return {str(id): place for place, id in enumerate(dataset.get("sample_ids") or (), first)}


def _run(log: InspectLog, metric: str, warnings: list[str]) -> LoggedRun:
    spec, reported, ours = log.header["eval"], _score_entry(log, metric), _ours(log)
    epochs, reductions = log.contents()
    if not epochs and reported:
        raise TableError(log.source, cause="it holds no samples: run Inspect without --no-log-samples")
    try:
        by_sample = _sample_scores(log, (epochs, reductions), metric)
    except ValueError as error:
        raise not_a_mean(log.source, metric, str(error)) from None
    samples = list({str(each["id"]): each for each in epochs}.values())
    stated = int(spec["dataset"].get("samples") or 0)
    if ours and "scores" not in ours:
        # The run was killed before it could put the task's size in the dataset's place.
        stated = int(ours.get("size") or 0)
    size = max(stated, len(samples))
    questions = inspect_questions(spec["task"], samples, {} if ours else _places(spec), size)
    if ours and ours["metric"] == metric and "scores" in ours:
        by_sample = {id: float(score) for id, score in ours["scores"].items()}
    elif by_sample and reported:
        logged = int(log.header["results"].get("completed_samples") or 0)
        trimmed = f"it has {len(epochs):,} of its {logged:,} samples" if len(epochs) < logged else None
        try:
            grouping = find_mean(log.source, log.header, metric, reported, samples, by_sample, warnings)
        except TableError:
            if trimmed:
                raise TableError(log.source, cause=f"{trimmed}: give the log as Inspect wrote it") from None
            raise
        if trimmed:
            warnings.append(f"{log.source}: {trimmed}")
        if grouping is not None:
            questions, _ = weighted(questions, macro_weights(grouping), [grouping])
    with_sample_ids = zip(questions, (str(sample["id"]) for sample in samples), strict=True)
    scores = {question.id: by_sample[id] for question, id in with_sample_ids if id in by_sample}

    given = {**(spec.get("model_args") or {}), **(spec.get("model_generate_config") or {})}
    estimated = ours and ours["metric"] == metric and ours.get("result")
    bounds = {name: float(estimated[name]) for name in ("estimate", "low", "high") if estimated}
    settings = inspect_settings(
        spec["task"],
        metric,
        version=spec.get("task_version", 0),
        task_args=spec.get("task_args") or {},
        epochs=int(spec["config"].get("epochs") or 1),
        reducer=_reducer(log, metric),
        header=log.header,
    )
    return LoggedRun(
        log.source,
        check_name(log.source, spec["model"]),
        datetime.fromisoformat(spec["created"]).isoformat(),
        {name: str(given[name]) for name in _TELLING_SETTINGS if given.get(name) is not None},
        settings,
        questions,
        scores,
        size=None if ours and not stated else size,
        checked=reported is not None,
        adaptive=None if ours is None else bounds,
        task_id=str(spec["task_id"]) if spec.get("task_id") else None,
        sampling=_sampling(log, epochs, metric),
    )


def _sampling(log: InspectLog, epochs: Sequence[Mapping[str, Any]], metric: str) -> Sampling:
    """Every provider samples unless it is given a temperature of 0, and some do even then."""
    spec, plan = log.header["eval"], log.header.get("plan") or {}
    configs = (plan.get("config") or {}, spec.get("model_generate_config") or {})
    temperature = next((one["temperature"] for one in configs if one.get("temperature") is not None), None)
    # A solver's own temperature holds for its calls alone.
    steps = [step.get("params_passed") or {} for step in plan.get("steps") or ()] or [{}]
    cold = all(given.get("temperature", temperature) == 0 for given in steps)
    scorer, _ = split_metric(metric, list({name for each in epochs for name in each["scores"] or ()}))
    values = defaultdict(list)
    for each in epochs:
        if scorer in (each["scores"] or ()):
            values[str(each["id"])].append(each["scores"][scorer]["value"])
    differ = any(value != samples[0] for samples in values.values() for value in samples)
    greedy = cold or (spec.get("model_args") or {}).get("do_sample") is False
    # A session's log holds its repeats too, and the score is only that of the first asking.
    most = int(spec["config"].get("epochs") or 1)
    count = typical_epochs([min(len(samples), most) for samples in values.values()])
    return Sampling(differ or not greedy, count, count == 1 or _reducer(log, metric) == "mean")


def _recognises(name: str, head: bytes) -> bool:
    return log_kind(name, head) == "inspect"


FORMAT = LogFormat("inspect", "Inspect", _recognises, _read, (".json", ".eval"), metric="scorer")
