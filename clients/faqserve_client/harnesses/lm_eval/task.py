"""An lm-eval task, run on chosen questions.

Asking lm-eval for a subset changes random few-shot prompts. So this builds all of the task's requests
once, as a full run does, and sends the model only those of the questions that are asked.
"""

import json
import os
import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from faqserve_client.client import Session
from faqserve_client.commands import note
from faqserve_client.errors import InputError, ScoringError
from faqserve_client.failures import Halt
from faqserve_client.formats.identity import lm_eval_model_name, lm_eval_questions, lm_eval_settings
from faqserve_client.harnesses.banking import Benchmark
from faqserve_client.harnesses.lm_eval.models import (
    NO_REPLY,
    LmEvalModel,
    counting,
    is_api,
    open_model,
    refuse_ranks,
    require_lm_eval,
    seeded,
    with_fresh_seeds,
    without_bars,
)
from faqserve_client.harnesses.lm_eval.sampling import resumed, sampling_of, with_its_own_seed
from faqserve_client.harnesses.lm_eval.scores import Scores, choose_score, group_average, mark, unanswered
from faqserve_client.harnesses.options import RunOptions, run_options
from faqserve_client.harnesses.run import Harness, ModelError, Report, run_harness
from faqserve_client.harnesses.sampling import fresh_seed
from faqserve_client.models import Json, Observation, Question
from faqserve_client.scoring import Scoring
from faqserve_client.spending import Meter, Usage


def _is_complete(index: Mapping[str, Any], name: Any) -> bool:
    """Whether the index has this task, or this group with all its members."""
    if not isinstance(name, str) or name not in index:
        return False
    members = (index[name].cfg or {}).get("task") if index[name].kind.name == "GROUP" else []
    # A tag never counts as complete, because built-in tasks may carry it too.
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
        require_lm_eval()
        for each in given:
            refuse_ranks(each)
        with nullcontext() if options.progress else without_bars(), seeded(self.seeds), ExitStack() as stack:
            harness = _LmEvalHarness(self, given, tokenizer, questions_per_batch, options, stack)
            return run_harness(harness, options)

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
            is_file = name.endswith(".yaml") and Path(name).is_file()
            if not (found := [name] if is_file else manager.match_tasks([name])):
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
        from lm_eval.utils import handle_non_serializable, hash_dict_images

        found = {}
        for name, task in self._loaded["tasks"].items():
            docs = task.task_docs if hasattr(task, "task_docs") else task.eval_docs
            kept = (doc for _, doc in zip(range(self.limit or len(docs)), docs, strict=False))
            if getattr(task, "MULTIMODAL", False):
                kept = (hash_dict_images(doc) for doc in kept)
            found[name] = json.loads(json.dumps(list(kept), default=handle_non_serializable)), len(docs)
        return found

    @cached_property
    def _scores(self) -> list[Scores]:
        with without_bars():
            return [Scores.of(task, len(self._docs[name][0])) for name, task in self._loaded["tasks"].items()]

    def _benchmark(self, recorded: Json) -> Benchmark:
        from lm_eval.utils import handle_non_serializable

        tops, sizes = self._loaded["tops"], {name: len(docs) for name, (docs, _) in self._docs.items()}
        group = self._loaded["groups"].get(tops[0]) if len(tops) == 1 else None
        shared = [score for score in self._scores[0].means if all(score in s.means for s in self._scores)]
        averages = {score: how for score in shared if group and (how := group_average(group, score, sizes))}
        metric, _, filter = (self.metric or "").partition(",")
        given = metric, self.filter or filter
        metric, filter = score = choose_score(",".join(tops), self._scores, list(averages), given, recorded)
        macro = averages.get(score) == "macro"
        if len(sizes) > 1 and score not in averages:
            note(f"lm-eval reports no overall {metric!r} here, so this is the mean over all the questions")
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
        example = max((each.means[score] or 0.0 for each in self._scores), key=abs) or None
        return Benchmark(settings, questions, "macro" if macro else None, rising, example)

    @cached_property
    def _plain_requests(self) -> dict[str, list[Any]]:
        return {}

    def _requests(self, lm: Any) -> dict[str, list[Any]]:
        """Each question's requests by its id. Without a chat template they are the same for all models.

        With one they are built anew, since two models with one template may fill it in differently.
        """
        chat = bool(self.apply_chat_template)
        if chat:
            # This refuses a template that the model lacks.
            lm.chat_template(self.apply_chat_template)
        tasks = self._loaded["tasks"]
        multimodal = any(getattr(task, "MULTIMODAL", False) for task in tasks.values())
        if multimodal and not getattr(lm, "MULTIMODAL", False):
            raise InputError("the task is multimodal, and this kind of model is not")
        if self._plain_requests:
            return self._plain_requests
        random.setstate(self._loaded["random"])
        requests = defaultdict(list)
        for name, task in tasks.items():
            task.set_fewshot_seed(seed=self.seeds[3])
            with nullcontext() if len(tasks) == 1 else without_bars():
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
        if not chat:
            self._plain_requests.update(requests)
        return dict(requests)


