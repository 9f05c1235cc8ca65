"""The Inspect adapter. The task runs unchanged and in one log, on a dataset that the session feeds."""

import copy
import json
import math
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

from faqserve_client.errors import ClientError, InputError, ScoringError
from faqserve_client.harnesses.banking import Benchmark
from faqserve_client.harnesses.failures import Halt
from faqserve_client.harnesses.identity import inspect_questions, inspect_settings
from faqserve_client.harnesses.inspect_scores import OURS, split_metric, to_number
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.harnesses.run import ModelError, Report, Run, run_options
from faqserve_client.models import Json, Question

__all__ = ["evaluate"]

_IDENTIFYING = {"id", "input", "choices", "target"}
_OURS_TO_SET = ("limit", "sample_id", "sample_shuffle", "epochs", "fail_on_error", "retry_on_error", "score")


def evaluate(
    task: Any,
    model: Any,
    *,
    baseline: Any = None,
    metric: str | None = None,
    task_args: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    concurrency: int = 10,
    eval_args: Mapping[str, Any] | None = None,
    options: RunOptions | None = None,
    **more: Any,
) -> Report:
    """Evaluate a model on the samples that the server asks.

    Args:
        task: A `Task`, or what `inspect eval` takes for one, such as `file.py@name`.
        model: A name such as `openai/gpt-4o`, or a `Model`.
        baseline: A second model, which makes the run paired. Each model gets a log.
        metric: SCORER or SCORER.KEY. Left out, it is the bank's, or else the task's headline.
        concurrency: Samples in flight.
        eval_args: Further arguments of `inspect_ai.eval`, such as `log_dir` and `temperature`.
        more: The fields of `RunOptions`, such as `width`, `parent` and `threshold`.
    """
    require_inspect()
    options, eval_args = run_options(options, more), dict(eval_args or {})
    if taken := [name for name in _OURS_TO_SET if name in eval_args]:
        raise InputError(f"`{taken[0]}` cannot be passed on to Inspect: the session decides it")
    options.check(baseline is not None)
    models = [load_model(each) for each in ([model] if baseline is None else [model, baseline])]
    task = _load_task(task, dict(task_args or {}), models[0])
    if epochs is not None:
        task.epochs = epochs
    samples = [s.model_copy(update={"id": n}) if s.id is None else s for n, s in enumerate(task.dataset, 1)]
    if len({str(sample.id) for sample in samples}) < len(samples):
        raise InputError(f"two samples of the task {task.name!r} have the same id")
    with Run(options, task.name.rpartition("/")[2], baseline is not None) as run:
        benchmark, reducer = _benchmark(task, samples, metric or run.recorded("inspect").get("metric"))
        run.prepare(benchmark)
        run.start(*map(str, models), max_pending=max(256, min(4 * concurrency, 10_000)))
        logs = []
        if not run.session.finished:
            logs = _run_tasks(run, task, models, samples, benchmark, reducer, concurrency, eval_args)
        return run.report(logs=logs)


def require_inspect() -> None:
    if find_spec("inspect_ai") is None:
        raise InputError("this needs inspect-ai 0.3.298 or later: install the client's `inspect` extra")


def load_model(model: Any, **arguments: Any) -> Any:
    """`get_model`, with the keys of a .env file as `inspect eval` finds them."""
    from inspect_ai._util.dotenv import init_dotenv
    from inspect_ai.model import ModelInfo, get_model, set_model_info
    from inspect_ai.model._model_info import _get_model_info_direct

    init_dotenv()
    try:
        loaded = get_model(model, **arguments)
    except Exception as error:
        raise ModelError(f"the model failed to load: {type(error).__name__}: {error}") from error
    # To look up a model that it does not know, Inspect would load its weights a second time.
    if str(loaded).startswith("hf/") and _get_model_info_direct(str(loaded)) is None:
        set_model_info(str(loaded), ModelInfo())
    return loaded


def _load_task(given: Any, task_args: Json, model: Any) -> Any:
    from inspect_ai import Task
    from inspect_ai._eval.loader import load_tasks
    from inspect_ai.model import GenerateConfig
    from inspect_ai.model._model import init_active_model

    # A task may ask for the evaluated model while it is made.
    init_active_model(model, GenerateConfig())
    if isinstance(given, Task) or callable(given):
        tasks = [copy.copy(given) if isinstance(given, Task) else given(**task_args)]
    else:
        try:
            tasks = load_tasks([str(given)], task_args)
        except Exception as error:
            raise InputError(f"the task {given!r} failed to load: {type(error).__name__}: {error}") from error
    if len(tasks) != 1:
        names = ", ".join(task.name for task in tasks)
        raise InputError(
            f"{given} holds the tasks {names}: pick one as FILE@NAME"
            if tasks
            else f"Inspect finds no task {given!r}"
        )
    if tasks[0].sample_source is not None:
        raise InputError("this task makes up its samples as it runs, so it has no fixed bank of questions")
    return tasks[0]


