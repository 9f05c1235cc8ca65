"""The files of one lm-eval run, in the forms of releases 0.4.0 and later."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from faqserve.banks.logs.checks import check_name, is_number
from faqserve.banks.logs.runs import LogFile, distinct_paths
from faqserve.errors import TableError
from faqserve.tables import limits
from faqserve.tables.headers import AS_A_TABLE
from faqserve.tables.sources import reading
from faqserve.tables.strict_json import parse_json, read_json
from faqserve_client.formats.identity import lm_eval_model_name
from faqserve_client.formats.inspect_scores import OURS
from faqserve_client.formats.sniffing import TIME, log_kind_at

Score = tuple[str, str]
"""A metric and a filter."""

_CHAT_ROLE = re.compile(r"""role['"]: ['"](system|user)""")
_TELLING_ARGUMENTS = ("dtype", "revision", "quantization", "load_in_4bit", "load_in_8bit", "gguf_file")


def is_adaptive(mark: Any) -> bool:
    """Whether our runner's mark in a log says that a session chose the questions."""
    return isinstance(mark, Mapping) and bool(mark.get("adaptive", True))


def _stamp(path: Path) -> str:
    return found[0] if (found := TIME.search(path.name)) else ""


@dataclass(frozen=True)
class Results(LogFile):
    """The results file of one lm-eval run, through which its samples are found."""

    fields: Mapping[str, Any]
    alone: Mapping[str, Path] | None = None
    """For a run whose results file is missing: each task's samples, from which `fields` were made up."""

    @cached_property
    def model_args(self) -> Mapping[str, Any]:
        """The run's `model_args` as a mapping, in whichever form they were logged."""
        given = self.fields["config"].get("model_args") or {}
        if isinstance(given, str):
            return dict(pair.strip().partition("=")[::2] for pair in given.split(","))
        return dict(given)

    @property
    def model(self) -> str:
        """The model's name."""
        # Where the arguments name no model, lm-eval makes up a random name.
        name = lm_eval_model_name(self.model_args) or self.fields.get("model_name")
        return check_name(self.source, name or self.fields["config"].get("model"))

    @property
    def facts(self) -> dict[str, str]:
        """What tells the run from others of its model, such as the dtype.

        Only known arguments are kept, since any other may hold an API key.
        """
        facts = {name: self.model_args.get(name) for name in _TELLING_ARGUMENTS}
        config = self.fields["config"]
        facts["dtype"] = str(config.get("model_dtype") or facts["dtype"] or "").removeprefix("torch.")
        facts["revision"] = facts["revision"] or config.get("model_revision")
        facts["sha"] = str(config.get("model_sha") or "")[:10]
        facts["backend"] = self.alone is None and config.get("model")
        return {name: str(value) for name, value in facts.items() if value}

    @property
    def time(self) -> str | None:
        """When the run was made, in ISO 8601."""
        if is_number(self.fields.get("date")):
            return datetime.fromtimestamp(self.fields["date"], UTC).isoformat()
        day, _, clock = _stamp(self.path).partition("T")
        return datetime.fromisoformat(f"{day}T{clock.replace('-', ':')}").isoformat() if day else None

    @cached_property
    def children(self) -> Mapping[str, Sequence[str]]:
        """Each group's subtasks."""
        listed = self.fields.get("group_subtasks")
        if listed is None:
            # Before 0.4.2 each task named its groups.
            listed = {}
            for task, config in self.fields["configs"].items():
                groups = config.get("group") or []
                for group in [groups] if isinstance(groups, str) else groups:
                    if group in self.fields["results"]:
                        listed.setdefault(group, []).append(task)
        return {group: tasks for group, tasks in listed.items() if tasks}

    @property
    def top_tasks(self) -> list[str]:
        """The tasks and groups that are in no other group."""
        inner = {task for tasks in self.children.values() for task in tasks}
        listed = dict.fromkeys([*self.fields["results"], *self.children])
        return [task for task in listed if task not in inner]

    def subtasks(self, tasks: Sequence[str]) -> list[str]:
        """The tasks with questions of their own, at or under these."""
        reached = dict.fromkeys(tasks)
        waiting = list(reached)
        while waiting:
            fresh = [task for task in self.children.get(waiting.pop(), ()) if task not in reached]
            reached |= dict.fromkeys(fresh)
            waiting += fresh
        return [task for task in reached if task not in self.children and task in self.fields["results"]]

    def chosen(self, subtask: str) -> Mapping[str, Any] | None:
        """What our runner says of a subtask whose questions a session chose."""
        mark = ((self.fields.get(OURS) or {}).get("subtasks") or {}).get(subtask)
        return mark if is_adaptive(mark) else None

    def reported(self, task: str) -> dict[Score, float]:
        """A task's reported mean of each metric and filter.

        NaN is what lm-eval reports where one question has no score, and stands for a missing estimate.
        """
        found = {}
        if mark := self.chosen(task):
            known = {} if mark["paired"] else mark["estimates"]
            estimates = {key: known[key]["estimate"] if key in known else math.nan for key in mark["scores"]}
            return {key.partition(",")[::2]: float(value) for key, value in estimates.items()}
        for key, value in self.fields["results"].get(task, {}).items():
            metric, _, filter = key.partition(",")
            if filter and not metric.endswith("_stderr") and isinstance(value, int | float | None):
                found[metric, filter] = float(value) if is_number(value) else math.nan
        return found

    def overall(self, tasks: Sequence[str]) -> dict[Score, float]:
        """The scores that all the subtasks report: the group's own figure, or else one weighted by size."""
        subtasks = self.subtasks(tasks)
        means = [self.reported(subtask) for subtask in subtasks]
        sizes = [self.count(subtask, "effective") or 1 for subtask in subtasks]
        of_the_task = self.reported(tasks[0]) if len(tasks) == 1 else {}
        return {
            score: of_the_task.get(score, fmean([mean[score] for mean in means], sizes))
            for score in (means[0] if means else ())
            if all(score in mean for mean in means)
        }

    def count(self, subtask: str, which: str) -> int | None:
        """A subtask's "original" or "effective" number of questions, if the log has it."""
        count = self.fields.get("n-samples", {}).get(subtask, {}).get(which)
        return count if isinstance(count, int) and count > 0 else None

    def config(self, subtask: str) -> Mapping[str, Any]:
        """A subtask's configuration."""
        return dict(self.fields.get("configs", {}).get(subtask, {}))

    def samples_file(self, subtask: str) -> Path | None:
        """The file of a subtask's samples, or None if there is none."""
        if self.alone is not None:
            return self.alone.get(subtask)
        stamp = _stamp(self.path)
        names = [f"samples_{subtask}_{stamp}.jsonl", f"samples_{subtask}_{stamp}.json"]
        if not stamp:
            # Up to 0.4.2 the name is MODELARGS_TASK.jsonl, so a longer task's name can end the same way.
            longer = tuple(f"_{t}.jsonl" for t in self.fields["results"] if t.endswith(f"_{subtask}"))
            names = [n for n in self._neighbours if n.endswith(f"_{subtask}.jsonl")]
            names = [name for name in names if not name.endswith(longer)]
            if len(names) > 1:
                cause = f"{len(names)} files could hold its samples of {subtask!r}: give each run a folder"
                raise TableError(self.source, cause=cause)
        path = next((self.path.with_name(name) for name in names if name in self._neighbours), None)
        # A session need not ask anything of a small subtask.
        return None if path and self.chosen(subtask) and not path.stat().st_size else path

    def used_chat_template(self, subtask: str) -> bool:
        """Whether the subtask's prompts went through a chat template.

        A model behind an API logs its template as "" when it is on, and null when it is off.
        """
        template, path = self.fields.get("chat_template"), self.samples_file(subtask)
        if template != "" or path is None:
            return template is not None
        # 0.4.4 and 0.4.5, whose rows name no filter, log "" either way. There the prompt tells.
        row = next(iter(read_samples(path)))[1]
        return "filter" in row or bool(_CHAT_ROLE.search(str(row.get("arguments"))))

    @cached_property
    def _neighbours(self) -> frozenset[str]:
        return frozenset(path.name for path in self.path.parent.iterdir())