@dataclass
class _LmEvalHarness(Harness):
    source: LmEvalTask
    wanted: Sequence[Any]
    tokenizer: Any
    batch_size: int
    options: RunOptions
    stack: ExitStack
    """Keeps the models open until the run ends."""

    def __post_init__(self) -> None:
        self.name, self.models = "lm-eval", list(map(_name, self.wanted))
        self.task = "-".join(Path(name).name.removesuffix(".yaml") for name in self.source._names)

    def benchmark(self, recorded: Json, stored: Callable[[], list[Question]]) -> Benchmark:
        benchmark = self.source._benchmark(recorded)
        self._metric, self._filter = benchmark.settings["metric"], benchmark.settings["filter"]
        self._sampling = sampling_of(self.source._loaded["tasks"].values(), self.wanted)
        return replace(benchmark, sampling=self._sampling)

    def load(self) -> Scoring:
        self._lms, functions, meters = [], [], []
        for model, price in zip(self.wanted, self.options.prices, strict=False):
            if self.options.session and (self._sampling.sampled or self.options.sampled):
                model = resumed(model)
            self._lms.append(
                lm := self.stack.enter_context(open_model(model, self.tokenizer, self.batch_size))
            )
            meters.append(Meter(price, counts_tokens=is_api(lm)))
            functions.append(partial(self._observe, lm, meters[-1], self.source._requests(lm)))
        # The run's own line shows the progress from here on.
        self.stack.enter_context(without_bars())
        attempts = self.options.attempts or 3
        return Scoring(functions, self.batch_size, attempts=attempts, batched=True, meters=meters)

    def supervise(self, session: Session, score: Callable[[], None]) -> Json:
        self._repeats = session.repeats
        if session.repeats:
            # The prompts are built, so from here on the seeds decide only the samples.
            self.stack.enter_context(seeded([fresh_seed() for _ in range(3)]))
            for lm in self._lms:
                self.stack.enter_context(with_fresh_seeds(lm))
        score()
        return {}

    def _observe(
        self, lm: Any, meter: Meter, requests: Mapping[str, list[Any]], questions: list[Question]
    ) -> list[Any]:
        batch = [[unanswered(request) for request in requests[question.id]] for question in questions]
        with counting(lm) as used:
            try:
                self._answer(lm, [request for own in batch for request in own])
            except BaseException:
                meter.carry(meter.charge(sum(used, Usage())))
                raise
        marks = [self._mark(own, question) for own, question in zip(batch, questions, strict=True)]
        if not used:
            return marks
        # lm-eval does not say which question an answer's usage belongs to, so they share the batch's.
        for place, bill in enumerate(meter.charge(sum(used, Usage())).split(len(marks))):
            if isinstance(marked := marks[place], Observation):
                marks[place] = replace(marked, cost=bill.cost, tokens=bill.tokens)
            else:
                meter.carry(bill)
        return marks

    def _answer(self, lm: Any, requests: list[Any]) -> None:
        by_type: dict[str, list[Any]] = defaultdict(list)
        for request in requests:
            by_type[request.request_type] += [request] * request.repeats
        for kind, repeated in by_type.items():
            sent = list(map(with_its_own_seed, repeated)) if self._repeats and not is_api(lm) else repeated
            for request, response in zip(repeated, getattr(lm, kind)(sent), strict=True):
                request.resps.append(response)

    def _mark(self, requests: list[Any], question: Question) -> Observation | Exception:
        for reply in (reply for request in requests for reply in request.resps):
            if reply is None or (isinstance(reply, str) and reply.startswith(NO_REPLY)):
                return RuntimeError(f"the endpoint sent no reply: {str(reply).removeprefix(NO_REPLY)[:300]}")
            if isinstance(reply, tuple) and reply[0] != reply[0]:
                # lm-eval would take the first choice, as after an overflow in float16.
                return RuntimeError("the model gave NaN for a log-likelihood")
        try:
            task = self.source._loaded["tasks"][requests[0].task_name]
            return Observation(mark(task, requests, self._filter)[self._metric])
        except Exception as cause:
            error = ScoringError(f"the task failed to mark question {question.id!r}: {cause!r}")
            error.__cause__ = cause
            return Halt(error)


def _name(model: Any) -> str:
    if isinstance(model, LmEvalModel):
        return lm_eval_model_name(model.model_args) or model.model
    return "baseline"
