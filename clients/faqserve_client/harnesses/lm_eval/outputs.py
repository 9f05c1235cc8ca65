"""The files that lm-eval leaves, written by its own tracker, with estimates in place of its means."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from faqserve_client._clients.blocking import Client
from faqserve_client._runner.banks import bank_questions
from faqserve_client._runner.report import Report
from faqserve_client._views.messages import warn
from faqserve_client.errors import ClientError
from faqserve_client.formats.identity import former_ids, lm_eval_model_name
from faqserve_client.formats.inspect_scores import OURS
from faqserve_client.formats.redaction import public, without_named_keys
from faqserve_client.harnesses.lm_eval.figures import Figures
from faqserve_client.harnesses.lm_eval.harness import LmEvalHarness
from faqserve_client.harnesses.lm_eval.loading import TaskArguments
from faqserve_client.harnesses.lm_eval.models import LmEvalModel
from faqserve_client.harnesses.lm_eval.samples import Output, Samples
from faqserve_client.types import Json, Result

WARNING = (
    "The questions were chosen adaptively, so the plain mean of the samples is biased. "
    "The results hold estimates of a full run's scores, and metrics that have none are left out."
)
_BOOTSTRAP_ITERS = 100_000


@dataclass(frozen=True)
class _Member:
    harness: LmEvalHarness
    figures: Figures
    told: Sequence[Sequence[Json]]
    """For each model, the session's scores under the task's ids."""

    @classmethod
    def of(cls, client: Client, harness: LmEvalHarness, session_id: str, withdrawn: bool) -> "_Member":
        """Fetch a session's result and its scores."""
        session, source = client.session(session_id), harness.source
        draws, loaded = session.draws(), [q for questions in source.questions.values() for q in questions]
        ids: Mapping[str, str] = {}
        if {draw["question"] for draw in draws} - {question.id for question in loaded}:
            bank = client.bank(session.info["bank"], session.info["bank_version"])
            former = former_ids(bank["settings"], bank_questions(client, bank), loaded)
            ids = {old: new for new, old in former.items()}
        told = [
            [
                {"question": ids.get(d["question"], d["question"]), "draw": d["index"], "score": d[field]}
                for d in draws
                if d[field] is not None
            ]
            for field in ("score", "baseline_score")
        ]
        scores = harness.scores_in(session)
        return cls(harness, Figures(source, scores, session.info, withdrawn, harness.options.average), told)


