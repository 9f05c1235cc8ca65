"""Making the model and the task in the order and the context in which `inspect eval` makes them.

A task may read the model's config, or pick its grader, while it is built.
"""

import copy
import inspect
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import inspect_ai
from inspect_ai.log import EvalConfig
from inspect_ai.model import GenerateConfig

from faqserve_client.errors import InputError
from faqserve_client.formats.identity import INSPECT_LIMITS
from faqserve_client.formats.redaction import (
    register,
    register_environment,
    scrub,
    without_keys,
    without_named_keys,
)
from faqserve_client.harnesses.inspect import internals
from faqserve_client.harnesses.inspect.models import Memory, load_model
from faqserve_client.types import Json

_OURS_TO_SET = (
    *("sample_id", "epochs", "fail_on_error", "retry_on_error", "score"),
    *("tasks", "model", "run_samples", "debug_errors"),
)
_PREFIX = "INSPECT_EVAL_"
_CHANGES_NO_SCORE = re.compile(
    r"(no_)?(log|retry)_(?!on_error)\w+|max_(samples|sandboxes|subprocesses|tasks|dataset_memory)"
    r"|tags|metadata|trace|json|notification|score_display|no_sandbox_cleanup|sandbox_prebuilt"
)


def environment_arguments() -> Json:
    """Return the arguments that `inspect eval` would take from the environment or a .env file.

    Raises `InputError` for a variable that would change the scores and is not read here.
    """
    internals.init_dotenv()
    found = {
        name[len(_PREFIX) :].lower(): value for name, value in os.environ.items() if name.startswith(_PREFIX)
    }
    known = [name for name in found if name in (*GenerateConfig.model_fields, *INSPECT_LIMITS)]
    unread = (
        name for name in found if name not in (*known, "model") and not _CHANGES_NO_SCORE.fullmatch(name)
    )
    if names := ", ".join(_PREFIX + name.upper() for name in unread):
        raise InputError(
            f"{names} would change what `inspect eval` measures, and is not read here. Unset it, and give "
            "the setting as a flag"
        )
    texts = {"system_message": found["system_message"]} if "system_message" in found else {}
    return dict(internals.parse_cli_args([f"{name}={found[name]}" for name in known])) | texts


@cache
def _keep_keys_out_of_its_trace() -> None:
    """Inspect traces each request's address and error to a file that other users can read."""
    formatter: Any = internals.TraceFormatter
    plain = formatter.format
    formatter.format = lambda self, record: without_keys(plain(self, record))


def _register_keys(eval_args: Mapping[str, Any], task_args: Mapping[str, Any]) -> None:
    """Register the API keys among the arguments. Text for the model counts only if its name says so."""
    register_environment()
    _keep_keys_out_of_its_trace()
    register({name: eval_args.get(name) for name in ("model_args", "model_base_url", "extra_headers")})
    others = {**eval_args, **task_args}
    register(
        {
            n: value
            for n, value in others.items()
            if isinstance(value, str) and without_named_keys(value, n) != value
        }
    )


