"""lm-eval's logs as runs: which task and score, and the check against the means that it reported."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from faqserve.banks.logs.checks import NotMeanError, agrees, check_name, is_number, must_choose, not_a_mean
from faqserve.banks.logs.formats._lm_eval_files import Results, Score, is_adaptive, open_runs, read_samples
from faqserve.banks.logs.runs import LogChoice, LogFormat, LoggedRun
from faqserve.banks.sampling import UNKNOWN, Sampling
from faqserve.errors import TableError
from faqserve.tables.sources import reading
from faqserve.tables.spelling import listing
from faqserve_client.formats.cells import quote
from faqserve_client.formats.identity import lm_eval_questions, lm_eval_settings
from faqserve_client.formats.inspect_scores import OURS
from faqserve_client.formats.lm_eval_answers import answer_in, has_nan_likelihood
from faqserve_client.formats.questions import Question
from faqserve_client.formats.sniffing import log_kind

_KIND = "lm-eval log"


def _read(paths: Sequence[Path], choice: LogChoice, warnings: list[str]) -> Iterator[LoggedRun]:
    tasks = sorted({task.strip() for task in (choice.task or "").split(",")} - {""})
    logs = open_runs(paths, tasks)
    tasks = _choose_tasks(logs, tasks)
    kept = []
    for log in logs:
        with reading(log.source, _KIND):
            subtasks = log.subtasks(tasks)
            if any(map(log.samples_file, subtasks)):
                kept.append(log)
            else:
                why = "no samples (run lm-eval with --log_samples)" if subtasks else "no results"
                warnings.append(f"{log.source}: left out, since it has {why} for {listing(tasks)}")
    if not kept:
        raise TableError(logs[0].source, cause="no samples lie beside it: run lm-eval with --log_samples")
    score = _choose_score(kept, tasks, choice)
    macro = False
    for log in kept:
        with reading(log.source, _KIND):
            macro |= _is_macro(log, tasks, score, warnings)
    for log in kept:
        with reading(log.source, _KIND):
            run = _run(log, tasks, score, macro, warnings) if score in log.overall(tasks) else None
        if run and run.scores:
            yield run
        else:
            warnings.append(f"{log.source}: left out, since it has no {quote(','.join(score))}")


def _choose_tasks(logs: Sequence[Results], tasks: list[str]) -> list[str]:
    tops: dict[str, list[float]] = {}
    unknown = set(tasks)
    for log in logs:
        with reading(log.source, _KIND):
            tops |= {check_name(log.source, task): [] for task in log.top_tasks}
            unknown -= {task for task in tasks if log.subtasks([task])}
    if (tasks and not unknown) or (not tasks and len(tops) == 1):
        return tasks or list(tops)
    problem = f"the logs have no task {listing(sorted(unknown))}" if tasks else "the logs hold several tasks"
    raise must_choose(problem, {f"--task {task}": means for task, means in tops.items()})


def _choose_score(logs: Sequence[Results], tasks: Sequence[str], choice: LogChoice) -> Score:
    means: dict[Score, list[float]] = defaultdict(list)
    holder: dict[Score, Results] = {}
    headlines: set[Score] = set()
    for log in logs:
        with reading(log.source, _KIND):
            for score, mean in log.overall(tasks).items():
                means[score] += [mean] if is_number(mean) else []
                holder.setdefault(score, log)
            if marks := [mark for mark in map(log.chosen, log.subtasks(tasks)) if mark]:
                headlines.add(marks[0]["scores"][0].partition(",")[::2])
            elif len(tasks) == 1 and tasks[0] in log.children:
                headlines.update(log.reported(tasks[0]))
    metric, _, filter = (choice.metric or "").partition(",")
    wanted = [s for s in means if metric in ("", s[0]) and (choice.filter or filter) in ("", s[1])]
    # A group names its headline by the scores that it aggregates.
    wanted = [score for score in wanted if score in headlines and not metric] or wanted
    if len(wanted) == 1:
        return wanted[0]
    usable = [score for score in wanted or means if _is_mean(holder[score], tasks, score)]
    if wanted and len(usable) <= 1:
        return (usable or wanted)[0]
    problem = "hold several scores" if wanted else "hold no such score"
    flags = {f"--metric {score[0]} --filter {score[1]}": means[score] for score in usable}
    raise must_choose(f"the logs of {listing(tasks)} {problem}", flags)


def _is_mean(log: Results, tasks: Sequence[str], score: Score) -> bool:
    with suppress(NotMeanError), reading(log.source, _KIND):
        subtask = next(filter(log.samples_file, log.subtasks(tasks)))
        _read_subtask(log, subtask, score)
        return True
    return False


def _is_macro(log: Results, tasks: Sequence[str], score: Score, warnings: list[str]) -> bool:
    """Whether a group weighs its subtasks alike. A log does not say, so its figure is tried both ways."""
    subtasks = log.subtasks(tasks)
    if len(tasks) > 1 or len(subtasks) < 2 or score not in log.overall(tasks):
        return False
    if marks := list(filter(None, map(log.chosen, subtasks))):
        if all(mark["task"] == tasks[0] for mark in marks):
            return bool(marks[0]["macro"])
        warnings.append(
            f"{log.source}: it does not show whether {quote(tasks[0])} weighs its subtasks by size"
        )
        return False
    group, figure = quote(tasks[0]), log.overall(tasks)[score]
    means = [log.reported(subtask)[score] for subtask in subtasks]
    sizes = [log.count(subtask, "effective") or 0 for subtask in subtasks]
    if not all(sizes) or not all(map(is_number, (figure, *means))):
        if len(set(sizes)) > 1 or not all(sizes):
            warnings.append(f"{log.source}: it does not show whether {group} weighs its subtasks by size")
        return False
    weighted = fmean(means, sizes)
    if agrees([weighted], figure) or agrees(means, figure):
        return not agrees([weighted], figure)
    warnings.append(
        f"{log.source}: lm-eval reports {figure:.4f} for {group}, by weights of its own. "
        f"The bank weighs all questions alike, which gives {weighted:.4f}"
    )
    return False


def _read_subtask(log: Results, subtask: str, score: Score) -> tuple[dict[int, Any], list[float]]:
    """By ascending `doc_id`, each doc with our runner's id for it and its margin. Then the scores, or NaN."""
    chosen = log.chosen(subtask)
    metric, config, path = score[0], log.config(subtask), log.samples_file(subtask)
    assert path is not None
    for listed in config.get("metric_list") or ():
        how = str(listed.get("aggregation") or "mean")
        if listed.get("metric") == metric and how.isidentifier() and how not in ("mean", "nanmean"):
            raise not_a_mean(log.source, metric, f"lm-eval aggregates it by {quote(how)}")
    filters = [each["name"] for each in config.get("filter_list") or ()] or ["none"]
    rows: dict[int, tuple[Any, float]] = {}
    seen: Counter[int] = Counter()
    with reading(str(path), _KIND):
        for line, row in read_samples(path):
            number = int(row["doc_id"])
            # Before 0.4.7 rows do not name their filter, and come in one block for each.
            filter = row.get("filter") or filters[min(seen[number], len(filters) - 1)]
            seen[number] += 1
            if filter != score[1]:
                continue
            value = math.nan if row.get(metric) is None else row[metric]
            if not isinstance(value, int | float):
                raise not_a_mean(str(path), metric, "its rows do not hold one number each")
            if is_adaptive(row.get(OURS)) and not chosen:
                cause = "a session chose its questions, so their mean is biased: give the files unchanged"
                raise TableError(str(path), line, cause=cause)
            if number in rows and chosen:
                # A sampled session asks again. As in a bank, the first answer stands for the question.
                continue
            if number in rows:
                raise TableError(str(path), line, cause=f"question {number} comes twice")
            margin = answer_in(row, metric, str(config.get("target_delimiter", " "))).margin
            margin = math.nan if margin is None and has_nan_likelihood(row) else margin
            rows[number] = (dict(row["doc"]), row[OURS]["question"] if chosen else None, margin), float(value)
    docs, values = {n: rows[n][0] for n in sorted(rows)}, [rows[n][1] for n in sorted(rows)]
    if chosen:
        return docs, values
    scored, reported = [value for value in values if is_number(value)], log.reported(subtask)[score]
    expected = min(log.count(subtask, "effective") or 0, log.count(subtask, "original") or 0)
    if math.isnan(reported):
        sound = len(scored) < len(values) >= expected
    else:
        sound = bool(scored) and agrees(scored, reported)
    if not sound:
        if len(rows) < expected:
            cause = f"it has {len(rows):,} of the run's {expected:,} questions: is it cut short?"
            raise TableError(str(path), cause=cause)
        average = f"average {fmean(scored):.6g}" if scored else "lack it"
        raise not_a_mean(str(path), metric, f"lm-eval reports {reported:.6g}, but the rows {average}")
    return docs, values


