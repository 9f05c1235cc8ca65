"""`faqserve-client run-plan`."""

import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from faqserve_client._llm.chat import Endpoint
from faqserve_client._runner.flags import JsonOption, flags_of, option
from faqserve_client._scoring.spending import shortfalls_in_words
from faqserve_client._views.messages import print_result
from faqserve_client.errors import EXIT_FAILURE, InputError
from faqserve_client.formats.redaction import public_url
from faqserve_client.plans import runner
from faqserve_client.plans.grading import load_scorer


@flags_of(runner.RunSettings, "endpoints", "scorer", "metrics")
def run_plan(
    settings: runner.RunSettings,
    plan: Annotated[Path, typer.Argument(help="A plan from `faqserve factorial-plan`, as CSV or xlsx.")],
    out: Annotated[Path, option("The CSV of replies. Run again with the same name to resume.")],
    base_url: Annotated[str | None, option("The endpoint for models that name no provider.")] = None,
    key_env: Annotated[str | None, option("Holds that endpoint's key.", metavar="VARIABLE")] = None,
    provider: Annotated[
        list[str] | None, option("An endpoint for models named NAME:MODEL.", metavar="NAME=URL[,VARIABLE]")
    ] = None,
    scorer: Annotated[
        str | None,
        option("choice, numeric, math, exact, contains, auto, FILE.py:FUNCTION or MODULE:FUNCTION."),
    ] = None,
    metric: Annotated[
        list[str] | None, option("A column for the judge, or else for people.", metavar="NAME[=MEANING]")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Send a factorial plan's prompts to OpenAI-compatible endpoints, and score the replies."""
    if key_env and not base_url:
        raise InputError("--key-env goes with --base-url")
    endpoints = {"default": Endpoint(base_url, key_env)} if base_url else {}
    for text in provider or ():
        name, _, rest = text.partition("=")
        url, _, variable = rest.partition(",")
        if not name or not url:
            raise InputError(f"--provider takes NAME=URL or NAME=URL,VARIABLE, not {public_url(text)!r}")
        endpoints[name] = Endpoint(url, variable or None)
    metrics = {name: meaning or name for name, _, meaning in (text.partition("=") for text in metric or ())}
    grade = load_scorer(scorer) if scorer else None
    settings = replace(settings, endpoints=endpoints, scorer=grade, metrics=metrics)
    summary = runner.run_plan(plan, out, settings, _show_progress)
    usage = summary.usage
    sentence = (
        f"Wrote {summary.runs:,} runs to {out}. This took {usage.requests:,} requests, with "
        f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out."
    )
    if shortfalls := shortfalls_in_words(summary.shortfalls):
        sentence += f" Of the replies, {shortfalls}."
    print_result(as_json, {name: value for name, value in asdict(summary).items() if value != {}}, sentence)
    if summary.failed:
        print(f"error: {summary.failed:,} runs failed. The column `error` says why", file=sys.stderr)
        raise typer.Exit(EXIT_FAILURE)


def _show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        print(f"\r{done:,} of {total:,} runs", end="\n" if done == total else "", file=sys.stderr, flush=True)