@dataclass(frozen=True, repr=False)
class Arguments:
    """The arguments of `inspect_ai.eval`, sorted by when they take effect."""

    for_eval: Json
    for_model: Json
    for_task: Json
    config: Any
    epochs: int | inspect_ai.Epochs | None
    limit: int | None

    @classmethod
    def of(cls, eval_args: Mapping[str, Any], task_args: Mapping[str, Any], epochs: int | None) -> Self:
        """Check and sort the arguments. Raises `InputError` for any that Inspect or the session refuses."""
        given = dict(eval_args)
        # The order of the samples is the session's, so a shuffle only matters to which ones a limit keeps.
        limit, shuffle = given.pop("limit", None), given.pop("sample_shuffle", None)
        if limit is not None and (shuffle is not None or not isinstance(limit, int) or limit < 1):
            raise InputError(
                "`limit` takes only a number of first samples. For a sample of them all, give a budget"
            )
        if taken := [name for name in _OURS_TO_SET if name in given]:
            raise InputError(f"`{taken[0]}` cannot be passed on to Inspect: the session decides it")
        named = inspect.signature(inspect_ai.eval).parameters
        internals.init_dotenv()
        _register_keys(given, task_args)
        try:
            config = GenerateConfig(**{name: value for name, value in given.items() if name not in named})
            for_model = {"base_url": given.pop("model_base_url", None), **given.pop("model_args", {})}
            for_task = {**given.pop("task_args", {}), **task_args}
            given["model_roles"] = internals.resolve_model_roles(given.get("model_roles"))
        except Exception as error:
            # pydantic quotes the values that it refuses, cut short.
            cause = re.sub(r", input_value=.*, input_type=", ", input_type=", str(error))
            raise InputError(scrub(f"Inspect refuses these arguments: {cause}")) from None
        return cls(given, for_model, for_task, config, epochs, limit)

    def model(self, given: Any, memory: Memory | None = None) -> Any:
        """Make a model with these arguments. With `memory`, a local one's weights load only when needed."""
        return (memory.model if memory else load_model)(given, config=self.config, **self.for_model)

    def load(self, given: Any, model: Any) -> "Loaded":
        """Build one task for a model. Raises `InputError` if `given` holds several."""
        first, *others = self.load_all(given, model)
        if others:
            names = ", ".join(each.task.name for each in (first, *others))
            raise InputError(f"{given} holds the tasks {names}: pick one as FILE@NAME")
        return first

    def load_all(self, given: Any, model: Any) -> list["Loaded"]:
        """Build every task that `given` holds. `model` is what the method of that name returned."""
        internals.init_model_roles(self.for_eval["model_roles"] or {})
        internals.init_active_model(model, self.config)
        return [self._checked(task, model) for task in _load_tasks(given, self.for_task)]

    def _checked(self, task: Any, model: Any) -> "Loaded":
        if task.sample_source is not None or task.early_stopping is not None:
            raise InputError("this task chooses its samples as it runs, so it has no fixed bank of questions")
        if task.model is not None and str(task.model) != str(model):
            raise InputError(f"the task names its own model, so Inspect would run {task.model}, not {model}")
        if self.epochs is not None:
            self._set_epochs(task)
        samples = [
            s.model_copy(update={"id": n}) if s.id is None else s for n, s in enumerate(task.dataset, 1)
        ]
        if len({str(sample.id) for sample in samples}) < len(samples):
            raise InputError(f"two samples of the task {task.name!r} have the same id")
        return Loaded(task, task.model or model, samples[: self.limit], self)

    def _set_epochs(self, task: Any) -> None:
        """As in Inspect, the task keeps its own reducers unless others are given."""
        if not isinstance(self.epochs, inspect_ai.Epochs):
            task.epochs = self.epochs
            return
        task.epochs = self.epochs.epochs
        if self.epochs.reducer is not None:
            task.epochs_reducer = self.epochs.reducer


def _load_tasks(given: Any, task_args: Json) -> list[Any]:
    if isinstance(given, inspect_ai.Task):
        return [copy.copy(given)]
    try:
        tasks = [given(**task_args)] if callable(given) else internals.load_tasks([str(given)], task_args)
    except Exception as error:
        raise InputError(
            scrub(f"the task {given!r} failed to load: {type(error).__name__}: {error}")
        ) from error
    if not tasks:
        raise InputError(f"Inspect finds no task {given!r}")
    return list(tasks)


@dataclass(frozen=True)
class Loaded:
    """A task as it was built for one model."""

    task: Any
    model: Any
    samples: list[Any]
    arguments: Arguments

    @property
    def task_args(self) -> Json:
        """The arguments that the task was built with, as plain JSON."""
        given = getattr(self.task, internals.TASK_ALL_PARAMS_ATTR, None) or internals.resolve_task_args(
            self.task
        )
        return dict(json.loads(json.dumps(given, default=lambda _: None)))

    @property
    def config(self) -> Any:
        """The settings for generation: the model's, overridden by the task's and then by the arguments'."""
        return self.model.config.merge(self.task.config.merge(self.arguments.config))

    def sample_limiter(self) -> Any:
        """Return a copy of the task's limiter, whose `limit` follows Inspect's adaptive connections.

        Make it inside the running task.
        """
        most = self.arguments.for_eval.get("max_samples") or self.task.max_samples
        return internals.create_sample_semaphore(EvalConfig(max_samples=most), self.config, self.model.api)

    def header(self) -> Json:
        """Return the parts of the log's header that say how the scores are made."""
        task, given = self.task, self.arguments.for_eval
        solver = (
            inspect_ai.task_with(copy.copy(task), solver=given["solver"]).solver
            if given.get("solver")
            else None
        )
        plan = internals.plan_to_eval_plan(
            internals.resolve_plan(task, solver), task.config.merge(self.arguments.config)
        )
        roles = {**(task.model_roles or {}), **(given["model_roles"] or {})}
        return {
            "plan": plan.model_dump(mode="json", fallback=lambda _: None),
            "eval": {
                "model_generate_config": self.model.config.model_dump(mode="json"),
                "config": {name: given.get(name) or getattr(task, name) for name in INSPECT_LIMITS},
                "scorers": [
                    {"name": s.scorer, "options": s.args} for s in map(internals.as_scorer_spec, task.scorer)
                ],
                "model_roles": {
                    role: [
                        {"model": str(model), "config": model.config.model_dump(mode="json")}
                        for model in (models if isinstance(models, list) else [models])
                    ]
                    for role, models in roles.items()
                },
            },
        }