def read_samples(path: Path) -> Iterator[tuple[int | None, Any]]:
    """Each row with its line. Early releases wrote one JSON array."""
    with path.open("rb") as file:
        if file.read(64).lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"["):
            yield from ((None, row) for row in read_json(path))
            return
        file.seek(0)
        for number, line in enumerate(iter(lambda: file.readline(limits.MAX_FILE_BYTES), b""), 1):
            if line.strip():
                yield number, parse_json(str(path), line, number)


def open_runs(paths: Sequence[Path], tasks: Sequence[str]) -> list[Results]:
    """The runs that these files belong to. Samples stand for the results file beside them, if it is there."""

    @cache
    def results_in(folder: Path) -> dict[str, Path]:
        files = sorted(folder.glob("*.json"), reverse=True)
        return {_stamp(path): path for path in files if log_kind_at(path) == "results"}

    samples = {path for path in paths if log_kind_at(path) == "samples"}
    paths = distinct_paths(results_in(p.parent).get(_stamp(p), p) if p in samples else p for p in paths)
    logs = [Results(path, _read_results(path)) for path in paths if path not in samples]
    return logs + _without_results([path for path in paths if path in samples], logs, tasks)


def _read_results(path: Path) -> Any:
    """Other harnesses have copied the name and the start of lm-eval's results file."""
    fields = read_json(path)
    if not isinstance(fields, dict) or not isinstance(results := fields.get("results"), dict):
        return fields
    if any(
        isinstance(entry, dict) and {"examples", "num_total"} & entry.keys() for entry in results.values()
    ):
        found = "this is a results file of evalchemy, whose logs are not read"
    elif not {"configs", "group_subtasks"} & fields.keys():
        found = "this has `results` but no `configs`, so lm-eval 0.4.0 or later did not write it"
    else:
        return fields
    raise TableError(str(path), cause=f"{found}. {AS_A_TABLE}")


