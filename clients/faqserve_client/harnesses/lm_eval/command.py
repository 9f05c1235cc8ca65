"""`faqserve-client lm-eval` and `faqserve-client race lm-eval`."""

import math
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from faqserve_client._runner.choices import Faults
from faqserve_client._runner.commands import EntrantsFile, LowestWins, Metric, Tolerance, finish
from faqserve_client._runner.entrants import named_by_arguments, read_entrants
from faqserve_client._runner.flags import JsonOption, flags_of, option
from faqserve_client._runner.options import RunOptions
from faqserve_client._runner.race import NOT_FOR_RACES
from faqserve_client._runner.report import Report
from faqserve_client.errors import InputError
from faqserve_client.harnesses.lm_eval import ranks
from faqserve_client.harnesses.lm_eval.memory import Memory
from faqserve_client.harnesses.lm_eval.models import (
    LmEvalModel,
    is_api,
    require_lm_eval,
    seeded,
    without_bars,
)
from faqserve_client.harnesses.lm_eval.studies import PROMPT_PARTS, LmEvalEntrant
from faqserve_client.harnesses.lm_eval.task import LmEvalTask
from faqserve_client.harnesses.lm_eval.trackers import Tracker
from faqserve_client.harnesses.lm_eval.words import arguments_in
from faqserve_client.harnesses.lm_eval.words import own_words as own_words
from faqserve_client.types import Json


def _both(name: str, help: str, *more: str) -> Any:
    """lm-eval spells its flags with underscores."""
    return typer.Option(*dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}", *more]), help=help)


