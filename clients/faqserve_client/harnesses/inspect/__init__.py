"""The Inspect adapter. The task runs unchanged and in one log, on a dataset that the session feeds."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from importlib import import_module, metadata
from re import findall
from typing import Any

from faqserve_client._runner.choices import Faults, PerTask, choice_for
from faqserve_client._runner.extending import extends_a_study
from faqserve_client._runner.options import RunOptions, run_options
from faqserve_client._runner.race import run_race
from faqserve_client._runner.report import Report
from faqserve_client._runner.single import run_harness
from faqserve_client._runner.suite import run_suite
from faqserve_client._scoring.spending import Price
from faqserve_client.errors import InputError
from faqserve_client.types import RaceResult, Result, SuiteResult

__all__ = ["InspectEntrant", "evaluate", "evaluate_suite", "select_best"]

OLDEST_INSPECT, FIRST_UNSUPPORTED_INSPECT = (0, 3, 298), (0, 4)


def evaluate(
    task: Any,
    model: Any,
    *,
    baseline: Any = None,
    metric: PerTask = None,
    task_args: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    concurrency: int | None = None,
    eval_args: Mapping[str, Any] | None = None,
    options: RunOptions | None = None,
    **more: Any,
) -> Report[Result]:
    """Estimate a model's score on an Inspect task, by running only the samples that the server chooses.

    Returns a `Report`, whose `result` has the estimate.

    Args:
        task: A `Task`, or what `inspect eval` takes for one, such as `file.py@name`.
        model: A name such as `openai/gpt-4o`, or a `Model`.
        baseline: A second model, which makes the run paired. Each model gets a log.
        metric: SCORER or SCORER.KEY. Further ones follow, with commas. Left out, it is the bank's, or else
            the task's headline.
        task_args: The task's arguments, as `-T` gives them to `inspect eval`.
        epochs: How often each sample is run. Left out, the task decides.
        concurrency: Questions in flight. Left out, as many as Inspect itself would run.
        eval_args: Further arguments of `inspect_ai.eval`, such as `log_dir` and `temperature`.
        options: The run's options as one object.
        more: The fields of `RunOptions`, such as `width`, `parent` and `threshold`.
    """
    require_inspect()
    from faqserve_client.harnesses.inspect.adapter import InspectHarness
    from faqserve_client.harnesses.inspect.loading import Arguments

    options = run_options(options, more)
    arguments = Arguments.of(eval_args or {}, task_args or {}, epochs)
    models = [model] if baseline is None else [model, baseline]
    loaded = [arguments.load(task, arguments.model(each)) for each in models]
    return run_harness(InspectHarness(loaded, _metric_of(loaded, metric), concurrency, options), options)


def _metric_of(loaded: Sequence[Any], metric: PerTask) -> str | None:
    name = loaded[0].task.name.rpartition("/")[2]
    texts = [metric] if isinstance(metric, str) else metric
    if isinstance(texts, Sequence) and len(texts) == 1 and not texts[0].startswith(f"{name}="):
        # As it stands, since a key of a score may hold any sign.
        return texts[0]
    return choice_for("--metric", metric, name)


def evaluate_suite(
    tasks: Sequence[Any],
    model: Any,
    *,
    baseline: Any = None,
    metric: PerTask = None,
    task_args: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    concurrency: int | None = None,
    eval_args: Mapping[str, Any] | None = None,
    options: RunOptions | None = None,
    **more: Any,
) -> Report[SuiteResult]:
    """Estimate a model's score on each of several Inspect tasks, and their mean.

    Each task has its own bank and log. One that keeps failing is withdrawn, and the result's `failed` says
    why. The arguments that are not listed here are those of `evaluate`.

    Args:
        tasks: What `evaluate` takes as a task, for each. A file stands for all the tasks in it.
        metric: One for every task, or a dict by task.
    """
    models = [model] if baseline is None else [model, baseline]
    options, given = run_options(options, more), (eval_args or {}, task_args or {}, epochs)
    return run_tasks(
        [tasks] if isinstance(tasks, str) else tasks, models, metric, given, concurrency, options, True
    )


def run_tasks(
    tasks: Sequence[Any],
    models: Sequence[Any],
    metric: PerTask,
    given: tuple[Mapping[str, Any], Mapping[str, Any], int | None],
    concurrency: int | None,
    options: RunOptions,
    as_a_suite: bool = False,
) -> Report[Any]:
    """Load the tasks and run them as a suite, or as one session if there is only one.

    `given` holds the arguments of `Arguments.of`. `as_a_suite` makes a suite even of one task.
    """
    require_inspect()
    from faqserve_client.harnesses.inspect.adapter import InspectHarness
    from faqserve_client.harnesses.inspect.loading import Arguments
    from faqserve_client.harnesses.inspect.models import Memory, ensure_loaded
    from faqserve_client.harnesses.inspect.studies import load_tasks, suite_members

    arguments, faults = Arguments.of(*given), Faults()
    with closing(Memory()) as memory:
        models = [arguments.model(each, memory) for each in models]
        found, broken = load_tasks(tasks, models, arguments, faults)
        if as_a_suite or len(found) + len(broken) > 1 or options.asks_for_a_suite or extends_a_study(options):
            members = suite_members(found, broken, metric, concurrency, options, faults)
            return run_suite(members, options, faults, broken)
        faults.refuse()
        # A provider may change a model's name as it loads, and the session takes that name.
        for each in models:
            ensure_loaded(each)
        return run_harness(
            InspectHarness(found[0], _metric_of(found[0], metric), concurrency, options), options
        )


@dataclass(frozen=True)
class InspectEntrant:
    """One entrant of a race: a model with its own arguments or price.

    Its arguments are added to those of `select_best`.
    """

    model: Any
    task_args: Mapping[str, Any] = field(default_factory=dict)
    eval_args: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Arguments of `inspect_ai.eval`, such as `system_message`, `temperature` and `model_args`."""
    price: Price | None = None


