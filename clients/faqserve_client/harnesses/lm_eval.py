"""The lm-eval adapter.

Asking lm-eval for a subset changes random few-shot prompts. So this builds all of the task's requests
once, as a full run does, and sends the model only those of the questions that are asked.
"""

import copy
import io
import json
import math
import os
import random
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, redirect_stderr, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from faqserve_client.errors import InputError
from faqserve_client.harnesses.banking import Benchmark
from faqserve_client.harnesses.identity import lm_eval_model_name, lm_eval_questions, lm_eval_settings
from faqserve_client.harnesses.lm_eval_models import NO_REPLY, LmEvalModel, call, open_model, seeded
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.harnesses.run import ModelError, Report, Run, run_options
from faqserve_client.models import Json, Question

__all__ = ["LmEvalModel", "LmEvalTask"]

_PROBES = ([0.0, 0.0, 1.0, 1.0, 1.0], [0.25, 1.0, 0.0])


def _is_mean(aggregate: Any) -> bool:
    with suppress(Exception):
        return all(math.isclose(aggregate(list(probe)), sum(probe) / len(probe)) for probe in _PROBES)
    return False


def _scores_of(task: Any) -> list[tuple[str, str]]:
    metrics = [metric for metric, aggregate in task.aggregation().items() if _is_mean(aggregate)]
    return [(metric, each.name) for metric in metrics for each in task._filters]


def _is_complete(index: Mapping[str, Any], name: Any) -> bool:
    """Whether the index has this task, or this group with all its members."""
    if not isinstance(name, str) or name not in index:
        return False
    members = (index[name].cfg or {}).get("task") if index[name].kind.name == "GROUP" else []
    # A tag can also name built-in tasks.
    listed = isinstance(members, list) and index[name].kind.name != "TAG"
    return listed and all(_is_complete(index, member) for member in members or ())