def _run(log: Results, tasks: Sequence[str], score: Score, macro: bool, warnings: list[str]) -> LoggedRun:
    subtasks = log.subtasks(tasks)
    questions: list[Question] = []
    scores: dict[str, float] = {}
    margins: dict[str, float] = {}
    size = 0
    for subtask in subtasks:
        if log.samples_file(check_name(log.source, subtask)) is None:
            if not log.chosen(subtask) or log.count(subtask, "effective"):
                warnings.append(f"{log.source}: the samples of {quote(subtask)} are missing")
            size += log.count(subtask, "original") or 1
            continue
        docs, values = _read_subtask(log, subtask, score)
        whole = log.count(subtask, "original") or int((log.chosen(subtask) or {}).get("size") or len(docs))
        weight = 1 / whole if macro else 1.0
        of_subtask = lm_eval_questions(
            subtask, [doc for doc, *_ in docs.values()], weight, doc_ids=list(docs), size=whole
        )
        # Questions that are alike are numbered in order, which only the whole task shows.
        of_subtask = [
            replace(q, id=str(id or q.id)) for q, (_, id, _) in zip(of_subtask, docs.values(), strict=True)
        ]
        scores |= {q.id: value for q, value in zip(of_subtask, values, strict=True) if is_number(value)}
        margins |= {q.id: m for q, (*_, m) in zip(of_subtask, docs.values(), strict=True) if m is not None}
        questions += of_subtask
        size += whole
    if broken := [id for id, margin in margins.items() if math.isnan(margin)]:
        warnings.append(
            f"{log.source}: a log-likelihood is NaN for {listing(broken)}, as after an overflow in float16. "
            "No margin is kept there, and lm-eval's score may be wrong"
        )
        margins = {id: margin for id, margin in margins.items() if not math.isnan(margin)}
    settings = lm_eval_settings(
        ",".join(tasks),
        *score,
        {subtask: log.config(subtask) for subtask in subtasks},
        fewshot_seed=log.fields["config"].get("fewshot_seed", 1234),
        chat_template=log.used_chat_template(next(filter(log.samples_file, subtasks))),
        fewshot_as_multiturn=bool(log.fields.get("fewshot_as_multiturn")),
        system_instruction=log.fields.get("system_instruction"),
    )
    fair = [subtask for subtask in subtasks if not log.chosen(subtask)]
    unscored = [subtask for subtask in fair if math.isnan(log.reported(subtask)[score])]
    if log.alone is not None:
        settings = {name: settings[name] for name in ("harness", "task", "metric", "filter")}
        warnings.append(
            f"{log.source}: the results file of the same run is missing, so its mean is unchecked, its "
            f"settings are unknown, and the model is named after its folder, {quote(log.model)}"
        )
    elif unscored:
        warnings.append(
            f"{log.source}: lm-eval reports NaN for {listing(unscored)}, so the mean is unchecked. "
            "Questions without a score are holes"
        )
    checked = log.alone is None and not unscored and fair == subtasks
    return LoggedRun(
        log.source,
        log.model,
        log.time,
        log.facts,
        settings,
        questions,
        scores,
        size,
        checked,
        None if fair == subtasks else _estimate(log, tasks, score),
        sampling=_sampling(log, subtasks),
        margins=margins,
    )


