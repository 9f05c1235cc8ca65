"""From folders and files of logs to a bank."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from faqserve.banks.bank import ROUNDING, Bank, Cells, HistoryRow, Question, Scale
from faqserve.banks.inspection import Inspection
from faqserve.banks.logs.registry import format_at, log_formats
from faqserve.banks.logs.runs import LogChoice, LogFormat, LoggedRun, distinct_paths, sharing
from faqserve.banks.merging import append_rows, with_margins
from faqserve.banks.naming import name_runs
from faqserve.errors import InputError, SettingsError, TableError
from faqserve.tables import limits
from faqserve.tables.sources import reading
from faqserve.tables.spelling import in_words
from faqserve_client.formats.identity import differences, digest, digests, settings_digest, storable
from faqserve_client.formats.sniffing import files_under

MAX_FILES = 500_000


def _under(folder: Path) -> list[Path]:
    suffixes = tuple(suffix for each in log_formats() for suffix in each.suffixes)
    found = list(islice(files_under(folder, suffixes), MAX_FILES + 1))
    limits.check_limit(str(folder), len(found), MAX_FILES, "files")
    return found


def _find(paths: Sequence[Path]) -> tuple[LogFormat, list[Path]]:
    """The files of the logs, each once, and the one format that they must all be in."""
    found: dict[LogFormat, list[Path]] = defaultdict(list)
    for given in paths:
        files = _under(given) if given.is_dir() else [given]
        if not (logs := [(format, path) for path in files if (format := format_at(path))]):
            titles = in_words([each.title for each in log_formats()], 20, "or")
            raise TableError(str(given), cause=f"this folder holds no log of {titles}")
        for format, path in logs:
            found[format].append(path)
    (format, files), *others = found.items()
    if others:
        raise InputError(
            f"{files[0]} is from {format.name} and {others[0][1][0]} from {others[0][0].name}. "
            "They put questions differently, so give each harness a bank of its own"
        )
    return format, distinct_paths(files)


def _row(run: LoggedRun) -> HistoryRow:
    model = storable(run.model).strip()
    facts = {name: storable(value)[:100] for name, value in run.facts.items()}
    info = {"harness": run.settings["harness"], "model": model, **facts}
    info |= {n: str(run.settings[n]) for n in ("num_fewshot", "metric", "filter") if n in run.settings}
    info |= {"time": run.time or "", "settings": settings_digest(run.settings)}
    # The digest comes from the content, so that a log is known again after it was moved or converted.
    info["run"] = digest([info, sorted(run.scores.items())])
    info |= digests(run.settings) | run.sampling.to_info()
    if run.task_id:
        info["task_id"] = storable(run.task_id)[:100]
    if partial := run.size is None or len(run.scores) < run.size:
        info["partial"] = f"{len(run.scores)} of {run.size or 'the'} questions"
    date = run.time[:10] if run.time else None
    if run.adaptive is None or not (partial or run.sampling.repeated):
        return HistoryRow(model, date, info)
    return HistoryRow(model, date, info, "session", **run.adaptive)


def _unit_scores(run: LoggedRun, scale: Scale) -> dict[str, float]:
    slack = ROUNDING * scale.span
    for score in run.scores.values():
        if not scale.low - slack <= score <= scale.high + slack:
            cause = f"the score {score:.12g} is outside [{scale.low:g}, {scale.high:g}]"
            raise TableError(run.source, cause=f"{cause}: give the range with --scale")
    return {id: min(max(scale.to_unit(score), 0.0), 1.0) for id, score in run.scores.items()}


def _range_of(runs: Sequence[LoggedRun]) -> Scale:
    low, high = (pick(pick(run.scores.values()) for run in runs) for pick in (min, max))
    return Scale(low if low < -ROUNDING else 0.0, high if high > 1 + ROUNDING else 1.0)


def read_logs(paths: Sequence[Path], choice: LogChoice, scale: Scale | None) -> Inspection:
    """Read a harness's log files, or folders of them, as a bank with a row for each run.

    With no scale, the bank gets one that holds all the scores.
    """
    warnings: list[str] = []
    format, files = _find(paths)
    if choice.filter is not None and format.filter is None:
        raise SettingsError(f"{format.title} has no filters: choose a {format.metric} with --metric")
    known: dict[str, Any] = {}
    runs = [sharing(run, known) for run in format.read(files, choice.completed(format.name), warnings)]
    if not runs:
        raise InputError("\n".join(["the logs hold no score", *warnings]))
    scale = scale or _range_of(runs)

    # The bank takes the commonest settings, among the runs whose logs state the most of them.
    fullest = max(len(run.settings) for run in runs)
    counts = Counter(settings_digest(run.settings) for run in runs if len(run.settings) == fullest)
    [(usual, _)] = counts.most_common(1)
    settings = next(run.settings for run in runs if settings_digest(run.settings) == usual)
    questions: dict[str, Question] = {}
    rows: dict[str, tuple[HistoryRow, LoggedRun]] = {}
    for run in sorted(runs, key=lambda run: -len(run.questions)):
        fresh = [q for q in run.questions if q.id not in questions]
        if questions and len(questions) + len(fresh) > (run.size or math.inf) and fresh:
            warnings.append(f"{run.source}: {len(fresh):,} of its questions differ from the other logs'")
        questions |= {q.id: Question(q.id, q.text, q.group, q.weight, q.data) for q in fresh}
    for run in runs:
        if changed := differences(settings, run.settings):
            warnings.append(f"{run.source}: its settings differ from the other logs': {'; '.join(changed)}")
        with reading(run.source, "log"):
            json.dumps(run.settings, allow_nan=False, ensure_ascii=False).encode()
            row = _row(run)
        rows.setdefault(row.info["run"], (row, run))

    empty = Bank(tuple(questions.values()), (), Cells.from_rows([]), scale, settings)
    named = name_runs((), Bank((), tuple(row for row, _ in rows.values()), empty.cells)).rows
    pairs = list(zip(named, (run for _, run in rows.values()), strict=True))
    bank = append_rows(empty, ((row, _unit_scores(run, scale)) for row, run in pairs))
    bank = with_margins(bank, {row.name: run.margins for row, run in pairs})
    if not any(row.origin == "file" for row in bank.rows) and any("partial" in row.info for row in bank.rows):
        warnings.append(
            "these logs hold only questions that sessions chose, so their rows have an estimate and no mean, "
            "and they are no whole benchmark unless the bank has the task's other questions"
        )
    account = {name: settings[name] for name in ("task", "metric", "filter") if name in settings}
    if len({question.weight for question in bank.questions}) > 1:
        account["average"] = "macro: each subtask weighs the same"
    checked = f"{sum(run.checked for run in runs)} of {len(runs)} runs"
    how = {"format": settings["harness"], "layout": "logs", "rows": len(rows), "means_checked": checked}
    name = str(paths[0]) + (f" and {len(paths) - 1:,} more" if paths[1:] else "")
    sources = {digest: run.source for digest, (_, run) in rows.items()}
    return Inspection(bank, ({"name": name, **how, **account},), tuple(warnings), sources)
