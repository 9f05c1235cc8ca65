"""`faqserve-client lm-eval`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from faqserve_client.commands import JsonOption, flags_of, option
from faqserve_client.errors import InputError
from faqserve_client.harnesses.commands import Metric, finish, only_one
from faqserve_client.harnesses.lm_eval.models import LmEvalModel, require_lm_eval
from faqserve_client.harnesses.lm_eval.task import LmEvalTask
from faqserve_client.harnesses.options import RunOptions


def _both(name: str, help: str, *more: str) -> Any:
    """lm-eval spells its flags with underscores."""
    return typer.Option(*dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}", *more]), help=help)


def _lm_eval_arguments(flag: str, text: str | None) -> dict[str, Any]:
    from lm_eval.utils import simple_parse_args_string

    if text and text.lstrip().startswith("{"):
        try:
            return dict(json.loads(text))
        except ValueError as error:
            raise InputError(f"{flag} is not valid JSON: {error}") from None
    if any("=" not in pair for pair in (text or "").split(",") if pair):
        raise InputError(f"{flag} takes NAME=VALUE,NAME=VALUE or a JSON object")
    return dict(simple_parse_args_string(text))


def _seeds(text: str) -> tuple[int, int, int, int]:
    parts = [part.strip() for part in text.split(",")]
    if len(parts) not in (1, 4) or not all(part.isdecimal() and int(part) < 2**32 for part in parts):
        raise InputError(f"--seed takes one whole number or four, not {text!r}")
    python, numpy, torch, fewshot = map(int, parts * (4 // len(parts)))
    return python, numpy, torch, fewshot


@flags_of(RunOptions)
def lm_eval(
    options: RunOptions,
    tasks: Annotated[list[str], _both("tasks", "A task, a group, or several with commas.", "-t")],
    model: Annotated[str, _both("model", "The kind of model: hf, vllm, local-completions, ...", "-M")] = "hf",
    model_args: Annotated[
        str | None, _both("model_args", "Such as pretrained=NAME,dtype=float16.", "-a")
    ] = None,
    baseline_model: Annotated[str | None, _both("baseline_model", "The baseline's kind, if another.")] = None,
    baseline_model_args: Annotated[
        str | None, _both("baseline_model_args", "A second model, which makes the run paired.")
    ] = None,
    metric: Metric = None,
    filter: Annotated[list[str] | None, option("The metric's filter.")] = None,
    num_fewshot: Annotated[int | None, _both("num_fewshot", "Examples in each prompt.", "-f")] = None,
    batch_size: Annotated[
        str | None, _both("batch_size", "The model's batch: a number or auto.", "-b")
    ] = None,
    max_batch_size: Annotated[int | None, _both("max_batch_size", "The limit for auto.")] = None,
    device: Annotated[str | None, option("Such as cpu or cuda:0.")] = None,
    include_path: Annotated[Path | None, _both("include_path", "A folder of your own tasks.")] = None,
    gen_kwargs: Annotated[str | None, _both("gen_kwargs", "Such as temperature=0,max_gen_toks=64.")] = None,
    apply_chat_template: Annotated[
        bool, _both("apply_chat_template", "Use the model's chat template.")
    ] = False,
    fewshot_as_multiturn: Annotated[
        bool, option("With a chat template.", "--fewshot_as_multiturn/--no-fewshot-as-multiturn")
    ] = True,
    system_instruction: Annotated[str | None, _both("system_instruction", "A system prompt.")] = None,
    limit: Annotated[int | None, option("Only each subtask's first questions.", min=1)] = None,
    seed: Annotated[str, option("For Python, NumPy, PyTorch and few-shot.")] = "0,1234,1234,1234",
    metadata: Annotated[str | None, option("JSON for tasks that need it.")] = None,
    confirm_run_unsafe_code: Annotated[bool, _both("confirm_run_unsafe_code", "For code tasks.")] = False,
    trust_remote_code: Annotated[bool, _both("trust_remote_code", "Run code from the models' hub.")] = False,
    questions_per_batch: Annotated[
        int | None, option("Questions asked at once: 16, or the batch size if larger.", min=1)
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a model with lm-evaluation-harness, on only the questions that the server asks."""
    require_lm_eval()
    size = int(batch_size) if batch_size and batch_size.isdecimal() else None
    trust = {"trust_remote_code": True} if trust_remote_code else {}
    arguments = _lm_eval_arguments("--model_args", model_args) | trust
    wanted, baseline = LmEvalModel(model, arguments, size or batch_size, max_batch_size, device), None
    if baseline_model or baseline_model_args:
        own = _lm_eval_arguments("--baseline_model_args", baseline_model_args) | trust
        baseline = replace(wanted, model=baseline_model or model, model_args=own)
    task = LmEvalTask(
        tasks,
        include_path=include_path,
        num_fewshot=num_fewshot,
        metric=only_one("--metric", metric),
        filter=only_one("--filter", filter),
        gen_kwargs=_lm_eval_arguments("--gen_kwargs", gen_kwargs),
        apply_chat_template=apply_chat_template,
        fewshot_as_multiturn=fewshot_as_multiturn,
        system_instruction=system_instruction,
        limit=limit,
        seeds=_seeds(seed),
        metadata=arguments | _lm_eval_arguments("--metadata", metadata),
        confirm_run_unsafe_code=confirm_run_unsafe_code,
    )
    at_once = questions_per_batch or max(16, size or 0)
    finish(as_json, task.evaluate, wanted, baseline=baseline, questions_per_batch=at_once, options=options)