def _without_results(paths: Sequence[Path], others: Sequence[Results], tasks: Sequence[str]) -> list[Results]:
    """The runs of which only samples are left. Their folder names the model, and each file its task."""
    runs: dict[tuple[Path, str], dict[str, Path]] = defaultdict(dict)
    for path in (path for path in paths if path.stat().st_size or len(paths) == 1):
        stamp = _stamp(path)
        task = re.sub(r"^samples_|_?\.jsonl?$", "", path.name.replace(stamp, "")) or "samples"
        runs[path.resolve().parent, stamp][task] = path
    groups: dict[str, Sequence[str]] = {}
    for log in others:
        with reading(log.source, "lm-eval log"):
            groups |= {group: list(members) for group, members in log.children.items()}
    found = []
    for (folder, _), files in runs.items():
        # Where no results file says what a group holds, its name starts those of its subtasks.
        by_name = {t: [name for name in files if name.startswith(f"{t}_")] for t in tasks if t not in files}
        fields = {
            "config": {"model": folder.name.replace("__", "/")},
            "results": {task: _row_means(path) for task, path in files.items()},
            "group_subtasks": by_name | groups,
            OURS: {"subtasks": {task: _first_mark(path) for task, path in files.items()}},
        }
        found.append(Results(next(iter(files.values())), fields, files))
    return found


def _first_mark(path: Path) -> Any:
    with reading(str(path), "lm-eval log"):
        return next((row.get(OURS) for _, row in read_samples(path)), None)


def _row_means(path: Path) -> dict[str, float]:
    """The mean of each metric that holds a number, under the names that a results file uses."""
    values = defaultdict(list)
    seen: Counter[int] = Counter()
    with reading(str(path), "lm-eval log"):
        for line, row in read_samples(path):
            seen[row["doc_id"]] += "filter" not in row
            if seen[row["doc_id"]] > 1:
                cause = "its rows do not name their filters, so it needs the results file of the same run"
                raise TableError(str(path), line, cause=cause)
            for metric in row.get("metrics") or [name for name in row if name not in ("doc_id", "target")]:
                # A row's perplexity is one number, but the task's is no mean of them.
                if is_number(row.get(metric)) and metric != "perplexity":
                    values[f"{metric},{row.get('filter', 'none')}"].append(row[metric])
        # For a session's samples these only name the scores, since `reported` gives its estimates.
        return {score: fmean(numbers) for score, numbers in values.items()}
