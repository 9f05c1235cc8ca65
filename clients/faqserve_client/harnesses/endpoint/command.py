"""`faqserve-client endpoint`."""

from pathlib import Path
from typing import Annotated

from faqserve_client.commands import JsonOption, flags_of, option
from faqserve_client.errors import InputError
from faqserve_client.harnesses.commands import BaselineModel, finish, pairs, repeated
from faqserve_client.harnesses.endpoint.adapter import EndpointModel, evaluate
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.models import without_none

KeyVariable = Annotated[str | None, option("Holds the endpoint's key.", metavar="VARIABLE")]


@flags_of(RunOptions, "add_questions", "scale")
def endpoint(
    options: RunOptions,
    base_url: Annotated[str, option("An address, or openai, deepseek, gemini or huggingface.")],
    model: Annotated[str, option("The model, as the endpoint names it.")],
    key_env: KeyVariable = None,
    grader: Annotated[str | None, option("exact, contains, choice, numeric or FILE.py:FUNCTION.")] = None,
    system: Annotated[str | None, option("A system prompt.")] = None,
    instruction: Annotated[str | None, option("Ends each prompt, instead of the grader's.")] = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    parameter: Annotated[list[str] | None, repeated("--parameter", "Any other field of a request.")] = None,
    concurrency: Annotated[int, option("Requests in flight.", min=1)] = 8,
    timeout: Annotated[float, option("Seconds to wait for one answer.")] = 120.0,
    replies: Annotated[Path | None, option("Add each reply to it.", metavar="FILE.jsonl")] = None,
    baseline_model: BaselineModel = None,
    baseline_base_url: Annotated[str | None, option("Its address, if another.")] = None,
    baseline_key_env: KeyVariable = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a model behind an OpenAI-compatible endpoint, on a bank with prompts and answers."""
    given = {"temperature": temperature, "max_tokens": max_tokens, **pairs("--parameter", parameter)}
    if taken := given.keys() & {"model", "messages", "stream"}:
        raise InputError(f"--parameter cannot set {taken.pop()!r}")
    wanted, baseline = EndpointModel(model, base_url, key_env, without_none(given)), None
    if baseline_model or baseline_base_url:
        # A key goes only to the address that it was given for.
        key = baseline_key_env or (None if baseline_base_url else key_env)
        address = baseline_base_url or base_url
        baseline = EndpointModel(baseline_model or model, address, key, wanted.parameters)
    finish(
        as_json,
        evaluate,
        wanted,
        baseline=baseline,
        grader=grader,
        system=system,
        instruction=instruction,
        concurrency=concurrency,
        timeout=timeout,
        replies=replies,
        options=options,
    )
