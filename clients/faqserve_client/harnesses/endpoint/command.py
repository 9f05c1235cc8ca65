"""`faqserve-client endpoint` and `faqserve-client race endpoint`."""

from dataclasses import dataclass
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
from faqserve_client._scoring.spending import Price
from faqserve_client._waves.jobs import DEFAULT_FOLDER
from faqserve_client._waves.options import Folder
from faqserve_client.errors import InputError
from faqserve_client.harnesses.endpoint import adapter
from faqserve_client.harnesses.endpoint.judges import Judge
from faqserve_client.harnesses.endpoint.models import EndpointEntrant, EndpointModel
from faqserve_client.harnesses.endpoint.racing import select_best
from faqserve_client.harnesses.endpoint.samples import Reduce
from faqserve_client.types import Json, without_none

KeyVariable = Annotated[str | None, option("Holds the endpoint's key.", metavar="VARIABLE")]
_QUESTIONS = "A table of questions and answers to make the bank from."
_ADDRESS = "An address, or openai, deepseek, gemini or huggingface."
_MODEL = "The model, as the endpoint names it."
_FOR_TASKS = ("add_questions", "scale_of")
_OF_AN_ENTRANT = {
    **dict.fromkeys(("model", "base_url", "key_env", "system", "instruction"), str),
    "parameters": dict,
}


def _checked(flag: str, given: Json) -> Json:
    if taken := given.keys() & {"model", "messages", "stream"}:
        raise InputError(f"{flag} cannot set {taken.pop()!r}")
    return given


def _parameters(given: Json, flag: str = "--parameter") -> Json:
    return without_none(_checked(flag, given))


@dataclass(frozen=True, kw_only=True)
class _JudgeFlags:
    """The flags that describe a judge."""

    judge_model: Annotated[str | None, option("A model that grades each reply by the rubric.")] = None
    rubric: Annotated[
        Path | None, option("What a reply needs to pass, or with --scale to earn each mark.", metavar="FILE")
    ] = None
    judge_base_url: Annotated[str | None, option("The judge's address, if not the model's.")] = None
    judge_key_env: Annotated[str | None, option("Holds the judge's key.", metavar="VARIABLE")] = None
    judge_price: Annotated[Price | None, option("The judge's price.", metavar="IN OUT")] = None
    judge_parameter: Annotated[
        list[str] | None, repeated("--judge-parameter", "A field of the judge's requests.")
    ] = None

    def judge(self, base_url: str | None, key_env: str | None) -> Judge | None:
        """Return the judge, if the flags name one. The arguments are the model's."""
        if not any(vars(self).values()):
            return None
        if not (self.judge_model and self.rubric):
            raise InputError("a judge needs both --judge-model and --rubric")
        if not (address := self.judge_base_url or base_url):
            raise InputError("give the judge's address with --judge-base-url")
        # A key goes only to the address that it was given for.
        key = self.judge_key_env or (key_env if address == base_url else None)
        parameters = _checked("--judge-parameter", pairs("--judge-parameter", self.judge_parameter))
        return Judge(EndpointModel(self.judge_model, address, key, parameters, self.judge_price), self.rubric)


def _asking(
    grader: Annotated[
        str | None, option("choice, numeric, math, exact, contains, auto or FILE.py:FUNCTION.")
    ] = None,
    system: Annotated[str | None, option("A system prompt.")] = None,
    instruction: Annotated[str | None, option("Ends each prompt, instead of the grader's.")] = None,
    temperature: Annotated[float | None, option("With 0, the model is taken not to sample.")] = None,
    max_tokens: Annotated[int | None, option("The longest reply.")] = None,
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
@flags_of(_JudgeFlags)
@flags_of(_asking)
def evaluate(
    asking: Json,
    judging: _JudgeFlags,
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
    baseline_system: Annotated[str | None, option("The baseline's system prompt, if another.")] = None,
    baseline_instruction: Annotated[str | None, option("The baseline's instruction, if another.")] = None,
    baseline_parameter: Annotated[
        list[str] | None, repeated("--baseline-parameter", "A field in which its requests differ.")
    ] = None,
    repeats: Annotated[int, option("How many samples make up a question's score.")] = 1,
    reduce: Annotated[
        Reduce, option("How they do. any is pass@K, all is pass^K, and vote is maj@K.")
    ] = "mean",
    batch: Annotated[bool, option("Send each wave through the Batch API, at half price.", "--batch")] = False,
    folder: Folder = DEFAULT_FOLDER,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a model behind an OpenAI-compatible endpoint, graded against answers or by a judge.

    \b
    Example:
      {command} --questions gsm8k.jsonl --base-url openai \\
        --model gpt-4o-mini --width 0.05
    """
    wanted, baseline = EndpointModel(model, base_url, key_env, asking.pop("parameters")), None
    wording = baseline_system, baseline_instruction
    if baseline_model or baseline_base_url or baseline_parameter or wording != (None, None):
        # A key goes only to the address that it was given for.
        key = baseline_key_env or (None if baseline_base_url else key_env)
        address = baseline_base_url or base_url
        changed = pairs(flag := "--baseline-parameter", baseline_parameter)
        parameters = _parameters({**wanted.parameters, **changed}, flag)
        # The same model costs the same, whatever it is asked.
        price = None if baseline_model or baseline_base_url or options.baseline_price else options.price
        baseline = EndpointEntrant(
            EndpointModel(baseline_model or model, address, key, parameters, price), *wording
        )
    asking["judge"] = judging.judge(base_url, key_env)
    options = on_questions(questions or (), options)
    asking |= {"repeats": repeats, "reduce": reduce, "batch": batch, "folder": folder}
    finish(as_json, adapter.evaluate, wanted, baseline=baseline, options=options, **asking)


@flags_of(RunOptions, *_FOR_TASKS, *NOT_FOR_RACES)
@flags_of(_JudgeFlags)
@flags_of(_asking)
def race(
    asking: Json,
    judging: _JudgeFlags,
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
    """Find the best of several served models or prompts, graded against answers or by a judge.

    \b
    Example:
      {command} --questions gsm8k.jsonl \\
        --base-url openai --entrant gpt-4o --entrant gpt-4o-mini
    """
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
    settings["judge"] = judging.judge(base_url, key_env)
    finish(
        as_json,
        select_best,
        found,
        options=on_questions([questions] if questions else (), options),
        **settings,
        **asking,
    )
