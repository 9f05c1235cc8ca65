"""The commands `lm-eval`, `inspect` and `endpoint`."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from faqserve_client.commands import JsonOption, print_json, printable
from faqserve_client.errors import InputError
from faqserve_client.formatting import format_threshold
from faqserve_client.harnesses import endpoint as endpoint_runner
from faqserve_client.harnesses import inspect as inspect_adapter
from faqserve_client.harnesses.gate import EXIT_CODES
from faqserve_client.harnesses.lm_eval import LmEvalModel, LmEvalTask
from faqserve_client.harnesses.lm_eval.models import require_lm_eval
from faqserve_client.harnesses.options import RunOptions, only_one, with_run_options
from faqserve_client.harnesses.run import ModelError, Report
from faqserve_client.harnesses.summary import usage_line
from faqserve_client.session_commands import print_info

Metric = Annotated[list[str] | None, typer.Option(help="The score to estimate. The bank's, if left out.")]


def show_report(report: Report, as_json: bool) -> None:
    """Prints the report, and exits with the gate's verdict."""
    if as_json:
        print_json(report.to_dict())
    else:
        print_info(report.session, report.details.get("metric"))
        if "usage" in report.details:
            print(usage_line(report.details["usage"]))
        for log in report.details.get("logs", ()):
            print(f"log: {printable(log)}")
        if report.gate is not None:
            subject = "difference" if report.session["baseline"] else "score"
            bar = format_threshold(report.session["threshold"], report.session["scale"])
            passes = f"a {subject} of {report.details['passes']} that passes"
            print(f"{report.gate.upper()}: the threshold is {bar}, and {passes}")
    sys.stdout.flush()
    if code := EXIT_CODES[report.gate]:
        raise typer.Exit(code)


def _finish(evaluate: Callable[[], Report], as_json: bool) -> None:
    try:
        # Harnesses and tasks print, and standard output is for the result alone.
        with redirect_stdout(sys.stderr):
            report = evaluate()
    except SystemExit as exit:
        raise ModelError(f"the harness exited ({exit.code}) before the run had finished") from None
    show_report(report, as_json)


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


