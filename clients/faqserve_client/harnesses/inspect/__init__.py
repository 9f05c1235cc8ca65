"""The Inspect adapter. The task runs unchanged and in one log, on a dataset that the session feeds."""

from collections.abc import Mapping
from importlib import import_module, metadata
from re import findall
from typing import Any

from faqserve_client.errors import InputError
from faqserve_client.harnesses.options import RunOptions, run_options
from faqserve_client.harnesses.run import Report, run_harness

__all__ = ["evaluate"]

OLDEST_INSPECT, FIRST_UNSUPPORTED_INSPECT = (0, 3, 298), (0, 4)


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
    from faqserve_client.harnesses.inspect.adapter import InspectHarness
    from faqserve_client.harnesses.inspect.loading import Arguments

    options = run_options(options, more)
    arguments = Arguments.of(eval_args or {}, task_args or {}, epochs)
    options.check(baseline is not None)
    models = [model] if baseline is None else [model, baseline]
    loaded = [arguments.load(task, each) for each in models]
    return run_harness(InspectHarness(loaded, metric, concurrency, options), options)


def require_inspect() -> None:
    """The adapter needs private parts of Inspect, so it checks the release and looks for them."""
    oldest, bound = (".".join(map(str, each)) for each in (OLDEST_INSPECT, FIRST_UNSUPPORTED_INSPECT))
    try:
        version = metadata.version("inspect-ai")
    except metadata.PackageNotFoundError:
        raise InputError(
            f"this needs inspect-ai {oldest} or later: install the client's `inspect` extra"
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


def load_model(model: Any, **arguments: Any) -> Any:
    """`get_model`, with the keys of a .env file as `inspect eval` finds them."""
    require_inspect()
    from faqserve_client.harnesses.inspect import loading

    return loading.load_model(model, **arguments)
