"""From folders and files of logs to a bank."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faqserve.banks.bank import ROUNDING, Bank, Cells, HistoryRow, Question, Scale
from faqserve.banks.logs.helm import read_helm
from faqserve.banks.logs.helm_files import scores_file
from faqserve.banks.logs.inspect import read_inspect
from faqserve.banks.logs.lm_eval import read_lm_eval
from faqserve.banks.logs.lm_eval_files import results_beside
from faqserve.banks.logs.naming import name_runs
from faqserve.banks.logs.runs import LogChoice, Run
from faqserve.banks.merging import append_rows
from faqserve.errors import InputError, TableError
from faqserve.tables import limits
from faqserve.tables.sources import reading
from faqserve_client.formats.identity import differences, digest, digests, settings_digest, storable
from faqserve_client.formats.sniffing import log_kind_at

MAX_FILES = 500_000
_SUFFIXES = (".eval", ".json", ".jsonl")
_READERS = {"lm-eval": read_lm_eval, "inspect": read_inspect, "helm": read_helm}


@dataclass(frozen=True)
class Logs:
    bank: Bank
    reading: dict[str, Any]
    """What was read, and which score was chosen."""
    warnings: list[str]


def _under(folder: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(parent, n) for n in sorted(names) if n.lower().endswith(_SUFFIXES) and n[0] != "."]
        limits.check_limit(str(folder), len(found), MAX_FILES, "files")
    return found


def _find(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """The logs by harness, each once. Any file of a run stands for the one that its reader starts from."""
    found: dict[str, dict[Path, Path]] = defaultdict(dict)
    beside: dict[Path, list[Path]] = {}
    for given in paths:
        kinds = {path: log_kind_at(path) for path in (_under(given) if given.is_dir() else [given])}
        if not any(kinds.values()):
            raise TableError(str(given), cause="this folder holds no log of lm-eval, Inspect or HELM")
        for path, kind in kinds.items():
            if kind == "samples":
                if path.parent not in beside:
                    others = sorted(path.parent.glob("*.json"))
                    beside[path.parent] = [other for other in others if log_kind_at(other) == "results"]
                path = results_beside(path, beside[path.parent]) or path
            elif kind == "helm":
                path = scores_file(path)
            if kind:
                found[kind if kind in _READERS else "lm-eval"].setdefault(path.resolve(), path)
    return {harness: list(files.values()) for harness, files in found.items()}


def _row(run: Run) -> HistoryRow:
    model = storable(run.model).strip()
    facts = {name: storable(value)[:100] for name, value in run.facts.items()}
    info = {"harness": run.settings["harness"], "model": model, **facts}
    info |= {
        name: str(run.settings[name]) for name in ("num_fewshot", "metric", "filter") if name in run.settings
    }
    info |= {"time": run.time or "", "settings": settings_digest(run.settings)}
    # From the content, so that a log is known again after it was moved or converted.
    info["run"] = digest([info, sorted(run.scores.items())])
    info |= digests(run.settings)
    if run.task_id:
        info["task_id"] = storable(run.task_id)[:100]
    if len(run.scores) < run.size:
        info["partial"] = f"{len(run.scores)} of {run.size} questions"
    date = run.time[:10] if run.time else None
    if run.adaptive is None or len(run.scores) >= run.size:
        return HistoryRow(model, date, info)
    return HistoryRow(model, date, info, "session", **run.adaptive)


def _unit_scores(run: Run, scale: Scale) -> dict[str, float]:
    slack = ROUNDING * scale.span
    for score in run.scores.values():
        if not scale.low - slack <= score <= scale.high + slack:
            cause = f"the score {score:.12g} is outside [{scale.low:g}, {scale.high:g}]"
            raise TableError(run.source, cause=f"{cause}: give the range with --scale")
    return {id: min(max(scale.to_unit(score), 0.0), 1.0) for id, score in run.scores.items()}


def _range_of(runs: Sequence[Run]) -> Scale:
    low, high = (pick(pick(run.scores.values()) for run in runs) for pick in (min, max))
    return Scale(low if low < -ROUNDING else 0.0, high if high > 1 + ROUNDING else 1.0)


def read_logs(paths: Sequence[Path], choice: LogChoice, scale: Scale | None) -> Logs:
    """With no scale, the bank gets one that holds all the scores."""
    warnings: list[str] = []
    (harness, files), *others = _find(paths).items()
    if others:
        raise InputError(
            f"{files[0]} is from {harness} and {others[0][1][0]} from {others[0][0]}. "
            "They put questions differently, so give each harness a bank of its own"
        )
    runs = _READERS[harness](files, choice.completed(harness), warnings)
    if not runs:
        raise InputError("\n".join(["the logs hold no score", *warnings]))
    scale = scale or _range_of(runs)

    # A run without its results file knows few of its settings.
    fullest = max(len(run.settings) for run in runs)
    usual = Counter(settings_digest(r.settings) for r in runs if len(r.settings) == fullest).most_common(1)[
        0
    ][0]
    settings = next(run.settings for run in runs if settings_digest(run.settings) == usual)
    questions: dict[str, Question] = {}
    rows: dict[str, tuple[HistoryRow, dict[str, float]]] = {}
    for run in sorted(runs, key=lambda run: -len(run.questions)):
        fresh = [q for q in run.questions if q.id not in questions]
        if questions and len(questions) + len(fresh) > run.size and fresh:
            warnings.append(f"{run.source}: {len(fresh):,} of its questions differ from the other logs'")
        questions |= {q.id: Question(q.id, q.text, q.group, q.weight) for q in fresh}
    for run in runs:
        if changed := differences(settings, run.settings):
            warnings.append(f"{run.source}: its settings differ from the other logs': {'; '.join(changed)}")
        with reading(run.source, "log"):
            json.dumps(run.settings, allow_nan=False, ensure_ascii=False).encode()
            row = _row(run)
        rows.setdefault(row.info["run"], (row, _unit_scores(run, scale)))

    empty = Bank(tuple(questions.values()), (), Cells.from_rows([]), scale, settings)
    named = name_runs((), Bank((), tuple(row for row, _ in rows.values()), empty.cells)).rows
    bank = append_rows(empty, zip(named, (scores for _, scores in rows.values()), strict=True))
    account = {name: settings[name] for name in ("task", "metric", "filter") if name in settings}
    if len({question.weight for question in bank.questions}) > 1:
        account["average"] = "macro: each subtask weighs the same"
    checked = f"{sum(run.checked for run in runs)} of {len(runs)} runs"
    how = {"format": settings["harness"], "layout": "logs", "rows": len(rows), "means_checked": checked}
    return Logs(bank, how | account, warnings)
