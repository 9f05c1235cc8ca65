"""`faqserve-client inspect` and `faqserve-client race inspect`."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import typer

from faqserve_client._runner.choices import Faults
from faqserve_client._runner.commands import (
    BaselineModel,
    EntrantsFile,
    LowestWins,
    Metric,
    Tolerance,
    finish,
    pairs,
    repeated,
)
from faqserve_client._runner.entrants import read_entrants
from faqserve_client._runner.flags import JsonOption, flags_of, option
from faqserve_client._runner.options import RunOptions
from faqserve_client._runner.race import NOT_FOR_RACES
from faqserve_client.errors import InputError
from faqserve_client.harnesses.inspect import InspectEntrant, require_inspect, run_tasks, select_best
from faqserve_client.types import Json, without_none

_TASK = "FILE.py, FILE.py@NAME or a package's task."
_OF_AN_ENTRANT = {
    "model": str,
    "model_base_url": str,
    **dict.fromkeys(("model_args", "task_args", "eval_args"), dict),
}


@dataclass(frozen=True)
class _Given:
    metric: list[str] | None
    eval_args: Json
    task_args: Json
    epochs: Any
    """A number, or Inspect's `Epochs` with its reducers."""
    concurrency: int | None
    named: Json
    """The arguments from flags that are declared here. `_read` adds them to `eval_args`."""


def _given(
    metric: Metric = None,
    task_args: Annotated[list[str] | None, repeated("-T", "An argument of the task.")] = None,
    model_args: Annotated[list[str] | None, repeated("-M", "An argument of the models.")] = None,
    eval_args: Annotated[list[str] | None, repeated("-E", "Any other argument of inspect_ai.eval.")] = None,
    model_base_url: Annotated[str | None, option("The models' address.")] = None,
    epochs: Annotated[int | None, option("Runs of each sample.", min=1)] = None,
    temperature: Annotated[float | None, option("With 0, the model is taken not to sample.")] = None,
    max_tokens: Annotated[int | None, option("The longest reply.")] = None,
    max_connections: Annotated[int | None, option("Calls to a model at once.", min=1)] = None,
    concurrency: Annotated[
        int | None, option("Questions in flight. Left out, as many as Inspect would run.", min=1)
    ] = None,
    log_dir: Annotated[str | None, option("./logs, if left out.", envvar="INSPECT_LOG_DIR")] = None,
    log_format: Annotated[Literal["eval", "json"] | None, option("That of Inspect's logs.")] = None,
) -> _Given:
    require_inspect()
    from faqserve_client.harnesses.inspect.internals import parse_cli_args
    from faqserve_client.harnesses.inspect.loading import environment_arguments

    pairs("-T and -M", [*(task_args or ()), *(model_args or ())])
    passed = {
        **{"temperature": temperature, "max_tokens": max_tokens, "max_connections": max_connections},
        **{"log_dir": log_dir, "log_format": log_format, "model_base_url": model_base_url},
        "model_args": parse_cli_args(model_args) or None,
    }
    named = without_none(passed) | pairs("-E", eval_args)
    return _Given(metric, environment_arguments(), parse_cli_args(task_args), epochs, concurrency, named)


def own_words(words: list[str]) -> list[str]:
    """Drop the word that follows `inspect` in its own commands."""
    return words[words[:1] in (["eval"], ["eval-set"]) :]


def _read(words: list[str], given: _Given) -> tuple[list[str], _Given]:
    """Return the tasks among the words, and `given` with what Inspect's other flags set."""
    from faqserve_client.harnesses.inspect.flags import tasks_and_arguments

    tasks, further = tasks_and_arguments(words, given.epochs)
    if not tasks:
        raise InputError("name a task")
    epochs = further.pop("epochs", given.epochs)
    # As in Inspect, a flag overrides a file such as that of --generate-config, and -M adds to --model-config.
    arguments = given.eval_args | further | given.named
    if "model_args" in further:
        arguments["model_args"] = further["model_args"] | (given.named.get("model_args") or {})
    return tasks, replace(given, eval_args=without_none(arguments), epochs=epochs)


@flags_of(RunOptions)
@flags_of(_given)
def evaluate(
    given: _Given,
    options: RunOptions,
    harness_flags: Annotated[
        list[str], typer.Argument(metavar="TASK...", help=f"{_TASK} Several tasks make a suite.")
    ],
    model: Annotated[str, option("Such as openai/gpt-4o.", envvar="INSPECT_EVAL_MODEL")],
    baseline_model: BaselineModel = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a model on Inspect tasks. It takes the flags of `inspect eval` too.

    \b
    Example:
      {command} inspect_evals/gsm8k \\
        --model openai/gpt-4o --width 0.05
    """
    tasks, given = _read(harness_flags, given)
    further = dict(given.eval_args)
    if "sample_shuffle" in further and isinstance(further.get("limit"), int):
        # So many samples at random are meant to stand for them all, which is what a budget does.
        budget = further.pop("limit") * len(tasks)
        options = replace(options, budget=min(options.budget or budget, budget))
    models = [model] if baseline_model is None else [model, baseline_model]
    arguments = further, given.task_args, given.epochs
    finish(as_json, run_tasks, tasks, models, given.metric, arguments, given.concurrency, options)


@flags_of(RunOptions, *NOT_FOR_RACES)
@flags_of(_given)
def race(
    given: _Given,
    options: RunOptions,
    harness_flags: Annotated[list[str], typer.Argument(metavar="TASK", help=_TASK)],
    model: Annotated[
        str | None,
        option("The model of entrants that name none, such as prompts.", envvar="INSPECT_EVAL_MODEL"),
    ] = None,
    entrant: Annotated[list[str] | None, option("A model, such as openai/gpt-4o. Repeat it.")] = None,
    entrants: EntrantsFile = None,
    tolerance: Tolerance = None,
    lowest_wins: LowestWins = False,
    as_json: JsonOption = False,
) -> None:
    """Find the best of several models or prompts on an Inspect task, with one local model at a time.

    \b
    Example:
      {command} inspect_evals/gsm8k \\
        --entrant openai/gpt-4o --entrant openai/gpt-4o-mini
    """
    (task, *others), given = _read(harness_flags, given)
    faults, found = Faults(), {}
    if others:
        faults.add("a race takes one task")
    flags = [(name, {"model": name}) for name in entrant or ()]
    for name, described in read_entrants(flags, entrants, _OF_AN_ENTRANT, faults).items():
        if "model" not in described and model is None:
            faults.add("give --model, or each entrant its own")
        further = described.get("eval_args", {}) | without_none(
            {"model_base_url": described.get("model_base_url")}
        )
        if "model_args" in described:
            further["model_args"] = given.eval_args.get("model_args", {}) | described["model_args"]
        wanted = described.get("model", model or "none")
        found[name] = InspectEntrant(wanted, described.get("task_args", {}), further, described.get("price"))
    settings: Json = {"tolerance": tolerance, "lower_is_better": lowest_wins, "faults": faults}
    settings |= {name: value for name, value in vars(given).items() if name != "named"}
    finish(as_json, select_best, task, found, options=options, **settings)