@dataclass(frozen=True, eq=False)
class LmEvalTask:
    """A task or a group, with lm-eval's usual arguments. It loads once, for any number of models."""

    tasks: str | Sequence[str]
    include_path: str | Path | None = None
    num_fewshot: int | None = None
    metric: str | None = None
    """With `filter`, the score to estimate. Left out, it is the bank's, or else the task's only one."""
    filter: str | None = None
    gen_kwargs: Mapping[str, Any] | None = None
    apply_chat_template: bool | str = False
    fewshot_as_multiturn: bool = True
    system_instruction: str | None = None
    limit: int | None = None
    """Keep only each subtask's first questions, to match a bank from logs that ran with this limit."""
    seeds: tuple[int, int, int, int] = (0, 1234, 1234, 1234)
    """For Python, NumPy, PyTorch and the few-shot examples."""
    metadata: Mapping[str, Any] | None = None
    confirm_run_unsafe_code: bool = False

    def evaluate(
        self,
        model: Any,
        *,
        tokenizer: Any = None,
        baseline: Any = None,
        questions_per_batch: int = 16,
        options: RunOptions | None = None,
        **more: Any,
    ) -> Report:
        """Evaluate a model on the questions that the server asks.

        Args:
            model: An `LmEvalModel` to load, one of lm-eval's `LM` objects, or a transformers model in memory.
            tokenizer: For a transformers model.
            baseline: A second model, which makes the run paired.
            more: The fields of `RunOptions`, such as `name`, `width`, `parent` and `threshold`.
        """
        given = [model] if baseline is None else [model, baseline]
        options = run_options(options, more)
        if options.name is None and options.session is None and not isinstance(model, LmEvalModel):
            raise InputError("give `name` for a model that is already in memory")
        with (
            Run(
                options, "-".join(Path(n).name.removesuffix(".yaml") for n in self._names), len(given) == 2
            ) as run,
            ExitStack() as stack,
        ):
            stack.enter_context(seeded(self.seeds))
            benchmark = self._benchmark(run.recorded("lm-eval"))
            run.prepare(benchmark)
            scorers = []
            for each in given:
                lm = stack.enter_context(open_model(each, tokenizer, questions_per_batch))
                scorers.append(partial(self._score, lm, self._requests(lm), benchmark.settings))
            names = [_name(each) for each in given]
            run.start(*names, max_pending=max(256, min(4 * questions_per_batch, 10_000)))
            run.score(scorers, batch_size=questions_per_batch, attempts=options.attempts or 3)
            return run.report()

    @cached_property
    def _names(self) -> list[str]:
        listed = [self.tasks] if isinstance(self.tasks, str) else self.tasks
        names = list(
            dict.fromkeys(name.strip() for names in listed for name in names.split(",") if name.strip())
        )
        if not names:
            raise InputError("name a task")
        return names

    def _manager(self) -> Any:
        from lm_eval.tasks import TaskManager

        path = None if self.include_path is None else os.fspath(self.include_path)
        if path is not None and not Path(path).is_dir():
            raise InputError(f"{path}: there is no such folder of tasks")
        options = {"include_path": path, "metadata": dict(self.metadata or {})}
        if path is not None:
            # Indexing the built-in tasks takes many seconds, and local tasks seldom need them.
            local = TaskManager(include_defaults=False, **options)
            if all(_is_complete(local.task_index, name) for name in self._names):
                return local
        return TaskManager(**options)

    @cached_property
    def _loaded(self) -> Json:
        """The tasks, with the overrides that `simple_evaluate` applies."""
        manager = self._manager()
        names: list[str] = []
        for name in self._names:
            if not (
                found := [name]
                if name.endswith(".yaml") and Path(name).is_file()
                else manager.match_tasks([name])
            ):
                raise InputError(f"lm-eval has no task {name!r}: `lm-eval ls tasks` lists them")
            names += found
        try:
            loaded: Json = manager.load(names)
        except Exception as error:
            raise ModelError(f"lm-eval failed to load the task: {type(error).__name__}: {error}") from error
        for name, task in loaded["tasks"].items():
            if getattr(task, "UNSAFE_CODE", False) and not self.confirm_run_unsafe_code:
                raise InputError(
                    f"task {name!r} runs the model's code: allow it with --confirm_run_unsafe_code"
                )
            if self.gen_kwargs and task.get_config("output_type") == "generate_until":
                task.set_config(key="generation_kwargs", value=dict(self.gen_kwargs), update=True)
            own = task.get_config("num_fewshot")
            if own != 0:
                task.set_config(
                    key="num_fewshot", value=(own or 0) if self.num_fewshot is None else self.num_fewshot
                )
        inner = {child for children in loaded["group_map"].values() for child in children}
        tops = [name for name in (*loaded["groups"], *loaded["tasks"]) if name not in inner]
        # Tasks that shuffle draw from the global generator, so requests are built from this very state.
        return {**loaded, "tops": sorted(tops), "random": random.getstate()}

    @cached_property
    def _docs(self) -> dict[str, tuple[list[Json], int]]:
        """Each subtask's questions as its log would hold them, and their number without the limit."""
        from lm_eval.utils import handle_non_serializable

        found = {}
        for name, task in self._loaded["tasks"].items():
            docs = task.task_docs if hasattr(task, "task_docs") else task.eval_docs
            kept = [doc for _, doc in zip(range(self.limit or len(docs)), docs, strict=False)]
            found[name] = json.loads(json.dumps(kept, default=handle_non_serializable)), len(docs)
        return found

    def _choose_score(self, recorded: Json) -> tuple[str, str, bool]:
        """The metric, the filter, and whether the group weighs its subtasks alike."""
        tops, tasks = self._loaded["tops"], list(self._loaded["tasks"].values())
        usable = [score for score in _scores_of(tasks[0]) if all(score in _scores_of(t) for t in tasks[1:])]
        group = self._loaded["groups"].get(tops[0]) if len(tops) == 1 else None
        headlines = {
            score: not each.weight_by_size
            for each in getattr(group, "aggregate_metric_list", None) or ()
            for score in usable
            if score[0] == each.metric and score[1] in (each.filter_list or [score[1]])
        }
        metric, _, filter = (self.metric or "").partition(",")
        wanted = [s for s in usable if metric in ("", s[0]) and (self.filter or filter) in ("", s[1])]
        banked = [score for score in wanted if score == (recorded.get("metric"), recorded.get("filter"))]
        wanted = banked or [score for score in wanted if score in headlines and not metric] or wanted
        if len(wanted) == 1:
            return *wanted[0], headlines.get(wanted[0], False)
        problem = "has several scores" if wanted else "has no such score"
        if metric in tasks[0].aggregation() and metric not in (score[0] for score in usable):
            problem = f"does not take {metric!r} as a mean over questions, so it cannot be estimated"
        choices = "".join(f"\n  --metric {score[0]} --filter {score[1]}" for score in wanted or usable)
        ending = f"Choose one of:{choices}" if choices else "None of its scores is a mean over questions"
        raise InputError(f"{','.join(tops)} {problem}. {ending}")

    def _benchmark(self, recorded: Json) -> Benchmark:
        from lm_eval.utils import handle_non_serializable

        metric, filter, macro = self._choose_score(recorded)
        tasks = self._loaded["tasks"]
        configs = {name: task.dump_config() for name, task in tasks.items()}
        settings = lm_eval_settings(
            ",".join(self._loaded["tops"]),
            metric,
            filter,
            json.loads(json.dumps(configs, default=handle_non_serializable)),
            fewshot_seed=self.seeds[3],
            chat_template=bool(self.apply_chat_template),
            fewshot_as_multiturn=self.fewshot_as_multiturn,
            system_instruction=self.system_instruction,
        )
        questions = [
            question
            for name, (docs, size) in self._docs.items()
            for question in lm_eval_questions(name, docs, 1 / size if macro else 1.0)
        ]
        rising = all(task.higher_is_better().get(metric) is not False for task in tasks.values())
        return Benchmark(settings, questions, "macro" if macro else None, rising)

    @cached_property
    def _built(self) -> dict[Any, dict[str, list[Any]]]:
        return {}

    def _requests(self, lm: Any) -> dict[str, list[Any]]:
        """Each question's requests by its id. Without a chat template they are the same for all models."""
        chat = bool(self.apply_chat_template)
        key = (lm.tokenizer_name, lm.chat_template(self.apply_chat_template)) if chat else None
        tasks = self._loaded["tasks"]
        if any(getattr(t, "MULTIMODAL", False) for t in tasks.values()) and not getattr(
            lm, "MULTIMODAL", False
        ):
            raise InputError("the task is multimodal, and this kind of model is not")
        if key in self._built:
            return self._built[key]
        random.setstate(self._loaded["random"])
        requests = defaultdict(list)
        for name, task in tasks.items():
            task.set_fewshot_seed(seed=self.seeds[3])
            # lm-eval draws a progress bar for each subtask.
            with redirect_stderr(sys.stderr if len(tasks) == 1 and sys.stderr.isatty() else io.StringIO()):
                task.build_all_requests(
                    limit=self.limit,
                    system_instruction=self.system_instruction,
                    apply_chat_template=chat,
                    fewshot_as_multiturn=chat and self.fewshot_as_multiturn,
                    chat_template=lm.apply_chat_template if chat else None,
                    tokenizer_name=lm.tokenizer_name if chat else "",
                )
            questions = lm_eval_questions(name, self._docs[name][0])
            for instance in sorted(task.instances, key=lambda instance: instance.idx):
                requests[questions[instance.doc_id].id].append(instance)
        self._built[key] = dict(requests)
        return self._built[key]

    def _score(
        self, lm: Any, requests: Mapping[str, list[Any]], settings: Json, questions: list[Question]
    ) -> list[Any]:
        batch = [[_unanswered(request) for request in requests[question.id]] for question in questions]
        by_type: dict[str, list[Any]] = defaultdict(list)
        for request in (request for own in batch for request in own):
            by_type[request.request_type] += [request] * request.repeats
        for kind, repeated in by_type.items():
            for request, response in zip(repeated, call(lm, kind, repeated), strict=True):
                request.resps.append(response)
        return list(self._marks(batch, settings["metric"], settings["filter"]))

    def _marks(self, batch: list[list[Any]], metric: str, filter: str) -> Iterator[Any]:
        for own in batch:
            if any(reply is None or reply == NO_REPLY for request in own for reply in request.resps):
                yield RuntimeError("the endpoint sent no reply")
                continue
            task = self._loaded["tasks"][own[0].task_name]
            next(each for each in task._filters if each.name == filter).apply(own)
            yield task.process_results(own[0].doc, [request.filtered_resps[filter] for request in own])[
                metric
            ]


def _unanswered(request: Any) -> Any:
    """A copy, so that no model or attempt sees another's responses."""
    fresh = copy.copy(request)
    fresh.resps, fresh.filtered_resps = [], {}
    return fresh


def _name(model: Any) -> str:
    if isinstance(model, LmEvalModel):
        return lm_eval_model_name(model.model_args) or model.model
    return "baseline"
