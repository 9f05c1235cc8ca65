"""`faqserve-client endpoint` and `faqserve-client race endpoint`."""

from pathlib import Path
from typing import Annotated

from faqserve_client._llm.chat import TIMEOUT_SECONDS
from faqserve_client._runner.choices import Faults
from faqserve_client._runner.commands import (
    BaselineModel,
    EntrantsFile,
    LowestWins,
    Tolerance,
    finish,
    pairs,
    repeated,
)
from faqserve_client._runner.entrants import read_entrants
from faqserve_client._runner.flags import JsonOption, flags_of, option
from faqserve_client._runner.named_banks import on_questions
from faqserve_client._runner.options import RunOptions
from faqserve_client._runner.race import NOT_FOR_RACES
from faqserve_client._waves.jobs import DEFAULT_FOLDER
from faqserve_client._waves.options import Folder
from faqserve_client.errors import InputError
from faqserve_client.harnesses.endpoint import adapter
from faqserve_client.harnesses.endpoint.adapter import EndpointModel
from faqserve_client.harnesses.endpoint.racing import EndpointEntrant, select_best
from faqserve_client.harnesses.endpoint.samples import Reduce
from faqserve_client.types import Json, without_none

KeyVariable = Annotated[str | None, option("Holds the endpoint's key.", metavar="VARIABLE")]
_QUESTIONS = "A table of questions and answers to make the bank from."
_ADDRESS = "An address, or openai, deepseek, gemini or huggingface."
_MODEL = "The model, as the endpoint names it."
_FOR_TASKS = ("add_questions", "scale", "scale_of")
_OF_AN_ENTRANT = {
    **dict.fromkeys(("model", "base_url", "key_env", "system", "instruction"), str),
    "parameters": dict,
}


def _parameters(given: Json) -> Json:
    if taken := given.keys() & {"model", "messages", "stream"}:
        raise InputError(f"--parameter cannot set {taken.pop()!r}")
    return without_none(given)


def _asking(
    grader: Annotated[
        str | None, option("choice, numeric, math, exact, contains, auto or FILE.py:FUNCTION.")
    ] = None,
    system: Annotated[str | None, option("A system prompt.")] = None,
    instruction: Annotated[str | None, option("Ends each prompt, instead of the grader's.")] = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    parameter: Annotated[list[str] | None, repeated("--parameter", "Any other field of a request.")] = None,
    concurrency: Annotated[
        int | None, option("The most requests in flight. Left out, the run finds a number, up to 256.", min=1)
    ] = None,
    timeout: Annotated[float, option("Seconds to wait for one answer.")] = TIMEOUT_SECONDS,
    replies: Annotated[Path | None, option("Add each reply to it.", metavar="FILE.jsonl")] = None,
) -> Json:
    """The arguments of `evaluate`, and the model's `parameters`."""
    given = {"temperature": temperature, "max_tokens": max_tokens, **pairs("--parameter", parameter)}
    wording: Json = {"system": system, "instruction": instruction, "parameters": _parameters(given)}
    return wording | {"grader": grader, "concurrency": concurrency, "timeout": timeout, "replies": replies}


@flags_of(RunOptions, *_FOR_TASKS)
@flags_of(_asking)
def evaluate(
    asking: Json,
    options: RunOptions,
    base_url: Annotated[str, option(_ADDRESS)],
    model: Annotated[str, option(_MODEL)],
    key_env: KeyVariable = None,
    questions: Annotated[
        list[Path] | None, option(f"{_QUESTIONS} Repeat it for a suite.", metavar="FILE")
    ] = None,
    baseline_model: BaselineModel = None,
    baseline_base_url: Annotated[str | None, option("Its address, if another.")] = None,
    baseline_key_env: KeyVariable = None,
    repeats: Annotated[int, option("How many samples make up a question's score.")] = 1,
    reduce: Annotated[
        Reduce, option("How they do. any is pass@K, all is pass^K, and vote is maj@K.")
    ] = "mean",
    batch: Annotated[bool, option("Send each wave through the Batch API, at half price.", "--batch")] = False,
    folder: Folder = DEFAULT_FOLDER,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a model behind an OpenAI-compatible endpoint, on a bank with prompts and answers."""
    wanted, baseline = EndpointModel(model, base_url, key_env, asking.pop("parameters")), None
    if baseline_model or baseline_base_url:
        # A key goes only to the address that it was given for.
        key = baseline_key_env or (None if baseline_base_url else key_env)
        address = baseline_base_url or base_url
        baseline = EndpointModel(baseline_model or model, address, key, wanted.parameters)
    options = on_questions(questions or (), options)
    asking |= {"repeats": repeats, "reduce": reduce, "batch": batch, "folder": folder}
    finish(as_json, adapter.evaluate, wanted, baseline=baseline, options=options, **asking)


@flags_of(RunOptions, *_FOR_TASKS, *NOT_FOR_RACES)
@flags_of(_asking)
def race(
    asking: Json,
    options: RunOptions,
    base_url: Annotated[str | None, option(_ADDRESS)] = None,
    model: Annotated[str | None, option("The model of entrants that name none, such as prompts.")] = None,
    key_env: KeyVariable = None,
    questions: Annotated[Path | None, option(_QUESTIONS, metavar="FILE")] = None,
    entrant: Annotated[list[str] | None, option(f"{_MODEL} Repeat it.")] = None,
    entrants: EntrantsFile = None,
    tolerance: Tolerance = None,
    lowest_wins: LowestWins = False,
    as_json: JsonOption = False,
) -> None:
    """Find the best of several served models or prompts, on a bank with prompts and answers."""
    faults, shared, found = Faults(), asking.pop("parameters"), {}
    flags = [(name, {"model": name}) for name in entrant or ()]
    for name, described in read_entrants(flags, entrants, _OF_AN_ENTRANT, faults).items():
        address, served = described.get("base_url", base_url), described.get("model", model)
        for lacking in (flag for flag, given in (("--base-url", address), ("--model", served)) if not given):
            faults.add(f"give {lacking}, or each entrant its own")
        # A key goes only to the address that it was given for.
        key = described.get("key_env", key_env if address == base_url else None)
        parameters = shared
        with faults.at(name):
            parameters = _parameters(shared | described.get("parameters", {}))
        wanted = EndpointModel(served or "", address or "", key, parameters, described.get("price"))
        found[name] = EndpointEntrant(wanted, described.get("system"), described.get("instruction"))
    settings: Json = {"tolerance": tolerance, "lower_is_better": lowest_wins, "faults": faults}
    finish(
        as_json,
        select_best,
        found,
        options=on_questions([questions] if questions else (), options),
        **settings,
        **asking,
    )
