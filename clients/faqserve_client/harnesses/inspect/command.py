"""`faqserve-client inspect`."""

from typing import Annotated, Literal

import typer

from faqserve_client.commands import JsonOption, flags_of, option
from faqserve_client.harnesses.commands import BaselineModel, Metric, finish, only_one, pairs, repeated
from faqserve_client.harnesses.inspect import evaluate, require_inspect
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.models import without_none


@flags_of(RunOptions)
def inspect(
    options: RunOptions,
    task: Annotated[str, typer.Argument(help="FILE.py, FILE.py@NAME or a package's task.")],
    model: Annotated[str, option("Such as openai/gpt-4o.", envvar="INSPECT_EVAL_MODEL")],
    baseline_model: BaselineModel = None,
    metric: Metric = None,
    task_args: Annotated[list[str] | None, repeated("-T", "An argument of the task.")] = None,
    model_args: Annotated[list[str] | None, repeated("-M", "An argument of the models.")] = None,
    eval_args: Annotated[list[str] | None, repeated("-E", "Any other argument of inspect_ai.eval.")] = None,
    model_base_url: Annotated[str | None, option("The models' address.")] = None,
    epochs: Annotated[int | None, option("Runs of each sample.", min=1)] = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    max_connections: Annotated[int | None, option("Calls to a model at once.", min=1)] = None,
    concurrency: Annotated[
        int | None, option("Questions in flight: --max-connections, or 10.", min=1)
    ] = None,
    log_dir: Annotated[str | None, option("./logs, if left out.", envvar="INSPECT_LOG_DIR")] = None,
    log_format: Literal["eval", "json"] | None = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a model on an Inspect task, with only the samples that the server asks."""
    require_inspect()
    from faqserve_client.harnesses.inspect.internals import parse_cli_args
    from faqserve_client.harnesses.inspect.loading import environment_arguments

    pairs("-T and -M", [*(task_args or ()), *(model_args or ())])
    passed = {
        **{"temperature": temperature, "max_tokens": max_tokens, "max_connections": max_connections},
        **{"log_dir": log_dir, "log_format": log_format, "model_base_url": model_base_url},
        "model_args": parse_cli_args(model_args) or None,
    }
    further = environment_arguments() | without_none(passed) | pairs("-E", eval_args)
    finish(
        as_json,
        evaluate,
        task,
        model,
        baseline=baseline_model,
        metric=only_one("--metric", metric),
        task_args=parse_cli_args(task_args),
        epochs=epochs,
        concurrency=concurrency or further.get("max_connections") or 10,
        eval_args=without_none(further),
        options=options,
    )