def _estimate(log: Results, tasks: Sequence[str], score: Score) -> dict[str, float]:
    """Empty unless a session estimated this very score: a difference or a limited task's is another."""
    subtasks = log.subtasks(tasks)
    mark = next(filter(None, map(log.chosen, subtasks)))
    known = mark["task_estimates"] if mark["task"] == ",".join(tasks) else {}
    known = mark["estimates"] if subtasks == list(tasks) and len(tasks) == 1 else known
    figures = {} if mark["paired"] or mark["limited"] else known.get(",".join(score), {})
    return {end: float(figures[end]) for end in ("estimate", "low", "high") if figures}


def _sampling(log: Results, subtasks: Sequence[str]) -> Sampling:
    configs = [log.config(subtask) for subtask in subtasks]
    if not all(config.get("output_type") for config in configs):
        return UNKNOWN
    backend = str(log.fields["config"].get("model"))
    repeats = min(int(config.get("repeats") or 1) for config in configs)
    # A filter turns the repeats into one answer, such as the first or the commonest, before it is scored.
    return Sampling(any(_samples(config, backend, log.model) for config in configs), repeats, repeats == 1)


def _samples(config: Mapping[str, Any], backend: str, model: str) -> bool:
    """lm-eval sends an API a temperature of 0 where the task sets none, and never sends `do_sample`."""
    if config["output_type"] != "generate_until":
        return False
    generation = config.get("generation_kwargs") or {}
    # It takes these for OpenAI's reasoning models, and sends them a temperature of 1.
    if generation.get("do_sample") or (
        backend.endswith("openai-chat-completions") and re.search("o[134]|5", model)
    ):
        return True
    greedy = generation.get("do_sample") is False and backend.startswith(
        ("hf", "huggingface", "vllm", "sglang")
    )
    return float(generation.get("temperature") or 0) > 0 and not greedy


def _recognises(name: str, head: bytes) -> bool:
    return log_kind(name, head) in ("results", "samples")


FORMAT = LogFormat("lm-eval", "lm-eval", _recognises, _read, (".json", ".jsonl"), filter="filter")