def select_best(
    task: Any,
    entrants: Mapping[str, Any],
    *,
    tolerance: float | None = None,
    lower_is_better: bool = False,
    metric: PerTask = None,
    task_args: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    concurrency: int | None = None,
    eval_args: Mapping[str, Any] | None = None,
    options: RunOptions | None = None,
    faults: Faults | None = None,
    **more: Any,
) -> Report[RaceResult]:
    """Find the best of several models or prompts on a task, and return a `Report` with a `RaceResult`.

    The arguments that are not listed here are those of `evaluate`.

    Args:
        entrants: By name, a model or an `InspectEntrant`. Of the local models that are given by their names,
            only one is in memory at a time.
        tolerance: How far behind the best entrant the chosen one may be.
        lower_is_better: Whether the lowest score wins.
        faults: Faults in the input that the caller has found, to be reported together with any others.
    """
    require_inspect()
    from faqserve_client.harnesses.inspect.adapter import InspectHarness
    from faqserve_client.harnesses.inspect.loading import Arguments
    from faqserve_client.harnesses.inspect.models import Memory

    options, faults, members = run_options(options, more), faults or Faults(), {}
    with closing(Memory(one_at_a_time=True)) as memory:
        for name, given in entrants.items():
            entrant = given if isinstance(given, InspectEntrant) else InspectEntrant(given)
            further = {**(eval_args or {}), **entrant.eval_args}
            with faults.at(name):
                arguments = Arguments.of(further, {**(task_args or {}), **entrant.task_args}, epochs)
                loaded = [arguments.load(task, arguments.model(entrant.model, memory))]
                priced = replace(options, price=entrant.price or options.price)
                members[name] = InspectHarness(loaded, _metric_of(loaded, metric), concurrency, priced, True)
        broken = len(entrants) - len(members)
        return run_race(members, options, tolerance, lower_is_better, faults, broken)


def require_inspect() -> None:
    """Raise `InputError` unless a supported release of Inspect is installed, with the parts used here."""
    oldest, bound = (".".join(map(str, each)) for each in (OLDEST_INSPECT, FIRST_UNSUPPORTED_INSPECT))
    try:
        version = metadata.version("inspect-ai")
    except metadata.PackageNotFoundError:
        raise InputError(
            f"this needs inspect-ai {oldest} or later: pip install 'inspect-ai>={oldest},<{bound}'"
        ) from None
    advice = f"It was tested with {oldest}: pip install inspect-ai=={oldest}"
    if not OLDEST_INSPECT <= tuple(map(int, findall(r"\d+", version)[:3])) < FIRST_UNSUPPORTED_INSPECT:
        raise InputError(
            f"the adapter needs inspect-ai from {oldest} to below {bound}, not {version}. {advice}"
        )
    try:
        import_module("faqserve_client.harnesses.inspect.internals")
    except ImportError as error:
        raise InputError(
            f"inspect-ai {version} lacks a part that the adapter needs ({error}). {advice}"
        ) from None