class Writer:
    """Writes lm-eval's results and samples files. Make it as the run begins, to record its duration."""

    def __init__(self, output: Output) -> None:
        self.output, self._date, self._began = output, time.time(), time.perf_counter()

    def write(self, report: Report[Any], harnesses: Mapping[str, LmEvalHarness]) -> Report[Any]:
        """Write one set of files for each model, and return the report with their paths as `logs`."""
        options = next(iter(harnesses.values())).options
        failed: Mapping[str, str]
        if isinstance(report.result, Result):
            view, sessions, failed = report.session, dict.fromkeys(harnesses, report.session_id), {}
            names, again = [view["model"], view["baseline"]], f"--session {view['id']}"
        else:
            view, failed = report.study, report.result.failed
            sessions = {member["name"]: member["session"] for member in view["members"]}
            names = [view["settings"]["model"], view["settings"].get("baseline")]
            again = f"--study {view['id']}"
        with Client(options.url, options.token) as client:
            members = [
                _Member.of(client, harness, sessions[n], n in failed) for n, harness in harnesses.items()
            ]
        about = {name: view[name] for name in ("id", "conclusion", "result")}
        try:
            logs = [self._write(members, side, name, about) for side, name in enumerate(names) if name]
        except Exception as error:
            failure = ClientError(f"lm-eval's files were not written to {self.output.folder}: {error}")
            failure.add_note(f"The scores are kept. To try again, add {again}")
            raise failure from error
        return replace(report, details={**report.details, "logs": logs})

    def _write(self, members: Sequence[_Member], side: int, name: str, about: Json) -> str:
        from lm_eval.loggers import EvaluationTracker

        first = members[0].harness
        kept = [m.harness.samples(m.figures.session["id"], side) for m in members]
        results, samples = self._results(members, kept, side)
        tracker = EvaluationTracker(output_path=str(self.output.path))
        results |= _describe_run(tracker.general_config_tracker, first, side, name, self._date)
        results[OURS] |= about | {"side": "baseline" if side else "model"}
        tracker.general_config_tracker.start_time = self._began
        tracker.save_results_aggregated(results, samples if self.output.log_samples else None)

        # The tracker keeps quiet about a file that it could not write.
        path, stamp = self.output.path, getattr(tracker, "date_id", None)
        folder = path / tracker.general_config_tracker.model_name_sanitized
        written = folder / f"results_{stamp}.json"
        if path.suffix == ".json":
            written = path.with_name(f"{path.stem}_{stamp}.json")
        _check_written(written, 1)
        if self.output.log_samples:
            for subtask, rows in samples.items():
                tracker.save_results_samples(subtask, rows)
                _check_written(written.with_name(f"samples_{subtask}_{stamp}.jsonl"), len(rows))
            for answers in kept:
                answers.forget()
        return str(written)

    def _results(
        self, members: Sequence[_Member], kept: Sequence[Samples], side: int
    ) -> tuple[Json, dict[str, list[Json]]]:
        from lm_eval.evaluator_utils import _collect_results

        sources = [member.harness.source for member in members]
        tasks = {name: task for source in sources for name, task in source.tasks.items()}
        groups = {name: group for source in sources for name, group in source.groups.items()}
        empty = {
            name: {"task": task, "raw_metrics": {}, "logged_samples": []} for name, task in tasks.items()
        }
        found = _collect_results(empty, groups, 0)
        samples: dict[str, list[Json]] = {}
        marks: Json = {}
        group_entries: Json = {}
        for member, answers in zip(members, kept, strict=True):
            figures, told = member.figures, member.told[side]
            rows, whole = self._rows(member, answers, told)
            means = _full_run_means(member.harness.source.tasks, rows) if whole else None
            asked = figures.asked(told)
            for name in figures.sizes:
                marks[name] = mark = figures.mark(name, means is None)
                samples[name] = [row | {OURS: row[OURS] | mark} for row in rows[name]]
                # Groups weigh their subtasks by this, so it is the full size until they have been added up.
                found.metrics[name] |= {"sample_len": figures.sizes[name]}
                found.metrics[name] |= means[name] if means else figures.entry(name)
                found.n_samples[name]["effective"] = asked[name]
            if means is None and figures.source.group is not None:
                group_entries[figures.source.name] = figures.group_entry()
        _add_groups(found, group_entries)
        results = dict(found._to_eval_results())
        adaptive = any(mark["adaptive"] for mark in marks.values())
        results[OURS] = {"adaptive": adaptive, "warning": WARNING if adaptive else None, "subtasks": marks}
        for part in results.keys() & {"configs", "group_configs"}:
            results[part] = {
                name: _public_config(config, sources[0].arguments) for name, config in results[part].items()
            }
        return results, samples

    def _rows(
        self, member: _Member, answers: Samples, told: Sequence[Json]
    ) -> tuple[dict[str, list[Json]], bool]:
        """Return the samples' rows by subtask, in lm-eval's order, and whether they are a full run's."""
        figures, source = member.figures, member.harness.source
        repeats = figures.session["pending_draws"] is not None
        found = answers.of(told, repeats, bool(member.harness.options.resumed))
        wanted = len(told) if repeats else len({each["question"] for each in told})
        if len(found) < wanted and self.output.log_samples:
            warn(
                f"the samples of {source.name} lack {wanted - len(found):,} of its {wanted:,} scores: their "
                "calls failed, or were made without this --output_path and --log_samples"
            )
        subtask_of = {
            question.id: name for name, questions in source.questions.items() for question in questions
        }
        placed: dict[str, list[tuple[int, Json]]] = defaultdict(list)
        for rows in found:
            placed[subtask_of[rows[0][OURS]["question"]]] += enumerate(rows)
        ordered = {
            name: [row for _, row in sorted(placed[name], key=lambda each: (each[0], each[1]["doc_id"]))]
            for name in source.tasks
        }
        return ordered, not repeats and len(found) == sum(figures.sizes.values())


