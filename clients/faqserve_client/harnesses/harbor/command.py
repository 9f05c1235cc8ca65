"""`faqserve-client harbor`."""

from typing import Annotated

import typer

from faqserve_client._runner.commands import BaselineModel, finish
from faqserve_client._runner.flags import JsonOption, flags_of, option
from faqserve_client._runner.options import FOR_SUITES, RunOptions
from faqserve_client.harnesses import harbor


def own_words(words: list[str]) -> list[str]:
    """Drop the word that follows `harbor` in its own command."""
    return words[words[:1] == ["run"] :]


@flags_of(RunOptions, *FOR_SUITES, "study", "send_outputs")
def evaluate(
    options: RunOptions,
    harness_flags: Annotated[
        list[str] | None, typer.Argument(metavar="HARBOR'S FLAGS", show_default=False)
    ] = None,
    baseline_model: BaselineModel = None,
    metric: Annotated[
        str | None,
        option("The reward to estimate, if not the bank's or `reward`. Others may follow, as in a,b."),
    ] = None,
    max_call_cost: Annotated[
        float | None, option("The most that one trial can cost. With it, --max-cost is never passed.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate an agent with Harbor.

    Give the flags of `harbor run`, such as -d, -a, -m and -n, beside those below.

    \b
    Example:
      {command} -d terminal-bench@2.0 -a terminus-2 \\
        -m openai/gpt-4o -n 32 --width 0.15
    """
    finish(
        as_json,
        harbor.evaluate,
        harness_flags or (),
        baseline_model=baseline_model,
        metric=metric,
        max_call_cost=max_call_cost,
        options=options,
    )