def _benchmark(task: Any, samples: Sequence[Any], metric: str | None) -> tuple[Benchmark, Any]:
    """The benchmark, and the reducer of a sample's epochs."""
    from inspect_ai._eval.loader import resolve_task_args
    from inspect_ai._eval.task.constants import TASK_ALL_PARAMS_ATTR
    from inspect_ai.scorer import mean_score
    from inspect_ai.scorer._reducer.registry import reducer_log_name

    from faqserve_client.harnesses.inspect_metrics import choose_metric

    reducers = {reducer_log_name(each): each for each in task.epochs_reducer or [mean_score()]}
    reducer = getattr(task.headline_metric, "reducer", None) or next(iter(reducers))
    arguments = getattr(task, TASK_ALL_PARAMS_ATTR, None) or resolve_task_args(task)
    settings = inspect_settings(
        task.name,
        choose_metric(task, metric),
        version=task.version,
        task_args=json.loads(json.dumps(arguments, default=lambda _: None)),
        epochs=task.epochs or 1,
        reducer=reducer,
    )
    plain = [s.model_dump(mode="json", include=_IDENTIFYING) | {"metadata": s.metadata} for s in samples]
    return Benchmark(settings, inspect_questions(task.name, plain)), reducers[reducer]


def _score(
    feed: Any, samples: Mapping[str, Any], metric: str, reducer: Any, questions: list[Question]
) -> list[float]:
    epochs = feed.run(samples[questions[0].id])
    for epoch in epochs:
        # An errored sample has scores only by the task's own rule, `score_on_error`.
        if epoch is None or not epoch.scores:
            raise RuntimeError(epoch.error.message if epoch and epoch.error else "the sample was not scored")
    scorer, key = split_metric(metric, list(epochs[0].scores))
    scores = [epoch.scores[scorer] for epoch in sorted(epochs, key=lambda epoch: epoch.epoch)]
    try:
        for score in scores:
            to_number(score.value, key)
        value = to_number(reducer(scores).value, key)
    except ValueError as error:
        raise Halt(ScoringError(f"question {questions[0].id!r}: {error}")) from None
    if math.isnan(value):
        raise RuntimeError("the scorer left the sample unscored")
    return [value]


def _run_tasks(
    run: Run,
    task: Any,
    models: Sequence[Any],
    samples: Sequence[Any],
    benchmark: Benchmark,
    reducer: Any,
    concurrency: int,
    eval_args: Json,
) -> list[str]:
    """Inspect keeps the main thread, for its signals. The session's loop runs beside it."""
    from inspect_ai import eval as run_inspect
    from inspect_ai import task_with

    from faqserve_client.harnesses.inspect_feed import Feed
    from faqserve_client.harnesses.inspect_headline import write_headline

    by_id = {question.id: sample for question, sample in zip(benchmark.questions, samples, strict=True)}
    metric, feeds = benchmark.settings["metric"], [Feed(task.epochs or 1) for _ in models]
    errors: list[BaseException] = []

    def drive() -> None:
        try:
            run.score(
                [partial(_score, feed, by_id, metric, reducer) for feed in feeds], concurrency=concurrency
            )
        except BaseException as error:
            errors.append(error)
        finally:
            for feed in feeds:
                feed.close()

    tasks = [task_with(copy.copy(task), dataset=f, model=m) for f, m in zip(feeds, models, strict=True)]
    # Marked from the start, so that even a killed run's log is never read as a fair sample.
    marks = {OURS: {"session": run.session.id, "metric": metric}}
    arguments = {"display": "none", "max_samples": concurrency * (task.epochs or 1), **eval_args}
    arguments |= {"metadata": {**arguments.get("metadata", {}), **marks}, "max_tasks": len(tasks)}
    driver = threading.Thread(target=drive, name="faqserve-session", daemon=True)
    driver.start()
    try:
        retries = (run.options.attempts or 3) - 1
        logs = run_inspect(tasks, model=models[0], fail_on_error=False, retry_on_error=retries, **arguments)
    finally:
        for feed in feeds:
            feed.close()
        driver.join()
    with suppress(ClientError):
        run.session.refresh()
    for log, feed in zip(logs, feeds, strict=False):
        write_headline(log.location, run.session.info, len(samples), feed.ids)
    for log in logs:
        if errors and log.error is not None:
            errors[0].add_note(f"Inspect's task failed: {log.error.message}")
    if errors:
        raise errors[0]
    return [log.location for log in logs]