def _full_run_means(tasks: Mapping[str, Any], rows: Mapping[str, Sequence[Json]]) -> dict[str, Json] | None:
    """Return lm-eval's own figures for a run that has every answer, or None if it fails to give them."""
    from lm_eval.evaluator_utils import _compute_task_aggregations

    found = {}
    # An earlier process's values have been through JSON, which a task's own aggregation may not take.
    with suppress(Exception):
        for name, task in tasks.items():
            raw = defaultdict(list)
            for row in rows[name]:
                for metric in row["metrics"]:
                    raw[metric, row["filter"]].append(row[metric])
            found[name] = _compute_task_aggregations(task, raw, _BOOTSTRAP_ITERS)[0]
        return found
    return None


def _add_groups(found: Any, group_entries: Json) -> None:
    from lm_eval.evaluator_utils import _collect_groups_bottom_up

    for group in _collect_groups_bottom_up(found.groups):
        leaves = {task.task_name: found.metrics.get(task.task_name, {}) for task in group.get_all_tasks()}
        with _quiet():
            entry = dict(group.aggregate(leaves))
        # lm-eval would average the subtasks that have a figure, and pass that off as the group's.
        partial = {key for key in entry.get("sample_count", ()) if not all(key in e for e in leaves.values())}
        entry = {key: value for key, value in entry.items() if key.replace("_stderr,", ",") not in partial}
        entry |= group_entries.get(group.name, {})
        if "sample_len" in entry:
            asked = sum(found.n_samples[name]["effective"] for name in leaves if name in found.n_samples)
            keys = [key for key in entry if "," in key and "_stderr," not in key]
            entry |= {"sample_len": asked, "sample_count": dict.fromkeys(keys, asked)}
        found.metrics[group.name], found.versions[group.name] = entry, group.version
    for name, counts in found.n_samples.items():
        found.metrics[name]["sample_len"] = counts["effective"]


@contextmanager
def _quiet() -> Iterator[None]:
    """lm-eval warns of each metric that has no figure."""
    logger = logging.getLogger("lm_eval.api.group")
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before


def _describe_run(tracked: Any, harness: LmEvalHarness, side: int, name: str, date: float) -> Json:
    """Describe the run as `simple_evaluate` does. A suite that had finished has loaded no model."""
    from lm_eval.loggers import utils
    from lm_eval.utils import sanitize_model_name

    arguments, given = harness.source.arguments, harness.wanted[side]
    lm = harness.memory.lms[side] if harness.memory.lms else None
    model = given if isinstance(given, LmEvalModel) else LmEvalModel(type(given).__name__)
    model_args, chat = public(dict(model.model_args)), arguments.apply_chat_template
    tracked.log_experiment_args(
        model_source=model.model if model is given else "CUSTOM",
        model_args=model_args,
        system_instruction=arguments.system_instruction,
        chat_template=(lm.chat_template(chat) if lm else "") if chat else None,
        fewshot_as_multiturn=bool(chat) and arguments.fewshot_as_multiturn,
    )
    if lm_eval_model_name(model_args) is None:
        # lm-eval would make a name up.
        tracked.model_name, tracked.model_name_sanitized = name, sanitize_model_name(name)
    config = {"model": model.model, "model_args": model_args, **getattr(lm, "get_model_info", dict)()}
    config |= {"batch_size": model.batch_size, "batch_sizes": list(getattr(lm, "batch_sizes", {}).values())}
    config |= {"device": model.device, "use_cache": None, "limit": arguments.limit}
    config |= {"bootstrap_iters": _BOOTSTRAP_ITERS, "gen_kwargs": public(arguments.gen_kwargs)}
    config |= zip(("random_seed", "numpy_seed", "torch_seed", "fewshot_seed"), arguments.seeds, strict=True)
    described = {"config": config, "git_hash": utils.get_git_commit_hash(), "date": date}
    utils.add_env_info(described)
    utils.add_tokenizer_info(described, lm)
    return described


def _public_config(config: Json, arguments: TaskArguments) -> Json:
    """Return a task's config without API keys, which lm-eval copies into it from the arguments."""
    config = dict(config)
    for part, given in (("metadata", arguments.metadata), ("generation_kwargs", arguments.gen_kwargs)):
        if given and isinstance(copied := config.get(part), Mapping):
            config[part] = {**copied, **public({name: copied[name] for name in given if name in copied})}
    return dict(without_named_keys(config))


def _check_written(path: Path, lines: int) -> None:
    with path.open("rb") as file:
        if sum(1 for _ in file) < lines:
            raise OSError(f"{path} is cut short")