def _seeds(text: str) -> tuple[int, int, int, int]:
    parts = [part.strip() for part in text.split(",")]
    if len(parts) not in (1, 4) or not all(part.isdecimal() and int(part) < 2**32 for part in parts):
        raise InputError(f"--seed takes one whole number or four, not {text!r}")
    python, numpy, torch, fewshot = map(int, parts * (4 // len(parts)))
    return python, numpy, torch, fewshot


@dataclass(frozen=True)
class _Given:
    task: LmEvalTask
    model: LmEvalModel
    questions_per_batch: int | None
    trust: Json
    """What every model's arguments get."""


def _given(
    tasks: Annotated[list[str], _both("tasks", "Tasks, groups or tags, with commas.", "-t")],
    model: Annotated[str, _both("model", "The kind of model: hf, vllm, local-completions, ...", "-M")] = "hf",
    model_args: Annotated[
        list[str] | None, _both("model_args", "Such as pretrained=NAME,dtype=float16.", "-a")
    ] = None,
    metric: Metric = None,
    filter: Annotated[list[str] | None, option("The metric's filter. In a suite, TASK=NAME.")] = None,
    num_fewshot: Annotated[int | None, _both("num_fewshot", "Examples in each prompt.", "-f")] = None,
    batch_size: Annotated[
        str | None, _both("batch_size", "The model's batch: a number or auto.", "-b")
    ] = None,
    max_batch_size: Annotated[int | None, _both("max_batch_size", "The limit for auto.")] = None,
    device: Annotated[str | None, option("Such as cpu or cuda:0.")] = None,
    include_path: Annotated[Path | None, _both("include_path", "A folder of your own tasks.")] = None,
    gen_kwargs: Annotated[
        list[str] | None, _both("gen_kwargs", "Such as temperature=0,max_gen_toks=64.")
    ] = None,
    apply_chat_template: Annotated[
        bool, _both("apply_chat_template", "Use the model's chat template.")
    ] = False,
    fewshot_as_multiturn: Annotated[
        bool, option("With a chat template.", "--fewshot_as_multiturn/--no-fewshot-as-multiturn")
    ] = True,
    system_instruction: Annotated[str | None, _both("system_instruction", "A system prompt.")] = None,
    limit: Annotated[
        float | None,
        _both("limit", "Only each subtask's first questions: a number, or a share under 1.", "-L"),
    ] = None,
    seed: Annotated[str, option("For Python, NumPy, PyTorch and few-shot.")] = "0,1234,1234,1234",
    metadata: Annotated[list[str] | None, option("JSON for tasks that need it.")] = None,
    confirm_run_unsafe_code: Annotated[bool, _both("confirm_run_unsafe_code", "For code tasks.")] = False,
    trust_remote_code: Annotated[bool, _both("trust_remote_code", "Run code from the models' hub.")] = False,
    questions_per_batch: Annotated[
        int | None, option("The most questions in one list. Left out, it follows --batch_size.", min=1)
    ] = None,
) -> _Given:
    require_lm_eval()
    if limit is not None and not 0 < limit < math.inf:
        raise InputError(f"--limit must be above 0, not {limit:g}")
    size = int(batch_size) if batch_size and batch_size.isdecimal() else None
    trust = {"trust_remote_code": True} if trust_remote_code else {}
    arguments = arguments_in("--model_args", model_args) | trust
    task = LmEvalTask(
        tasks,
        include_path=include_path,
        num_fewshot=num_fewshot,
        metric=metric,
        filter=filter,
        gen_kwargs=arguments_in("--gen_kwargs", gen_kwargs),
        apply_chat_template=apply_chat_template,
        fewshot_as_multiturn=fewshot_as_multiturn,
        system_instruction=system_instruction,
        limit=int(limit) if limit and 1 <= limit < math.inf else limit,
        seeds=_seeds(seed),
        metadata=arguments | arguments_in("--metadata", metadata),
        confirm_run_unsafe_code=confirm_run_unsafe_code,
    )
    wanted = LmEvalModel(model, arguments, size or batch_size, max_batch_size, device)
    return _Given(task, wanted, questions_per_batch, trust)


@flags_of(RunOptions)
@flags_of(_given)
def evaluate(
    given: _Given,
    options: RunOptions,
    baseline_model: Annotated[str | None, _both("baseline_model", "The baseline's kind, if another.")] = None,
    baseline_model_args: Annotated[
        str | None, _both("baseline_model_args", "A second model, which makes the run paired.")
    ] = None,
    suite: Annotated[
        bool | None,
        option(
            "Give each task its own bank and score, or pool all their questions in one mean. "
            "Left out, several tasks are a suite unless --bank names one bank for them.",
            "--suite/--no-suite",
            show_default=False,
        ),
    ] = None,
    output_path: Annotated[
        Path | None, _both("output_path", "A folder or FILE.json for lm-eval's results file.", "-o")
    ] = None,
    log_samples: Annotated[bool, _both("log_samples", "Write lm-eval's samples files too.", "-s")] = False,
    wandb_args: Annotated[
        list[str] | None, _both("wandb_args", "Log the result to W&B, such as project=NAME.")
    ] = None,
    wandb_config_args: Annotated[list[str] | None, _both("wandb_config_args", "That run's config.")] = None,
    trackio_args: Annotated[list[str] | None, _both("trackio_args", "Log the result to Trackio.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a model with lm-evaluation-harness. It takes lm-eval's own flags, and --config.

    \b
    Example:
      {command} --model hf --model_args pretrained=gpt2 \\
        --tasks arc_easy --width 0.05
    """
    task, baseline = given.task, None
    config = arguments_in("--wandb_config_args", wandb_config_args)
    trackers = [
        Tracker(package, arguments_in(f"--{package}_args", text) | ({"config": more} if more else {}))
        for package, text, more in (("wandb", wandb_args, config), ("trackio", trackio_args, None))
        if text
    ]
    for tracker in trackers:
        tracker.check()
    if baseline_model or baseline_model_args:
        arguments = arguments_in("--baseline_model_args", [baseline_model_args or ""]) | given.trust
        baseline = replace(given.model, model=baseline_model or given.model.model, model_args=arguments)

    def run_tasks() -> Report[Any]:
        run = task.evaluate_suite if (task.is_a_suite(options) if suite is None else suite) else task.evaluate
        report = run(
            given.model,
            baseline=baseline,
            questions_per_batch=given.questions_per_batch,
            options=options,
            output_path=output_path,
            log_samples=log_samples,
        )
        for tracker in trackers:
            tracker.log(report, report.info.get("bank", ""))
        return report

    _on_every_rank(given, partial(finish, as_json, run_tasks))


@flags_of(RunOptions, *NOT_FOR_RACES)
@flags_of(_given)
def race(
    given: _Given,
    options: RunOptions,
    entrant: Annotated[
        list[str] | None,
        option("A checkpoint's path or name, or NAME=VALUE,... to add to --model_args. Repeat it."),
    ] = None,
    entrants: EntrantsFile = None,
    tolerance: Tolerance = None,
    lowest_wins: LowestWins = False,
    as_json: JsonOption = False,
) -> None:
    """Find the best of several models or prompts on an lm-eval task, with one model in memory at a time.

    \b
    Example:
      {command} --tasks arc_easy \\
        --entrant ./step-1 --entrant ./step-2
    """
    faults, kinds = Faults(), {"model": str, "model_args": dict, **PROMPT_PARTS}
    texts = [
        (text, _entrant_arguments(text, given.model, faults, f"entrant {number}"))
        for number, text in enumerate(entrant or (), 1)
    ]
    flags = [
        (name, {"model_args": added})
        for name, (_, added) in zip(named_by_arguments(texts), texts, strict=True)
        if added
    ]
    found = {}
    for name, described in read_entrants(flags, entrants, kinds, faults).items():
        arguments = {**given.model.model_args, **described.pop("model_args", {})}
        model = replace(given.model, model=described.pop("model", given.model.model), model_args=arguments)
        price = described.pop("price", None)
        if "gen_kwargs" in described:
            described["gen_kwargs"] = {**(given.task.gen_kwargs or {}), **described["gen_kwargs"]}
        found[name] = LmEvalEntrant(model, described, price)
    settings: Json = {"tolerance": tolerance, "lower_is_better": lowest_wins, "faults": faults}
    size = given.questions_per_batch
    run = partial(given.task.select_best, found, questions_per_batch=size, options=options, **settings)
    _on_every_rank(given, partial(finish, as_json, run))


def _on_every_rank(given: _Given, run: Callable[[], None]) -> None:
    """Run the command. Under `accelerate launch`, the first rank does, and the others answer for it."""
    if not ranks.are_launched(given.model.model, given.model.model_args):
        run()
        return
    require_lm_eval()
    with ranks.joined() as all_ranks:
        if ranks.is_first():
            run()
            return
        with redirect_stdout(sys.stderr), without_bars(), seeded(given.task.seeds):
            all_ranks.serve(Memory(None, None))


def needs_no_server(flags: Json) -> bool:
    """Whether the command, with these flags, only answers for another process."""
    return ranks.are_launched(flags["model"], ",".join(flags["model_args"] or ())) and not ranks.is_first()


def _entrant_arguments(text: str, model: LmEvalModel, faults: Faults, place: str) -> Json:
    """Trainers write folders such as `epoch=3`, so a path that exists is never taken apart."""
    with faults.at(place):
        if "=" in text and not os.path.exists(text):  # noqa: PTH110 (Path.exists raises on a long name)
            return arguments_in("--entrant", [text])
        return {"model" if is_api(model) else "pretrained": text}
    return {}
