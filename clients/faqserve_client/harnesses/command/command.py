"""`faqserve-client command`."""

from pathlib import Path
from typing import Annotated

import typer

from faqserve_client._runner.commands import BaselineModel, finish
from faqserve_client._runner.flags import JsonOption, flags_of, option
from faqserve_client._runner.named_banks import on_questions
from faqserve_client._runner.options import RunOptions
from faqserve_client._waves.jobs import DEFAULT_FOLDER
from faqserve_client._waves.options import Folder
from faqserve_client.harnesses.command import adapter


@flags_of(RunOptions, "add_questions", "scale", "scale_of", "price", "baseline_price", "send_outputs")
def evaluate(
    options: RunOptions,
    program: Annotated[
        list[str] | None, typer.Argument(metavar="-- PROGRAM ARG...", show_default=False)
    ] = None,
    model: Annotated[str | None, option("The model's name, and the value of {model}.")] = None,
    questions: Annotated[
        list[Path] | None,
        option("A table of questions to make the bank from. Repeat it for a suite.", metavar="FILE"),
    ] = None,
    baseline_model: BaselineModel = None,
    metric: Annotated[
        str | None, option("Which of the results' scores to take, if not the usual one.")
    ] = None,
    max_call_cost: Annotated[
        float | None, option("The most that one question can cost. With it, --max-cost is never passed.")
    ] = None,
    folder: Folder = DEFAULT_FOLDER,
    as_json: JsonOption = False,
) -> None:
    """Evaluate with any program, which is started once for each wave of questions.

    \b
    Example:
      {command} --questions tasks.csv --model mine --width 0.1 \\
        -- ./score.sh {ids} {results}

    {ids} is a file with an id on each line, and {questions} has the same questions as JSON Lines.

    {results} is a path to write to: JSON Lines with `id` and `score`, or a harness's own files.

    {wave}, {model} and {task} are filled in too.
    """
    finish(
        as_json,
        adapter.evaluate,
        program or (),
        model=model,
        baseline_model=baseline_model,
        metric=metric,
        max_call_cost=max_call_cost,
        folder=folder,
        options=on_questions(questions or (), options),
    )