@with_run_options()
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
    filter: Annotated[list[str] | None, typer.Option(help="The metric's filter.")] = None,
    num_fewshot: Annotated[int | None, _both("num_fewshot", "Examples in each prompt.", "-f")] = None,
    batch_size: Annotated[
        str | None, _both("batch_size", "The model's batch: a number or auto.", "-b")
    ] = None,
    max_batch_size: Annotated[int | None, _both("max_batch_size", "The limit for auto.")] = None,
    device: Annotated[str | None, typer.Option(help="Such as cpu or cuda:0.")] = None,
    include_path: Annotated[Path | None, _both("include_path", "A folder of your own tasks.")] = None,
    gen_kwargs: Annotated[str | None, _both("gen_kwargs", "Such as temperature=0,max_gen_toks=64.")] = None,
    apply_chat_template: Annotated[
        bool, _both("apply_chat_template", "Use the model's chat template.")
    ] = False,
    fewshot_as_multiturn: Annotated[
        bool, typer.Option("--fewshot_as_multiturn/--no-fewshot-as-multiturn", help="With a chat template.")
    ] = True,
    system_instruction: Annotated[str | None, _both("system_instruction", "A system prompt.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only each subtask's first questions.")] = None,
    seed: Annotated[str, typer.Option(help="For Python, NumPy, PyTorch and few-shot.")] = "0,1234,1234,1234",
    metadata: Annotated[str | None, typer.Option(help="JSON for tasks that need it.")] = None,
    confirm_run_unsafe_code: Annotated[bool, _both("confirm_run_unsafe_code", "For code tasks.")] = False,
    trust_remote_code: Annotated[bool, _both("trust_remote_code", "Run code from the models' hub.")] = False,
    questions_per_batch: Annotated[
        int | None, typer.Option(min=1, help="Questions asked at once: 16, or the batch size if larger.")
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
    _finish(
        lambda: task.evaluate(wanted, baseline=baseline, questions_per_batch=at_once, options=options),
        as_json,
    )


def _pairs(flag: str, texts: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE, where a value that is not JSON is text."""
    found = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not name or not equals:
            raise InputError(f"{flag} takes NAME=VALUE")
        try:
            found[name] = json.loads(value)
        except ValueError:
            found[name] = value
    return found


def _repeated(flag: str, help: str) -> Any:
    return typer.Option(flag, metavar="NAME=VALUE", help=f"{help} Repeat it.")


@with_run_options()
def inspect(
    options: RunOptions,
    task: Annotated[str, typer.Argument(help="FILE.py, FILE.py@NAME or a package's task.")],
    model: Annotated[str, typer.Option(envvar="INSPECT_EVAL_MODEL", help="Such as openai/gpt-4o.")],
    baseline_model: Annotated[
        str | None, typer.Option(help="A second model, which makes the run paired.")
    ] = None,
    metric: Metric = None,
    task_args: Annotated[list[str] | None, _repeated("-T", "An argument of the task.")] = None,
    model_args: Annotated[list[str] | None, _repeated("-M", "An argument of the models.")] = None,
    eval_args: Annotated[list[str] | None, _repeated("-E", "Any other argument of inspect_ai.eval.")] = None,
    model_base_url: Annotated[str | None, typer.Option(help="The models' address.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Runs of each sample.")] = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    max_connections: Annotated[int | None, typer.Option(min=1, help="Calls to a model at once.")] = None,
    concurrency: Annotated[
        int | None, typer.Option(min=1, help="Questions in flight: --max-connections, or 10.")
    ] = None,
    log_dir: Annotated[
        str | None, typer.Option(envvar="INSPECT_LOG_DIR", help="./logs, if left out.")
    ] = None,
    log_format: Literal["eval", "json"] | None = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a model on an Inspect task, with only the samples that the server asks."""
    inspect_adapter.require_inspect()
    from faqserve_client.harnesses.inspect.internals import parse_cli_args
    from faqserve_client.harnesses.inspect.loading import environment_arguments

    _pairs("-T and -M", [*(task_args or ()), *(model_args or ())])
    passed = {
        **{"temperature": temperature, "max_tokens": max_tokens, "max_connections": max_connections},
        **{"log_dir": log_dir, "log_format": log_format, "model_base_url": model_base_url},
        "model_args": parse_cli_args(model_args) or None,
    }
    given = {name: value for name, value in passed.items() if value is not None}
    further: dict[str, Any] = environment_arguments() | given | _pairs("-E", eval_args)

    def evaluate() -> Report:
        return inspect_adapter.evaluate(
            task,
            model,
            baseline=baseline_model,
            metric=only_one("--metric", metric),
            task_args=parse_cli_args(task_args),
            epochs=epochs,
            concurrency=concurrency or further.get("max_connections") or 10,
            eval_args={name: value for name, value in further.items() if value is not None},
            options=options,
        )

    _finish(evaluate, as_json)


Price = Annotated[
    tuple[float, float] | None, typer.Option(metavar="IN OUT", help="The price of a million tokens.")
]
KeyVariable = Annotated[str | None, typer.Option(metavar="VARIABLE", help="Holds the endpoint's key.")]


@with_run_options("add_questions", "scale")
def endpoint(
    options: RunOptions,
    base_url: Annotated[str, typer.Option(help="An address, or openai, deepseek, gemini or huggingface.")],
    model: Annotated[str, typer.Option(help="The model, as the endpoint names it.")],
    key_env: KeyVariable = None,
    grader: Annotated[
        str | None, typer.Option(help="exact, contains, choice, numeric or FILE.py:FUNCTION.")
    ] = None,
    system: Annotated[str | None, typer.Option(help="A system prompt.")] = None,
    instruction: Annotated[
        str | None, typer.Option(help="Ends each prompt, instead of the grader's.")
    ] = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    parameter: Annotated[list[str] | None, _repeated("--parameter", "Any other field of a request.")] = None,
    concurrency: Annotated[int, typer.Option(min=1, help="Requests in flight.")] = 8,
    timeout: Annotated[float, typer.Option(help="Seconds to wait for one answer.")] = 120.0,
    price: Price = None,
    replies: Annotated[Path | None, typer.Option(metavar="FILE.jsonl", help="Add each reply to it.")] = None,
    baseline_model: Annotated[
        str | None, typer.Option(help="A second model, which makes the run paired.")
    ] = None,
    baseline_base_url: Annotated[str | None, typer.Option(help="Its address, if another.")] = None,
    baseline_key_env: KeyVariable = None,
    baseline_price: Price = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a model behind an OpenAI-compatible endpoint, on a bank with prompts and answers."""
    given = {"temperature": temperature, "max_tokens": max_tokens, **_pairs("--parameter", parameter)}
    if taken := given.keys() & {"model", "messages", "stream"}:
        raise InputError(f"--parameter cannot set {taken.pop()!r}")
    parameters = {name: value for name, value in given.items() if value is not None}
    wanted, baseline = endpoint_runner.EndpointModel(model, base_url, key_env, parameters, price), None
    if baseline_model or baseline_base_url:
        # A key goes only to the address that it was given for.
        key = baseline_key_env or (None if baseline_base_url else key_env)
        address = baseline_base_url or base_url
        baseline = endpoint_runner.EndpointModel(
            baseline_model or model, address, key, parameters, baseline_price
        )
    _finish(
        lambda: endpoint_runner.evaluate(
            wanted,
            baseline=baseline,
            grader=grader,
            system=system,
            instruction=instruction,
            concurrency=concurrency,
            timeout=timeout,
            replies=replies,
            options=options,
        ),
        as_json,
    )
