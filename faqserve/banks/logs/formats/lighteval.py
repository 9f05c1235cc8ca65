"""lighteval's results and details as runs: which task and metric, and the check against its own means."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from faqserve.banks.logs.checks import agrees, choose_task, is_number, must_choose, not_a_mean
from faqserve.banks.logs.formats._lighteval_files import Results, Task, read_details
from faqserve.banks.logs.runs import LogChoice, LogFormat, LoggedRun
from faqserve.banks.sampling import UNKNOWN, Sampling
from faqserve.errors import TableError
from faqserve.tables.sources import reading
from faqserve.tables.spelling import listing
from faqserve.tables.strict_json import read_json
from faqserve_client.formats.cells import quote
from faqserve_client.formats.identity import question_ids, storable
from faqserve_client.formats.questions import Question
from faqserve_client.formats.sniffing import log_kind

_KIND = "lighteval log"


def _read(paths: Sequence[Path], choice: LogChoice, warnings: list[str]) -> Iterator[LoggedRun]:
    logs = [Results(path, read_json(path)) for path in paths]
    tops: dict[str, None] = {}
    for log in logs:
        with reading(log.source, _KIND):
            tops |= dict.fromkeys(log.top_tasks)
    every = [task for log in logs for task in log.tasks]
    name = choose_task(choice.task, list(tops), (name for task in every for name in (task.name, task.family)))
    runs: list[tuple[Results, list[Task]]] = []
    means: dict[str, list[float]] = defaultdict(list)
    for log in logs:
        by_shots: dict[int, list[Task]] = defaultdict(list)
        for task in log.tasks:
            if name in (task.name, task.family):
                by_shots[task.shots].append(task)
        with reading(log.source, _KIND):
            detailed = [tasks for tasks in by_shots.values() if any(map(log.details_file, tasks))]
            for tasks in detailed:
                runs.append((log, tasks))
                for each, figures in _figures(log, tasks).items():
                    means[each] += [fmean(figures)] if all(map(is_number, figures)) else []
        if not detailed:
            why = "no details (run lighteval with --save-details)" if by_shots else "no results"
            warnings.append(f"{log.source}: left out, since it has {why} for {quote(name)}")
    if not runs:
        return
    metric = choice.metric or (next(iter(means)) if len(means) == 1 else None)
    if metric is None or metric not in means:
        problem = f"have no {quote(metric)}" if metric else "hold several scores"
        raise must_choose(f"the logs of {quote(name)} {problem}", {f"--metric {m}": means[m] for m in means})
    for log, tasks in runs:
        if metric not in _figures(log, tasks):
            warnings.append(f"{log.source}: left out, since it has no {quote(metric)}")
            continue
        with reading(log.source, _KIND):
            run = _run(log, name, tasks, metric, warnings)
        yield run


def _figures(log: Results, tasks: Sequence[Task]) -> dict[str, list[Any]]:
    """Each subtask's figure, for the metrics that they all report."""
    reported = [log.reported(task) for task in tasks]
    shared = [metric for metric in reported[0] if all(metric in each for each in reported)]
    return {metric: [each[metric] for each in reported] for metric in shared}


def _questions(task: Task, docs: Sequence[Mapping[str, Any]], weight: float) -> list[Question]:
    """A question's id is its place in the data set, since some tasks shuffle their choices into the text."""
    texts = [str(doc.get("query") or doc.get("example") or "") for doc in docs]
    ids = [storable(f"{task.name}/{doc.get('id')}") for doc in docs]
    if len(set(ids)) < len(ids) or any(doc.get("id") in (None, "") for doc in docs):
        contents = (
            {"query": text, "choices": doc.get("choices")} for text, doc in zip(texts, docs, strict=True)
        )
        ids = question_ids(task.name, contents)
    group = storable(task.name)
    return [
        Question(id, storable(text).strip() or None, group, weight)
        for id, text in zip(ids, texts, strict=True)
    ]


def _scores(path: Path, rows: Sequence[Mapping[str, Any]], metric: str, reported: Any) -> list[float]:
    values = [row.get(metric) for row in rows]
    if not values:
        raise TableError(str(path), cause="it holds no question")
    scores = [float(value) for value in values if is_number(value)]
    if len(scores) < len(values) or not is_number(reported):
        raise not_a_mean(str(path), metric, "its rows do not hold one number each")
    if not agrees(scores, reported):
        why = f"lighteval reports {reported:.6g}, but the {len(scores):,} rows average {fmean(scores):.6g}"
        raise not_a_mean(str(path), metric, why)
    return scores


def _run(log: Results, name: str, tasks: Sequence[Task], metric: str, warnings: list[str]) -> LoggedRun:
    questions: list[Question] = []
    scores: list[float] = []
    methods: set[str] = set()
    files = {task: log.details_file(task) for task in tasks}
    if missing := [task.name for task, path in files.items() if path is None]:
        warnings.append(f"{log.source}: the details of {listing(missing)} are missing")
    whole, limit = not missing, log.config.get("max_samples")
    for task, path in files.items():
        if path is None:
            continue
        rows = read_details(path)
        scores += _scores(path, [row for _, row in rows], metric, log.reported(task)[metric])
        # lighteval averages a family's subtasks without regard to their sizes.
        questions += _questions(task, [doc for doc, _ in rows], 1 / len(rows) if len(tasks) > 1 else 1.0)
        methods.update(rows[0][0].get("sampling_methods") or ())
        whole &= not limit or len(rows) < limit
    config = log.config
    temperature = (config.get("generation_parameters") or {}).get("temperature")
    facts = {"dtype": config.get("dtype") or config.get("model_dtype"), "revision": config.get("revision")}
    return LoggedRun(
        log.source,
        log.model,
        log.time,
        {fact: str(value).removeprefix("torch.") for fact, value in facts.items() if value},
        {
            "harness": "lighteval",
            "task": storable(name),
            "metric": storable(metric),
            "num_fewshot": tasks[0].shots,
        },
        questions,
        {question.id: score for question, score in zip(questions, scores, strict=True)},
        len(questions) if whole else None,
        checked=True,
        sampling=Sampling("GENERATIVE" in methods and temperature > 0)
        if methods and is_number(temperature)
        else UNKNOWN,
    )


FORMAT = LogFormat("lighteval", "lighteval", lambda name, head: log_kind(name, head) == "lighteval", _read)
